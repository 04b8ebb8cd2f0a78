"""Builds the sandbox that a host runs in."""

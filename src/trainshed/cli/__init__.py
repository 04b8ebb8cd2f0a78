"""Implements the `trainshed` command."""

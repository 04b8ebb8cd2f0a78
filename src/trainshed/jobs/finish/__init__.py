"""Decides why an attempt ended, and what to report about it."""

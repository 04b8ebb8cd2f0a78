"""Measures what a host uses, and enforces its limits."""

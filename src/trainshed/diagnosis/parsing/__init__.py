"""Turns whatever people have of a job into Evidence: bytes, then entries, lines and incidents."""

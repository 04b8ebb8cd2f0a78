"""Prints tables, progress, logs and findings in a terminal."""

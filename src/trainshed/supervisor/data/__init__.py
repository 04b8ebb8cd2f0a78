"""Moves data into and out of a host."""

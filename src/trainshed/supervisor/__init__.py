"""Runs one attempt of one job on one machine, as a detached process."""

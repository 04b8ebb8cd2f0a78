"""Endpoints, each of which is a set of serving jobs."""

"""Holds small helpers that know nothing about jobs."""

"""Defines the training job, in `kind.py`, and reads its requests."""

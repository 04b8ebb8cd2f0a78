"""Runs in the job's or the user's own interpreter: standard library only, Python 3.6 syntax."""

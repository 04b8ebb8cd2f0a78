"""Finds what will go wrong with a job before it runs. The job's code is never executed."""

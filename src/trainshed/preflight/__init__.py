"""Finds what will go wrong with a job before it runs. The job's code is never executed.

`run.py` takes a `PreflightInput`, has `interpreter/` follow the job's source and record facts, and
gives those to each of the `checks/`, which turn them into findings.
"""

"""Checks a job before it runs, and makes the plan that a supervisor follows."""

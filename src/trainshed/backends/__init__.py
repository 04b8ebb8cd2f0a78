"""Where a job's hosts run: on this machine, or on a cluster. `base.py` has the interface."""

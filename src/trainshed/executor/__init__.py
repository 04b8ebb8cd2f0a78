"""Starts, finds and looks into the supervisors on this machine, and probes what it can do."""

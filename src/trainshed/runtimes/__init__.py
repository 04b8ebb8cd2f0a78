"""Provides a runtime for an image URI: an environment on disk in which a job can run."""

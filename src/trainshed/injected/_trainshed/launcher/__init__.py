"""Runs as a host's first process, and does the work of a SageMaker image's entry point."""

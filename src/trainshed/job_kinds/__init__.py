"""Holds what differs between training, processing, transform and endpoint jobs."""

"""Calls a host's model server, for an endpoint or a transform job."""

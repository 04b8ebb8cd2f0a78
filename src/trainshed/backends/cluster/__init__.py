"""Hosts on the nodes of a Ray cluster. Ray reserves room and starts a deputy; the rest is HTTP."""

"""Hosts on the nodes of a Ray cluster.

Ray reserves room and starts a node agent; the rest is HTTP.
"""

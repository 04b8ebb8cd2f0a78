"""The back end that runs hosts on a cluster's nodes, whichever scheduler manages them.

A scheduler only reserves resources and starts a node agent. The agent does the rest, through
HTTP calls to the server.
"""

"""Keeps the newest whole checkpoint of a job in S3, as one consistent set of files.

`folders` reports what the hosts' checkpoint folders hold. `selection` decides, without I/O, which
files make up the newest whole checkpoint. `sync` copies those and announces them in one event,
which the server applies in one transaction.
"""

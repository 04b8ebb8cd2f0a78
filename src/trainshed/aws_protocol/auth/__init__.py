"""Makes and checks request signatures.

This file imports nothing, so that commands can load `signing` without the server's modules.
"""

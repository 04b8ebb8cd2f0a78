"""Implements the server side of AWS's protocols: signatures, parsing, validation and replies."""

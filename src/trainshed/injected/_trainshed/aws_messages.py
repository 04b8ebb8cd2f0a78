"""Holds the starts of two of AWS's error messages, which the server sends and local mode reads.

For models and endpoints, AWS gives both errors the code ValidationException, so only the message
tells them from other errors.
"""

ALREADY_EXISTS = "Cannot create already existing"
NOT_FOUND = "Could not find"

"""The script looks for the module before it imports it."""

import importlib.util

if importlib.util.find_spec("absent"):
    import absent

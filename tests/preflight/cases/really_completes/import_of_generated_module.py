"""The script writes the module before it imports it."""

open("made.py", "w").close()
import importlib

importlib.invalidate_caches()
import made

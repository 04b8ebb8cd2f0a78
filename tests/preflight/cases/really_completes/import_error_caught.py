"""The script catches the ImportError, and then skips what depends on the module."""

try:
    import absent
except ImportError:
    absent = None
if absent:
    import other

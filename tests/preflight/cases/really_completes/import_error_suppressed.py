"""contextlib.suppress catches the ImportError."""

import contextlib

with contextlib.suppress(ImportError):
    import absent

"""Shortens text and lists to fit a limit."""

from collections.abc import Sequence

_ELLIPSIS = "..."


def shorten(text: str, limit: int) -> str:
    if len(text) <= limit:
        return text
    return (text[: max(limit - len(_ELLIPSIS), 0)].rstrip() + _ELLIPSIS)[: max(limit, 0)]


def list_some(names: Sequence[str], most: int = 10) -> str:
    """Joins the first few names with commas, and counts the rest."""
    listed = ", ".join(names[:most])
    return f"{listed} and {len(names) - most:,} more" if len(names) > most else listed

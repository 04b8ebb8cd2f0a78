"""Text that must fit."""

_ELLIPSIS = "..."


def shorten(text: str, limit: int) -> str:
    if len(text) <= limit:
        return text
    return (text[: max(limit - len(_ELLIPSIS), 0)].rstrip() + _ELLIPSIS)[: max(limit, 0)]

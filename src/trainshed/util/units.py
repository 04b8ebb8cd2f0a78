"""Parses and formats sizes, durations and counts for people."""

import re
from collections.abc import Mapping

KIB = 2**10
MIB = 2**20
GIB = 2**30
TIB = 2**40
GB = 1000**3

_SIZE = re.compile(r"\s*(\d+(?:\.\d+)?)\s*([kmgt])(i?)b?\s*", re.IGNORECASE)


def parse_size(text: str) -> int:
    match = _SIZE.fullmatch(text)
    if not match:
        raise ValueError(f'{text!r} is not a size such as "512MiB" or "16GB"')
    number, prefix, binary = match.groups()
    power = "kmgt".index(prefix.lower()) + 1
    return int(float(number) * (1024 if binary else 1000) ** power)


def format_size(size: float) -> str:
    for unit, name in ((TIB, "TiB"), (GIB, "GiB"), (MIB, "MiB"), (KIB, "KiB")):
        if size >= unit:
            return f"{size / unit:.1f} {name}"
    return f"{size:.0f} B"


def format_duration(seconds: float) -> str:
    if seconds < 10:
        return f"{seconds:.1f}s"
    minutes, seconds = divmod(round(seconds), 60)
    hours, minutes = divmod(minutes, 60)
    if hours:
        return f"{hours}h{minutes:02}m"
    return f"{minutes}m{seconds:02}s" if minutes else f"{seconds}s"


def format_hosts(counts: Mapping[str, int]) -> str:
    """Describes hosts, given how many there are of each instance type."""
    return ", ".join(f"{n} x {name}" if n > 1 else name for name, n in counts.items())


def count(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"

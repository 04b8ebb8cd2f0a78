"""Converts stored times for the API's replies."""

from datetime import UTC, datetime


def moment(seconds: float | None) -> datetime | None:
    """Returns seconds since the epoch as a time in UTC, and None for None."""
    return None if seconds is None else datetime.fromtimestamp(seconds, UTC)

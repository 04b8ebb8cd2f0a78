"""Keeps an emulated run from pushing its placeholder weights to the user's repository."""

from typing import Any

from ..hooks import hub_uploads
from . import report


def adjust(module: Any) -> None:
    hub_uploads.adjust(module, report.note)

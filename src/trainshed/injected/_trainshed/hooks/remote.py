"""Runs `@remote` functions in this environment when no image is named, as Studio does."""

import os
import sys
from typing import Any
from urllib.parse import urlsplit


def adjust(module: Any) -> None:
    """Makes this interpreter the default image when the server is on this machine."""
    usual = module._JobSettings._get_default_image

    def default_image(session: Any) -> Any:
        same_machine = urlsplit(os.environ.get("AWS_ENDPOINT_URL", "")).hostname == "127.0.0.1"
        return f"local-python:{sys.executable}" if same_machine else usual(session)

    module._JobSettings._get_default_image = staticmethod(default_image)

"""With no image named, `@remote` runs in this environment, as it does in Studio's own image."""

import os
import sys
from typing import Any
from urllib.parse import urlsplit


def adjust(module: Any) -> None:
    usual = module._JobSettings._get_default_image

    def default_image(session: Any) -> Any:
        same_machine = urlsplit(os.environ.get("AWS_ENDPOINT_URL", "")).hostname == "127.0.0.1"
        return f"local-python:{sys.executable}" if same_machine else usual(session)

    module._JobSettings._get_default_image = staticmethod(default_image)

"""Keeps a SageMaker SDK from reporting to AWS.

The SDK's own switch is a config file, which older releases reject and notebooks replace.
"""

from typing import Any


def adjust(module: Any) -> None:
    """Replaces the function that sends the SDK's reports with one that does nothing."""
    module._requests_helper = lambda *args, **kwargs: None

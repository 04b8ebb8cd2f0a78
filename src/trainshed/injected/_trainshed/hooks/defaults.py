"""Has the SageMaker SDKs check each state of their defaults once.

They check the defaults, and their large schema too, at every look-up, unless there are none. There
always are here, since that is the only way to switch telemetry off.
"""

from typing import Any


class _Remembering:
    """Stands in for `jsonschema` in one module of the SDK."""

    def __init__(self, jsonschema: Any) -> None:
        self._jsonschema = jsonschema
        self._valid: dict[tuple[int, str], Any] = {}

    def __getattr__(self, name: str) -> Any:
        return getattr(self._jsonschema, name)

    def validate(self, instance: Any, schema: Any) -> None:
        key = id(schema), repr(instance)
        if key not in self._valid:
            self._jsonschema.validate(instance, schema)
            self._valid[key] = schema  # which keeps its id from being used again


def adjust(module: Any) -> None:
    """Has the SDK's config module skip validations that have already passed."""
    if hasattr(module, "jsonschema"):
        module.jsonschema = _Remembering(module.jsonschema)

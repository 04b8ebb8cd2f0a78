"""A typed reference to a resource, such as the tuning job that a training job belongs to."""

from typing import NamedTuple


class ResourceRef(NamedTuple):
    """Identifies a resource by its kind and name."""

    kind: str
    name: str

    @classmethod
    def from_key(cls, key: str | None) -> "ResourceRef | None":
        """Reads a reference as records store it, or returns None if there is none."""
        if key is None:
            return None
        name, _, kind = key.rpartition(".")
        return cls(kind, name)

    @property
    def key(self) -> str:
        """Returns the reference as records store it: `NAME.KIND`."""
        return f"{self.name}.{self.kind}"

"""A typed reference to a resource, such as the tuning job that a training job belongs to."""

from typing import NamedTuple


class ResourceRef(NamedTuple):
    """Identifies a resource by its kind and name."""

    kind: str
    name: str

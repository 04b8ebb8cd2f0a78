"""Chooses the instance that answers an invocation."""

import random
from collections.abc import Sequence
from typing import NamedTuple

from trainshed.core.errors import BadRequest
from trainshed.core.job import Job


class Route(NamedTuple):
    """An instance that is in service."""

    variant: str
    weight: float  # its variant's
    job: Job


def choose_job(endpoint_name: str, routes: Sequence[Route], variant: str | None) -> Job:
    """Picks a variant by weight, unless one is named, and then one of its instances at random."""
    weights = {route.variant: route.weight for route in routes}
    if not variant:
        all_zero = not any(weights.values())
        (variant,) = random.choices(list(weights), None if all_zero else list(weights.values()))
    elif variant not in weights:
        raise BadRequest(f"Variant {variant} not found for endpoint {endpoint_name}.")
    return random.choice([route.job for route in routes if route.variant == variant])

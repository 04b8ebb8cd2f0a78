"""One import is for type checkers, and the other is in a function that training never calls."""

from typing import TYPE_CHECKING

if TYPE_CHECKING:
    import absent


def model_fn():
    import absent

"""Amazon SageMaker training on your own machines."""

TYPE_CHECKING = False  # every supervisor imports this file, and `typing` would cost it 5 ms
if TYPE_CHECKING:
    from trainshed.notebook import activate, explain

__all__ = ["activate", "explain"]


def __getattr__(name: str) -> object:
    if name not in __all__:
        raise AttributeError(f"module 'trainshed' has no attribute {name!r}")
    return getattr(__import__("trainshed.notebook", fromlist=[name]), name)

from .environment import Environment as training_env  # noqa: N813

__all__ = ["training_env"]

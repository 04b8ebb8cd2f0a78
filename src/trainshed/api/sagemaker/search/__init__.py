"""The Search operation. Importing the package registers it."""

from trainshed.api.sagemaker.search import handler

__all__ = ["handler"]

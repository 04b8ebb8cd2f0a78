from ..serving.messages import Response

__all__ = ["Response"]

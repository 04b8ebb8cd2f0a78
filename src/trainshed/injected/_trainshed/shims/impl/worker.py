from ...model_server.messages import Response

__all__ = ["Response"]

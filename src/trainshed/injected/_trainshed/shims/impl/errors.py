from ...model_server.messages import UnsupportedFormatError

__all__ = [
    "BaseInferenceToolkitError",
    "ClientError",
    "GenericInferenceToolkitError",
    "UnsupportedFormatError",
]


class ClientError(Exception):
    pass


class BaseInferenceToolkitError(Exception):
    """Carries the HTTP status with which a handler wants to answer."""

    def __init__(
        self, status_code: int, message: str = "Invalid Request", phrase: str = ""
    ) -> None:
        super().__init__(message)
        self.status_code = status_code
        self.message = message
        self.phrase = phrase


GenericInferenceToolkitError = BaseInferenceToolkitError

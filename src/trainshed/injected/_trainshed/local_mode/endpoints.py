"""Endpoints, which last until they are deleted or this process ends."""

import atexit
import os
import threading
from contextlib import ExitStack, suppress
from typing import Any

from botocore.exceptions import BotoCoreError, ClientError

from ..aws_messages import NOT_FOUND
from . import STARTED
from .file_transfer import FileTransfer
from .models import create_model
from .port import Port
from .server import Server, create_with_free_name, local_type, only, say
from .tail import ComposeLogPrinter, pauses

# This process's endpoints by name, oldest first.
_SERVING: "dict[str, Endpoint]" = {}
_OF_AN_INVOCATION = ("ContentType", "Accept", "CustomAttributes", "InferenceId")


class Endpoint:
    """Runs an endpoint on the server, with the interface that the SDK's local client expects.

    The constructor returns once the endpoint is in service.
    """

    def __init__(self, session: Any, wanted: str, config_name: str) -> None:
        self._server = Server(session)
        self._requested_name = wanted
        self._config = session.sagemaker_client.describe_endpoint_config(config_name)
        self._printing = threading.Lock()
        self._cleanup = ExitStack()
        self._process = os.getpid()
        self._status = "Creating"
        if wanted in _SERVING:
            _SERVING[wanted].stop()
        atexit.register(self._stop_at_exit)
        try:
            self._create(session)
            self._wait()
            self._listen(session.sagemaker_runtime_client.serving_port)
        except BaseException:
            self.stop()
            raise
        _SERVING[wanted] = self

    def describe(self) -> "dict[str, Any]":
        names = ("EndpointConfigName", "ProductionVariants", "CreationTime", "Tags")
        return dict(
            {name: self._config.get(name) for name in names},
            EndpointName=self._requested_name,
            EndpointArn=self._arn,
            EndpointStatus=self._status,
        )

    def invoke(self, request: "dict[str, Any]") -> Any:
        try:
            return _invoke(self._server, self._name, request)
        finally:
            with self._printing:
                self._printer.print_new()

    def stop(self) -> None:
        atexit.unregister(self._stop_at_exit)
        if _SERVING.get(self._requested_name) is self:
            del _SERVING[self._requested_name]
        self._status = "OutOfService"
        self._cleanup.close()

    def _stop_at_exit(self) -> None:
        if os.getpid() == self._process:
            with suppress(BotoCoreError):  # the server may have gone first
                self.stop()

    def _create(self, session: Any) -> None:
        api = self._server.sagemaker
        given = self._config["ProductionVariants"][0]
        local_model = session.sagemaker_client.describe_model(given["ModelName"])
        model = create_model(self._server, FileTransfer(self._server.s3), local_model)
        self._cleanup.callback(_delete, api.delete_model, ModelName=model)
        variant = dict(
            only(given, "VariantName", "ContainerStartupHealthCheckTimeoutInSeconds"),
            ModelName=model,
            InitialInstanceCount=1,
            InstanceType=local_type(given.get("InstanceType", "")),
        )
        config = create_with_free_name(
            self._requested_name,
            lambda name: api.create_endpoint_config(
                EndpointConfigName=name, ProductionVariants=[variant]
            ),
        )
        self._cleanup.callback(_delete, api.delete_endpoint_config, EndpointConfigName=config)

        def create(name: str) -> None:
            self._printer = ComposeLogPrinter(self._server, f"Endpoints/{name}")
            self._printer.ignore_earlier_streams()
            reply = api.create_endpoint(EndpointName=name, EndpointConfigName=config)
            self._arn = reply["EndpointArn"]

        self._name = create_with_free_name(self._requested_name, create)
        self._cleanup.callback(_delete, api.delete_endpoint, EndpointName=self._name)
        STARTED[self._requested_name] = self._name
        say(f"Local mode runs as the endpoint {self._name}, with no Docker.")

    def _wait(self) -> None:
        for _ in pauses():
            described = self._server.sagemaker.describe_endpoint(EndpointName=self._name)
            self._printer.print_new()
            self._status = described["EndpointStatus"]
            if self._status == "InService":
                return
            if self._status != "Creating":
                raise RuntimeError(f"{self._name} didn't start: {described.get('FailureReason')}")

    def _listen(self, number: int) -> None:
        try:
            self._cleanup.callback(Port(number, self.invoke).close)
        except OSError as error:
            say(f"predict() works, but not localhost:{number}: {error.strerror}.")


def invoke(request: "dict[str, Any]") -> Any:
    """Invokes an endpoint.

    A name that this process hasn't used goes to its newest endpoint, because the SDK's local mode
    ignores the name and calls whichever container has the port.
    """
    name = request.get("EndpointName", "")
    if name in _SERVING:
        return _SERVING[name].invoke(request)
    if _SERVING and name not in STARTED:
        return list(_SERVING.values())[-1].invoke(request)
    return _invoke(Server(None), name, request)  # another process's


def _invoke(server: Server, name: str, request: "dict[str, Any]") -> Any:
    options = only(request, *_OF_AN_INVOCATION)
    if isinstance(options.get("Accept"), (list, tuple)):
        options["Accept"] = ", ".join(options["Accept"])
    return server.runtime.invoke_endpoint(EndpointName=name, Body=request["Body"], **options)


def _delete(call: Any, **name: str) -> None:
    """Calls a delete operation, and ignores a resource that is already gone."""
    try:
        call(**name)
    except ClientError as error:
        if not error.response["Error"]["Message"].startswith(NOT_FOUND):
            raise

"""Puts the layers together and serves them."""

import errno
import gc
import logging
import os
import random
import signal
import socket
from collections.abc import Callable
from contextlib import AbstractContextManager
from functools import partial

import filelock
import uvicorn

from trainshed.api import cloudwatch, control, iam, kms, logs, s3, sagemaker, sts
from trainshed.aws.app import build_app
from trainshed.aws.service import Caller
from trainshed.backends.local import LocalBackend
from trainshed.config import Config, CurrentConfig
from trainshed.jobs.authority import permissions_of
from trainshed.jobs.engine import Jobs
from trainshed.model.account import DEFAULT_ROLE_ARN
from trainshed.model.errors import UserError
from trainshed.model.job import Keys
from trainshed.store.layout import Home
from trainshed.store.server_files import Address, provide_keys, read_address, write_address
from trainshed.store.store import Store
from trainshed.upstream.routing import RoutedStore
from trainshed.web.app import console_routes

# Below the kernel's ephemeral range, so no outgoing connection takes the port between restarts.
PORTS = range(20000, 32000)


def serve(home: Home, host: str, port: int | None, on_ready: Callable[[Address], None]) -> None:
    logging.basicConfig(level=logging.WARNING, format="%(asctime)s %(levelname)s %(message)s")
    home.create()
    settings = CurrentConfig(home.config)
    with _only_server(home):
        store = Store(home, lambda database: RoutedStore(database, home, settings))
        keys = provide_keys(home)
        listener = _listen(host, port, read_address(home))
        address = Address(host, listener.getsockname()[1], os.getpid())
        write_address(home, address)
        jobs = Jobs(store, LocalBackend(home), address)
        jobs.recover()
        services = [
            sagemaker.service.bind(jobs),
            s3.service.bind(store.objects),
            logs.service.bind(store.logs),
            cloudwatch.service.bind(store.metrics),
            sts.service.bind(None),
            iam.service.bind(store.roles),
            kms.service.bind(store.objects.keyring),
            control.service.bind(control.Context(jobs, store, _shut_down)),
        ]
        app = build_app(services, lambda access_key: _find_caller(access_key, keys, jobs, settings))
        app.router.routes += console_routes(jobs, keys)
        config = uvicorn.Config(
            app,
            log_config=None,
            access_log=False,
            server_header=False,
            proxy_headers=False,
            ws="none",
            timeout_keep_alive=300,
            timeout_graceful_shutdown=5,
        )
        gc.freeze()  # or each full collection would walk botocore's models, for 30 ms
        on_ready(address)
        uvicorn.Server(config).run([listener])


def _only_server(home: Home) -> AbstractContextManager[object]:
    try:
        # Clients take the lock for an instant to see whether a server is up, hence the wait.
        return filelock.FileLock(home.server_lock).acquire(timeout=0.5)
    except filelock.Timeout:
        other = read_address(home)
        where = f" at {other.url} (process {other.pid})" if other else ""
        raise UserError(
            f"A server is already running on {home.path}{where}. Stop it with `trainshed down`."
        ) from None


def _listen(host: str, port: int | None, previous: Address | None) -> socket.socket:
    if port is None and previous:
        port = previous.port
    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    for candidate in random.sample(PORTS, 50) if port is None else [port]:
        try:
            return socket.create_server((host, candidate), family=family, backlog=1024)
        except OSError as error:
            if port is None and error.errno == errno.EADDRINUSE:
                continue
            raise UserError(
                f"Can't listen on {host} port {candidate}: {str(error).partition(' (while')[0]}. "
                "Choose another with `trainshed serve --port N`; it is remembered."
            ) from error
    raise UserError("Found no free port. Name one with `trainshed serve --port N`.")


def _find_caller(
    access_key: str, keys: Keys, jobs: Jobs, settings: Callable[[], Config]
) -> Caller | None:
    if access_key == keys.access_key:
        return Caller(access_key, keys.secret_key, DEFAULT_ROLE_ARN)
    if capture := jobs.captures.find(access_key):
        return Caller(access_key, capture.keys.secret_key, DEFAULT_ROLE_ARN)
    if job := jobs.records.running_with_key(access_key):
        spec = job.spec
        remember = partial(jobs.services.denials.__setitem__, job.id)
        require = permissions_of(jobs.services.store.roles, spec, remember).require
        only_s3 = settings().cut_off_by(spec) is not None
        return Caller(access_key, job.keys.secret_key, spec.role_arn, spec.name, require, only_s3)
    return None


def _shut_down() -> None:
    os.kill(os.getpid(), signal.SIGTERM)

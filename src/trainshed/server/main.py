"""Puts the layers together and serves them."""

import asyncio
import gc
import logging
import os
import signal
from collections.abc import AsyncIterator, Callable
from contextlib import AbstractContextManager, ExitStack, asynccontextmanager
from functools import partial

import filelock
import uvicorn
import uvloop
from starlette.applications import Starlette

from trainshed.api import (
    cloudwatch,
    ecr,
    iam,
    internal,
    kms,
    lambda_functions,
    logs,
    s3,
    sagemaker,
    sts,
)
from trainshed.api.request_rules import with_rules
from trainshed.app import App
from trainshed.aws_protocol.app import build_app
from trainshed.aws_protocol.header_limit import HeaderLimitProtocol
from trainshed.backends.cluster.backend import ClusterBackend
from trainshed.backends.cluster.routes import node_route
from trainshed.backends.ray.scheduler import RayScheduler
from trainshed.config import CurrentConfig
from trainshed.console.app import console_routes
from trainshed.console.monitoring import monitoring_routes
from trainshed.core.errors import UserError
from trainshed.executor.local import LocalExecutor
from trainshed.external_buckets.routing import RoutedStore
from trainshed.mlflow_gateway.signed_api import SignedApi
from trainshed.server.callers import Callers
from trainshed.server.http_server import HttpServer
from trainshed.server.sockets import ServerSockets, listen, own_certificate
from trainshed.store.disk_reserve import DiskReserve
from trainshed.store.layout import Home
from trainshed.store.server_files import (
    Address,
    ServeOptions,
    derived_secret,
    provide_keys,
    read_address,
    write_address,
)
from trainshed.store.store import Store
from trainshed.util.units import MIB


def serve(home: Home, options: ServeOptions | None, on_ready: Callable[[Address], None]) -> None:
    """Runs a server on a data folder until it is told to stop.

    With no options it is a plain local server, unless a cluster still has jobs.
    """
    logging.basicConfig(level=logging.WARNING, format="%(asctime)s %(levelname)s %(message)s")
    home.create()
    settings = CurrentConfig(home.config)
    with _only_server(home), ExitStack() as starting:
        reserve = DiskReserve(home.database)
        starting.enter_context(reserve.room_for(MIB))  # it takes a server to empty a full disk
        store = Store(home, lambda database: RoutedStore(database, home, settings), reserve)
        keys, previous = provide_keys(home), read_address(home)
        options = _options_for(store, options, previous)
        listening = listen(options, previous)
        address, cluster = listening.address, None
        executor = LocalExecutor(home, prefork=True, may_fall_back=not options.ray)
        if options.ray:
            cluster = ClusterBackend(
                RayScheduler(options.ray, home.ray_log),
                executor,
                home,
                address,
                settings,
                name=f"trainshed-{derived_secret(keys, str(home.path))[:8]}",
                certificate=own_certificate(options),
            )
        write_address(home, address)
        app = App(store, settings, address, executor, cluster)
        app.start()
        services = [
            sagemaker.service.bind(app),
            sagemaker.invoke_endpoint.service.bind(app),
            sagemaker.run_metrics.service.bind(app),
            s3.service.bind(store.objects),
            with_rules(logs.service.bind(store), app),
            with_rules(cloudwatch.service.bind(store.metrics), app),
            lambda_functions.service.bind(app),
            sts.service.bind(None),
            ecr.service.bind(store.repositories),
            iam.service.bind(store.roles),
            with_rules(kms.service.bind(store.objects.kms_keys), app),
            internal.service.bind(
                internal.InternalContext(app, app.jobs, store, cluster, _shut_down)
            ),
        ]
        find_caller = Callers(keys, store, app.jobs, settings, app.mlflow).find
        asgi_app = build_app(services, find_caller)
        asgi_app.router.routes.append(ecr.registry_route(store.repositories, find_caller))
        asgi_app.router.routes += console_routes(app, keys)
        asgi_app.router.routes += SignedApi(app.mlflow, store.jobs, find_caller).routes()
        asgi_app.router.lifespan_context = partial(_stopping_last, app)
        asgi_app.router.routes += monitoring_routes(store.jobs, cluster)
        if cluster:
            asgi_app.router.routes.append(node_route(cluster.session_of))
            cluster.watch()
        gc.freeze()  # or each full collection would walk botocore's models, for 30 ms
        on_ready(address)
        starting.close()
        uvloop.run(_serve_http(asgi_app, listening))


@asynccontextmanager
async def _stopping_last(app: App, _: Starlette) -> AsyncIterator[None]:
    """Stops the app after the last request, since uvicorn then ends the process with a signal."""
    yield
    await asyncio.to_thread(app.stop)


async def _serve_http(asgi_app: Starlette, listening: ServerSockets) -> None:
    configure = partial(
        uvicorn.Config,
        asgi_app,
        http=HeaderLimitProtocol,
        log_config=None,
        access_log=False,
        server_header=False,
        proxy_headers=False,
        ws="none",
        timeout_keep_alive=300,
        timeout_graceful_shutdown=5,
    )
    servers = [HttpServer(configure()).serve([listening.plain])]
    if listening.secure:
        # It takes the signals first, and passes them on to the other when it has stopped.
        options = listening.address.options
        secure = configure(ssl_certfile=options.tls_cert, ssl_keyfile=options.tls_key)
        servers.append(HttpServer(secure).serve([listening.secure]))
    await asyncio.gather(*servers)


def _options_for(
    store: Store, given: ServeOptions | None, previous: Address | None
) -> ServeOptions:
    """Returns the options to serve with, keeping the cluster's while it has unfinished jobs.

    Those jobs must not be run, or run again, on this machine.
    """
    if not (previous and previous.options.ray and store.jobs.unfinished()):
        return given or ServeOptions()
    if given and not given.ray:
        raise UserError(
            f"Jobs on the cluster at {previous.options.ray} haven't finished. Serve with --ray "
            "until they have, or stop them."
        )
    return given or previous.options


def _only_server(home: Home) -> AbstractContextManager[object]:
    """Takes the lock that allows one server for a data folder, or raises UserError."""
    try:
        # Clients take the lock for an instant to see whether a server is up, hence the wait.
        return filelock.FileLock(home.server_lock).acquire(timeout=0.5)
    except filelock.Timeout:
        other = read_address(home)
        where = f" at {other.url} (process {other.pid})" if other else ""
        raise UserError(
            f"A server is already running on {home.path}{where}. Stop it with `trainshed down`."
        ) from None


def _shut_down() -> None:
    os.kill(os.getpid(), signal.SIGTERM)

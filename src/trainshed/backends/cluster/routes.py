"""What node agents call. A token lasts for one attempt on one node; after that it gets 410."""

import asyncio
from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import partial
from pathlib import Path

from msgspec import json
from starlette.concurrency import run_in_threadpool
from starlette.requests import ClientDisconnect, Request
from starlette.responses import FileResponse, Response, StreamingResponse
from starlette.routing import Route

from trainshed.backends.cluster.agent_session import AgentSession
from trainshed.backends.cluster.attempt import ClusterAttempt
from trainshed.backends.cluster.backend import ClusterBackend
from trainshed.backends.cluster.messages import NODE_PATH
from trainshed.core.errors import UserError
from trainshed.store.objects.blobs import read_blocks
from trainshed.util.full_disk import is_disk_full
from trainshed.util.units import MIB

HOLD_SECONDS = 5
MAX_BODY_BYTES = 64 * MIB
QUICK_BYTES = 65536


def node_route(cluster: ClusterBackend) -> Route:
    async def endpoint(request: Request) -> Response:
        found = cluster.session_of(request.headers.get("authorization", "").removeprefix("Bearer "))
        if found is None:
            return Response(status_code=410)
        if int(request.headers.get("content-length", MAX_BODY_BYTES)) >= MAX_BODY_BYTES:
            return Response(status_code=413)
        call, query = request.path_params["call"], dict(request.query_params)
        if call == "directions":
            return await _commands(*found, query["seen"])
        if found[0].error:  # the node keeps its files and waits, until `retry-upload` or `rm`
            return Response(status_code=503)
        try:
            answer = partial(_CALLS[call], *found, body := await request.body(), **query)
            quick = call == "events" and len(body) < QUICK_BYTES  # a thread would cost more
            return answer() if quick else await run_in_threadpool(answer)
        except UserError as error:
            return Response(json.encode(error.problem), 422)
        except ClientDisconnect:
            return Response(status_code=503)
        except Exception as error:
            if not is_disk_full(error):  # which the node waits out
                found[0].error = error
            return Response(str(error), 503)

    return Route(f"{NODE_PATH}/{{call}}", endpoint, methods=["POST"])


async def _commands(cluster_attempt: ClusterAttempt, session: AgentSession, seen: str) -> Response:
    """Held until there are new ones. Asking again and again is a node agent's heartbeat."""
    changed = asyncio.Event()
    watcher = partial(_wake, asyncio.get_running_loop(), changed)
    cluster_attempt.watchers.add(watcher)
    try:
        if cluster_attempt.commands(session).version == seen:
            with suppress(TimeoutError):
                await asyncio.wait_for(
                    changed.wait(),
                    min(HOLD_SECONDS, cluster_attempt.attempt_state.timeout_seconds / 4),
                )
    finally:
        cluster_attempt.watchers.discard(watcher)
    commands = cluster_attempt.commands(session)
    return Response(b"" if commands.version == seen else json.encode(commands))


def _wake(loop: asyncio.AbstractEventLoop, event: asyncio.Event) -> None:
    with suppress(RuntimeError):  # the server is stopping
        loop.call_soon_threadsafe(event.set)


def _task(cluster_attempt: ClusterAttempt, session: AgentSession, body: bytes) -> Response:
    session.reach("begun")
    return FileResponse(session.task)


def _files(cluster_attempt: ClusterAttempt, session: AgentSession, body: bytes) -> Response:
    """Pieces of files, end to end."""
    pieces = json.decode(body, type=list[tuple[str, int, int]])
    if any(Path(path).is_absolute() or ".." in Path(path).parts for path, _, _ in pieces):
        return Response(status_code=400)

    def blocks() -> Iterator[bytes]:
        gathered = bytearray()
        for path, start, length in pieces:
            with (cluster_attempt.workspace.path / path).open("rb") as file:
                for block in read_blocks(file, start, length):
                    gathered += block
                    if len(gathered) >= MIB:
                        yield bytes(gathered)
                        gathered.clear()
        yield bytes(gathered)

    def blocks_or_failure() -> Iterator[bytes]:
        try:
            yield from blocks()
        except OSError as error:
            cluster_attempt.error = error  # or the node would ask again for ever
            raise

    return StreamingResponse(blocks_or_failure())


def _events(
    cluster_attempt: ClusterAttempt, session: AgentSession, body: bytes, offset: str
) -> Response:
    return Response(str(session.add_events(int(offset), body)))


def _upload(
    cluster_attempt: ClusterAttempt, session: AgentSession, body: bytes, name: str, offset: str
) -> Response:
    session.add_to_file(name, int(offset), body)
    return Response()


def _reached(
    cluster_attempt: ClusterAttempt, session: AgentSession, body: bytes, step: str
) -> Response:
    if step == "delivered":
        session.unpack_disks()
    elif step in ("offer", "finished"):
        session.reach(step, body)
    session.left = step == "left"
    return Response()


def _question(
    cluster_attempt: ClusterAttempt, session: AgentSession, body: bytes, key: str
) -> Response:
    asked = session.questions.get(key)
    return Response(asked[0] if asked else b"")


def _answer(
    cluster_attempt: ClusterAttempt, session: AgentSession, body: bytes, key: str
) -> Response:
    if (asked := session.questions.get(key)) and not asked[1].done():
        asked[1].set_result(body)
    return Response()


_CALLS: dict[str, Callable[..., Response]] = {
    "order": _task,
    "files": _files,
    "events": _events,
    "upload": _upload,
    "reached": _reached,
    "question": _question,
    "answer": _answer,
}

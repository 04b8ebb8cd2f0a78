"""The HTTP calls that node agents make. A token lasts for one attempt, and then gets 410."""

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

from trainshed.backends.cluster.agent_group import AgentGroup
from trainshed.backends.cluster.agent_session import AgentSession
from trainshed.backends.cluster.messages import NODE_PATH, Step
from trainshed.core.errors import UserError
from trainshed.store.objects.blobs import read_blocks
from trainshed.util.full_disk import is_disk_full
from trainshed.util.units import MIB

HOLD_SECONDS = 5
MAX_BODY_BYTES = 64 * MIB
QUICK_BYTES = 65536  # smaller batches of events are written on the event loop


def node_route(session_of: Callable[[str], tuple[AgentGroup, AgentSession] | None]) -> Route:
    """Builds the route for all of the calls. `session_of` finds the agent that has a token."""

    async def endpoint(request: Request) -> Response:
        found = session_of(request.headers.get("authorization", "").removeprefix("Bearer "))
        if found is None:
            return Response(status_code=410)
        agents, session = found
        if int(request.headers.get("content-length", MAX_BODY_BYTES)) >= MAX_BODY_BYTES:
            return Response(status_code=413)
        call, query = request.path_params["call"], dict(request.query_params)
        if call == "directions":
            return await _commands(agents, session, query["seen"])
        if agents.error:  # the node keeps its files and waits, until `retry-upload` or `rm`
            return Response(status_code=503)
        try:
            answer = partial(_CALLS[call], agents, session, body := await request.body(), **query)
            quick = call == "events" and len(body) < QUICK_BYTES  # a thread would cost more
            return answer() if quick else await run_in_threadpool(answer)
        except UserError as error:
            return Response(json.encode(error.problem), 422)
        except ClientDisconnect:
            return Response(status_code=503)
        except Exception as error:
            if not is_disk_full(error):  # which the node waits out
                agents.error = error
            return Response(str(error), 503)

    return Route(f"{NODE_PATH}/{{call}}", endpoint, methods=["POST"])


async def _commands(agents: AgentGroup, session: AgentSession, seen: str) -> Response:
    """Returns the agent's commands once they change. This long poll is also its heartbeat."""
    changed = asyncio.Event()
    watcher = partial(_wake, asyncio.get_running_loop(), changed)
    agents.watchers.add(watcher)
    try:
        if agents.commands(session).version == seen:
            with suppress(TimeoutError):
                await asyncio.wait_for(
                    changed.wait(),
                    min(HOLD_SECONDS, agents.state.timeout_seconds / 4),
                )
    finally:
        agents.watchers.discard(watcher)
    commands = agents.commands(session)
    return Response(b"" if commands.version == seen else json.encode(commands))


def _wake(loop: asyncio.AbstractEventLoop, event: asyncio.Event) -> None:
    with suppress(RuntimeError):  # the server is stopping
        loop.call_soon_threadsafe(event.set)


def _task(agents: AgentGroup, session: AgentSession, body: bytes) -> Response:
    session.reach(Step.BEGUN)
    return FileResponse(session.task)


def _files(agents: AgentGroup, session: AgentSession, body: bytes) -> Response:
    """Streams the pieces of the workspace's files that the body lists, end to end."""
    pieces = json.decode(body, type=list[tuple[str, int, int]])
    if any(Path(path).is_absolute() or ".." in Path(path).parts for path, _, _ in pieces):
        return Response(status_code=400)

    def blocks() -> Iterator[bytes]:
        gathered = bytearray()
        for path, start, length in pieces:
            with (agents.workspace.path / path).open("rb") as file:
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
            agents.error = error  # or the node would ask again for ever
            raise

    return StreamingResponse(blocks_or_failure())


def _events(agents: AgentGroup, session: AgentSession, body: bytes, offset: str) -> Response:
    return Response(str(session.add_events(int(offset), body)))


def _upload(
    agents: AgentGroup, session: AgentSession, body: bytes, name: str, offset: str
) -> Response:
    session.add_to_file(name, int(offset), body)
    return Response()


def _reached(agents: AgentGroup, session: AgentSession, body: bytes, step: str) -> Response:
    if step == Step.DELIVERED:
        session.unpack_disks()
    elif step in (Step.FETCHED, Step.READY, Step.FINISHED, Step.LEFT):
        session.reach(Step(step), body)
    return Response()


def _host_call(agents: AgentGroup, session: AgentSession, body: bytes, key: str) -> Response:
    asked = session.host_calls.get(key)
    return Response(asked[0] if asked else b"")


def _host_reply(agents: AgentGroup, session: AgentSession, body: bytes, key: str) -> Response:
    if (asked := session.host_calls.get(key)) and not asked[1].done():
        asked[1].set_result(body)
    return Response()


_CALLS: dict[str, Callable[..., Response]] = {
    "order": _task,
    "files": _files,
    "events": _events,
    "upload": _upload,
    "reached": _reached,
    "question": _host_call,
    "answer": _host_reply,
}

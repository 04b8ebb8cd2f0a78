"""What deputies call. A token lasts for one attempt on one node; after that it gets 410."""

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

from trainshed.backends.cluster.agent_session import Post
from trainshed.backends.cluster.attempt import Lease
from trainshed.backends.cluster.messages import NODE_PATH
from trainshed.backends.ray.backend import Cluster
from trainshed.core.errors import UserError
from trainshed.executor.inspection import Answer
from trainshed.store.objects.blobs import read_blocks
from trainshed.util.full_disk import is_disk_full
from trainshed.util.units import MIB

HOLD_SECONDS = 5
MAX_BODY_BYTES = 64 * MIB
QUICK_BYTES = 65536


def node_route(cluster: Cluster) -> Route:
    async def endpoint(request: Request) -> Response:
        found = cluster.post_of(request.headers.get("authorization", "").removeprefix("Bearer "))
        if found is None:
            return Response(status_code=410)
        if int(request.headers.get("content-length", MAX_BODY_BYTES)) >= MAX_BODY_BYTES:
            return Response(status_code=413)
        call, query = request.path_params["call"], dict(request.query_params)
        if call == "directions":
            return await _directions(*found, query["seen"])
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


async def _directions(lease: Lease, post: Post, seen: str) -> Response:
    """Held until there are new ones. Asking again and again is a deputy's heartbeat."""
    changed = asyncio.Event()
    watcher = partial(_wake, asyncio.get_running_loop(), changed)
    lease.watchers.add(watcher)
    try:
        if lease.directions(post).version == seen:
            with suppress(TimeoutError):
                await asyncio.wait_for(
                    changed.wait(), min(HOLD_SECONDS, lease.terms.timeout_seconds / 4)
                )
    finally:
        lease.watchers.discard(watcher)
    directions = lease.directions(post)
    return Response(b"" if directions.version == seen else json.encode(directions))


def _wake(loop: asyncio.AbstractEventLoop, event: asyncio.Event) -> None:
    with suppress(RuntimeError):  # the server is stopping
        loop.call_soon_threadsafe(event.set)


def _order(lease: Lease, post: Post, body: bytes) -> Response:
    post.reach("begun")
    return FileResponse(post.order)


def _files(lease: Lease, post: Post, body: bytes) -> Response:
    """Pieces of files, end to end."""
    pieces = json.decode(body, type=list[tuple[str, int, int]])
    if any(Path(path).is_absolute() or ".." in Path(path).parts for path, _, _ in pieces):
        return Response(status_code=400)

    def blocks() -> Iterator[bytes]:
        gathered = bytearray()
        for path, start, length in pieces:
            with (lease.workspace.path / path).open("rb") as file:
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
            lease.error = error  # or the node would ask again for ever
            raise

    return StreamingResponse(blocks_or_failure())


def _events(lease: Lease, post: Post, body: bytes, offset: str) -> Response:
    return Response(str(post.add_events(int(offset), body)))


def _upload(lease: Lease, post: Post, body: bytes, name: str, offset: str) -> Response:
    post.add_to_file(name, int(offset), body)
    return Response()


def _reached(lease: Lease, post: Post, body: bytes, step: str) -> Response:
    if step == "delivered":
        post.unpack_disks()
    elif step in ("offer", "finished"):
        post.reach(step, body)
    post.left = step == "left"
    return Response()


def _question(lease: Lease, post: Post, body: bytes, key: str) -> Response:
    asked = post.questions.get(key)
    return Response(json.encode(asked[0]) if asked else b"{}")


def _answer(lease: Lease, post: Post, body: bytes, key: str) -> Response:
    if (asked := post.questions.get(key)) and not asked[1].done():
        asked[1].set_result(json.decode(body, type=Answer))
    return Response()


_CALLS: dict[str, Callable[..., Response]] = {
    "order": _order,
    "files": _files,
    "events": _events,
    "upload": _upload,
    "reached": _reached,
    "question": _question,
    "answer": _answer,
}

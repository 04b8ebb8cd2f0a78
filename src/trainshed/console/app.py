"""The console's routes, and what happens around each of them."""

from collections.abc import Awaitable, Callable
from pathlib import Path
from urllib.parse import parse_qsl

from starlette.concurrency import run_in_threadpool
from starlette.requests import Request
from starlette.responses import RedirectResponse, Response
from starlette.routing import BaseRoute, Match, Mount, Route
from starlette.staticfiles import StaticFiles
from starlette.types import Scope

from trainshed.app import Hub
from trainshed.console.auth import HEADERS, Guard, Refusal
from trainshed.console.context import Visit
from trainshed.console.pages import actions, compare, downloads, explain, job, logs, tuning
from trainshed.console.pages import jobs as job_list
from trainshed.core.errors import UserError
from trainshed.core.job import Keys
from trainshed.jobs.ownership import NotOwner
from trainshed.store.jobs import NoSuchJob
from trainshed.store.resources import NoSuchResource
from trainshed.store.server_files import CONSOLE_PATH
from trainshed.util.units import MIB, format_size

MAX_BODY_BYTES = 64 * MIB

Page = Callable[[Visit], Response]


def _for_owner(page: Page) -> Page:
    """Restricts a page to the job's owner and to whoever runs the server."""

    def checked(visit: Visit) -> Response:
        visit.viewer.require_owner(visit.job())
        return page(visit)

    return checked


_PAGES: dict[str, Page] = {
    "GET /": job_list.jobs,
    "GET /nodes": job_list.nodes,
    "GET /tuning": tuning.tunings,
    "GET /tuning/{name}": tuning.tuning,
    "POST /tuning/{name}/stop": tuning.stop,
    "GET /compare": compare.compare,
    "GET /explain": explain.form,
    "POST /explain": explain.explain,
    "GET /jobs/{name}": job.job,
    "GET /jobs/{name}/source": job.source,
    "GET /jobs/{name}/lines": logs.lines,
    "GET /jobs/{name}/log": downloads.log,
    "GET /jobs/{name}/artifact": downloads.artifact,
    "GET /jobs/{name}/bundle": downloads.bundle,
    "POST /jobs/{name}/stop": _for_owner(actions.stop),
    "GET /jobs/{name}/rerun": _for_owner(actions.rerun_form),
    "POST /jobs/{name}/rerun": _for_owner(actions.rerun),
}


class _BrowsersOnly(Route):
    """Matches only a browser's unsigned GET, because S3's API uses the same path."""

    def matches(self, scope: Scope) -> tuple[Match, Scope]:
        headers = dict(scope.get("headers", ()))
        unsigned = b"authorization" not in headers and not scope.get("query_string")
        wanted = (
            unsigned
            and scope.get("method") == "GET"
            and b"text/html" in headers.get(b"accept", b"")
        )
        return super().matches(scope) if wanted else (Match.NONE, {})


def console_routes(hub: Hub, keys: Keys) -> list[BaseRoute]:
    """Builds the console's routes. Each page checks who is asking, and shows errors as pages."""
    jobs = hub.jobs
    guard = Guard(jobs.services.address, keys, jobs.services.store.users)

    def serving(page: Page) -> Callable[[Request], Awaitable[Response]]:
        async def endpoint(request: Request) -> Response:
            visit = Visit(request, hub, jobs)
            try:
                visit.member = await run_in_threadpool(guard.authenticate, request)
                if request.method == "POST":
                    await _read_body(visit)
                    token = request.headers.get("x-form-token") or visit.form.get("form_token")
                    guard.check_same_origin(request, visit.member, token)
                response = await run_in_threadpool(page, visit)
            except Refusal as refusal:
                response = visit.problem(refusal.status, refusal.title, refusal.advice)
            except NoSuchJob as missing:
                advice = await run_in_threadpool(jobs.names.advice, str(missing))
                response = visit.problem(404, f"There is no job named {missing}", advice)
            except NoSuchResource:
                response = _no_such_page(visit)
            except NotOwner as error:
                response = visit.problem(403, "That is someone else's", str(error))
            except UserError as error:
                response = visit.problem(400, "That didn't work", str(error))
            if visit.member:
                guard.sign_in(request, visit.member, response)
            response.headers.update(HEADERS)
            return response

        return endpoint

    def to_console(request: Request) -> Response:
        return RedirectResponse(f"{CONSOLE_PATH}/")

    routes: list[BaseRoute] = [
        Mount("/static", StaticFiles(directory=Path(__file__).with_name("static"))),
        *(
            Route(key.split()[1], serving(page), methods=key.split()[:1])
            for key, page in _PAGES.items()
        ),
        Route("/{rest:path}", serving(_no_such_page)),
    ]
    return [
        _BrowsersOnly("/", to_console),
        Route(CONSOLE_PATH, to_console),
        Mount(CONSOLE_PATH, routes=routes),
    ]


async def _read_body(visit: Visit) -> None:
    """Reads a POST's body, up to the size limit, and parses it if it is a form."""
    body = bytearray()
    async for block in visit.request.stream():
        body += block
        if len(body) > MAX_BODY_BYTES:
            advice = (
                f"The limit here is {format_size(MAX_BODY_BYTES)}; `trainshed explain` has none."
            )
            raise Refusal(413, "That is too large", advice)
    visit.body = bytes(body)
    if visit.request.headers.get("content-type", "").startswith("application/x-www-form"):
        text = visit.body.decode(errors="replace")
        visit.form = dict(await run_in_threadpool(parse_qsl, text))


def _no_such_page(visit: Visit) -> Response:
    return visit.problem(404, "There is no such page", "The list of jobs leads to all of them.")

"""What the Create and List operations of every kind have in common."""

from collections.abc import Callable, Sequence
from itertools import islice
from typing import Literal, TypeVar

from trainshed.api.sagemaker.translate import job_arn, refuse_repeats
from trainshed.api.tokens import from_token, to_token
from trainshed.aws.service import Request
from trainshed.jobs.engine import Jobs
from trainshed.model.job import Job
from trainshed.model.spec import Kind
from trainshed.store.jobs import JobQuery
from trainshed.store.resources import Resource

Item = TypeVar("Item")

DEFAULT_PAGE = 10
_SORT_KEYS: dict[str, Literal["created", "name", "status"]] = {
    "CreationTime": "created",
    "Name": "name",
    "Status": "status",
}


def tags_of(request: Request) -> dict[str, str]:
    refuse_repeats("Tags.Key", [tag["Key"] for tag in request.get("Tags", [])])
    return {tag["Key"]: tag["Value"] for tag in request.get("Tags", [])}


def new_resource(request: Request, kind: str, name: str, in_arn: str | None = None) -> Resource:
    return Resource(
        kind=kind,
        name=name,
        arn=job_arn(request.region, name, in_arn or kind),
        region=request.region,
        request={key: value for key, value in request.params.items() if key != "Tags"},
        owner=request.caller.user,
        tags=tags_of(request),
    )


def page_of_jobs(
    request: Request, jobs: Jobs, kind: Kind, wanted: Callable[[Job], bool] = lambda job: True
) -> tuple[list[Job], str | None]:
    query = _query(request, kind)
    after = from_token(request.get("NextToken"), tuple[str | int, int])
    matching = filter(wanted, jobs.records.scan(query, after))
    page = list(islice(matching, request.get("MaxResults", DEFAULT_PAGE)))
    return page, to_token(query.position(page[-1])) if next(matching, None) else None


def page_of_resources(
    request: Request, resources: Sequence[Resource]
) -> tuple[list[Resource], str | None]:
    query = _query(request, None)
    matching = [
        each
        for each in resources
        if (query.name_contains or "") in each.name
        and query.status in (None, each.status)
        and (query.created_after or 0) < each.created < (query.created_before or float("inf"))
        and (query.modified_after or 0) < each.modified < (query.modified_before or float("inf"))
    ]
    matching.sort(key=lambda each: getattr(each, query.sort_by), reverse=query.descending)
    return page_of(request, matching)


def page_of(request: Request, items: Sequence[Item]) -> tuple[list[Item], str | None]:
    start = from_token(request.get("NextToken"), int) or 0
    end = start + request.get("MaxResults", DEFAULT_PAGE)
    return list(items[start:end]), to_token(end) if end < len(items) else None


def _query(request: Request, kind: Kind | None) -> JobQuery:
    def seconds(name: str) -> float | None:
        return request[name].timestamp() if name in request else None

    return JobQuery(
        kind=kind,
        status=request.get("StatusEquals"),
        name_contains=request.get("NameContains"),
        created_after=seconds("CreationTimeAfter"),
        created_before=seconds("CreationTimeBefore"),
        modified_after=seconds("LastModifiedTimeAfter"),
        modified_before=seconds("LastModifiedTimeBefore"),
        sort_by=_SORT_KEYS[request.get("SortBy", "CreationTime")],
        # The model's text says ascending, but AWS lists the newest first.
        descending=request.get("SortOrder", "Ascending" if "SortBy" in request else "")
        != "Ascending",
    )

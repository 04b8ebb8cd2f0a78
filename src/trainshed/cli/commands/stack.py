"""Defines `trainshed stack`."""

from typing import Any

import click

from trainshed.cli.common import (
    job_argument,
    json_option,
    open_job,
    print_json,
)
from trainshed.core.errors import UserError


@click.command()
@job_argument
@json_option
def stack(job: str, as_json: bool) -> None:
    """Show where each of a running job's Python processes is.

    Processes that are at the same place are shown once. The job isn't paused.
    """
    from trainshed.diagnosis.render import printable

    connection, job = open_job(job)
    processes = connection.call("trainshed", "DumpStacks", name=job)["processes"]
    groups: dict[str, list[dict[str, Any]]] = {}
    for process in processes:
        groups.setdefault(repr(process["stack"]["frames"]), []).append(process)
    if as_json:
        print_json({"stacks": [_as_json(group) for group in groups.values()]})
        return
    if not groups:
        raise UserError(f"{job} has no Python process that can be read.")
    for number, group in enumerate(groups.values()):
        click.secho("\n" * bool(number) + _who(group), bold=True)
        for frame in group[0]["stack"]["frames"]:
            file = frame["file"].rpartition("-packages/")[2].removeprefix("/opt/ml/code/")
            line = f"  {file}:{frame['line']} in {frame['function']}    {frame['code']}".rstrip()
            click.secho(printable(line), dim=not frame["code"])


def _as_json(group: list[dict[str, Any]]) -> dict[str, Any]:
    processes = [{"host": p["host"], "pid": p["pid"], "rank": p["stack"]["rank"]} for p in group]
    return {"processes": processes, "frames": group[0]["stack"]["frames"]}


def _who(group: list[dict[str, Any]]) -> str:
    ranks = sorted({each["stack"]["rank"] for each in group} - {None})
    named = f"rank{'s' * bool(ranks[1:])} {', '.join(map(str, ranks))} on " if ranks else ""
    hosts = ", ".join(dict.fromkeys(each["host"] for each in group))
    return (
        named + hosts + (f" ({len(group)} processes)" if group[1:] else f" (pid {group[0]['pid']})")
    )

"""Defines `trainshed nodes`."""

from typing import Any

import click

from trainshed.cli.common import connect, json_option, print_json
from trainshed.util.units import format_size


@click.command()
@json_option
def nodes(as_json: bool) -> None:
    """List the cluster's nodes, and how much of each is reserved for jobs."""
    from trainshed.cli.output.tables import print_table

    cluster = connect().call("trainshed", "ListNodes")
    if as_json:
        print_json(cluster["nodes"])
        return
    print_table(
        ("ADDRESS", "NAME", "STATE", "CPUS", "GPUS", "MEMORY", "JOBS"),
        list(map(_row, cluster["nodes"])),
    )
    for node in cluster["nodes"]:
        if node["note"]:
            click.echo(f"{node['address']}: {node['note']}")


def _row(node: dict[str, Any]) -> list[str]:
    reserved, total = node["reserved"], node["total"]
    return [
        *(node["address"], node["name"], node["state"]),
        *(f"{reserved[kind]}/{total[kind]}" if total[kind] else "-" for kind in ("cpus", "gpus")),
        f"{format_size(reserved['memory_bytes'])}/{format_size(total['memory_bytes'])}",
        ", ".join(node["jobs"]),
    ]

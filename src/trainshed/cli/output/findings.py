"""Prints findings on standard output, for people or as JSON."""

from collections.abc import Sequence

import click
import msgspec

from trainshed.cli.common import print_json
from trainshed.core.findings import Finding, Severity
from trainshed.diagnosis.render import INDENT, describe

_COLOURS = {Severity.ERROR: "red", Severity.WARNING: "yellow"}


def print_findings(findings: Sequence[Finding], as_json: bool) -> None:
    """Prints the findings. Click drops the colour when the output isn't a terminal."""
    if as_json:
        print_json({"findings": msgspec.to_builtins(list(findings))})
        return
    for index, finding in enumerate(findings):
        if index:
            click.echo()
        headline, *rows = describe(finding)
        cause = click.style(finding.cause, fg=_COLOURS[finding.severity], bold=True)
        click.echo(cause + click.style(headline.removeprefix(finding.cause), bold=True))
        for row in rows:
            click.echo(click.style(row[: len(INDENT)], dim=True) + row[len(INDENT) :])

"""Defines `trainshed doctor`."""

import textwrap

import click

from trainshed.cli.common import json_option, print_json


@click.command()
@json_option
def doctor(as_json: bool) -> None:
    """Say what this machine can and can't do, and how to fix it.

    Exits with 1 if no job could run.
    """
    from dataclasses import asdict

    from trainshed.cli.doctor_checks import examine
    from trainshed.cli.output.tables import coloured
    from trainshed.store.layout import Home

    checks = examine(Home.from_environment())
    if as_json:
        print_json({"checks": [asdict(check) for check in checks]})
    for check in [] if as_json else checks:
        lines = [*textwrap.wrap(check.detail, 78), *([f"Fix: {check.fix}"] if check.fix else [])]
        click.echo(f"{check.name:10} {coloured(f'{check.state:8}')} " + f"\n{'':20}".join(lines))
    raise SystemExit(any(check.state == "missing" for check in checks))

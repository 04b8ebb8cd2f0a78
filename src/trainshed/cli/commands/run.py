"""Defines `trainshed run` and `env`, which point AWS clients at the server."""

import os
import shlex
import signal
from typing import TYPE_CHECKING

import click

from trainshed.cli.common import connect, json_option, print_json

if TYPE_CHECKING:
    from trainshed.client.environment import ClientEnvironment

_sdk_option = click.option(
    "--sdk",
    type=click.IntRange(2, 3),
    metavar="2|3",
    help="Hold pip and uv to this major version of the SageMaker SDK. Estimators need 2.",
)


@click.command(context_settings={"allow_interspersed_args": False})
@_sdk_option
@click.argument(
    "command", nargs=-1, required=True, metavar="-- COMMAND...", type=click.Path(readable=False)
)
def run(sdk: int | None, command: tuple[str, ...]) -> None:
    """Run a command with its AWS clients pointed at trainshed.

    Starts the server if none is up, and exits as the command does. Your AWS credentials, profile
    and endpoints are withheld; your region and SageMaker defaults are kept.

    \b
      trainshed run -- python launch.py
      trainshed run -- aws s3 ls
      trainshed run --sdk 2 -- jupyter lab
    """
    environment = _environment(sdk, command[0]).applied_to(os.environ)
    # Python ignores these, and the command would inherit that.
    for ignored in (signal.SIGPIPE, signal.SIGXFSZ):
        signal.signal(ignored, signal.SIG_DFL)
    try:
        os.execvpe(command[0], command, environment)
    except (OSError, ValueError) as error:
        missing = isinstance(error, FileNotFoundError | ValueError)
        cause = "command not found" if missing else getattr(error, "strerror", error)
        hint = f". Try: trainshed run -- python {command[0]}" if command[0].endswith(".py") else ""
        click.echo(f"Error: {command[0]}: {cause}{hint}", err=True)
        raise SystemExit(127 if missing else 126) from error


@click.command()
@_sdk_option
@json_option
def env(sdk: int | None, as_json: bool) -> None:
    """Print the variables that `run` sets.

    \b
    To point a whole shell at trainshed:
      eval "$(trainshed env)"
    """
    environment = _environment(sdk)
    if as_json:
        print_json(environment.variables | environment.withheld)
        return
    for name in environment.withheld:
        click.echo(f"unset {shlex.quote(name)}")
    for name, value in environment.variables.items():
        click.echo(f"export {name}={shlex.quote(value)}")


def _environment(sdk: int | None, command: str | None = None) -> "ClientEnvironment":
    from trainshed.client import sdk_version
    from trainshed.client.environment import client_environment
    from trainshed.config import load_config
    from trainshed.store.layout import Home

    home = Home.from_environment()
    load_config(home.config)
    connection = connect()
    connection.call("trainshed", "Ping")  # a team's server is taken on trust until now
    environment = client_environment(home, connection.address, connection.keys, os.environ)
    if sdk:
        python = sdk_version.python_for(command, os.environ)
        environment.variables.update(sdk_version.constraints(home, sdk, python, os.environ))
        if problem := sdk_version.mismatch(python, sdk):
            click.echo(f"Warning: {problem}", err=True)
    return environment

"""`serve`, `down`, `ui`, `run` and `env`."""

import os
import shlex
import signal
import sys
from typing import TYPE_CHECKING, Any

import click

from trainshed.cli.common import connect, json_option, print_json
from trainshed.util.units import count

if TYPE_CHECKING:
    from trainshed.client.environment import ClientEnvironment

_FILE = click.Path(exists=True, dir_okay=False, resolve_path=True)
_sdk_option = click.option(
    "--sdk",
    type=click.IntRange(2, 3),
    metavar="2|3",
    help="Hold pip and uv to this major version of the SageMaker SDK. Estimators need 2.",
)


@click.command()
@click.option(
    "--port",
    type=click.IntRange(0, 65535),
    help="Default: the port used last time, else a free one.",
)
@click.option("--host", default="127.0.0.1", show_default=True, help="The address to listen on.")
@click.option("--ray", metavar="ADDRESS", help="Run jobs on the Ray cluster with this head.")
@click.option("--tls-cert", type=_FILE, help="Serve HTTPS with this certificate.")
@click.option("--tls-key", type=_FILE, help="Its private key, if that is in another file.")
@click.option("--insecure-http", is_flag=True, help="Allow plain HTTP off loopback.")
@click.option("--url", help="How other machines reach it, if not by --host or this machine's name.")
@click.option("--resume", is_flag=True, hidden=True)
def serve(resume: bool, **options: Any) -> None:
    """Run the server in the foreground.

    On one machine you seldom need this: the other commands start one in the background. Jobs keep
    running when the server stops, and the next server picks them up.
    """
    from trainshed.server import main as server_main
    from trainshed.store.layout import Home
    from trainshed.store.server_files import Address, ServeOptions

    home = Home.from_environment()

    def announce(address: Address) -> None:
        click.echo(
            f"trainshed is listening on {address.public_url or address.url} (home: {home.path})"
        )

    server_main.serve(home, None if resume else ServeOptions(**options), announce)


@click.command()
def down() -> None:
    """Stop the server. Running jobs carry on."""
    from trainshed.client import daemon
    from trainshed.store.layout import Home

    home = Home.from_environment()
    connection = daemon.find_server(home)
    if connection is None:
        click.echo("No server is running.")
        return
    unfinished = daemon.stop_server(home, connection)
    click.echo("The server has stopped.")
    if unfinished:
        click.echo(f"The next server will pick up {count(unfinished, 'unfinished job')}.")


@click.command()
@click.option("--print-url", is_flag=True, help="Only print the link.")
def ui(print_url: bool) -> None:
    """Open the console in a browser.

    Whoever has the link can run jobs as you.
    """
    import webbrowser

    from trainshed.store.server_files import CONSOLE_PATH, derived_secret

    connection = connect()
    url = (
        f"{connection.address.url}{CONSOLE_PATH}/?token={derived_secret(connection.keys, 'token')}"
    )
    click.echo(url if print_url else f"The console is at {url}")
    # With no desktop, webbrowser would start a text browser in this terminal.
    has_desktop = sys.platform != "linux" or {"DISPLAY", "WAYLAND_DISPLAY", "BROWSER"} & {
        *os.environ
    }
    if has_desktop and not print_url:
        webbrowser.open(url)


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

"""Defines `trainshed completion`."""

import click
from click.shell_completion import BashComplete, FishComplete, ShellComplete, ZshComplete

_SHELLS: dict[str, type[ShellComplete]] = {
    "bash": BashComplete,
    "zsh": ZshComplete,
    "fish": FishComplete,
}


@click.command()
@click.argument("shell", type=click.Choice(list(_SHELLS)))
@click.pass_context
def completion(context: click.Context, shell: str) -> None:
    """Print the script that completes commands, options and job names.

    \b
      eval "$(trainshed completion bash)"    # in ~/.bashrc; likewise for zsh
      trainshed completion fish | source     # in config.fish
    """
    commands = context.find_root().command
    click.echo(_SHELLS[shell](commands, {}, "trainshed", "_TRAINSHED_COMPLETE").source())

"""Defines the kinds of option that `train` and `rerun` share."""

from collections.abc import Callable
from pathlib import Path

import click

Command = Callable[..., None]
FOLDER = click.Path(exists=True, file_okay=False, path_type=Path)


def _pairs(
    context: click.Context, option: click.Parameter, texts: tuple[str, ...]
) -> dict[str, str]:
    pairs = [text.partition("=") for text in texts]
    for name, equals, _ in pairs:
        if not (name and equals):
            raise click.BadParameter(f"it takes {option.metavar}, and {name!r} isn't that.")
        if sum(other == name for other, _, _ in pairs) > 1:
            raise click.BadParameter(f"{name} is given twice.")
    return {name: value for name, _, value in pairs}


def pairs_option(flag: str, name: str, metavar: str, text: str) -> Callable[[Command], Command]:
    complete = _complete_path if metavar.endswith("PATH") else None
    return click.option(
        flag,
        name,
        multiple=True,
        callback=_pairs,
        metavar=metavar,
        help=text,
        shell_complete=complete,
    )


def _complete_path(context: click.Context, option: click.Parameter, typed: str) -> list[str]:
    from glob import escape, glob

    name, equals, start = typed.rpartition("=")
    return [name + equals + path for path in glob(f"{escape(start)}*")]


hyperparameters_option = pairs_option(
    "--hp",
    "hyperparameters",
    "NAME=VALUE",
    "The script gets --NAME VALUE or, for one letter, -N VALUE.",
)

"""Command-line flags, made from the fields of the settings."""

from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any, TypeVar

import click

from classguard.options import Options, choices, flag, respelled
from classguard.runs.settings import RunSettings
from classguard_resources import PAPER

Command = TypeVar("Command", bound=Callable[..., Any])

file_path = click.Path(path_type=Path, readable=False)
run_argument = click.argument("run", type=file_path)
replace_others = click.option(
    "--overwrite", is_flag=True, help="Also replace a file that is not an earlier output."
)
settings_file = click.option(
    "--settings",
    type=file_path,
    metavar="F.toml",
    help=f"Take flags from this file; typed ones win. Also: {', '.join(PAPER)}.",
)


def flags(names: Iterable[str], of: type[Options] = RunSettings) -> Callable[[Command], Command]:
    """Values arrive as typed, or as None; the settings do all the checking."""

    def decorate(command: Command) -> Command:
        for name in reversed(list(names)):
            field = of.model_fields[name]
            text = respelled(field.description or "", flag)
            if not field.is_required() and field.default not in (None, ""):
                text += f" [default: {field.default}]"
            if field.annotation == bool | None:
                option = click.option(f"{flag(name)}/{flag(f'no_{name}')}", default=None, help=text)
            else:
                metavar = "|".join(choices(field.annotation)) or name.split("_")[-1].upper()
                option = click.option(flag(name), metavar=metavar, help=text)
            command = option(command)
        return command

    return decorate


def flags_of(options: type[Options]) -> Callable[[Command], Command]:
    return flags(options.model_fields, options)

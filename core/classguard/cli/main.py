"""The `classguard` command."""

import io
import logging
import sys
import tempfile
from pathlib import Path
from typing import Any

import click

from classguard.cli.flags import flags
from classguard.errors import InputError
from classguard.runs.settings import CHANGEABLE, DEMO_SETTINGS, RunSettings

MISTAKE = 2
FIRST = ("model", "data", "protect", "eps", "norm", "search")
FIELDS = (*FIRST, *(name for name in RunSettings.model_fields if name not in FIRST))

file_path = click.Path(path_type=Path, readable=False)
run_argument = click.argument("run", type=file_path)
out = click.option("--out", type=file_path, required=True, metavar="RUN", help="The run to write.")
overwrite = click.option("--overwrite", is_flag=True, help="Replace an existing run.")


@click.group(context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100})
@click.version_option(package_name="classguard")
def classguard() -> None:
    """Hold back the images that lie near a class which your classifier must not miss."""


@classguard.command()
@flags(FIELDS, required=("model", "data", "protect"))
@out
@overwrite
def protect(out: Path, overwrite: bool, **values: Any) -> None:
    """Reject the images that lie within ε of the protected classes."""
    _start(RunSettings.parse(values), out, overwrite)


@classguard.command()
@flags([name for name in FIELDS if name != "protect"], required=("model", "data"))
@out
@overwrite
def reject(out: Path, overwrite: bool, **values: Any) -> None:
    """Reject the images that lie within ε of any other class."""
    _start(RunSettings.parse(values), out, overwrite)


@classguard.command()
@flags(("limit", "device"))
@click.option("--standard", is_flag=True, help="Use the model without adversarial training.")
@click.option("--out", type=file_path, metavar="RUN", help="Keep the run in this file.")
@overwrite
def demo(standard: bool, out: Path | None, overwrite: bool, **values: Any) -> None:
    """Protect a Fashion-MNIST class, with no download."""
    settings = DEMO_SETTINGS.but(**values, **({"model": "demo:standard"} if standard else {}))
    with tempfile.TemporaryDirectory() as folder:
        _start(settings, out or Path(folder, "demo.cgrun"), overwrite, kept=out is not None)


@classguard.command()
@run_argument
@flags(CHANGEABLE)
def resume(run: Path, **changes: Any) -> None:
    """Finish a stopped run. Give --model or --data if they have moved."""
    from classguard.cli.watching import watch
    from classguard.runs.pipeline import resume_run

    watch(resume_run(run, **changes), run)


@classguard.command()
@run_argument
def show(run: Path) -> None:
    """Print a run's table."""
    from classguard.cli import watching

    watching.show(run)


@classguard.command()
@run_argument
@click.option("--metrics", type=file_path, metavar="F.csv", help="The table.")
@click.option("--samples", type=file_path, metavar="F.csv", help="A row per image and attack.")
@click.option("--witnesses", type=file_path, metavar="F.npz", help="The exact witnesses.")
@click.option("--images", type=file_path, metavar="FOLDER", help="The witnesses as PNG files.")
@flags(("model", "data"))
def export(run: Path, model: str | None, data: str | None, **parts: Path | None) -> None:
    """Write a run's results to files. Give --model or --data if they have moved."""
    from classguard.api import open_run

    open_run(run, model, data).export(**parts)


def _start(settings: RunSettings, out: Path, overwrite: bool, kept: bool = True) -> None:
    from classguard.cli.watching import watch
    from classguard.runs.pipeline import run

    watch(run(settings, out, overwrite), out, kept)


def main() -> None:
    logging.basicConfig(format="%(message)s")
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="replace")  # for consoles that have no ε
    try:
        sys.exit(classguard(prog_name="classguard", standalone_mode=False))
    except click.Abort:
        sys.exit(130)
    except (InputError, click.ClickException) as error:
        message = error.format_message() if isinstance(error, click.ClickException) else str(error)
        click.echo(message, err=True)
        sys.exit(MISTAKE)

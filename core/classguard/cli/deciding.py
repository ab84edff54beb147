"""The commands that turn a run into a decision: calibrate and report."""

from pathlib import Path
from typing import Any

import click

from classguard.cli.flags import file_path, flags, flags_of, replace_others, run_argument
from classguard.cli.printing import output, remark
from classguard.errors import InputError
from classguard.protection.goals import Goal, Slicing
from classguard.reports.documents.options import Contents
from classguard.runs.settings import CHANGEABLE

overwrite = click.option("--overwrite", is_flag=True, help="Replace the file if it exists.")


@click.command()
@run_argument
@flags_of(Goal)
@flags_of(Slicing)
@click.option("--out", type=file_path, metavar="GUARD.json", help="Save the guard here.")
@overwrite
@flags(CHANGEABLE)
def calibrate(run: Path, out: Path | None, **values: Any) -> None:
    """Find the cheapest guard that keeps a promise about misses or review load, and save it.

    Only --attacker needs the model and the data; give --model or --data if they have moved.
    """
    from classguard.api import open_run
    from classguard.cli.watching import shown_progress
    from classguard.reports.advice import Advice
    from classguard.reports.terminal import rendered_advice

    changes = {name: values.pop(name) for name in CHANGEABLE}
    steps = open_run(run, **changes).calibrating(out, **values)
    for advice in [each for each in shown_progress(steps) if isinstance(each, Advice)]:
        output(rendered_advice(advice))
    if out is not None:
        remark(f"Saved the guard as {out}.")


@click.command()
@click.argument("runs", type=file_path, nargs=-1, required=True)
@click.option(
    "--out", type=file_path, metavar="FILE", help="Ends in .html, .pdf, .tex, .json or .csv."
)
@click.option("--figures", type=file_path, metavar="FOLDER", help="Each chart as SVG and PNG.")
@flags_of(Contents)
@flags_of(Goal)
@replace_others
def report(runs: tuple[Path, ...], **values: Any) -> None:
    """Write a report on one run, or on several side by side."""
    from classguard import api

    if not (values["out"] or values["figures"]):
        raise InputError("Nothing to write; give --out or --figures.")
    made = api.report(*runs, **values)
    for block in made.blocks:
        if block.kind == "lead":
            remark(block.text)
    if values["out"]:
        remark("\n  ".join([f"Wrote {values['out']}. It holds:", *made.contents]))

"""The `train` command."""

from pathlib import Path
from typing import Any

import click

from classguard.cli.flags import file_path, flags, settings_file
from classguard.cli.printing import say
from classguard.runs.train.settings import TrainSettings
from classguard.training.settings import RecipeSettings, ScheduleSettings

FIRST = ("model", "arch", "data", *RecipeSettings.model_fields, *ScheduleSettings.model_fields)
FIELDS = dict.fromkeys([*FIRST, *TrainSettings.model_fields])


@click.command()
@flags((name for name in FIELDS if name != "denoiser_range"), TrainSettings)
@settings_file
@click.option("--out", type=file_path, metavar="F.safetensors", help="The model to write.")
@click.option("--overwrite", is_flag=True, help="Replace what an earlier training wrote.")
@click.option("--estimate", is_flag=True, help="Only say how long it would take.")
def train(
    settings: Path | None, out: Path | None, overwrite: bool, estimate: bool, **values: Any
) -> None:
    """Train a robust model or a denoiser, from scratch or from --model."""
    parsed = TrainSettings.gather(values, settings)
    if out is None and not estimate:
        raise click.UsageError("--out is missing; name the model to write, as in m.safetensors.")
    from classguard.cli.watching_training import watch_training
    from classguard.distributed import joined
    from classguard.runs.train import pipeline, setup
    from classguard.steps import finish

    with joined() as world:
        if out is not None and not estimate:
            watch_training(pipeline.train(parsed, out, overwrite, world=world), out, world)
            return
        plan = finish(setup.prepare(parsed, world=world)).plan
        if world.leads:
            say("\n".join([*plan.notes, str(plan)]))

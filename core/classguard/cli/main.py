"""The `classguard` command."""

import errno
import io
import logging
import sys
import tempfile
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import click

from classguard.cli import guarding
from classguard.cli.auditing import audit
from classguard.cli.deciding import calibrate, report
from classguard.cli.doctor import doctor
from classguard.cli.flags import (
    file_path,
    flags,
    flags_of,
    replace_others,
    run_argument,
    settings_file,
)
from classguard.cli.printing import LogFormatter, output, remark
from classguard.cli.sharpening import sharpen
from classguard.cli.training import train
from classguard.errors import InputError, needing_memory, summary
from classguard.protection.goals import Limits, Shown, Slicing
from classguard.runs.settings import CHANGEABLE, DEMO_SETTINGS, Job, RunSettings
from classguard.runs.train.settings import TrainSettings
from classguard.smoothing.settings import DenoiserSettings, SmoothingSettings

MISTAKE = 2
FIRST = ("model", "data", "protect", "eps", "norm", "search")
FIELDS = (*FIRST, *(name for name in RunSettings.model_fields if name not in FIRST))
SMOOTHING = (*SmoothingSettings.model_fields, *DenoiserSettings.model_fields)
PROOFS = (*SMOOTHING, "method", "budget", "rule")

out = click.option("--out", type=file_path, required=True, metavar="RUN", help="The run to write.")
overwrite = click.option("--overwrite", is_flag=True, help="Replace an existing run.")


@click.group(context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100})
@click.version_option(package_name="classguard")
def classguard() -> None:
    """Catch the images of a class that your classifier must not miss."""


def _add_job(job: Job, purpose: str, without: Sequence[str] = (), own: Sequence[str] = ()) -> None:
    """The command has no flags for `without`, and lists its `own` first."""
    names = dict.fromkeys([*FIRST[:2], *own, *FIELDS])

    @classguard.command(job, help=purpose)
    @flags(name for name in names if name not in without)
    @flags_of(Limits)
    @settings_file
    @out
    @overwrite
    def command(settings: Path | None, out: Path, overwrite: bool, **values: Any) -> None:
        limits = Limits.parse({name: values.pop(name) for name in Limits.model_fields})
        _start(RunSettings.gather(values, settings, job), out, overwrite, limits)


_add_job(
    "protect", "Count the misses of the protected classes, and the reviews of each rule.", PROOFS
)
_add_job("reject", "Send to review the images within ε of any other class.", (*PROOFS, "protect"))
_add_job(
    "certify", "Certify each prediction by randomized smoothing, in ℓ2 by default.", own=SMOOTHING
)
_add_job(
    "bound",
    "Certify each image's distance by convex outer bounds.",
    SMOOTHING,
    ("eps", "method", "budget"),
)


@classguard.command()
@flags(FIELDS)
@settings_file
@click.option("--save", is_flag=True, help="Remember what was settled, in a file beside the model.")
def check(settings: Path | None, save: bool, **values: Any) -> None:
    """Check a set-up, as each run does first, and show what was found."""
    from classguard.reports.setup_report import rendered_check
    from classguard.runs.preflight.checking import check_run
    from classguard.runs.setup.assembly import set_up

    parsed = RunSettings.gather(values, settings, None)
    setup = set_up(parsed)
    result = check_run(parsed, setup)
    output(rendered_check(result, setup.ranking))
    result.enforce()
    if save:
        remark(f"Saved {setup.remember()}")


@classguard.command()
@flags(("limit", "device"))
@click.option("--standard", is_flag=True, help="Use the model without adversarial training.")
@click.option("--out", type=file_path, metavar="RUN", help="Keep the run in this file.")
@click.option(
    "--images",
    type=file_path,
    metavar="FOLDER",
    help="Instead of running, write some of its images as files, to try a guard on.",
)
@overwrite
def demo(
    standard: bool, out: Path | None, images: Path | None, overwrite: bool, **values: Any
) -> None:
    """Protect a Fashion-MNIST class, with no download."""
    if images is not None:
        from classguard.data.sources.demo_images import COUNT, write_demo_images

        if out is not None:
            raise click.UsageError("--images starts no run; give --out in a command of its own.")
        write_demo_images(images.expanduser())
        remark(f"Wrote {COUNT} images to {images}")
        return
    settings = DEMO_SETTINGS.but(**values, **({"model": "demo:standard"} if standard else {}))
    with tempfile.TemporaryDirectory() as folder:
        _start(
            settings,
            out or Path(folder, "demo.cgrun"),
            overwrite,
            Limits.parse({}),
            kept=out is not None,
        )


@classguard.command()
@run_argument
@flags(CHANGEABLE)
@flags(["micro_batch"], TrainSettings)
def resume(run: Path, **changes: Any) -> None:
    """Finish a stopped run or training. Give --model or --data if they have moved."""
    from classguard.cli.watching import watch
    from classguard.cli.watching_training import watch_training
    from classguard.distributed import joined
    from classguard.runs.pipeline import resume_run
    from classguard.runs.train.checkpoints import SUFFIX
    from classguard.runs.train.pipeline import resume_training

    with joined() as world:
        if run.suffix.lower() == SUFFIX:
            watch_training(resume_training(run, world=world, **changes), run, world)
        else:
            watch(resume_run(run, world=world, **changes), run, world)


@classguard.command()
@run_argument
@flags_of(Shown)
@flags_of(Slicing)
@flags_of(Limits)
def show(run: Path, rule: str | None, by: str | None, **limits: Any) -> None:
    """Print a run's tables."""
    from classguard.cli import watching

    watching.show(run, rule, by, Limits.parse(limits))


@classguard.command()
@run_argument
@click.option("--metrics", type=file_path, metavar="F.csv", help="The table.")
@click.option("--samples", type=file_path, metavar="F.csv", help="A row per image and attack.")
@click.option("--witnesses", type=file_path, metavar="F.npz", help="The exact witnesses.")
@click.option("--images", type=file_path, metavar="FOLDER", help="The witnesses as PNG files.")
@flags_of(Shown)
@flags(CHANGEABLE)
@replace_others
def export(run: Path, **values: Any) -> None:
    """Write a run's results to files. Give --model or --data if they have moved."""
    from classguard.api import open_run

    changes = {name: values.pop(name) for name in CHANGEABLE}
    open_run(run, **changes).export(**values)


def _start(
    settings: RunSettings, out: Path, overwrite: bool, limits: Limits, kept: bool = True
) -> None:
    from classguard.cli.watching import watch
    from classguard.distributed import joined
    from classguard.runs.pipeline import run

    with joined() as world:
        watch(run(settings, out, overwrite, world=world), out, world, kept, limits)


for _command in (train, sharpen, audit, calibrate, report, doctor, *guarding.COMMANDS):
    classguard.add_command(_command)


def main() -> None:
    handler = logging.StreamHandler()
    handler.setFormatter(LogFormatter())
    logging.basicConfig(handlers=[handler])
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="replace")  # for consoles that have no ε
    try:
        with needing_memory():
            sys.exit(classguard(prog_name="classguard", standalone_mode=False))
    except click.Abort:
        sys.exit(130)
    except (InputError, click.ClickException) as error:
        message = error.format_message() if isinstance(error, click.ClickException) else str(error)
        remark(message)
        sys.exit(MISTAKE)
    except OSError as error:
        if error.errno not in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG):
            raise
        remark(f"The disk is full ({summary(error)}); free some space, and try again.")
        sys.exit(MISTAKE)

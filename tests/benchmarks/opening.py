"""Opening a large run that was finished, stopped or killed, in seconds of CPU time.

The run is the demo's images five times over, under five attacks. It is stopped just before its end.
"""

import os
import shutil
import sqlite3
import subprocess
import sys
import tempfile
import time
from contextlib import closing
from functools import partial
from pathlib import Path

import click
import numpy as np

import classguard
from classguard.reports.figures import figures
from classguard.runs.events import Progress
from classguard.runs.store.runfile import RunFile
from classguard.steps import finish
from classguard_resources import DEMO

ENDINGS = "finished", "stopped", "killed"


def make_runs(folder, copies):
    from classguard.runs.pipeline import run

    with np.load(DEMO / "fashion-mnist.npz") as demo:
        tiled = {name: np.concatenate([demo[name]] * copies) for name in ("images", "labels")}
        np.savez(data := folder / "large.npz", **tiled, classes=demo["classes"])
    sizes = "0.25/255,0.5/255,1/255,1.5/255,2/255"
    about = {"protect": "coat", "eps": sizes, "attack": "fgsm", "attack_goal": "hide", "storage": 5}
    settings = classguard.RunSettings.parse({"model": "demo:standard", "data": data} | about)
    finished, stopped, killed = (folder / f"{each}.cgrun" for each in ENDINGS)
    with closing(run(settings, stopped, overwrite=True)) as events:
        next(each for each in events if isinstance(each, Progress) and each.done > 9800 * copies)
    classguard.resume(shutil.copy(stopped, finished))
    with closing(sqlite3.connect(shutil.copy(stopped, killed))) as database, database:
        database.execute("DELETE FROM packed")  # which a kill leaves no time to write


def api(path):
    repr(classguard.open_run(path))


def show(path):
    words = [sys.executable, "-m", "classguard", "show", path]
    subprocess.run(words, check=True, capture_output=True)


def window(path):
    """What its reader does before the first table appears."""
    with RunFile(path) as file:
        finish(figures(file.info, file.records(), file.info.rule))


def cpu_seconds(function):
    def now():
        return time.process_time() + os.times().children_user + os.times().children_system

    began = now()
    function()
    return now() - began


@click.command(help=__doc__)
@click.option("--copies", default=5, help="Of the demo's 10,000 images.")
@click.option("--folder", type=click.Path(path_type=Path), help="Keep the runs here, for reuse.")
def main(copies, folder):
    os.environ.pop("PYTHONDONTWRITEBYTECODE", None)  # an installed package has its bytecode
    folder = folder or Path(
        click.get_current_context().with_resource(tempfile.TemporaryDirectory())
    )
    if not (folder / "killed.cgrun").exists():
        make_runs(folder, copies)
    print("| Run | Images | API | `show` | The window's reader |")
    for ending in ENDINGS:
        ways = (partial(way, folder / f"{ending}.cgrun") for way in (api, show, window))
        seconds = [min(cpu_seconds(way) for _ in range(2)) for way in ways]
        count = len(classguard.open_run(folder / f"{ending}.cgrun").index)
        print(f"| {ending} | {count:,} |", *(f"{each:.2f} s |" for each in seconds), flush=True)


if __name__ == "__main__":
    main()

"""The real window: launch, stalls, the slider, Stop, each step, and opening a stored run.

The large run is the demo's images five times over, under five attacks. Stop is timed on ResNet-56
where CLASSGUARD_REFERENCE_DATA is set. Run it on a display, such as under xvfb-run.

A stall is the machine's as far as an idle process is paused at the same time. CPU time is the GUI
thread's own, which other programs disturb little, though a virtual machine may count its pauses in
it. What is neither was spent waiting: for the GIL, a file or a free core.
"""

import os
import subprocess
import sys
import tempfile
import time
from functools import cache
from pathlib import Path

import click
import numpy as np
from PySide6.QtCore import QTimer
from PySide6.QtWidgets import QApplication
from stalls import Stalls
from watching import open_window, pause, wait

import classguard_resources

LAUNCH = """
import os
from classguard_app import launch
import torch
from PySide6.QtWidgets import QApplication
QApplication.exec = lambda self: (self.processEvents(), os._exit(0))
launch.main([])
"""


def launch_seconds(code):
    os.environ.pop("PYTHONDONTWRITEBYTECODE", None)  # an installed package has its bytecode
    began = time.perf_counter()
    subprocess.run([sys.executable, "-c", code], check=True)
    return time.perf_counter() - began


stalls = cache(Stalls)  # made once Qt has started


def report(what, condition):
    stalls().start()
    seconds, _ = wait(condition, 5)
    print(f"{what}: {seconds:.2f} s; {stalls()}", flush=True)


def linger(what, seconds):
    stalls().start()
    pause(seconds)
    print(f"{what}: {stalls()}", flush=True)


def slide(window, what):
    """From setting the slider until every visible view has been painted."""
    results, times = window.results, []
    for plot in range(4):
        results.plots.setCurrentIndex(plot)
        pause(0.3)
        for place in range(results.headline.slider.maximum(), 0, -8):
            began, own = time.time(), time.thread_time()
            results.headline.slider.setValue(place)
            for _ in range(2):  # a plot asks for its repaint in a second step
                QApplication.processEvents()
            times.append((began, time.time(), time.thread_time() - own))
            pause(0.02)
    results.plots.setCurrentIndex(0)
    began, ended, own = np.transpose(times)
    wall = ended - began
    shared = stalls().paused(*times[wall.argmax()][:2]) / wall.max()
    print(
        f"Slider {what}: median {1000 * np.median(wall):.0f} ms, slowest {1000 * wall.max():.0f} "
        f"ms, {shared:.0%} of it in an idle process too; CPU time: median "
        f"{1000 * np.median(own):.0f} ms, most {1000 * own.max():.0f} ms",
        flush=True,
    )


def start(window, protect, **texts):
    texts["eps"] = "2/255,4/255,8/255,16/255,32/255"
    window.panel.set_values(dict.fromkeys(window.panel.fields) | texts, quietly=True)
    window.panel.classes.choose_when_known([protect])
    window.preview.refresh()
    report("Loading the model and data", lambda: not window.preview.pending)
    window.commands.run.trigger()
    report("First results", lambda: window.session.live and len(window.session.live.records))


def stop(window, what):
    window.commands.stop.trigger()
    report(f"Stop on {what}", lambda: not window.runner.busy)


def walk(window):
    """The stall on reaching each step, and while it fills."""
    pages = window.pages
    for place in (*range(pages.count()), pages.indexOf(window.results)):
        QTimer.singleShot(5, pages.commands[place].trigger)
        linger(pages.bar.tabText(place), 3)


def estimate_training(window, cells):
    """With an ONNX model, whose converter is imported then."""
    window.pages.switch_to(train := window.train)
    files = {"model": f"{cells}/malaria_model.onnx", "data": f"{cells}/list.csv"}
    window.panel.set_values(dict.fromkeys(window.panel.fields) | files, quietly=True)
    train.load.clicked.emit()
    report("Estimating a training", lambda: not train.estimate.text().endswith("…"))


@click.command(help=__doc__)
@click.option("--copies", default=5, help="Of the demo's 10,000 images.")
@click.option("--run", type=click.Path(path_type=Path), help="Open this in place of a large run.")
@click.option("--size", type=(int, int), default=(1280, 720), help="Of the window.")
@click.option("--launches", default=5, help="To take the median of; 0 leaves them out.")
def main(copies, run, size, launches):
    if launches:
        codes = "import os, torch; os._exit(0)", LAUNCH
        bare, ours = np.median([list(map(launch_seconds, codes)) for _ in range(launches)], 0)
        print(f"Launch: {ours:.2f} s, against {bare:.2f} s to import torch", flush=True)
    window = open_window(*size)
    session = window.session
    window.commands.demo.trigger()
    report("The demo's first results", lambda: session.live and len(session.live.records))
    stop(window, "the demo")
    window.tour.dismiss.click()
    if reference := os.environ.get("CLASSGUARD_REFERENCE_DATA"):
        start(
            window,
            "airplane",
            model=f"{reference}/models/resnet56-4bfd9763.th",
            data=f"{reference}/cifar10/test.npz",
        )
        pause(5)
        stop(window, "ResNet-56")
    if run is None:
        data = Path(tempfile.mkdtemp()) / "large.npz"
        with np.load(Path(classguard_resources.__file__).parent / "demo/fashion-mnist.npz") as demo:
            tiled = {name: np.concatenate([demo[name]] * copies) for name in ("images", "labels")}
            np.savez(data, **tiled, classes=demo["classes"])
        start(
            window,
            "coat",
            model="demo:standard",
            data=str(data),
            attack="pgd",
            attack_goal="hide",
            attack_steps="10",
        )
        report("Nine tenths of the large run", lambda: len(session.current.records) > 9000 * copies)
        session.select(attack=3)
        slide(window, "during the run")
        report("The rest", lambda: not window.runner.busy)
        run = session.current.file.path
        print(run)
        session.pick(session.runs[0])
    pause(1)
    before = session.current
    window.open(run)
    report(
        "Opening it",
        lambda: (
            session.current is not before
            and window.results.inspector.witness.panes[2].pixels is not None
        ),
    )
    session.select(attack=len(session.current.attacks) // 2)
    slide(window, f"on {len(session.current.records):,} images")
    walk(window)
    if reference:
        estimate_training(window, f"{reference}/malaria")
    window.close()


if __name__ == "__main__":
    main()

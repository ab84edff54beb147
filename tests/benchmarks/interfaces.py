"""One job as the API, the command line and the window each do it."""

import subprocess
import sys
import time
from contextlib import ExitStack, contextmanager
from functools import partial
from unittest import mock

from PIL import Image
from reference import cifar10
from watching import open_window, wait

import classguard
from classguard.models.classifier import Classifier
from classguard.options import flag
from classguard.runs.train.settings import TrainSettings
from classguard_app import deployment
from classguard_app.runner import Waiting

__all__ = ["open_window", "time_in_the_model", "ways"]


def command(*words, **settings):
    for name, value in settings.items():
        words += (flag(name), *[value] * (value is not True))
    subprocess.run(
        [sys.executable, "-m", "classguard", *map(str, words)], check=True, capture_output=True
    )


def ways(job, settings, folder, window):
    """Three functions. What they need beforehand is made now."""
    if job in ("guard", "report"):
        result = classguard.protect(**settings, out=folder / "first.cgrun")
        return (_guard if job == "guard" else _report)(result, folder, window)
    out = (
        {}
        if job == "check"
        else {"out": folder / ("m.safetensors" if job == "train" else "r.cgrun")}
    )

    def in_the_window():
        if job == "check":
            texts = {name: str(settings.get(name, "")) for name in window.panel.source_values()}
            window.panel.set_values(texts, quietly=True)
            window.preview.refresh()
            return wait(lambda: not window.preview.pending)
        if job == "train":
            window.training.start(TrainSettings.parse(settings), {})
        else:
            window.runner.add(Waiting(classguard.RunSettings.gather(settings, None, job)))
        wait(lambda: not window.runner.busy)
        assert not window.banner.isVisible(), window.banner.message.text()
        return None

    return (
        partial(getattr(classguard, job), **settings),
        partial(command, job, **settings, **out),
        in_the_window,
    )


def _guard(result, folder, window):
    result.calibrate(guard := folder / "guard.json", eps="4/255")
    (new := folder / "new").mkdir()
    for at, image in enumerate(cifar10()[0][: len(result.index)]):
        Image.fromarray((255 * image).round().byte().permute(1, 2, 0).numpy()).save(
            new / f"{at}.png"
        )

    def in_the_window():
        deployment._sort(window, window.session, guard, new, out := folder / "window.csv")
        wait(out.exists)

    return (
        lambda: classguard.Guard.load(guard)(sorted(new.iterdir())),
        partial(command, "guard", guard, data=new, out=folder / "command.csv"),
        in_the_window,
    )


def _report(result, folder, window):
    window.open(result.path)
    wait(lambda: window.session.shown and window.session.shown.file.path == result.path)

    def in_the_window():
        dialog = deployment.make_report(window, window.session, None)
        wait(lambda: dialog.report is not None)
        with mock.patch("classguard_app.dialogs.ask_new_file", return_value=folder / "w.html"):
            dialog.accept()
        wait(lambda: any(folder.glob("w.*")))

    return (
        partial(classguard.report, result, out=folder / "a.html"),
        partial(command, "report", result.path, out=folder / "c.html"),
        in_the_window,
    )


@contextmanager
def time_in_the_model():
    """A list that fills with the seconds of each pass of a search, an attack or a verdict."""
    seconds = []

    def clocked(function):
        def call(*arguments):
            began = time.perf_counter()
            result = function(*arguments)
            seconds.append(time.perf_counter() - began)
            return result

        return call

    with ExitStack() as patches:
        for name in ("differentiate", "judge"):
            patches.enter_context(
                mock.patch.object(Classifier, name, clocked(getattr(Classifier, name)))
            )
        yield seconds

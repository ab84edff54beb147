"""One job as the API, the command line and the window each do it.

The window has a process of its own. Beside a second thread that uses torch, OpenMP's workers stop
spinning between operations, which costs a small model a fifth of its speed.
"""

import shutil
import subprocess
import sys
import time
from concurrent.futures import ProcessPoolExecutor
from contextlib import ExitStack, contextmanager
from functools import cache, partial
from multiprocessing import get_context
from unittest import mock

from PIL import Image
from reference import cifar10, timed
from watching import open_window, wait

import classguard
from classguard.guard.reviewing import review_folder
from classguard.models.classifier import Classifier
from classguard.options import flag
from classguard.runs.train.settings import TrainSettings
from classguard_app.decide.report_dialog import ReportDialog
from classguard_app.results.audit_panel import AuditPanel
from classguard_app.runner import QueuedRun

until = partial(wait, tick=20)  # each tick takes the interpreter from the job
DEPLOYED = {"bundle": "", "onnx": ".onnx"}
ON_A_RUN = "guard", "review", "report", "audit", "calibrate", *DEPLOYED
GOAL = {"miss": "20%"}


@contextmanager
def window_process():
    with ProcessPoolExecutor(1, get_context("spawn")) as process:
        yield process
        process.submit(_close).result()


def each_way(job, settings, folder, process):
    """The seconds of the three ways, and the share of the API's that the model took."""
    api, words, flags = _prepare(job, settings, folder)
    with time_in_the_model() as inside:
        seconds = timed(api)[1]
    for name, value in flags.items():
        words += (flag(name), *[value] * (value is not True))
    command = [sys.executable, "-m", "classguard", *map(str, words)]
    typed = timed(partial(subprocess.run, command, check=True, capture_output=True))[1]
    clicked = process.submit(_in_the_window, job, settings, folder).result()
    return [seconds, typed, clicked], sum(inside) / seconds


@cache
def _first_run(*settings):
    return classguard.protect(**dict(settings))


def _prepare(job, settings, folder):
    """The API's call, and the command's words and flags. What they need is made now."""
    if job not in ON_A_RUN:
        name = "m.safetensors" if job == "train" else "r.cgrun"
        flags = settings if job == "check" else settings | {"out": folder / name}
        return partial(getattr(classguard, job), **settings), (job,), flags
    result = _first_run(*settings.items())
    ours, typed, _ = (shutil.copy(result.path, folder / f"{way}.cgrun") for way in "acw")
    if job == "report":
        api = partial(classguard.report, ours, out=folder / "a.html")
        return api, (job, typed), {"out": folder / "c.html"}
    if job == "audit":
        return lambda: classguard.open_run(ours).audit(), (job, typed), {}
    if job == "calibrate":
        return lambda: repr(classguard.open_run(ours).calibrate(**GOAL)), (job, typed), GOAL
    result.calibrate(guard := folder / "guard.json", **{"eps": "4/255"} if job == "guard" else GOAL)
    load = partial(classguard.Guard.load, guard)
    if (suffix := DEPLOYED.get(job)) is not None:
        flags = {"out": folder / f"c{suffix}"}
        return lambda: load().deploy(folder / f"a{suffix}"), ("deploy", guard), flags
    new = _new_images(job, settings, folder)
    if job == "review":
        flags = {"data": new, "out": folder / "c.cgreview"}
        return lambda: [*review_folder(load(), new, folder / "a.cgreview")], ("guard", guard), flags
    new.mkdir()
    for at, image in enumerate(cifar10()[0][: len(result.index)]):
        levels = (255 * image).round().byte().permute(1, 2, 0).numpy()
        Image.fromarray(levels).save(new / f"{at}.png")
    flags = {"data": new, "out": folder / "c.csv"}
    return lambda: load()(sorted(new.iterdir())), (job, guard), flags


def _new_images(job, settings, folder):
    return settings["data"].with_suffix("") if job == "review" else folder / "new"


@cache
def _window():
    return open_window(1280, 720)


def _close():
    _window().close()


def _in_the_window(job, settings, folder):
    window = _window()
    decide = window.decide
    window.pages.setCurrentIndex(0)
    if job in ("report", "audit", "calibrate", *DEPLOYED):
        window.open(run := folder / "w.cgrun")
        until(lambda: window.session.current and window.session.current.file.path == run)
    began = time.perf_counter()
    if job in ("calibrate", *DEPLOYED):  # for the goal that the window suggests
        window.pages.switch_to(decide)
        until(decide.answer.isEnabled)
    if job in DEPLOYED:
        began, out = time.perf_counter(), folder / f"w{DEPLOYED[job]}"
        with mock.patch("classguard_app.dialogs.ask_new_file", return_value=out):
            (decide.deployment.export_onnx if out.suffix else decide.deployment.gather).trigger()
        until(lambda: not decide.deployment.task.active)
        assert out.exists()
    elif job == "calibrate":
        assert decide.advice
    elif job == "audit":
        (panel := window.findChild(AuditPanel)).audit.trigger()
        until(lambda: window.runner.busy or panel.table.rowCount())
        until(lambda: not window.runner.busy)
    elif job == "report":
        decide.report.trigger()
        dialog = window.findChild(ReportDialog)
        until(lambda: dialog.report is not None)
        with mock.patch("classguard_app.dialogs.ask_new_file", return_value=folder / "w.html"):
            dialog.accept()
        until((folder / "w.html").exists)
    elif job in ("guard", "review"):
        review, new = window.review, _new_images(job, settings, folder)
        decide.guards.open(folder / "guard.json")
        until(lambda: review.start.guard.source)
        with mock.patch("classguard_app.dialogs.ask_data_folder", return_value=new):
            review.start.folder.click()
        until(lambda: not review.task.active)
    elif job == "check":
        texts = {name: str(settings.get(name, "")) for name in window.panel.source_values()}
        window.panel.set_values(texts, quietly=True)
        window.preview.refresh()
        until(lambda: not window.preview.pending)
    else:
        if job == "train":
            window.training.start(TrainSettings.parse(settings), {})
        else:
            window.runner.add(QueuedRun(classguard.RunSettings.gather(settings, None, job)))
        until(lambda: not window.runner.busy)
        assert not window.banner.isVisible(), window.banner.message.text()
    return time.perf_counter() - began


@contextmanager
def time_in_the_model():
    """A list that fills with the seconds of each pass of a search, an attack or a verification."""
    seconds = []

    def clocked(function):
        def call(*arguments):
            result, taken = timed(partial(function, *arguments))
            seconds.append(taken)
            return result

        return call

    with ExitStack() as patches:
        for name in ("differentiate", "_exact_logits"):
            patches.enter_context(
                mock.patch.object(Classifier, name, clocked(getattr(Classifier, name)))
            )
        yield seconds

"""The guard on real data: the adaptive attack, the promise, its cost, and the ONNX export.

Needs CLASSGUARD_REFERENCE_DATA.
"""

import tempfile
from collections import Counter
from contextlib import contextmanager
from dataclasses import replace
from functools import partial
from pathlib import Path
from unittest.mock import patch

import click
import numpy as np
import onnxruntime
import torch
from PIL import Image
from reference import DEVICE, MODELS, ROOT, cifar10, load, timed

import classguard
from classguard.epsilons import DEFAULT_EPSILONS
from classguard.guard.decisions import Decisions
from classguard.guard.onnx.decider import STATUSES
from classguard.models.classifier import Classifier
from classguard.protection.calibration import Scores, for_misses
from classguard.protection.passes import GRADIENT
from classguard.reports.evasion import past_the_guard

EPS = 4 / 255
protect = partial(classguard.protect, eps=DEFAULT_EPSILONS["linf"])


@click.group(help=__doc__)
def main():
    pass


def airplanes(count):
    images, labels, _ = cifar10()
    return images[labels == 0][:count], labels[labels == 0][:count]


@main.command(help="Airplanes that get past a guard at 4/255 on resnet20_pgd.")
@click.option("--count", default=200)
def attack(count):
    model, data = load("resnet20_pgd"), airplanes(count)
    for each in protect(model, data, 0, attack="adaptive", attack_against=EPS).evasions():
        print(
            f"{each.attack}: {each.adaptive.part} of {each.adaptive.whole}; PGD, hide: "
            f"{each.plain.part}",
            flush=True,
        )
    for name, goal in (
        ("fgsm", "hide"),
        ("fgsm", "untargeted"),
        ("pgd", "untargeted"),
        ("pgd", "random"),
    ):
        result = protect(model, data, 0, attack=name, attack_goal=goal, attack_eps=2 * EPS)
        print(
            f"{name}, {goal}, 8/255: "
            f"{past_the_guard(result.records, result.info.rule, EPS, 1).part}",
            flush=True,
        )


@main.command(help="How often 1,000 calibrations on resampled airplanes break their promise.")
def promise():
    for name in MODELS:
        result, random = (
            protect(load(name), airplanes(1000), 0),
            np.random.default_rng(0),
        )
        for target in (0.01, 0.05):
            drawn = (result.records.take(random.choice(1000, 1000)) for _ in range(1000))
            # Each draw stands for a new image, so none may count as a copy of another.
            new = {"index": np.arange(1000), "checksum": np.zeros(1000, np.int64)}
            samples = (Scores.of(replace(each, **new), result.info.rule) for each in drawn)
            levels = [for_misses(each, target, 0.95, random).level for each in samples]
            broken = sum((result.distances() > level).mean() > target for level in levels)
            print(f"{name}, miss at most {target:.0%}: broken {broken} times in 1,000", flush=True)


@contextmanager
def counting():
    """The images that are passed forward, and those whose gradient is taken."""
    counts = Counter()

    def counted(name):
        original = getattr(Classifier, name)

        def method(self, images, *rest):
            counts[name] += len(images)
            return original(self, images, *rest)

        return patch.object(Classifier, name, method)

    with counted("logits"), counted("differentiate"):
        yield counts


def in_turns(guard, model, batches):
    """The decisions, and the seconds of the bare model and of the guard. No batch comes twice."""
    found, bare, ours = [], 0, 0
    for batch in batches:
        with torch.no_grad():
            bare += timed(lambda: model(batch.to(DEVICE)))[1]  # noqa: B023
        decisions, seconds = timed(partial(guard, batch))
        found, ours = [*found, decisions], ours + seconds
    return Decisions.join(found), bare, ours + timed(guard.drift)[1]


@main.command(help="A decision's cost, counted and timed, and its agreement with the run.")
@click.option("--count", default=1024)
@click.option("--models", default=",".join(MODELS))
@click.option("--search/--no-search", default=True, help="Time the guards that search too.")
def cost(count, models, search):
    images, labels = (each[-count:] for each in cifar10()[:2])
    goals = {rule: {"rule": rule, "review": "20%"} for rule in ("threshold", "views")}
    if search:
        goals["search"] = {"rule": "search", "review": "20%"}
        goals["search at 4/255 alone"] = {"eps": EPS}
    for name in models.split(","):
        model, path = load(name).to(DEVICE), Path(tempfile.mkdtemp(), "guard.json")
        result = protect(model, (images, labels), 0, views=True, search=None if search else "none")
        for title, goal in goals.items():
            result.calibrate(path, True, **goal)
            guard = classguard.Guard.load(path, model)
            wanted = guard.rule.held_back(result.records, guard.level)[:, 0]
            for size, used in ((1, count // 4), (64, count)):
                in_turns(guard, model, [images[:size].flip(3)])
                with counting() as counts:
                    found, bare, ours = in_turns(guard, model, images[:used].split(size))
                same = (found.review == wanted[:used]) | (found.status == "unfamiliar")
                forward, gradients = counts["logits"] / used, counts["differentiate"] / used
                print(
                    f"{name}, {title}, batches of {size}: {forward:.2f} forward and "
                    f"{gradients:.2f} gradients, or {forward + GRADIENT * gradients:.1f} passes; "
                    f"timed, {ours / bare:.2f} passes, {1000 * ours / used:.2f} ms; "
                    f"{(~same).sum()} of {used} differ from the run, which rejects "
                    f"{wanted[:used].sum()}",
                    flush=True,
                )


@main.command(help="The ONNX guard against the Python guard, on the 2,000 malaria cells.")
def onnx():
    folder, cells = Path(tempfile.mkdtemp()), ROOT / "malaria"
    model = cells / "malaria_model.onnx"
    result = classguard.protect(model, cells / "list.csv", "Parasitized", search="none", views=True)
    files = sorted(cells.glob("images/*/*.jpg"))
    # Prepared as the export says, without classguard.
    pictures = [Image.open(each).convert("RGB").resize((64, 64), Image.BILINEAR) for each in files]
    images = np.array(pictures).transpose(0, 3, 1, 2) / np.float32(255)
    for rule in ("threshold", "views"):
        result.calibrate(folder / f"{rule}.json", rule=rule, miss="5%")
        guard = classguard.Guard.load(folder / f"{rule}.json")
        print(done := guard.deploy(folder / f"{rule}.onnx"))
        session, wanted = onnxruntime.InferenceSession(done.path), guard(files)
        found = [session.run(None, {"images": each}) for each in np.split(images, 40)]
        review, status, prediction, *_ = map(np.concatenate, zip(*found, strict=True))
        same = (review == wanted.review) & (prediction == wanted.prediction)
        same &= np.array(STATUSES)[status] == wanted.status
        print(f"{rule}: {same.sum():,} of {len(same):,} agree;", dict(Counter(wanted.status)))


if __name__ == "__main__":
    main()

"""The guard on real data: the adaptive attack, the promise, and the cost of a decision.

Needs CLASSGUARD_REFERENCE_DATA.
"""

import tempfile
from dataclasses import replace
from functools import partial
from pathlib import Path

import click
import numpy as np
import torch
from reference import MODELS, cifar10, load, timed

import classguard
from classguard.epsilons import DEFAULT_EPSILONS
from classguard.protection.calibration import Scores, for_misses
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


@main.command(help="A decision's time in forward passes, and its agreement with the run.")
@click.option("--count", default=256)
def cost(count):
    images, labels = (each[8000 : 8000 + count] for each in cifar10()[:2])
    for name in MODELS:
        model, path = load(name), Path(tempfile.mkdtemp(), "guard.json")
        result = protect(model, (images, labels), 0)
        for rule in ("search", "threshold"):
            eps = result.calibrate(path, True, rule=rule, review="20%").chosen.eps
            guard = classguard.Guard.load(path, model)
            guard(images[:8])
            for size, used in ((1, count // 4), (64, count)):
                batches = images[:used].split(size)
                with torch.no_grad():
                    _, bare = timed(partial(list, map(model, batches)))
                found, ours = timed(partial(list, map(guard, batches)))
                found = [each.review for each in found]
                wrong = eps and (np.concatenate(found) != result.rejected(eps)[:used]).sum()
                differ = f"; {wrong} of {used} differ from the run" if eps else ""
                print(
                    f"{name}, {rule}, batches of {size}: {ours / bare:.1f} forward passes, "
                    f"{1000 * ours / used:.0f} ms{differ}",
                    flush=True,
                )


if __name__ == "__main__":
    main()

"""How steadily records arrive, what that costs, and what is known after a fifth of a run.

    python tests/benchmarks/live.py [--images N] [--clock CLOCK] [--no-compare] [TITLES]

Each case runs twice: as it is, and with a given `batch_size`, which keeps every batch full. On a
loaded machine, use one thread and `--clock cpu`, or `--clock simulated`, which only the model
moves. Needs CLASSGUARD_REFERENCE_DATA.
"""

import sys
import tempfile
import time
from pathlib import Path

import click
import numpy as np
import pytest
from reference import ROOT

import classguard
from classguard.protection.metrics import cells
from classguard.protection.records import Records
from classguard.runs import pacing
from classguard.runs.events import Progress, Recorded, Started
from classguard.runs.settings import RunSettings

sys.path.append(str(Path(__file__).parents[1]))
from simulated_time import ModelClock

CIFAR = {"data": ROOT / "cifar10/test.npz", "protect": 0}
ROBUST = CIFAR | {"model": ROOT / "models/resnet20_pgd.safetensors"}
MALARIA = {"model": ROOT / "malaria/malaria_model.onnx", "data": ROOT / "malaria/list.csv"}
LARGER = CIFAR | {"model": ROOT / "models/resnet56-4bfd9763.th", "size": 64, "force": True}
SIGNS = {"model": ROOT / "signs/bnn_30.onnx", "data": ROOT / "signs/list.csv", "protect": 14}
SIGNS |= {"mean": 0, "std": 1 / 255, "fit": "squash", "eps": "2/255,4/255,8/255"}
ATTACKED = {"attack_eps": "4/255"}
# The simulated seconds of a gradient: for the step, and for each image.
SMALL, LARGE = (0.003, 0.0011), (0.012, 0.02)
CASES = {
    "malaria": (MALARIA | {"protect": "Parasitized"}, SMALL),
    "ResNet-20": (ROBUST, SMALL),
    "ResNet-56 at 64 pixels": (LARGER | {"limit": 300}, LARGE),
    "PGD": (ROBUST | ATTACKED | {"limit": 512}, SMALL),
    "PGD at 64 pixels": (MALARIA | ATTACKED | {"protect": "Parasitized", "limit": 512}, SMALL),
    "APGD": (ROBUST | ATTACKED | {"attack": "apgd", "limit": 384}, SMALL),
    "thorough": (ROBUST | {"search": "thorough", "limit": 512}, SMALL),
    "masked": (SIGNS | {"limit": 300}, SMALL),
}


def watched(values, clock):
    """Each event after the start, with its time."""
    with tempfile.TemporaryDirectory() as folder:
        events = classguard.run(RunSettings.parse(values), Path(folder, "run"))
        started, began = next(each for each in events if isinstance(each, Started)), clock()
        return started, [(clock() - began, each) for each in events]


def longest_gap(events, kind):
    return np.diff([0, *(at for at, each in events if isinstance(each, kind))]).max()


def known_after(events, seconds):
    found = [each.records for at, each in events if isinstance(each, Recorded) and at <= seconds]
    return Records.join(found) if found else None


def describe(events):
    seconds, wait = events[-1][0], longest_gap(events, Recorded)
    pause = longest_gap(events, Progress)
    return (
        f"{seconds:.1f} s, {known_after(events, seconds).steps.sum():,} search gradients; longest "
        f"wait {wait:.2f} s ({wait / seconds:.1%}), between progress {pause:.2f} s"
    )


def early_answer(info, events):
    whole, early = (known_after(events, events[-1][0] * share) for share in (1, 0.2))
    if early is None:
        return "nothing"

    def figures(records, metric):
        rows = (cells(records, info.rule, eps, False)[0] for eps in info.settings.epsilons)
        return np.array([row.share(metric).value or 0 for row in rows])

    recall, rate = (
        100 * np.abs(figures(early, metric) - figures(whole, metric)).max()
        for metric in ("recall", "rejection_rate")
    )
    return f"{len(early):,} images; recall within {recall:.2f} points, rejections {rate:.2f}"


def time_left(events):
    """How far the estimates were from the true end, as a share of the whole run."""
    seconds = events[-1][0]
    told = [(at, each.left) for at, each in events if isinstance(each, Progress) and each.left]
    if not told:
        return "never given"
    at, left = np.array(told).T
    errors = np.interp(np.linspace(at[0], seconds, 200), at, np.abs(at + left - seconds)) / seconds
    later = errors[np.linspace(at[0], seconds, 200) > seconds / 5]
    return (
        f"from {at[0]:.1f} s; off by a median {np.median(errors):.0%} of the run, and after its "
        f"first fifth by at most {later.max():.0%}"
    )


@click.command(help=__doc__)
@click.option("--images", type=int, help="Instead of each case's own number.")
@click.option("--clock", "kind", type=click.Choice(["wall", "cpu", "simulated"]), default="wall")
@click.option("--compare/--no-compare", default=True)
@click.argument("titles", nargs=-1, type=click.Choice(list(CASES)))
def main(images, kind, compare, titles):
    for title in titles or CASES:
        values, costs = CASES[title]
        values = values | {"limit": images or values.get("limit", 2000)}
        with pytest.MonkeyPatch.context() as patch:
            clock = time.process_time if kind == "cpu" else time.perf_counter
            clock = ModelClock(patch.setattr, *costs) if kind == "simulated" else clock
            patch.setattr(pacing, "clock", clock)
            patch.setattr("classguard.runs.time_left.clock", clock)
            started, events = watched(values, clock)
            print(f"{title}, {started.info.total:,} images\n  paced: {describe(events)}")
            print(f"  after a fifth of the time: {early_answer(started.info, events)}")
            print(f"  time left: {time_left(events)}", flush=True)
            if compare:
                size = started.setup.classifier.batch_size
                _, full = watched(values | {"batch_size": size}, clock)
                lost = events[-1][0] / full[-1][0] - 1
                print(f"  batches of {size}: {describe(full)}\n  pacing costs {lost:+.1%}")


if __name__ == "__main__":
    main()

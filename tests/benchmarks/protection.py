"""The search and the attacks beside their peers, on the same model, images and machine.

classguard's time is the whole call: set-up, check, search, float32 verdicts and the run file. It is
taken before and after the peer's, so that a drift in the machine's speed evens out. Needs
CLASSGUARD_REFERENCE_DATA, and what peers.py names.
"""

import math
from functools import partial

import click
import numpy as np
import torch
from peers import PGD, adv_lib, fastest_pgd, in_batches, predictions
from reference import MODELS, cifar10, load, timed

from classguard import protect
from classguard.attacks.attacker import attacked
from classguard.attacks.settings import Attack
from classguard.models.classifier import Classifier
from classguard.steps import finish

SIZES = [level / 255 for level in (2, 4, 8, 16, 32)]


@click.group(help=__doc__)
@click.option("--model", type=click.Choice(list(MODELS)), default="resnet20_pgd")
@click.option("--protect", default="ship")
@click.option("--first", default=5000, help="The position of the first test image.")
@click.option("--count", default=512)
@click.pass_context
def main(context, model, protect, first, count):
    images, labels, names = cifar10()
    torch.manual_seed(0)
    chosen = slice(first, first + count)
    context.obj = (
        load(model).requires_grad_(False),
        images[chosen],
        labels[chosen],
        names.index(protect),
    )


def beside(ours, theirs):
    """Both results, and the times in words."""
    result, before = timed(ours)
    other, peer = timed(theirs)
    seconds = (before + timed(ours)[1]) / 2
    return result, other, f"{seconds:.1f} s against {peer:.1f} s, {peer / seconds:.1f}×"


@main.command()
@click.pass_obj
def table(case):
    """Against the fastest peer's 5 × 30 steps. It too skips what is predicted protected."""
    model, images, labels, target = case
    name, batch, _ = fastest_pgd(model, images, "linf")

    def peer():
        outside = images[predictions(model, images) != target]
        attack = partial(in_batches, PGD[name], model, outside, torch.full([len(outside)], target))
        found = (attack(eps, 30, "linf", True, batch=batch) for eps in SIZES)
        return [int((predictions(model, points) == target).sum()) for points in found]

    result, theirs, times = beside(
        partial(protect, model, (images, labels), target, eps=SIZES), peer
    )
    assert result.metrics(SIZES[0]).inconclusive == 0
    ours = [int(result.rejected(eps).sum()) for eps in SIZES]
    print(f"{name}: {times}; {result.records.steps.mean():.1f} gradients; {ours} against {theirs}")


@main.command()
@click.pass_obj
def restarts(case):
    """What 100 steps from two starts add. Each image is tried at its largest accepted ε."""
    model, images, labels, target = case
    result = protect(model, (images, labels), target, eps=SIZES)
    ours = np.stack([result.rejected(eps) for eps in SIZES], 1)
    both, outside = ours.copy(), result.predictions() != target
    for column in reversed(range(len(SIZES))):
        above = both[:, column + 1] if column + 1 < len(SIZES) else True
        for rows in torch.tensor(np.flatnonzero(outside & above & ~ours[:, column])).split(64):
            if len(rows):
                goal = images[rows], torch.full_like(rows, target), SIZES[column], True, 100
                points = adv_lib.pgd_linf(model, *goal, True, 2, "dl", 0.05)
                both[rows, column] = predictions(model, points) == target
    print(f"{ours.sum(0)} of {both.sum(0)}; in all {ours.sum() / both.sum():.2%}")


@main.command()
@click.option("--eps", default="2/255,4/255,8/255,16/255,32/255")
@click.option("--stride", default=10.0, help="FMN's first step; a standard model wants less.")
@click.pass_obj
def distances(case, eps, stride):
    """Against adversarial-library's FMN at 100 steps."""
    model, images, labels, target = case
    outside = (predictions(model, images) != target).numpy()

    def peer():
        goals = torch.full([outside.sum()], target)
        fmn = partial(adv_lib.fmn, α_init=stride)
        points = in_batches(fmn, model, images[outside], goals, math.inf, True, 100, batch=64)
        sizes = (points - images[outside]).abs().amax((1, 2, 3))
        return torch.where(predictions(model, points) == target, sizes, math.nan).numpy()

    result, theirs, times = beside(partial(protect, model, (images, labels), target, eps=eps), peer)
    ratio = result.distances()[outside] / theirs
    nearest = theirs <= np.nanquantile(theirs, 0.1)
    print(
        f"FMN: {times}; median ratio of distances {np.nanmedian(ratio):.3f}, and "
        f"{np.median(ratio[nearest]):.3f} for the nearest tenth, "
        f"up to {255 * theirs[nearest].max():.2f}/255"
    )


@main.command()
@click.option("--eps", default=8.0, help="In 1/255.")
@click.option("--steps", default=50)
@click.pass_obj
def attack(case, eps, steps):
    """Untargeted PGD alone, with the making of its twin, against the fastest peer's."""
    model, images, labels, _ = case
    name, batch, _ = fastest_pgd(model, images, "linf")

    def ours():
        classifier = Classifier(model, images[:2], precision=None)
        attacks = [Attack(name="pgd", eps=eps / 255, steps=steps)] * len(images)
        randoms = [np.random.default_rng(index) for index in range(len(images))]
        return finish(attacked(classifier, images, labels, classifier.mask(()), attacks, randoms))

    peer = partial(in_batches, PGD[name], model, images, labels, eps / 255, steps, "linf", False)
    *points, times = beside(ours, partial(peer, batch=batch))
    left = [int((predictions(model, each) == labels).sum()) for each in points]
    print(f"{name}: {times}; {left[0]} images stay right against {left[1]}")


if __name__ == "__main__":
    main()

"""The search and the attacks beside their peers, on the same model, images and machine.

classguard's time is the whole call: set-up, check, search, verification and the run file. It is
taken before and after each part of the peer's work, so that a drift in the machine's speed evens
out. Needs CLASSGUARD_REFERENCE_DATA, what peers.py names, and for resnet18 the model hub.
"""

import math
from functools import partial

import click
import numpy as np
import torch
from peers import PGD, adv_lib, fastest_pgd, in_batches, is_small, predictions
from reference import DEVICE, GPU, MODELS, cifar10, load, resnet18_and_photos, timed

from classguard import protect, reject
from classguard.attacks.attacker import attacked
from classguard.attacks.norms import NORMS
from classguard.attacks.settings import Attack
from classguard.epsilons import parse_eps
from classguard.models.classifier import Classifier
from classguard.steps import finish

SIZES = [level / 255 for level in (2, 4, 8, 16, 32)]


@click.group(help=__doc__)
@click.option("--model", type=click.Choice([*MODELS, "resnet18"]), default="resnet20_pgd")
@click.option("--protect", default=8, help="A class; in CIFAR-10, 2 is bird and 8 is ship.")
@click.option("--first", default=5000, help="The position of the first CIFAR-10 test image.")
@click.option("--count", default=512)
@click.pass_context
def main(context, model, protect, first, count):
    torch.manual_seed(0)
    if model == "resnet18":
        module, images, labels = resnet18_and_photos(count)
    else:
        module = load(model)
        images, labels = (each[first : first + count] for each in cifar10()[:2])
    context.obj = module.requires_grad_(False).to(DEVICE), images.to(DEVICE), labels, protect


def goals(images, target):
    return torch.full([len(images)], target, device=DEVICE)


def peer_batch(images):
    return (64 if is_small(images) else 8) * (32 if GPU else 1)


def beside(ours, *parts):
    """Our result, those of the peer's parts, and the times in words."""
    result, before = timed(ours)
    own, theirs = [before], []
    for part in parts:
        theirs.append(timed(part))
        own.append(timed(ours)[1])
    others, seconds, peer = [each[0] for each in theirs], np.mean(own), sum(t for _, t in theirs)
    return result, others, f"{seconds:.1f} s against {peer:.1f} s, {peer / seconds:.1f}×"


@main.command()
@click.option("--eps", default="2/255,4/255,8/255,16/255,32/255")
@click.option("--precision", type=click.Choice(["float32", "bfloat16"]), help="Of our gradients.")
@click.pass_obj
def table(case, eps, precision):
    """Against the fastest peer's 5 × 30 steps. It too skips what is predicted protected."""
    model, images, labels, target = case
    sizes = [parse_eps(each) for each in eps.split(",")]
    name, batch, _ = fastest_pgd(model, images, "linf")
    outside = images[predictions(model, images) != target]

    def peer(eps):
        goal = model, outside, goals(outside, target), eps, 30, "linf", True
        return int((predictions(model, in_batches(PGD[name], *goal, batch=batch)) == target).sum())

    result, theirs, times = beside(
        partial(protect, model, (images, labels), target, eps=sizes, precision=precision),
        *(partial(peer, eps) for eps in sizes),
    )
    assert result.metrics(sizes[0]).inconclusive == 0
    ours = [int(result.rejected(eps).sum()) for eps in sizes]
    steps = f"{result.records.steps.mean():.1f} gradients"
    print(f"{name}, in batches of {batch}: {times}; {steps}; {ours} against {theirs}")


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
        for rows in torch.tensor(np.flatnonzero(outside & above & ~ours[:, column])).split(
            peer_batch(images)
        ):
            if len(rows):
                goal = images[rows], goals(images[rows], target), SIZES[column], True, 100
                points = adv_lib.pgd_linf(model, *goal, True, 2, "dl", 0.05)
                both[rows, column] = predictions(model, points) == target
    print(f"{ours.sum(0)} of {both.sum(0)}; in all {ours.sum() / both.sum():.2%}")


@main.command()
@click.option("--eps", default="2/255,4/255,8/255,16/255,32/255")
@click.option("--step-size", default=10.0, help="FMN's first step; a standard model wants less.")
@click.pass_obj
def distances(case, eps, step_size):
    """Against adversarial-library's FMN at 100 steps."""
    model, images, labels, target = case
    outside = (predictions(model, images) != target).numpy()

    def peer(some):
        goal = model, some, goals(some, target), math.inf, True
        points = adv_lib.fmn(*goal, 100, α_init=step_size).detach()
        epsilons = (points - some).abs().amax((1, 2, 3)).cpu()
        return torch.where(predictions(model, points) == target, epsilons, math.nan).numpy()

    result, found, times = beside(
        partial(protect, model, (images, labels), target, eps=eps),
        *(partial(peer, some) for some in images[outside].split(peer_batch(images))),
    )
    theirs = np.concatenate(found)
    ratio = result.distances()[outside] / theirs
    nearest = theirs <= np.nanquantile(theirs, 0.1)
    print(
        f"FMN: {times}; median ratio of distances {np.nanmedian(ratio):.3f}, and "
        f"{np.median(ratio[nearest]):.3f} for the nearest tenth, "
        f"up to {255 * theirs[nearest].max():.2f}/255"
    )


def bisected_apgd(model, images, aims, ceilings, steps):
    """adversarial-library's own bisection tests success as if the attack were untargeted."""
    low, high, nearest = torch.zeros_like(ceilings), ceilings, images.clone()
    for _ in range(10):
        eps = (low + high) / 2
        points = adv_lib.apgd(model, images, aims, eps, math.inf, True, steps // 10, 1, "ce")
        found = predictions(model, points).to(DEVICE) == aims
        nearest[found] = points.detach()[found]
        low, high = low.where(found, eps), eps.where(found, high)
    return nearest


@main.command()
@click.option("--norm", type=click.Choice(list(NORMS)), default="linf")
@click.option("--steps", default=1000, help="The gradients of each peer.")
@click.option("--step-size", default=10.0, help="FMN's first in ℓ∞; a standard model wants 1.")
@click.pass_obj
def thorough(case, norm, steps, step_size):
    """Against the better of FMN and targeted APGD with bisection (ℓ∞) or DDN (ℓ2)."""
    model, images, labels, target = case
    outside = predictions(model, images) != target
    images, labels = images[outside], labels[outside]
    eps = 0.5 if norm == "linf" else 10
    ours = partial(protect, model, (images, labels), target, norm=norm, eps=eps, force=True)
    quick, shown = ours().distances(), (model, images, goals(images, target))
    if norm == "linf":
        fmn = partial(adv_lib.fmn, *shown, math.inf, True, steps, step_size)
        other = partial(bisected_apgd, *shown, 1.8 * images.new_tensor(quick), steps)
    else:
        fmn = partial(adv_lib.fmn, *shown, 2, True, steps)
        other = partial(adv_lib.ddn, *shown, True, steps, levels=None)
    result, found, times = beside(partial(ours, search="thorough"), fmn, other)
    best = np.full(len(images), np.inf)
    for points in found:
        sizes = NORMS[norm].distance(images, points.detach())
        best = np.where((predictions(model, points) == target).numpy(), np.fmin(best, sizes), best)
    ratio = result.distances() / best
    print(
        f"{times}; ratio of distances: median {np.median(ratio):.3f}, at most {ratio.max():.3f}; "
        f"the default's median {np.median(quick / best):.3f}"
    )


@main.command()
@click.option("--eps", default="8/255")
@click.pass_obj
def robust(case, eps):
    """The robust accuracy by `reject`. The benchmark of the attacks has AutoAttack's."""
    model, images, labels, _ = case
    for search in ("nearest", "thorough"):
        result, seconds = timed(partial(reject, model, (images, labels), eps=eps, search=search))
        left = (result.predictions() == result.labels) & ~result.rejected(eps)
        print(f"{search}: {left.sum()} of {len(left)} stay right, {seconds:.1f} s")


@main.command()
@click.option("--eps", default=8.0, help="In 1/255.")
@click.option("--steps", default=50)
@click.pass_obj
def attack(case, eps, steps):
    """Untargeted PGD alone, with the making of its surrogate, against the fastest peer's."""
    model, images, labels, _ = case
    name, batch, _ = fastest_pgd(model, images, "linf")
    shown = images, labels.to(DEVICE)

    def ours():
        classifier = Classifier(model, images[:2], precision=None)
        attacks = [Attack(name="pgd", eps=eps / 255, steps=steps)] * len(images)
        randoms = [np.random.default_rng(index) for index in range(len(images))]
        return finish(attacked(classifier, *shown, classifier.mask(()), attacks, randoms))

    peer = partial(in_batches, PGD[name], model, *shown, eps / 255, steps, "linf", False)
    own, theirs, times = beside(ours, partial(peer, batch=batch))
    left = [int((predictions(model, each) == labels).sum()) for each in (own, *theirs)]
    print(f"{name}: {times}; {left[0]} images stay right against {left[1]}")


if __name__ == "__main__":
    main()

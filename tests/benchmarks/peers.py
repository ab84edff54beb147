"""Each peer's PGD behind one signature, and the bare model's own rate.

pip install foolbox adversarial-robustness-toolbox statsmodels
pip install --no-deps torchattacks adv-lib
"""

import math
import sys
from importlib import import_module
from types import ModuleType

import foolbox
import torch
import torchattacks
from art.attacks.evasion import ProjectedGradientDescent
from art.estimators.classification import PyTorchClassifier
from reference import GPU, timed

sys.modules.setdefault("visdom", ModuleType("visdom"))  # adv-lib imports it, only for plots
adv_lib = import_module("adv_lib.attacks")


def by_torchattacks(model, images, labels, eps, steps, norm, targeted):
    kind = torchattacks.PGD if norm == "linf" else torchattacks.PGDL2
    attack = kind(model, eps, eps / math.sqrt(steps), steps)
    if targeted:
        attack.set_mode_targeted_by_label(quiet=True)
    return attack(images, labels)


def by_foolbox(model, images, labels, eps, steps, norm, targeted):
    kind = foolbox.attacks.LinfPGD if norm == "linf" else foolbox.attacks.L2PGD
    goal = foolbox.TargetedMisclassification if targeted else foolbox.Misclassification
    attack = kind(rel_stepsize=1 / math.sqrt(steps), steps=steps)
    wrapped = foolbox.PyTorchModel(model, (0, 1), device=images.device)
    return attack.run(wrapped, images, goal(labels), epsilon=eps)


def for_art(model, images, kind=PyTorchClassifier, **more):
    with torch.no_grad():
        classes = model(images[:1]).shape[1]
    loss, shape = torch.nn.CrossEntropyLoss(), tuple(images.shape[1:])
    device = "gpu" if images.is_cuda else "cpu"
    return kind(model, loss, shape, classes, clip_values=(0, 1), device_type=device, **more)


def by_art(model, images, labels, eps, steps, norm, targeted):
    attack = ProjectedGradientDescent(
        for_art(model, images),
        math.inf if norm == "linf" else 2,
        eps,
        eps / math.sqrt(steps),
        max_iter=steps,
        targeted=targeted,
        num_random_init=1,
        batch_size=len(images),
        verbose=False,
    )
    return images.new_tensor(attack.generate(images.cpu().numpy(), labels.cpu().numpy()))


def by_adv_lib(model, images, labels, eps, steps, norm, targeted):
    step_size = 1 / math.sqrt(steps)
    return adv_lib.pgd_linf(
        model, images, labels, eps, targeted, steps, relative_step_size=step_size
    )


PGD = {
    "torchattacks": by_torchattacks,
    "Foolbox": by_foolbox,
    "ART": by_art,
    "adversarial-library": by_adv_lib,
}


def in_batches(attack, model, images, labels, *settings, batch):
    pairs = zip(images.split(batch), labels.split(batch), strict=True)
    return torch.cat([attack(model, *pair, *settings).detach() for pair in pairs])


def is_small(images):
    return images.shape[-1] <= 64


def fastest_pgd(model, images, norm):
    """The name, batch size and seconds per gradient of the peer that is quickest in a trial."""
    trials, (batches, steps) = [], ((32, 64, 128), 10) if is_small(images) else ((4, 8), 3)
    for name, attack in PGD.items():
        for batch in batches if norm == "linf" or attack is not by_adv_lib else ():
            few = images[: batch * (32 if GPU else 1)]
            goal = model, few, few.new_zeros(len(few), dtype=torch.long), 1e-4
            attack(*goal, 1, norm, True)
            _, seconds = timed(lambda: attack(*goal, steps, norm, True))  # noqa: B023
            trials.append((seconds / steps / len(few), name, len(few)))
    each, name, batch = min(trials)
    return name, batch, each


def predictions(model, images):
    with torch.no_grad():
        return torch.cat([model(part).argmax(1) for part in images.split(512 if GPU else 64)]).cpu()


def bare_rates(model, images):
    """Images a second: forward, and forward and backward."""
    pixels = images.clone().requires_grad_()
    passes = (
        lambda: predictions(model, images),
        lambda: torch.autograd.grad(model(pixels).sum(), pixels),
    )
    return [len(images) / min(timed(each)[1] for _ in range(3)) for each in passes]

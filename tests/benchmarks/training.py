"""PGD training beside ART's Madry trainer, with the same model, batch and steps.

classguard's time is the whole call, with its set-up, trials and checkpoint. Needs
CLASSGUARD_REFERENCE_DATA, and `pip install adversarial-robustness-toolbox`.
"""

import copy
import math
from functools import partial

import click
import torch
from art.defences.trainer import AdversarialTrainerMadryPGD
from art.estimators.classification import PyTorchClassifier
from reference import GPU, cifar10, load, timed

import classguard

EPS, STEPS = 8 / 255, 10


def peer(model, images, labels, batch):
    model = copy.deepcopy(model)
    optimiser = torch.optim.SGD(model.parameters(), 0.01, 0.9, weight_decay=1e-4)
    loss, shape = torch.nn.CrossEntropyLoss(), tuple(images.shape[1:])
    wrapped = PyTorchClassifier(
        model, loss, shape, 10, optimiser, clip_values=(0, 1), device_type="gpu" if GPU else "cpu"
    )
    trainer = AdversarialTrainerMadryPGD(wrapped, 1, batch, EPS, EPS / math.sqrt(STEPS), STEPS)
    trainer.attack.set_params(verbose=False, batch_size=batch)
    trainer.fit(images.numpy(), torch.eye(10)[labels].numpy())


@click.command(help=__doc__)
@click.option("--count", default=2048)
@click.option("--batch", default=64)
def main(count, batch):
    (images, labels, _), model = cifar10(), load("resnet20_pgd")
    data = images[:count], labels[:count]
    settings = {"adversary": "worst", "epochs": 1, "batch_size": batch, "holdout": 0}
    _, theirs = timed(partial(peer, model, *data, batch))
    for precision in (None, "float32"):
        call = partial(classguard.train, model, data, "pgd", precision=precision, **settings)
        trained, ours = timed(call)
        print(
            f"{trained.plan.settings.precision}: {count / ours:.0f} images/s against "
            f"{count / theirs:.0f}, {theirs / ours:.2f}×; estimated {trained.plan.seconds:.0f} s, "
            f"took {trained.seconds:.0f} s",
            flush=True,
        )


if __name__ == "__main__":
    main()

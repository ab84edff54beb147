"""The model whose gradients a transferred search follows."""

from functools import partial

import numpy as np
import torch
from torch import Tensor, nn

from classguard.attacks.norms import TINY
from classguard.data.settings import DataSettings
from classguard.errors import InputError
from classguard.models.classifier import Classifier
from classguard.models.devices import seeded
from classguard.models.gradients import Differentiate, differentiate
from classguard.models.loading import load_networks
from classguard.models.remembered import recalled
from classguard.models.small_cnn import small_cnn
from classguard.runs.settings import SetupSettings
from classguard.runs.setup.assembly import bring_together
from classguard.runs.setup.loaded import Setup
from classguard.steps import Steps

SIDE = 32  # the most that the substitute sees
MOST_IMAGES, MOST_VALUES = 2048, 2**24  # that it learns from
STEPS, BATCH, LEARNING_RATE = 400, 64, 2e-3


@torch.inference_mode(False)
def other_model(setup: Setup, source: str, trust: bool | None) -> Setup:
    """The model that `source` names, on the same data."""
    shared = *DataSettings.model_fields, "class_names", "multi_label", "device"
    values = {name: getattr(setup.settings, name) for name in shared}
    try:
        settings, _ = recalled(SetupSettings.parse({**values, "model": source, "trust": trust}))
        other = bring_together(settings, load_networks(settings), setup.reader.images)
    except InputError as error:
        raise InputError(
            f"In `transfer_from`: {error} To describe that model, run 'classguard check' on it "
            "with `save=True`."
        ) from error
    ours, theirs = ((s.shape, s.classifier.classes, s.labels.outputs) for s in (setup, other))
    if ours != theirs:
        raise InputError(
            "The model in `transfer_from` has another input size or other classes than the "
            "run's; give one that has the same."
        )
    return other


def substitute(setup: Setup, classifier: Classifier, seed: int) -> Steps[Differentiate]:
    """A small network fitted to the model's logits (after Papernot et al., arXiv:1602.02697)."""
    channels, height, width = setup.shape
    shrink = nn.AvgPool2d(max(1, min(height, width) // SIDE))
    size = min(max(height, 8), SIDE), min(max(width, 8), SIDE)

    def small(images: Tensor) -> Tensor:
        return nn.functional.interpolate(shrink(images - 0.5), size, mode="bilinear")

    random, inputs, outputs = np.random.default_rng(seed), [], []
    count = min(MOST_IMAGES, max(BATCH, MOST_VALUES // (channels * height * width)))
    chosen = random.permutation(setup.reader.indices)[:count].tolist()
    for first in range(0, len(chosen), BATCH):
        images, _ = setup.read(chosen[first : first + BATCH])
        inputs.append(small(images))
        outputs.append(classifier.logits(images).nan_to_num(0, 0, 0))
        yield
    with torch.inference_mode(False), seeded(torch.device("cpu"), seed):
        competing = classifier.competing.clone()  # one made in inference mode cannot be saved
        network = small_cnn(classifier.classes, channels, size).to(classifier.device)
        pixels, logits = torch.cat(inputs), torch.cat(outputs)[:, competing]
        logits = logits - logits.mean(1, keepdim=True)
        logits = logits / logits.std().clamp_min(TINY)
        optimizer = torch.optim.Adam(network.parameters(), LEARNING_RATE)
    for _ in range(STEPS):
        with torch.inference_mode(False), torch.enable_grad():
            rows = random.integers(len(pixels), size=min(BATCH, len(pixels)))
            optimizer.zero_grad()
            loss = nn.functional.mse_loss(network(pixels[rows])[:, competing], logits[rows])
            loss.backward()
            optimizer.step()
        yield
    return partial(differentiate, lambda x: network(small(x)).masked_fill(~competing, -torch.inf))

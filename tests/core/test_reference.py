"""Published models on CIFAR-10, against the figures measured by their data's README."""

import numpy as np
import pytest
import torch

import classguard
from classguard.runs.settings import SetupSettings
from classguard.runs.setup import set_up

STANDARD, ROBUST = "resnet56-4bfd9763.th", "resnet20_pgd.safetensors"


def predictions(reference, model):
    values = {"model": reference / "models" / model, "data": reference / "cifar10/test.npz"}
    setup = set_up(SetupSettings.parse(values))
    samples = [setup.reader.read(index) for index in range(10_000)]
    images = torch.tensor(
        np.array([each.pixels for each in samples]), device=setup.classifier.device
    )
    labels = np.array([each.label for each in samples])
    return setup.classifier.logits(images).argmax(1).cpu().numpy(), labels


def test_resnet56_with_no_further_settings_gives_the_published_counts(reference):
    predicted, labels = predictions(reference, STANDARD)
    flagged, airplane = predicted == 0, labels == 0
    counts = (flagged & airplane).sum(), (flagged & ~airplane).sum(), (~flagged & airplane).sum()
    assert counts == (934, 58, 66)
    assert (predicted == labels).sum() == 9339


@pytest.mark.parametrize(("model", "right"), [(ROBUST, 8403), ("resnet20_noise.safetensors", 7628)])
def test_the_other_shortcut_and_normalisation_are_recognised(reference, model, right):
    predicted, labels = predictions(reference, model)
    assert (predicted == labels).sum() == right


@pytest.mark.parametrize("model", [STANDARD, ROBUST])
def test_hidden_airplanes_are_rejected_at_the_attacks_own_size(reference, model):
    with np.load(reference / "cifar10/test.npz") as file:
        airplanes = file["images"][file["labels"] == 0][-16:]
    sizes = [level / 255 for level in (2, 4, 8, 16)]
    data = airplanes, [0] * len(airplanes)
    result = classguard.protect(reference / "models" / model, data, 0, eps=sizes, attack="pgd")
    rows = [result.metrics(eps, attack) for attack, eps in enumerate(sizes, 1)]
    assert sum(row.known_witnesses for row in rows) > 20
    assert sum(row.search_failures for row in rows) == 0

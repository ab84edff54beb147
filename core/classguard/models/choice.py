"""Choosing among the readings of a checkpoint, by how well each classifies the user's images."""

from collections.abc import Sequence

import torch
from torch import Tensor

from classguard.errors import InputError, listing
from classguard.models.classifier import Classifier
from classguard.models.network import Network

ROUNDS = ((24, 0.25), (128, 0.03))  # images, and how far behind the best a reading may fall


def best_reading(
    networks: Sequence[Network], images: Tensor, labels: Tensor
) -> tuple[Network, str]:
    """The most usual of the readings that fit best, and a note that says which it is.

    The score is the mean probability of the right class, which is steadier than accuracy.
    """
    if not len(labels):
        raise InputError(
            "The checkpoint does not say how it was trained, and there are no labels to tell by; "
            "give --mean, --std and --shortcut."
        )

    def score(network: Network, count: int) -> float:
        logits = Classifier(network.module(), images[:1]).judge(images[:count])
        right = logits.softmax(1).gather(1, labels[:count, None])
        return float(torch.nan_to_num(right).mean())

    for count, allowance in ROUNDS:
        if len(networks) > 1:
            scores = [score(network, count) for network in networks]
            bar = max(scores) - allowance
            networks = [each for each, got in zip(networks, scores, strict=True) if got >= bar]
    chosen, *alike = networks
    note = f"Read as {chosen.name} with {chosen.reading}, which fits a sample of the data."
    if alike:
        others = listing((f"({network.reading})" for network in alike), 3)
        note += f" So do {others}; give --mean and --std if you know them."
    return chosen, note

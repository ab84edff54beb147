"""A closer look at one image of a run, with its model."""

import secrets
from dataclasses import replace

import numpy as np
import torch

from classguard.attacks.norms import NORMS
from classguard.errors import InputError
from classguard.models.margins import target_classes, target_probability
from classguard.protection.records import Records
from classguard.protection.search.thorough import thorough_search
from classguard.protection.settings import Threshold
from classguard.runs.inspection.entry import alike, entry_of
from classguard.runs.setup.loaded import Setup
from classguard.runs.store.pictures import Array, Pictures, View
from classguard.runs.store.runfile import RunFile
from classguard.steps import Steps

PATH_POINTS = 25
HARDER_EFFORT = 4  # in thorough searches
Protected = tuple[int, ...] | None


def path_ends(protected: Protected, start: View, end: View) -> Array:
    """η, the probability of the target classes, for two images from their stored logits."""
    return _probabilities(protected, torch.tensor(np.stack([start.logits, end.logits])))


def path_probabilities(
    protected: Protected, threshold: Threshold | None, start: View, end: View, setup: Setup
) -> Steps[Array]:
    """η at even steps along the line between two images."""
    classifier = setup.operating_at(protected, threshold)
    first, last = (torch.tensor(view.image, device=classifier.device) for view in (start, end))
    parts = []
    for shares in torch.linspace(0, 1, PATH_POINTS).split(classifier.batch_size):
        points = torch.lerp(first, last, shares.to(first.device).view(-1, 1, 1, 1))
        parts.append(classifier.logits(points).cpu())
        yield
    return _probabilities(protected, torch.cat(parts))


def _probabilities(protected: Protected, logits: torch.Tensor) -> Array:
    """For each row, the probability of the first row's target classes."""
    mask = torch.tensor(np.isin(np.arange(logits.shape[1]), protected or ()))
    return target_probability(logits, target_classes(logits[:1], mask).expand_as(logits)).numpy()


def search_again_harder(
    file: RunFile, setup: Setup, record: Records, attack: int, pictures: Pictures
) -> Steps[tuple[list[int], float] | None]:
    """Search one image again. A nearer witness is stored; returns its attacks and distance."""
    info = file.info
    if info.erratic:
        raise InputError("The model gives one image different outputs, so no witness would hold.")
    entry = entry_of(info, setup, record, attack, pictures.input)
    known, seed = float(record.nearest[0, attack]), secrets.randbits(32)
    about = NORMS[info.settings.norm], info.settings.epsilons
    found = yield from thorough_search(*entry, *about, seed=seed, effort=HARDER_EFFORT)
    if not (distance := float(found.distance[0])) < known:
        return None
    attacks = alike(record, attack)
    witness = View(found.points[0].cpu().numpy(), found.logits[0].cpu().numpy())
    file.keep_nearer(int(record.index[0]), attacks, distance, replace(pictures, witness=witness))
    return attacks, distance

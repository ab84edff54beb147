"""Branch and bound on one image of an existing run, whatever the run's own method."""

import math
from dataclasses import dataclass, replace
from typing import Literal

import torch

from classguard.bounds.radii import Bounder
from classguard.bounds.settings import BoundSettings
from classguard.errors import InputError
from classguard.protection.proofs import prove
from classguard.protection.records import Records
from classguard.runs.inspection.entry import alike, entry_of
from classguard.runs.setup.loaded import Setup
from classguard.runs.store.pictures import Pictures, View
from classguard.runs.store.runfile import RunFile
from classguard.steps import Steps


@dataclass(frozen=True)
class Verdict:
    """What is known of one image at one ε, about the model itself."""

    outcome: Literal["certified", "witness", "open"]
    size: float  # the certified radius, or the witness's distance; NaN if open
    index: int
    attacks: list[int]  # those that showed the model this very image

    def applied_to(self, records: Records) -> Records:
        """The run's records, as they now stand in its file."""
        if self.outcome == "open":
            return records
        update = records.with_proof if self.outcome == "certified" else records.with_nearer
        return update(self.index, self.attacks, self.size) if self.attacks else records


def prove_image(
    file: RunFile,
    setup: Setup,
    record: Records,
    attack: int,
    pictures: Pictures,
    eps: float,
    budget: float | str | None = None,
) -> Steps[Verdict]:
    """Spend up to `budget` seconds on the image in `record`. What is found is stored in the run."""
    info, index = file.info, int(record.index[0])
    seconds = BoundSettings.parse({"method": "branch", "budget": budget}).branching_seconds
    if info.erratic:
        raise InputError("The model gives one image different outputs, so no proof would hold.")
    if info.search_rule.predicted_protected(record)[0, attack]:
        raise InputError("This image is predicted protected; choose one that is not.")
    if (distance := float(record.nearest[0, attack])) <= eps:
        return Verdict("witness", distance, index, [])
    if (radius := float(record.proved[0, attack])) >= eps:
        return Verdict("certified", radius, index, [])
    classifier, image, logits, targets = entry_of(info, setup, record, attack, pictures.input)
    bounder = Bounder(classifier, torch.cat([image, setup.images[:2]]), info.settings.norm, "crown")
    proof = yield from prove(bounder, image[0], int(logits.argmax()), targets[0], [eps], seconds)
    attacks = alike(record, attack)
    if (found := proof.witness) is not None:
        witness = View(found.points[0].cpu().numpy(), found.logits[0].cpu().numpy())
        distance = float(found.distance[0])
        file.keep_nearer(index, attacks, distance, replace(pictures, witness=witness))
        return Verdict("witness", distance, index, attacks)
    if math.isnan(proof.radius):
        return Verdict("open", math.nan, index, [])
    file.keep_proof(index, attacks, eps)
    return Verdict("certified", eps, index, attacks)

"""The work on a block of images: attack, predict, search, confirm and prove."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np
from torch import Tensor

from classguard.attacks.attacker import Rejector
from classguard.attacks.norms import NORMS
from classguard.data.batches import Sample
from classguard.models.classifier import Classifier
from classguard.models.margins import target_classes
from classguard.protection.cost import worst_probabilities
from classguard.protection.search.nearest import NearestSearch
from classguard.protection.search.published import published_search
from classguard.protection.search.thorough import thorough_search
from classguard.protection.search.witnesses import Candidates, Witnesses, confirm
from classguard.runs.blocks import Block, Evaluated
from classguard.runs.info import RunInfo
from classguard.runs.inputs import SEARCH_STREAM, Inputs, inputs_of, randoms
from classguard.runs.predictions import predictions, record_views
from classguard.runs.proving import Prover, record_votes
from classguard.steps import Steps


@dataclass(frozen=True)
class Gatherer:
    """What is gathered for each image. Step `search` and `prover` between the two methods."""

    classifier: Classifier
    info: RunInfo
    search: NearestSearch | None
    prover: Prover | None
    views: bool
    level: float | None = None  # a guard's: branching tries no other ε

    def begin(self, samples: Sequence[Sample]) -> Steps[Block]:
        classifier, info = self.classifier, self.info
        protected = classifier.mask(info.protected or ())
        inputs = yield from inputs_of(classifier, info, samples, self._rejector())
        records, usable = predictions(info, protected, samples, inputs), inputs.usable.by_image()
        outside = usable.where(~protected[usable.logits.argmax(1)])
        if self.views:
            yield from record_views(classifier, info, records, outside, None)
        found = (yield from self._submit(samples, outside)) if self._refills else []
        keys = [samples[row].index for row in usable.row], usable.attack.tolist()
        counters = self.prover.submit(usable.images, *keys) if self.prover else []
        return Block(samples, records, inputs, outside, found, usable, counters)

    def conclude(self, block: Block) -> Steps[Evaluated]:
        """Of a block whose images are all ready."""
        settings, records, at = self.info.settings, block.records, block.searched.at
        shown, about = self._shown(block.searched), (NORMS[settings.norm], settings.epsilons)
        nearest = yield from self._confirm(block)
        if self.search and settings.search == "thorough":
            known = nearest
            nearest = yield from thorough_search(
                self.classifier, *shown, *about, known, settings.seed
            )
            nearer = nearest.distance < known.distance
            records.harder[at] = np.where(nearer, nearest.distance, np.inf)
            records.thorough[at] = nearest.steps
        if settings.costed:
            records.worst[at] = yield from worst_probabilities(
                self.classifier, *shown, *about, nearest
            )
        if self.prover is not None:
            record_votes(records, block.smoothed.at, block.counters)
            yield from self.prover.bound(records, at, *shown)
            nearest = yield from self.prover.branch(records, at, *shown, nearest, self.level)
        return block.evaluated(nearest)

    @property
    def _refills(self) -> bool:
        """Whether the search takes its steps between the two methods. Others run to their end."""
        return self.info.settings.search != "published" and self.classifier.gradients in (
            "own",
            None,
        )

    def _shown(self, inputs: Inputs) -> tuple[Tensor, Tensor, Tensor]:
        """The images, their logits and their targets.

        The search sees no label or clean image, so known witnesses are a fair test of it.
        """
        protected = self.classifier.mask(self.info.protected or ())
        return inputs.images, inputs.logits, target_classes(inputs.logits, protected)

    def _submit(self, samples: Sequence[Sample], searched: Inputs) -> Steps[list[Candidates]]:
        if self.search is None:
            return []
        settings, (images, logits, targets) = self.info.settings, self._shown(searched)
        if settings.search != "published":
            return [(yield from self.search.submit(images, logits, targets))]
        found, norm = [], NORMS[settings.norm]
        for eps in settings.epsilons:
            draws = randoms(self.info, samples, *searched.at, SEARCH_STREAM)
            found.append(
                (yield from published_search(self.classifier, images, targets, norm, eps, draws))
            )
        return found

    def _confirm(self, block: Block) -> Steps[Witnesses]:
        """Record each search's result, and give the nearest witnesses."""
        settings, records = self.info.settings, block.records
        images, logits, targets = self._shown(block.searched)
        if self.search is None:  # the unsearched stay inconclusive
            count = len(images)
            unsearched = np.full(count, np.inf), np.ones(count, bool), np.zeros(count, np.int64)
            return Witnesses(images, logits, *unsearched)
        searches = []
        offered = block.candidates or (yield from self._submit(block.samples, block.searched))
        for place, candidates in enumerate(offered):
            if settings.search == "published":
                found = confirm(self.classifier, images, targets, NORMS[settings.norm], candidates)
            else:
                found = yield from self.search.confirm(images, logits, targets, candidates)
            at = *block.searched.at, place
            records.distance[at], records.steps[at] = found.distance, found.steps
            records.failed[at] = found.failed | self.info.misleading
            searches.append(found)
            yield
        return Witnesses.nearest(searches)

    def _rejector(self) -> Rejector | None:
        settings = self.info.settings
        if (eps := settings.against) is None:
            return None
        norm, protected = NORMS[settings.norm], self.classifier.mask(self.info.protected or ())
        search = NearestSearch(self.classifier, norm, settings.epsilons)
        return Rejector(norm, eps, partial(search.distances, protected))

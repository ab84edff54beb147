"""A model and a dataset that are ready for a run, and what is known of them."""

import copy
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Self

import torch

from classguard.data.batches import Reader, Sample
from classguard.data.fingerprints import Fingerprints, Prints, unpacked
from classguard.data.imageset import Pixels
from classguard.data.mapping import LabelMap
from classguard.errors import InputError
from classguard.imagenet import preset_classes
from classguard.models.card import ModelCard
from classguard.models.classifier import Classifier
from classguard.models.network import Network
from classguard.models.randomness import is_erratic
from classguard.models.readings import Choice
from classguard.models.remembered import remember
from classguard.models.settings import Guidance
from classguard.models.weights import weights_digest
from classguard.protection.search.guidance import own_gradient_error
from classguard.protection.settings import Threshold
from classguard.runs.settings import SetupSettings
from classguard.runs.setup.probe_set import ProbeSet
from classguard.runs.setup.ranking import Ranker
from classguard.runs.setup.scoring import Scored
from classguard.smoothing.denoisers import Denoiser

HEAVY = 20_000_000  # weights, from which a model of large images is tried on fewer of them
FEW, PER_ERROR = 8, 5  # such images: at first, and for each one that it gets wrong
TOGETHER = 3  # images that are surely passed in one batch, for the test of randomness


@dataclass(frozen=True)
class Setup:
    settings: SetupSettings  # with every choice written in, and `trust` cleared
    network: Network
    classifier: Classifier
    reader: Reader
    probes: ProbeSet
    ranking: Sequence[Scored]  # if there was more than one reading to choose from
    ranker: Ranker
    choice: Choice  # of the ranker's readings
    original: Pixels  # one image, before it is fitted to the frame
    denoiser: Denoiser | None
    guidance: Callable[[], Guidance | None]  # chosen on first use, and shared between copies
    recalled_from: Path | None = None

    @cached_property
    def digest(self) -> str:
        return weights_digest(self.network.module())

    @cached_property
    def data_digest(self) -> str:
        return self.reader.images.digest()

    @cached_property
    def fingerprints(self) -> Fingerprints:
        return Fingerprints(self.reader.images)

    @property
    def _cards(self) -> list[ModelCard]:
        cards = self.network.card, self.denoiser.card if self.denoiser else None
        return list(filter(None, cards))

    @cached_property
    def learnt(self) -> Prints:
        """The fingerprints of the images that the model or its denoiser learnt from, in order."""
        return unpacked("".join(card.learnt for card in self._cards))

    @property
    def held_out(self) -> int | None:
        """How many images training set aside, if the model or its denoiser learnt from these."""
        counts = (card.held_out.get(self.data_digest) for card in self._cards)
        return min((count for count in counts if count is not None), default=None)

    @cached_property
    def heavy(self) -> bool:
        weights = sum(each.numel() for each in self.classifier.model.parameters())
        return weights >= HEAVY and not self.probes.small

    @property
    def samples(self) -> list[Sample]:
        """Those of the probe set that `scored` is about."""
        return self.probes.samples[: len(self.scored.labels) if self.heavy else None]

    @property
    def images(self) -> torch.Tensor:
        """Of those samples, on the device."""
        return self.probes.batch[0][: len(self.samples)]

    @property
    def labels(self) -> LabelMap:
        return self.reader.labels

    @property
    def labelled(self) -> bool:
        return bool(len(self.scored.right))

    def read(self, indices: Sequence[int]) -> tuple[torch.Tensor, torch.Tensor]:
        """The images and labels of those that can be read."""
        return self.reader.stacked(self.reader.readable(indices), self.classifier.device)

    @property
    def shape(self) -> tuple[int, int, int]:
        channels, height, width = self.probes.batch[0].shape[1:]
        return channels, height, width

    @cached_property
    def scored(self) -> Scored:
        """How the chosen reading does on the probe set."""
        images, samples = self.probes.batch[0], self.probes.samples
        classifier = self.classifier.for_samples()
        seen = self.ranker.seen(self.choice, classifier)
        seen.forget(samples[:TOGETHER])
        done, wanted = 0, FEW if self.heavy else len(images)
        while done < min(wanted, len(images)):
            logits = seen.of(samples[:wanted], lambda new: classifier.logits(images[new]))
            scored = Scored.of(self.network, logits, samples[:wanted])
            done, wanted = wanted, PER_ERROR * int((~scored.right).sum())
        return scored

    @cached_property
    def erratic(self) -> bool:
        classifier, together = self.classifier.for_samples(), self.scored.logits
        if classifier.batch_size == 1:
            together = classifier.logits_in_one_batch(self.images[:TOGETHER])
        return is_erratic(classifier, self.images, together[0])

    @cached_property
    def misleading(self) -> bool:
        """Whether the gradients disagree with finite differences, as under gradient masking."""
        return own_gradient_error(self.classifier, self.images).misleading

    def guided_by(self, gradients: Guidance | None) -> Self:
        """A copy that keeps what has been worked out. With None, it takes no gradient."""
        other, classifier = copy.copy(self), self.classifier.guided_by(gradients)
        vars(other).update(guidance=lambda: gradients, classifier=classifier)
        return other

    @property
    def summary(self) -> str:
        return f"{self.network.name}, on {len(self.reader.indices):,} images."

    @cached_property
    def preset_protected(self) -> tuple[int, ...]:
        preset = self.settings.preset
        return self.labels.classes.select(preset_classes(preset)[1] if preset else ())

    def remember(self) -> Path:
        """Save what was settled about the model beside it, to be found next time."""
        names = self.labels.classes.names[: self.labels.other]
        own = self.network.class_names or tuple(map(str, range(len(names))))
        return remember(self.settings, class_names=None if names == own else names)

    def operating_at(
        self, protected: Sequence[int] | None, threshold: Threshold | None
    ) -> Classifier:
        """The classifier, with the user's operating point, and guided as the check chose.

        A multi-label model is left with its protected findings, against the class for none.
        """
        classifier, head = self.classifier.guided_by(self.guidance()), self.classifier.head
        if classifier.model.multi_label and protected:
            competing = classifier.mask([*protected, classifier.model.outputs])
            levels = self._thresholds(threshold).logit().float().to(classifier.device)
            return classifier.with_head(replace(head, competing=competing, levels=levels))
        if isinstance(threshold, dict):
            raise InputError("Only a multi-label model has a `threshold` for each class; give one.")
        mask = classifier.mask(protected or ())
        return classifier.with_head(replace(head, protected=mask, threshold=threshold))

    def _thresholds(self, given: Threshold | None) -> torch.Tensor:
        """The threshold of each output of a multi-label model."""
        thresholds = torch.full([self.classifier.classes], 0.5, dtype=torch.float64)
        if isinstance(given, dict):
            for name, threshold in given.items():
                thresholds[list(self.labels.classes.select([name]))] = threshold
        elif given is not None:
            thresholds[:] = given
        thresholds[-1] = 0.5  # so that the class for no finding keeps its logit of 0
        return thresholds

    def under_noise(self, classifier: Classifier, sigma: float) -> Classifier:
        """The base classifier of smoothing: `classifier`, behind the denoiser if there is one."""
        return classifier.behind(self.denoiser.at(sigma)) if self.denoiser else classifier

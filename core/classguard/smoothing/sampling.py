"""Monte Carlo sampling for randomized smoothing. Batches span images, and only counts are kept."""

from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from classguard.models.classifier import Classifier
from classguard.models.devices import steps_unwatched
from classguard.smoothing.certificates import Certificate, Procedure, Votes
from classguard.steps import Steps

SMALL_IMAGE = 2**14  # numbers


class Noise:
    """One image's noisy copies, unclipped. Fixed-size pieces make them independent of batching."""

    def __init__(self, image: Tensor, sigma: float, seed: int) -> None:
        self.piece = 16 if image.numel() <= SMALL_IMAGE else 1
        self._image, self._sigma = image, sigma
        self._generator = torch.Generator(image.device).manual_seed(seed)

    def draw(self, count: int) -> Tensor:
        noise = self._image.new_empty(count, *self._image.shape)
        return noise.normal_(0, self._sigma, generator=self._generator).add_(self._image)


class VoteCounter:
    """The count for one image: first to choose its class, then afresh to certify it."""

    def __init__(self, procedure: Procedure, classes: int) -> None:
        self._procedure = procedure
        self.chosen = None if procedure.selects else 0
        self.votes, self.draws = np.zeros(classes), 0
        self.wanted = procedure.selection if procedure.selects else procedure.samples
        self.certificate: Certificate | None = None  # stays None if the model gave no numbers

    def count(self, votes: Votes, draws: int) -> None:
        self.votes = self._procedure.counted(self.votes + votes, self.chosen)
        self.draws += draws
        self.wanted -= draws
        if not np.isfinite(votes).all():
            self.wanted = 0
        elif not self.wanted:
            if self.chosen is None:
                self.chosen = int(self.votes.argmax())
                self.votes, self.draws = np.zeros_like(votes), 0
            state = self.votes, self.draws, self.chosen
            self.wanted = self._procedure.wanted(*state)
            self.certificate = None if self.wanted else self._procedure.certify(*state)


class Sampler:
    """`classifier` has any denoiser in front of it already."""

    def __init__(self, classifier: Classifier, procedure: Procedure) -> None:
        self._classifier, self._procedure = classifier.for_votes(), procedure
        self._open: list[tuple[VoteCounter, Noise]] = []

    @property
    def full(self) -> bool:
        return sum(counter.wanted for counter, _ in self._open) >= self._room

    @property
    def _room(self) -> int:
        return self._classifier.batch_size * steps_unwatched(self._classifier.device)

    def submit(self, images: Tensor, seeds: Sequence[int]) -> list[VoteCounter]:
        """Queue images. `step` counts for them, until their counters want no more."""
        counters = [VoteCounter(self._procedure, self._classifier.classes) for _ in seeds]
        for counter, image, seed in zip(counters, images, seeds, strict=True):
            self._open.append((counter, Noise(image, self._procedure.sigma, seed)))
        return counters

    def step(self) -> Steps[None]:
        """One batch, or on a GPU a few, for the images that have waited longest."""
        pieces, shares = self._fill()
        if not pieces:
            return
        sample_votes = []
        for batch in torch.cat(pieces).split(self._classifier.batch_size):
            sample_votes.append(self._votes(self._classifier.logits(batch)))
            yield
        parts = torch.cat(sample_votes).split(list(shares.values()))
        totals = torch.stack([part.sum(0) for part in parts]).cpu().double().numpy()
        for (counter, draws), votes in zip(shares.items(), totals, strict=True):
            counter.count(votes, draws)
        self._open = [(counter, noise) for counter, noise in self._open if counter.wanted]

    def _fill(self) -> tuple[list[Tensor], dict[VoteCounter, int]]:
        pieces: list[Tensor] = []
        shares: dict[VoteCounter, int] = {}
        room = self._room
        for counter, noise in self._open:
            while count := min(noise.piece, counter.wanted - shares.get(counter, 0)):
                if count > room and pieces:
                    return pieces, shares
                pieces.append(noise.draw(count))
                shares[counter], room = shares.get(counter, 0) + count, room - count
        return pieces, shares

    def _votes(self, logits: Tensor) -> Tensor:
        if self._procedure.form == "soft":
            return logits.softmax(1)
        best, winners = logits.max(1, keepdim=True)
        return functional.one_hot(winners[:, 0], logits.shape[1]) + 0 * best  # propagates any NaN

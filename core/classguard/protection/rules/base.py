"""From evidence to a decision."""

from dataclasses import dataclass, field
from enum import IntEnum
from typing import ClassVar, Literal

import numpy as np
from numpy.typing import NDArray

from classguard.errors import InputError, listing
from classguard.protection.records import NO_CLASS, Records
from classguard.sizes import NormName, format_distance


class Status(IntEnum):
    """From REJECTED on, the image is held back."""

    PROTECTED = 0
    CERTIFIED = 1
    NO_WITNESS_FOUND = 2  # or, without protection, simply accepted
    REJECTED = 3
    NOT_CERTIFIED = 4
    ABSTAINED = 5
    INCONCLUSIVE = 6

    def __str__(self) -> str:
        return self.name.replace("_", " ").capitalize()


@dataclass(frozen=True)
class SearchRule:
    """Hold back an image that has a witness within ε, or that could not be searched."""

    protected: tuple[int, ...] | None  # None: any change of class is a witness
    sizes: tuple[float, ...]
    snaps: bool = False  # whether there is evidence at the listed sizes only
    strata: tuple[int, int] | None = None  # protected and other images behind a stratified sample
    sigma: float = 0.0  # of the classifier that it guards; 0 for the model itself
    norm: NormName = field(default="linf", kw_only=True)  # for the unit of its messages

    name: ClassVar[Literal["search", "strict"]] = "search"

    def __str__(self) -> str:
        return "Search rule"

    def predictions(self, records: Records) -> NDArray[np.int64]:
        """N × A: those of the classifier that the rule guards."""
        return records.prediction

    def radii(self, records: Records) -> NDArray[np.float64]:
        """N × A: the size within which that classifier is proved not to reach its targets."""
        return np.where(records.contradicted, np.nan, records.radius)

    def onsets(self, records: Records) -> NDArray[np.float64]:
        """N × A × S: the size from which each search holds an image back."""
        onsets = np.where(
            records.failed, 0, np.minimum(records.distance, records.harder[..., None])
        )
        return np.where(self.predicted_protected(records)[..., None], np.inf, onsets)

    def weights(self, records: Records) -> NDArray[np.float64]:
        """N: how many images of the dataset each stands for, up to a common factor."""
        if self.strata is None:
            return np.ones(len(records))
        stratum = np.isin(records.label, self.protected or (), invert=True).astype(int)
        return (self.strata / np.bincount(stratum, minlength=2).clip(1))[stratum]

    def decide(self, records: Records, eps: float | None) -> NDArray[np.int8]:
        """The Status of each image under each attack. An `eps` of None is "without protection"."""
        status = np.full_like(records.prediction, Status.NO_WITNESS_FOUND, np.int8)
        status[records.prediction == NO_CLASS] = Status.INCONCLUSIVE
        if eps is not None:
            search = self._search_for(eps)
            status[self.radii(records) >= eps] = Status.CERTIFIED
            status[records.failed[:, :, search]] = Status.INCONCLUSIVE
            status[np.minimum(records.distance[:, :, search], records.harder) <= eps] = (
                Status.REJECTED
            )
        status[self.predicted_protected(records)] = Status.PROTECTED
        return status

    def held_back(self, records: Records, eps: float | None) -> NDArray[np.bool_]:
        return self.decide(records, eps) >= Status.REJECTED

    def predicted_protected(self, records: Records) -> NDArray[np.bool_]:
        """N × A: predicted in the protected set."""
        return self._is_protected(self.predictions(records))

    def positive(self, records: Records) -> NDArray[np.bool_]:
        """N × A: what must not slip through. With no protected set, that is every error."""
        label = np.broadcast_to(records.truth[:, None], records.prediction.shape)
        if self.protected is None:
            wrong: NDArray[np.bool_] = (label != NO_CLASS) & (label != self.predictions(records))
            return wrong
        return np.broadcast_to(self._is_protected(records.truth)[:, None], label.shape)

    def known_witness(self, records: Records, eps: float) -> NDArray[np.bool_]:
        """N × A: attacked images whose clean self is a witness within ε.

        The search never sees the clean image, so each of these that it accepts is a known failure.
        """
        clean = records.prediction[:, :1]
        if self.protected is None:
            hidden = (records.prediction != clean) & (clean != NO_CLASS)
        else:
            predicted_protected = self.predicted_protected(records)
            hidden = predicted_protected[:, :1] & ~predicted_protected
        known: NDArray[np.bool_] = hidden & (records.moved <= eps)
        return known

    def nearest_size(self, eps: float) -> float:
        """That the evidence can answer for."""
        nearest = min(self.sizes, key=lambda size: abs(size - eps))
        return nearest if self.snaps else min(eps, self.sizes[-1])

    def column(self, eps: float | None) -> int | None:
        """The place of `eps` among the listed sizes, if it is one of them."""
        return None if eps is None or eps not in self.sizes else self.sizes.index(eps)

    def _is_protected(self, classes: NDArray[np.int64]) -> NDArray[np.bool_]:
        """As `np.isin`, but quick enough for the slider."""
        first, *others = self.protected or (-2,)
        if not others:
            return classes == first
        table = np.isin(np.arange(NO_CLASS, max(first, *others) + 2), self.protected or ())
        return table.take(classes - NO_CLASS, mode="clip")

    def _text(self, eps: float) -> str:
        return format_distance(eps, self.norm, self.sizes)

    def _search_for(self, eps: float) -> int:
        column = self.column(eps)
        if self.snaps and column is None:
            raise InputError(
                f"The published search has no verdict at ε = {self._text(eps)}; "
                f"choose from {listing(map(self._text, self.sizes))}."
            )
        if eps > self.sizes[-1]:
            raise InputError(
                f"The run went no further than ε = {self._text(self.sizes[-1])}; "
                "run it again with a larger one."
            )
        return column if self.snaps and column is not None else 0

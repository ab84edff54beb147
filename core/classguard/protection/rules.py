"""From evidence to a decision."""

from dataclasses import dataclass
from enum import IntEnum

import numpy as np
from numpy.typing import NDArray

from classguard.errors import InputError, listing
from classguard.protection.records import NO_CLASS, Records
from classguard.sizes import format_size


class Status(IntEnum):
    PROTECTED = 0
    NO_WITNESS_FOUND = 1
    REJECTED = 2
    INCONCLUSIVE = 3

    def __str__(self) -> str:
        return self.name.replace("_", " ").capitalize()


@dataclass(frozen=True)
class SearchRule:
    """Hold back an image that has a witness within ε, or that could not be searched."""

    protected: tuple[int, ...] | None  # None: any change of class is a witness
    sizes: tuple[float, ...]
    snaps: bool = False  # whether there is evidence at the listed sizes only
    strata: tuple[int, int] | None = None  # protected and other images behind a stratified sample

    def weights(self, records: Records) -> NDArray[np.float64]:
        """N: how many images of the dataset each stands for, up to a common factor."""
        if self.strata is None:
            return np.ones(len(records))
        stratum = np.isin(records.label, self.protected or (), invert=True).astype(int)
        return (self.strata / np.bincount(stratum, minlength=2).clip(1))[stratum]

    def decide(self, records: Records, eps: float | None) -> NDArray[np.int8]:
        """The Status of each image under each attack. An `eps` of None is "without protection"."""
        status = np.full(records.prediction.shape, Status.NO_WITNESS_FOUND, np.int8)
        status[records.prediction == NO_CLASS] = Status.INCONCLUSIVE
        if eps is not None:
            search = self._search_for(eps)
            status[records.failed[:, :, search]] = Status.INCONCLUSIVE
            status[records.distance[:, :, search] <= eps] = Status.REJECTED
        status[self.flagged(records)] = Status.PROTECTED
        return status

    def held_back(self, records: Records, eps: float | None) -> NDArray[np.bool_]:
        return self.decide(records, eps) >= Status.REJECTED

    def flagged(self, records: Records) -> NDArray[np.bool_]:
        """N × A: predicted in the protected set."""
        return np.isin(records.prediction, self.protected or ())

    def positive(self, records: Records) -> NDArray[np.bool_]:
        """N × A: what must not slip through. With no protected set, that is every error."""
        label = np.broadcast_to(records.label[:, None], records.prediction.shape)
        if self.protected is None:
            wrong: NDArray[np.bool_] = (label != NO_CLASS) & (label != records.prediction)
            return wrong
        return np.isin(label, self.protected)

    def known_witness(self, records: Records, eps: float) -> NDArray[np.bool_]:
        """N × A: attacked images whose clean self is a witness within ε.

        The search never sees the clean image, so each of these that it accepts is a known failure.
        """
        clean = records.prediction[:, :1]
        if self.protected is None:
            hidden = (records.prediction != clean) & (clean != NO_CLASS)
        else:
            flagged = self.flagged(records)
            hidden = flagged[:, :1] & ~flagged
        known: NDArray[np.bool_] = hidden & (records.moved <= eps)
        return known

    def column(self, eps: float | None) -> int | None:
        """The place of `eps` among the listed sizes, if it is one of them."""
        return None if eps is None or eps not in self.sizes else self.sizes.index(eps)

    def _search_for(self, eps: float) -> int:
        column = self.column(eps)
        if self.snaps and column is None:
            raise InputError(
                f"The published search has no verdict at ε = {format_size(eps)}; "
                f"choose from {listing(map(format_size, self.sizes))}."
            )
        if eps > self.sizes[-1]:
            raise InputError(
                f"The search went no further than ε = {format_size(self.sizes[-1])}; "
                "run it again with a larger one."
            )
        return column if self.snaps and column is not None else 0

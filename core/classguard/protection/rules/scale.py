"""The levels that a rule can take, and how they are typed, printed and plotted."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from classguard.epsilons import NormName, format_distance, listed_eps, parse_eps
from classguard.errors import InputError, listing


@dataclass(frozen=True)
class Scale:
    """A higher level rejects more. Users see its magnitude, so the level −0.1 reads "P ≥ 0.1"."""

    symbol: str
    listed: tuple[float, ...]  # the rows of a table: rising, and all of one sign
    span: tuple[float, float]  # the lowest and the highest level
    norm: NormName | None = None  # set if the levels are values of ε
    snaps: bool = False  # whether there is evidence at the listed levels only

    @property
    def sign(self) -> int:
        return 1 if self.listed[0] > 0 else -1

    @property
    def unit(self) -> tuple[str, NormName | None]:
        """Levels in one unit can be compared between rules and runs."""
        return self.symbol, self.norm

    def parse(self, typed: object) -> float:
        if self.norm:
            return listed_eps(typed, self.norm, self.listed)
        return self.sign * parse_eps(typed)

    def text(self, level: float, beside: Iterable[float] = ()) -> str:
        """With enough digits to differ from the listed levels, and from those `beside` them."""
        if self.norm:
            return format_distance(level, self.norm, [*self.listed, *beside])
        return f"{abs(level):.4g}"

    def phrase(self, level: float) -> str:
        return f"{self.symbol} {'=' if self.norm else '≤≥'[self.sign < 0]} {self.text(level)}"

    def position(self, levels: Any) -> Any:
        """On a logarithmic axis along which the level rises."""
        return self.sign * np.log(np.abs(levels))

    def level_at(self, positions: Any) -> Any:
        return self.sign * np.exp(np.multiply(self.sign, positions))

    def steps(self, count: int = 200) -> NDArray[np.float64]:
        """The slider's levels: a geometric range, and the listed ones exactly."""
        if self.snaps:
            return np.array(self.listed)
        smooth = np.geomspace(self.span[0] or self.listed[0] / 16, self.listed[-1], count)
        distinct = ~np.isclose(smooth[:, None], self.listed, rtol=0.01, atol=0).any(1)
        return np.union1d(smooth[distinct], self.listed)

    def nearest(self, level: float) -> float:
        """The closest level that `check` accepts."""
        if self.snaps:
            return min(self.listed, key=lambda each: abs(each - level))
        return min(max(level, self.span[0]), self.span[1])

    def check(self, level: float) -> None:
        if level == (nearest := self.nearest(level)):
            return
        if self.snaps:
            raise InputError(
                f"The published search has no verdict at {self.phrase(level)}; "
                f"choose from {listing(map(self.text, self.listed))}."
            )
        remedy = "run it again with a larger one" if self.norm else "give a smaller one"
        raise InputError(f"The run went no further than {self.phrase(nearest)}; {remedy}.")

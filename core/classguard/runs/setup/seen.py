"""The logits that a reading has given, so that the check passes no image through it twice."""

from collections.abc import Callable, Iterable, Sequence

import torch
from torch import Tensor

from classguard.data.batches import Sample


class SeenLogits:
    """Images are told apart by their pixels too, since a dataset may augment them at random."""

    def __init__(self) -> None:
        self._rows: dict[tuple[int, int], Tensor] = {}

    def of(self, samples: Sequence[Sample], compute: Callable[[list[int]], Tensor]) -> Tensor:
        """`compute` is given the places in `samples` of those that are new."""
        keys = _keys(samples)
        if new := [place for place, key in enumerate(keys) if key not in self._rows]:
            self._rows.update(zip((keys[place] for place in new), compute(new), strict=True))
        return torch.stack([self._rows[key] for key in keys])

    def forget(self, samples: Iterable[Sample]) -> None:
        for key in _keys(samples):
            self._rows.pop(key, None)


def _keys(samples: Iterable[Sample]) -> list[tuple[int, int]]:
    return [(each.index, each.checksum) for each in samples]

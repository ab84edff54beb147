"""The state of the images under a nearest-witness search."""

from dataclasses import dataclass, fields
from typing import Self

import torch
from torch import Tensor

from classguard.attacks.norms import per_image


@dataclass(frozen=True)
class SearchState:
    """One image per row. Exact logits are those of the user's model, or NaN until verified."""

    images: Tensor
    logits: Tensor  # of the images
    targets: Tensor
    aim: Tensor  # the target class of the opening steps
    point: Tensor
    exact_logits: Tensor  # of the point
    momentum: Tensor
    witness: Tensor
    witness_logits: Tensor
    distance: Tensor  # of the witness; infinite until there is one
    steps: Tensor
    misses: Tensor  # steps in a row that fell short of the decision boundary
    offset: Tensor  # the model's logits less its surrogate's, where they were last compared
    gradient_noise: Tensor  # from 0 to 1: how little recent gradients agree with the perturbation
    nonlinearity: Tensor  # the largest relative error of a linearization so far
    waiting: Tensor  # for the point to be verified
    final: Tensor  # the search ends if the point is verified as a witness
    done: Tensor
    failed: Tensor  # ended without a usable gradient

    @classmethod
    def start(cls, images: Tensor, logits: Tensor, targets: Tensor, aim: Tensor) -> Self:
        """No two fields share memory, so that rows can be assigned."""
        numbers = ("steps", "misses", "gradient_noise", "nonlinearity")
        booleans = ("waiting", "final", "done", "failed")
        return cls(
            images=images.clone(),
            logits=logits.clone(),
            targets=targets.clone(),
            aim=aim.clone(),
            point=images.clone(),
            exact_logits=logits.clone(),
            momentum=torch.zeros_like(images),
            witness=images.clone(),
            witness_logits=torch.full_like(logits, torch.nan),
            distance=images.new_full([len(images)], torch.inf),
            offset=torch.zeros_like(logits),
            **{name: images.new_zeros(len(images)) for name in numbers},
            **{name: images.new_zeros(len(images), dtype=torch.bool) for name in booleans},
        )

    @property
    def resting(self) -> Tensor:
        return self.done | self.waiting

    def __getitem__(self, rows: Tensor) -> Self:
        return type(self)(*(each.index_select(0, rows) for each in self._tensors()))

    def __setitem__(self, rows: Tensor, others: Self) -> None:
        for own, other in zip(self._tensors(), others._tensors(), strict=True):
            own.index_copy_(0, rows, other)

    def __add__(self, others: Self) -> Self:
        return type(self)(*map(torch.cat, zip(self._tensors(), others._tensors(), strict=True)))

    def unless(self, kept: Tensor, old: Self) -> Self:
        """A copy with the `kept` rows as they are in `old`."""
        pairs = zip(old._tensors(), self._tensors(), strict=True)
        return type(self)(*(a if a is b else a.where(per_image(kept, a), b) for a, b in pairs))

    def _tensors(self) -> list[Tensor]:
        return [getattr(self, field.name) for field in fields(self)]

"""Finding the class scores among the things that a model returns."""

from collections.abc import Callable, Mapping
from functools import partial

import torch
from torch import Tensor

from classguard.errors import InputError, listing, suggestion


class SeveralOutputsError(InputError):
    """More than one output could be the class scores. `widths` has the length of each."""

    def __init__(self, widths: Mapping[str, int]) -> None:
        self.widths = widths
        named = listing(f"{name} has {width:,} numbers" for name, width in widths.items())
        super().__init__(
            f"The model returns several things ({named}), and it is not clear which are the class "
            "scores; name them with `output`."
        )


def default_output(returned: object, count: int) -> str | None:
    """The output named 'logits', or else the only one that is not computed from another."""
    rows = _rows_of_scores(returned, count)
    if "logits" in rows:
        return "logits"
    squashes = torch.sigmoid, partial(torch.softmax, dim=1), partial(torch.log_softmax, dim=1)
    own = {
        name: part.shape[1]
        for name, part in rows.items()
        if not any(
            other is not part and _gives(squash, other, part)
            for other in rows.values()
            for squash in squashes
        )
    }
    if len(own) > 1 or (rows and not own):
        raise SeveralOutputsError(own or {name: part.shape[1] for name, part in rows.items()})
    return next(iter(own), None)


def has_sigmoid_of(scores: Tensor, returned: object) -> bool:
    """Whether the model also returns the sigmoid of these scores."""
    parts = _rows_of_scores(returned, len(scores)).values()
    return any(_gives(torch.sigmoid, scores, part) for part in parts)


def class_scores(returned: object, count: int, output: str | None) -> Tensor:
    """Images × classes. `output` is a name or a position, and plays no part for a lone tensor."""
    if output is not None and not isinstance(returned, Tensor):
        parts = _parts(returned)
        choices = {str(place): part for place, part in enumerate(parts.values())} | parts
        if output not in choices:
            raise InputError(f"The model has no output '{output}'; {suggestion(output, parts)}")
        returned = choices[output]
    if not isinstance(returned, Tensor) or not _is_scores(returned, count):
        found = f"shape {tuple(returned.shape)}" if isinstance(returned, Tensor) else type(returned)
        raise InputError(
            f"The model returns {found} for {count} images; it must return one row of class "
            "scores for each."
        )
    return returned.reshape(count, -1)


def _parts(returned: object) -> dict[str, object]:
    if isinstance(returned, Mapping):
        return {str(name): part for name, part in returned.items()}
    if isinstance(returned, tuple | list):
        names = getattr(returned, "_fields", range(len(returned)))
        return dict(zip(map(str, names), returned, strict=True))
    if hasattr(returned, "logits"):
        return {**getattr(returned, "__dict__", {}), "logits": returned.logits}
    return {} if isinstance(returned, Tensor) else dict(getattr(returned, "__dict__", {}))


def _rows_of_scores(returned: object, count: int) -> dict[str, Tensor]:
    return {
        name: part.reshape(count, -1)
        for name, part in _parts(returned).items()
        if isinstance(part, Tensor) and _is_scores(part, count)
    }


def _gives(function: Callable[[Tensor], Tensor], given: Tensor, result: Tensor) -> bool:
    same_shape = given.shape == result.shape
    return same_shape and torch.allclose(function(given.float()), result.float(), atol=1e-5)


def _is_scores(part: Tensor, count: int) -> bool:
    if not part.is_floating_point():
        return False
    if count == 1:  # a model that calls squeeze() drops the batch of one
        return part.squeeze().ndim <= 1
    return part.shape[:1] == (count,) and part[0].squeeze().ndim <= 1

"""Model calls that several computations make at one step, joined into one batch.

An attack is written for one batch, and takes all of its steps on it. Making its model calls through
`shared` lets a run keep several small batches under way, each at another step, while the model
still gets a full one.
"""

from collections import defaultdict
from collections.abc import Callable, Hashable, Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass
from typing import Any, TypeVar, cast

import torch
from torch import Tensor

from classguard.models.gradients import LossAndGrad
from classguard.steps import Steps

Result = TypeVar("Result", Tensor, LossAndGrad)


@dataclass
class Call:
    method: Any  # `logits` or `differentiate`, of a classifier
    arguments: tuple[Any, ...]  # the images first; every tensor has one row for each
    result: object = None

    @property
    def rows(self) -> int:
        return len(self.arguments[0])

    @property
    def kind(self) -> Hashable:
        """Each attack makes its own copies of the classifier. Those that compute alike share it."""
        own = self.method.__self__
        function = own.model, own._front, id(own.head)
        if loss := self.arguments[1:2]:
            return function, loss, own.gradients, own.low_precision
        return function, own._layout


_deferred: ContextVar[list[Call] | None] = ContextVar("deferred", default=None)


def shared(method: Callable[..., Result], *arguments: object) -> Steps[Result]:
    """A model step, with its pause: the result of `method(*arguments)`."""
    call = Call(method, arguments)
    if (calls := _deferred.get()) is None:
        call.result = method(*arguments)
    else:
        calls.append(call)
    yield
    return cast(Result, call.result)


@contextmanager
def deferring() -> Iterator[list[Call]]:
    """Collect the shared calls. `answer` them before their callers go on."""
    calls: list[Call] = []
    token = _deferred.set(calls)
    try:
        yield calls
    finally:
        _deferred.reset(token)


def answer(calls: Sequence[Call]) -> Steps[None]:
    """One model step for each kind of call."""
    kinds = defaultdict(list)
    for call in calls:
        kinds[call.kind if len(calls) > 1 else None].append(call)
    for group in kinds.values():
        _answer_together(group)
        yield


def _answer_together(calls: Sequence[Call]) -> None:
    first, rows = calls[0], [call.rows for call in calls]
    if len(calls) == 1:
        first.result = first.method(*first.arguments)
        return
    columns = zip(*(call.arguments for call in calls), strict=True)
    whole = first.method(*(torch.cat(c) if isinstance(c[0], Tensor) else c[0] for c in columns))
    if isinstance(whole, Tensor):
        results = whole.split(rows)
    else:
        results = map(LossAndGrad, *(each.split(rows) for each in whole))
    for call, result in zip(calls, results, strict=True):
        call.result = result

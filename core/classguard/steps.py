"""Long computations that pause after every model step, so that a caller can stop them."""

from collections.abc import Callable, Generator
from contextlib import AbstractContextManager
from typing import TypeAlias, TypeVar

S = TypeVar("S")
T = TypeVar("T")

Steps: TypeAlias = Generator[None, None, T]


def finish(steps: Steps[T]) -> T:
    """Run to the end and return the result."""
    while True:
        try:
            next(steps)
        except StopIteration as end:
            result: T = end.value
            return result


def inside(context: Callable[[], AbstractContextManager[object]], steps: Steps[T]) -> Steps[T]:
    """Each step runs in a fresh `context`, which therefore never outlasts a pause."""
    while True:
        with context():
            try:
                next(steps)
            except StopIteration as end:
                result: T = end.value
                return result
        yield


def pausing_with(signal: S, steps: Steps[T]) -> Generator[S, None, T]:
    """The same steps, with `signal` at each pause."""
    while True:
        try:
            next(steps)
        except StopIteration as end:
            result: T = end.value
            return result
        yield signal

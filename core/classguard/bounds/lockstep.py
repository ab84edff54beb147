"""Running many searches side by side, so that their questions are answered in batches."""

from collections.abc import Callable
from functools import partial

from classguard.steps import Steps

Batched = Callable[[list[int], list[float]], Steps[list[float]]]
"""From some of the searches' numbers, and the value at which each asks, to the answers."""


def in_lockstep(
    search: Callable[..., Steps[float]], count: int, *functions: Batched
) -> Steps[list[float]]:
    """The results of `count` searches. Each is given the `functions`, as functions of one value."""
    asked: list[dict[int, float]] = [{} for _ in functions]
    answers: dict[int, float] = {}
    results: dict[int, float] = {}

    def ask(questions: dict[int, float], row: int, value: float) -> Steps[float]:
        questions[row] = value
        yield
        return answers.pop(row)

    searches = [search(*(partial(ask, each, row) for each in asked)) for row in range(count)]
    while len(results) < count:
        for row in sorted(set(range(count)) - results.keys()):
            try:
                next(searches[row])
            except StopIteration as end:
                results[row] = end.value
        for function, questions in zip(functions, asked, strict=True):
            if questions:
                found = yield from function([*questions], [*questions.values()])
                answers.update(zip(questions, found, strict=True))
                questions.clear()
    return [results[row] for row in range(count)]

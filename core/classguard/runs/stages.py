"""Several blocks under way in one stage of a run, which share their model steps.

An attack takes many steps in sequence, so a block that fills the batch is long in coming, and a
small one wastes the model's time. Small blocks that start in turn, and step together, give both a
full batch and steady results. No image's result depends on the others in its batch.
"""

from collections import deque
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Generic, TypeVar

from classguard.models.shared_calls import Call, answer, deferring
from classguard.runs.speeds import Clock, Work
from classguard.steps import Steps

T = TypeVar("T")

MOST_PER_LANE = 4  # tasks, counting those that have ended and wait for an older one


@dataclass
class Task(Generic[T]):
    """What a stage does to one block."""

    steps: Steps[T]
    images: int
    work: Work
    result: list[T] = field(default_factory=list)  # once it has ended

    def step(self) -> list[Call]:
        """Go on to its next pause. Returns the model call that it then waits for, if any."""
        work = self.work
        with deferring() as calls:
            try:
                next(self.steps)
                work.steps += 1
            except StopIteration as end:
                self.result.append(end.value)
        for call in calls:
            work.shared += 1
            work.rows += (call.rows - work.rows) / work.shared
        return calls


class Stage(Generic[T]):
    """Tasks end in any order, and are handed on in the order that they were added."""

    def __init__(self, now: Clock = lambda: 0) -> None:
        self.lanes = 1  # the most tasks that go on at once
        self.recent = Work()  # of the tasks that have ended
        self.added = self.handed_on = 0  # images
        self._now, self._tasks = now, deque[Task[T]]()
        self._length = 0.0  # in steps, of the longer recent tasks

    def __bool__(self) -> bool:
        return bool(self._tasks)

    @property
    def has_room(self) -> bool:
        """Tasks start evenly apart, so that they end evenly apart."""
        if not (going := self._going):
            return True
        free = len(going) < self.lanes and len(self._tasks) < MOST_PER_LANE * self.lanes
        return free and going[-1].work.steps * self.lanes >= self._length

    def add(self, steps: Steps[T], images: int, entries: int) -> None:
        """The time that they take is thought to grow with `entries`."""
        self._tasks.append(Task(steps, images, Work(entries)))
        self.added += images

    def step(self, hurried: bool = False) -> Steps[None]:
        """One step of every task, or if `hurried` of the oldest."""
        going, since, calls = self._going[: 1 if hurried else None], self._now(), list[Call]()
        for task in going:
            calls += (own := task.step())
            if not (own or task.result):  # it has used the model by itself
                yield
        yield from answer(calls)
        each = (self._now() - since) / (sum(task.work.entries for task in going) or 1)
        for task in going:
            task.work.seconds += each * task.work.entries
            if task.result and task.work.entries:
                self.recent.add(task.work)
                self._length = max(task.work.steps, (3 * self._length + task.work.steps) / 4)

    def ended(self) -> Iterator[T]:
        while self._tasks and self._tasks[0].result:
            task = self._tasks.popleft()
            self.handed_on += task.images
            yield task.result[0]

    @property
    def _going(self) -> list[Task[T]]:
        return [task for task in self._tasks if not task.result]

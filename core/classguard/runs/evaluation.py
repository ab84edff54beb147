"""Taking blocks of images through a run's work, with full batches and in the order given."""

from collections import deque
from collections.abc import Generator, Iterable, Iterator, Sequence
from dataclasses import replace
from itertools import chain, islice
from typing import Self

from classguard.attacks.norms import NORMS
from classguard.data.batches import Reader, Sample
from classguard.protection.rules.base import Rule
from classguard.protection.search.config import Cutoff
from classguard.protection.search.nearest import NearestSearch
from classguard.runs.blocks import Block, Evaluated
from classguard.runs.gathering import Gatherer
from classguard.runs.info import RunInfo
from classguard.runs.pacing import Pace
from classguard.runs.proving import Prover
from classguard.runs.setup.loaded import Setup
from classguard.runs.stages import Stage
from classguard.steps import Steps


class BatchEvaluator:
    """Turns blocks of images into records."""

    def __init__(
        self,
        setup: Setup,
        info: RunInfo,
        proving: bool = True,
        searching: bool = True,
        cutoff: Cutoff | None = None,
    ) -> None:
        self._setup, self._settings = setup, (settings := info.settings)
        self._classifier = classifier = setup.operating_at(info.protected, settings.threshold)
        self.serving = slice(0)  # the images, counted from the first, that the last step was for
        self._search = self._prover = None
        if searching and settings.searching and not info.erratic:  # a random model has no witness
            self._search = NearestSearch(
                classifier, NORMS[settings.norm], settings.epsilons, cutoff
            )
        if proving and settings.job in ("certify", "bound"):
            self._prover = Prover(setup, classifier, settings, info.procedures)
        self._gatherer = Gatherer(
            classifier, info, self._search, self._prover, bool(settings.views)
        )

    @classmethod
    def deciding(
        cls, setup: Setup, info: RunInfo, rule: Rule, level: float, alone: bool = False
    ) -> Self:
        """For a guard that searches or proves: only the work that decides this rule at this level.

        With `alone`, the search tries that ε alone, so its witnesses may differ from the run's.
        """
        searching, proving = rule.needs in ("search", "bounds"), rule.needs in ("bounds", "votes")
        own = cls(setup, info, proving, searching, Cutoff(level, alone) if searching else None)
        own._gatherer = replace(own._gatherer, views=False, level=level)
        return own

    @property
    def block_size(self) -> int:
        """As many images as fill one batch of the attack."""
        rows = 1 if self._settings.attack_goal == "hide" else len(self._settings.attack_rows)
        size = max(1, self._classifier.batch_size // max(1, rows))
        return min(size, self._prover.block_size) if self._prover else size

    def reseed(self, seed: int) -> None:
        """Set the seed of the smoothing noise."""
        if self._prover is not None:
            self._prover.seed = seed

    def pace_for(self, total: int) -> Pace:
        return Pace(self._classifier, self._setup, self._settings, total)

    def evaluate(
        self, blocks: Iterable[Sequence[Sample]], pace: Pace | None = None
    ) -> Generator[Evaluated | None]:
        """Yields None after every model step, and each block once all of it is known.

        A block is begun, waits for its search and its votes, and is concluded. A `pace` cuts the
        images into blocks anew, and the first images of a block do not wait for the rest.
        """
        beginning = pace.beginning if pace else Stage[Block]()
        concluding = pace.concluding if pace else Stage[Evaluated]()
        waiting: deque[Block] = deque()
        unbegun, more = self._cut(blocks, pace) if pace else iter(blocks), True
        while more or beginning or waiting or concluding:
            count = self._to_conclude(waiting[0], pace) if waiting else 0
            if count and concluding.has_room:
                block = waiting[0].take(count)
                concluding.add(self._gatherer.conclude(block), count, len(block.searched.row))
                if not waiting[0].left:
                    waiting.popleft()
            # A free lane is filled first, since a gap between starts becomes one between records.
            starved = not count and concluding.has_room and (more or beginning or waiting)
            if concluding and not starved:
                yield from self._conclude(concluding, pace)
                if count or concluding.lanes == 1 or not concluding:
                    continue  # else the next images are made ready between its steps
            if not waiting or ((more or beginning) and self._has_room(waiting, pace)):
                if more and beginning.has_room and (more := bool(samples := next(unbegun, ()))):
                    beginning.add(self._gatherer.begin(samples), len(samples), len(samples))
                if not (begun := (yield from self._begin(beginning, pace))):
                    continue
                waiting += begun
            self.serving = slice(concluding.added, beginning.handed_on)
            yield from self._step(pace)

    def evaluate_at(self, reader: Reader, indices: Sequence[int]) -> Generator[Evaluated | None]:
        return self.evaluate(reader.blocks(indices, self.block_size))

    def _cut(self, blocks: Iterable[Sequence[Sample]], pace: Pace) -> Iterator[Sequence[Sample]]:
        """Images are read ahead, in blocks whose size was chosen on older speeds."""
        samples = chain.from_iterable(blocks)
        return iter(lambda: list(islice(samples, pace.block_size(self.block_size))), [])

    def _begin(self, stage: Stage[Block], pace: Pace | None) -> Steps[list[Block]]:
        self.serving = slice(stage.handed_on, stage.added)
        yield from stage.step()
        if (blocks := list(stage.ended())) and pace:
            pace.begun(self.block_size)
        return blocks

    def _conclude(self, stage: Stage[Evaluated], pace: Pace | None) -> Generator[Evaluated | None]:
        self.serving = slice(stage.handed_on, stage.added)
        yield from stage.step(bool(pace and pace.hurried))
        for evaluated in stage.ended():
            if pace:
                pace.concluded()
            yield evaluated

    def _step(self, pace: Pace | None) -> Steps[None]:
        if self._search and pace:
            self._search.width = pace.search_width()
            since = pace.now()
            pace.stepped(self._search.step(), since)
        elif self._search:
            self._search.step()
        yield
        yield from self._prover.step() if self._prover else ()

    def _to_conclude(self, block: Block, pace: Pace | None) -> int:
        if pace:
            return pace.to_conclude(block)
        return block.left if block.ready == block.left else 0

    def _has_room(self, waiting: Sequence[Block], pace: Pace | None) -> bool:
        """Whether to go on with later blocks before the next step of those that wait."""
        if self._search and self._search.full:
            return False
        if self._prover and self._settings.sigma:
            return not self._prover.full  # it takes the oldest images first, however many wait
        if self._prover and len(waiting) > 2:
            return False
        return pace is None or pace.has_time_for(self.block_size)

"""A run as Python sees it, with the further work that can be done on it."""

from collections import deque
from collections.abc import Generator, Iterable
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any, cast

import numpy as np

from classguard.api.run_view import RunView, TypedEpsilon
from classguard.api.sources import Model, log, sources_of
from classguard.data.classes import Classes
from classguard.errors import InputError
from classguard.guard.file import check_destination, describe_guard, write_guard
from classguard.protection.goals import Goal
from classguard.protection.records import NO_CLASS
from classguard.reports.advice import Advice, advising
from classguard.reports.export import Destination, export
from classguard.reports.slices import column_named
from classguard.runs.audit.record import Audit
from classguard.runs.audit.settings import AuditSettings
from classguard.runs.events import Progress
from classguard.runs.store.pictures import Pictures
from classguard.steps import finish

if TYPE_CHECKING:
    from classguard.runs.inspection.proof import Verdict
    from classguard.runs.setup.loaded import Setup
    from classguard.runs.sharpening import Sharpened


class Result(RunView):
    """A run, finished or not. Its model and data are loaded when a method first needs them."""

    def __init__(
        self, path: str | Path, model: Model | None = None, data: object = None, **changes: Any
    ) -> None:
        super().__init__(path)
        self._sources = sources_of(model, data) | changes

    def correct(self, index: int | Iterable[int], label: int | str) -> None:
        """Give images another class, by name or number. The run keeps their own labels too."""
        outputs = Classes(self.info.class_names).select([label])
        if len(outputs) != 1:
            raise InputError("An image has one label; give one class.")
        self._relabel(index, outputs[0])

    def exclude(self, index: int | Iterable[int]) -> None:
        """Count images as unlabelled: in the review load, but never as right, wrong or missed."""
        self._relabel(index, NO_CLASS)

    def restore(self, index: int | Iterable[int] | None = None) -> None:
        """Undo `correct` and `exclude`, by default for every image."""
        self._relabel(self._file.corrections() if index is None else index, None)

    def _relabel(self, index: int | Iterable[int], label: int | None) -> None:
        indices = np.atleast_1d(list(index) if isinstance(index, Iterable) else index)
        if len(indices) and indices.dtype.kind not in "iu":
            raise InputError("Images are chosen by number; give some of .index.")
        self._file.correct(dict.fromkeys(indices.tolist(), label))
        self._read()

    def pictures(self, index: int, attack: int = 0) -> Pictures:
        """The image at `index` of the dataset, with its attack and witness."""
        attack = range(len(self.info.settings.attacks))[attack]
        if index not in self.index:
            raise InputError(f"Image {index} is not in this run; choose one from .index.")
        if (stored := self._file.pictures(index, attack)) is not None:
            return stored
        from classguard.runs.inspection.recovery import recover

        for found in recover(self._file, self._setup, [int(index)]):
            if (index, attack) in found:
                return found[index, attack]
        raise InputError(f"Image {index} could not be read or classified; it has no pictures.")

    def prove(
        self, index: int, eps: TypedEpsilon, attack: int = 0, budget: float | None = None
    ) -> "Verdict":
        """Branch and bound on one image for up to `budget` seconds. The run keeps the result."""
        from classguard.runs.inspection.proof import prove_image

        attack = range(len(self.info.settings.attacks))[attack]
        pictures, level = self.pictures(index, attack), self.info.search_rule.scale.parse(eps)
        record = self.records.take(np.flatnonzero(self.index == index))
        steps = prove_image(self._file, self._setup, record, attack, pictures, level, budget)
        verdict = finish(steps)
        self.records = verdict.applied_to(self.records)
        return verdict

    def export(
        self,
        metrics: Destination = None,
        samples: Destination = None,
        witnesses: Destination = None,
        images: Destination = None,
        rule: str | None = None,
        overwrite: bool = False,
    ) -> None:
        """Write the files of `classguard export`. Anything that they lack is logged."""
        parts = {"metrics": metrics, "samples": samples, "witnesses": witnesses, "images": images}
        steps = export(self._file, self.load, rule, overwrite, **parts)
        for remark in filter(None, steps):
            log.warning(remark)

    def calibrate(self, out: Destination = None, overwrite: bool = False, **goal: Any) -> Advice:
        """Choose a guard for a goal such as `miss="1%"`. With `out`, save it there."""
        return cast(Advice, deque(self.calibrating(out, overwrite, **goal), maxlen=1)[0])

    def calibrating(
        self, out: Destination = None, overwrite: bool = False, by: str | None = None, **goal: Any
    ) -> Generator[Progress | Advice]:
        """The same in steps, of which the last is the advice. Close it to stop."""
        parsed, columns = Goal.parse(goal), self._file.columns() if by else {}
        by = by and column_named(columns, str(by))
        if out is not None and parsed.attacker:  # before the long work
            check_destination(out, overwrite)
        advice = yield from advising(self.info, self.records, parsed, self.load)
        advice = advice.sliced(columns, by) if by else advice
        if out is not None:
            write_guard(describe_guard(advice.info, advice.chosen), out, overwrite)
        yield advice

    def audit(self, trust: bool | None = None, **settings: Any) -> Audit:
        """Search a sample of the accepted images again, for the witnesses that the run missed."""
        from classguard.runs.audit.pipeline import audit_run

        events = audit_run(self._file, lambda: self._setup, AuditSettings.parse(settings), trust)
        *_, done = (event for event in events if isinstance(event, Audit))
        self._read()
        return done

    def sharpen(self) -> "Sharpened":
        """Search every image thoroughly. The run keeps the nearer witness of each."""
        from classguard.runs.sharpening import Sharpened, sharpen_run

        events = sharpen_run(self._file, self.load)
        try:
            *_, done = (event for event in events if isinstance(event, Sharpened))
        finally:
            events.close()
            self._read()
        return done

    def load(self) -> "Setup":
        """The run's model and data, which are loaded once."""
        return self._setup

    @cached_property
    def _setup(self) -> "Setup":
        from classguard.runs.setup.reopening import set_up_again

        return set_up_again(self.info, **self._sources)

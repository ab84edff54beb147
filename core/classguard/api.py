"""The Python interface."""

import io
import logging
import tempfile
import weakref
from collections import deque
from collections.abc import Iterable
from contextlib import ExitStack
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray
from rich.console import Console
from torch import nn

from classguard.errors import InputError
from classguard.guard.file import describe_guard, write_guard
from classguard.guard.guard import Guard as Guard
from classguard.protection.goals import Goal, Limits
from classguard.protection.rules import SearchRule
from classguard.reports.certified import series
from classguard.reports.documents.composing import compose
from classguard.reports.documents.formats import write_figures, write_report
from classguard.reports.documents.model import Report
from classguard.reports.documents.options import Contents
from classguard.reports.evasion import Evasion, evasions
from classguard.reports.export import Destination, export
from classguard.reports.limits import judge
from classguard.reports.promise import Advice, advise
from classguard.reports.table import Row, contradiction, rows_at, table
from classguard.reports.terminal import rendered
from classguard.runs.checking import Check, check_run
from classguard.runs.events import Started
from classguard.runs.pictures import Pictures
from classguard.runs.pipeline import resume_run, run
from classguard.runs.recovery import recover
from classguard.runs.reopening import set_up_again
from classguard.runs.runfile import RunFile
from classguard.runs.settings import Job, RunSettings
from classguard.runs.setup import Setup, set_up
from classguard.sizes import parse_size
from classguard.steps import finish

log = logging.getLogger("classguard")

Model = nn.Module | str | Path
Size = float | str
Protected = int | str | Iterable[int | str] | None


class Result:
    """A run, finished or not. Its arrays are in the dataset's order, along `index`.

    An `attack` is a position in `info.settings.attacks`, where 0 is the clean row. A `sigma` picks
    a smoothed classifier, by default the first, and 0 the model itself. A `rule` is "search" or
    "strict", by default the run's own.
    """

    def __init__(
        self, path: str | Path, model: Model | None = None, data: object = None, **changes: Any
    ) -> None:
        self._file, self._sources = RunFile(path), _sources(model, data) | changes
        weakref.finalize(self, self._file.close)
        self.path, self.info = self._file.path, self._file.info
        records = self._file.records()
        self.records = records.take(np.argsort(records.index))
        self.index, self.labels = self.records.index, self.records.label

    @property
    def complete(self) -> bool:
        return len(self.records) == self.info.total

    def predictions(self, attack: int = 0, sigma: Size | None = None) -> NDArray[np.int64]:
        """The smoothed classifier's in a run that has one, and −1 where it abstains."""
        return self._classifier(sigma).predictions(self.records)[:, attack]

    def distances(self, attack: int = 0) -> NDArray[np.float64]:
        """For the model itself: 0 for a protected prediction, infinite if no witness was found."""
        return self.records.nearest[:, attack]

    def radii(self, attack: int = 0, sigma: Size | None = None) -> NDArray[np.float64]:
        """Certified distances to the run's targets, in its norm, and NaN where there is none.

        They are about the same classifier as `predictions`.
        """
        return self._classifier(sigma).radii(self.records)[:, attack]

    def certified_accuracy(self, radius: Size, attack: int = 0, sigma: Size | None = None) -> float:
        """The share of the images that the classifier of `predictions` gets provably right."""
        wanted = self._classifier(sigma).sigma
        sizes = np.array([radius and parse_size(radius)], float)
        for each in series(self.info, self.records, attack, False, sizes):
            if each.kind in ("smoothed", "bound") and each.sigma == wanted:
                return float(each.values[0])
        raise InputError("This run certifies no class; use certify(), or bound() with no protect=.")

    def rejected(
        self, eps: Size, attack: int = 0, rule: str | None = None, sigma: Size | None = None
    ) -> NDArray[np.bool_]:
        """Which images are held back at `eps`, the inconclusive ones included."""
        return self._rules(rule, sigma)[0].held_back(self.records, parse_size(eps))[:, attack]

    def metrics(
        self,
        eps: Size | None = None,
        attack: int = 0,
        rule: str | None = None,
        sigma: Size | None = None,
    ) -> Row:
        """One row of the table, at any size up to the largest listed. None is no protection."""
        size = None if eps is None else parse_size(eps)
        return rows_at(self.info, self.records, self._rules(rule, sigma)[0], size)[attack]

    def table(self, rule: str | None = None, sigma: Size | None = None) -> list[Row]:
        rules = self._rules(rule, sigma)
        return [row for each in rules for row in table(self.info, self.records, each)]

    def _rules(self, name: str | None, sigma: Size | None) -> list[SearchRule]:
        return self.info.rules_named(
            name, parse_size(sigma) if sigma else None if sigma is None else 0
        )

    def _classifier(self, sigma: Size | None) -> SearchRule:
        rules = self.info.smoothed_rules
        if sigma == 0 or (sigma is None and not rules):
            return self.info.search_rule
        for rule in rules:
            if sigma is None or rule.sigma == parse_size(sigma):
                return rule
        raise InputError(f"This run was not smoothed at σ = {sigma}; see info.settings.sigmas.")

    def pictures(self, index: int, attack: int = 0) -> Pictures:
        """The image at `index` of the dataset, with its attack and witness."""
        attack = range(len(self.info.settings.attacks))[attack]
        if index not in self.index:
            raise InputError(f"Image {index} is not in this run; choose one from .index.")
        if (stored := self._file.pictures(index, attack)) is not None:
            return stored
        for found in recover(self._file, self._setup, [int(index)]):
            if (index, attack) in found:
                return found[index, attack]
        raise InputError(f"Image {index} could not be read or classified; it has no pictures.")

    def export(
        self,
        metrics: Destination = None,
        samples: Destination = None,
        witnesses: Destination = None,
        images: Destination = None,
        rule: str | None = None,
    ) -> None:
        """Write the files of `classguard export`. Anything that they lack is logged."""
        steps = export(self._file, lambda: self._setup, metrics, samples, witnesses, images, rule)
        for remark in filter(None, steps):
            log.warning(remark)

    def calibrate(self, out: Destination = None, overwrite: bool = False, **goal: Any) -> Advice:
        """Choose ε for a goal such as `miss="1%"`. With `out`, save the guard there."""
        advice = advise(self.info, self.records, Goal.parse(goal))
        if out is not None:
            write_guard(describe_guard(self.info, advice.chosen), out, overwrite)
        return advice

    def evasions(self, rule: str | None = None, sigma: Size | None = None) -> list[Evasion]:
        """What got past the guard, for each budget of the adaptive attack."""
        return evasions(self.info, self.records, self._rules(rule, sigma)[0])

    def meets(self, min_recall: Size | None = None, max_rejection: Size | None = None) -> bool:
        """Whether some listed ε meets both limits."""
        limits = Limits.parse({"min_recall": min_recall, "max_rejection": max_rejection})
        return judge(self.info, self.records, limits)[0]

    @cached_property
    def _setup(self) -> Setup:
        return set_up_again(self.info, **self._sources)

    def __repr__(self) -> str:
        text = io.StringIO()
        Console(file=text, width=120, force_jupyter=False).print(rendered(self._file))
        return "\n".join(line.rstrip() for line in text.getvalue().splitlines())


def protect(model: Model, data: object, protect: Protected = None, **settings: Any) -> Result:
    """Find, for each image, the nearest witness in the protected classes.

    `model` maps images in [0, 1] to logits. `data` is `(images, labels)` or a Dataset. Either may
    instead be a path or a name. The other keywords are the command line's flags; without `out`,
    the run lasts as long as its result.
    """
    return _make(model, data, "protect", protect=protect, **settings)


def reject(model: Model, data: object, **settings: Any) -> Result:
    """As `protect`, but any change of class is a witness."""
    return _make(model, data, "reject", **settings)


def certify(model: Model, data: object, sigma: object = None, **settings: Any) -> Result:
    """Certify the classifier that votes under Gaussian noise. `denoiser` may be a module."""
    return _make(model, data, "certify", sigma=sigma, **settings)


def bound(model: Model, data: object, eps: object = None, **settings: Any) -> Result:
    """Bracket each image's distance between a convex bound and a witness."""
    return _make(model, data, "bound", eps=eps, **settings)


def resume(
    path: str | Path, model: Model | None = None, data: object = None, **changes: Any
) -> Result:
    """Finish a stopped run. Give the model or the data if it was an object, or has moved."""
    deque(resume_run(path, **_sources(model, data), **changes), maxlen=0)
    return Result(path, model, data, **changes)


def open_run(
    path: str | Path, model: Model | None = None, data: object = None, **changes: Any
) -> Result:
    """Read a run file. The model and the data are needed only for witnesses that it lacks."""
    return Result(path, model, data, **changes)


def report(
    *runs: Result | str | Path, out: Destination = None, figures: Destination = None, **options: Any
) -> Report:
    """Write a report on one run or several. The options are those of `classguard report`."""
    contents = Contents.parse(
        {name: options.pop(name) for name in Contents.model_fields if name in options}
    )
    goal = Goal.parse(options) if any(value is not None for value in options.values()) else None
    with ExitStack() as files:
        opened = [
            files.enter_context(RunFile(each.path if isinstance(each, Result) else each))
            for each in runs
        ]
        made = finish(compose(opened, contents.suiting(out), goal))
    if out is not None:
        write_report(made, out)
    if figures is not None:
        write_figures(made, figures)
    return made


def check(model: Model, data: object, protect: Protected = None, **settings: Any) -> Check:
    """The check that comes before each run, on its own. Print it, or read its `findings`."""
    parsed, objects = _settings(model, data, None, protect=protect, **settings)
    return check_run(parsed, set_up(parsed, *objects))


def _settings(
    model: Model, data: object, job: Job | None, settings: Destination = None, **values: Any
) -> tuple[RunSettings, tuple[nn.Module | None, object, nn.Module | None]]:
    sources = _sources(model, data)
    module, dataset = sources.pop("module", None), sources.pop("dataset", None)
    values = {"model": "python:", "data": "python:", **sources, **values}
    if isinstance(denoiser := values.get("denoiser"), nn.Module):
        values["denoiser"] = "python:"
    objects = module, dataset, denoiser if isinstance(denoiser, nn.Module) else None
    return RunSettings.gather(values, settings, job), objects


def _make(
    model: Model,
    data: object,
    job: Job,
    out: Destination = None,
    overwrite: bool = False,
    **values: Any,
) -> Result:
    settings, objects = _settings(model, data, job, **values)
    with ExitStack() as scratch:
        path = out or Path(scratch.enter_context(tempfile.TemporaryDirectory()), "run.cgrun")
        for event in run(settings, path, overwrite, *objects):
            for note in event.info.notes if isinstance(event, Started) else ():
                log.log(logging.WARNING if note.startswith("Warning") else logging.INFO, note)
        result = Result(path, model, data, denoiser=values.get("denoiser"))
        if error := contradiction(result.records):
            log.error(error)
        scratch.callback(result._file.close)
        weakref.finalize(result, scratch.pop_all().close)
    return result


def _sources(model: Model | None, data: object) -> dict[str, Any]:
    """Paths and names are settings; anything else is an object to use in their place."""
    if not isinstance(model, nn.Module | str | Path | None):
        raise InputError(f"The model is a {type(model).__name__}; pass a torch.nn.Module.")
    return {
        "model" if isinstance(model, str | Path) else "module": model,
        "data" if isinstance(data, str | Path) else "dataset": data,
    }

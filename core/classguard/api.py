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
from classguard.reports.export import Destination, export
from classguard.reports.table import Row, rows_at, table
from classguard.reports.terminal import rendered
from classguard.runs.checking import Check, check_run
from classguard.runs.events import Started
from classguard.runs.pictures import Pictures
from classguard.runs.pipeline import resume_run, run
from classguard.runs.recovery import recover
from classguard.runs.reopening import set_up_again
from classguard.runs.runfile import RunFile
from classguard.runs.settings import RunSettings
from classguard.runs.setup import Setup, set_up
from classguard.sizes import parse_size

log = logging.getLogger("classguard")

Model = nn.Module | str | Path
Size = float | str
Protected = int | str | Iterable[int | str] | None


class Result:
    """A run, finished or not. Its arrays are in the dataset's order, along `index`.

    An `attack` is a position in `info.settings.attacks`, where 0 is the clean row.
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

    def predictions(self, attack: int = 0) -> NDArray[np.int64]:
        return self.records.prediction[:, attack]

    def distances(self, attack: int = 0) -> NDArray[np.float64]:
        """0 for a protected prediction, and infinite where no witness was found."""
        return self.records.nearest[:, attack]

    def rejected(self, eps: Size, attack: int = 0) -> NDArray[np.bool_]:
        """Which images are held back at `eps`, the inconclusive ones included."""
        return self.info.rule.held_back(self.records, parse_size(eps))[:, attack]

    def metrics(self, eps: Size | None = None, attack: int = 0) -> Row:
        """One row of the table, at any size up to the largest listed. None is no protection."""
        return rows_at(self.info, self.records, None if eps is None else parse_size(eps))[attack]

    def table(self) -> list[Row]:
        return table(self.info, self.records)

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
    ) -> None:
        """Write the files of `classguard export`. Anything that they lack is logged."""
        steps = export(self._file, lambda: self._setup, metrics, samples, witnesses, images)
        for remark in filter(None, steps):
            log.warning(remark)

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
    return _make(model, data, True, protect=protect, **settings)


def reject(model: Model, data: object, **settings: Any) -> Result:
    """As `protect`, but any change of class is a witness."""
    return _make(model, data, False, **settings)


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


def check(model: Model, data: object, protect: Protected = None, **settings: Any) -> Check:
    """The check that comes before each run, on its own. Print it, or read its `findings`."""
    parsed, module, dataset = _settings(model, data, None, protect=protect, **settings)
    return check_run(parsed, set_up(parsed, module, dataset))


def _settings(
    model: Model, data: object, protects: bool | None, settings: Destination = None, **values: Any
) -> tuple[RunSettings, nn.Module | None, object]:
    sources = _sources(model, data)
    module, dataset = sources.pop("module", None), sources.pop("dataset", None)
    values = {"model": "python:", "data": "python:", **sources, **values}
    return RunSettings.gather(values, settings, protects), module, dataset


def _make(
    model: Model,
    data: object,
    protects: bool,
    out: Destination = None,
    overwrite: bool = False,
    **values: Any,
) -> Result:
    settings, module, dataset = _settings(model, data, protects, **values)
    with ExitStack() as scratch:
        path = out or Path(scratch.enter_context(tempfile.TemporaryDirectory()), "run.cgrun")
        for event in run(settings, path, overwrite, module, dataset):
            for note in event.info.notes if isinstance(event, Started) else ():
                log.log(logging.WARNING if note.startswith("Warning") else logging.INFO, note)
        result = Result(path, model, data)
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

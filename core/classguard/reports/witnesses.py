"""A run's witnesses, as exact arrays and as pictures."""

import tempfile
import zipfile
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from classguard.errors import InputError
from classguard.files import filling, writing
from classguard.protection.records import Records
from classguard.reports.spreadsheets import spreadsheet
from classguard.runs.store.pictures import Array, Pictures, magnified, to_levels, to_pillow
from classguard.runs.store.runfile import RunFile
from classguard.steps import Steps

if TYPE_CHECKING:  # an export of tables alone imports this module, and must not wait for torch
    from classguard.runs.setup.loaded import Setup

ARRAYS = {"index", "attack", "attack_eps", "distance", "input", "witness"}


def holds_witnesses(path: Path) -> bool:
    """Whether it is an export of `WitnessExport.arrays`. Those of 0.1.0 lack `attack`."""
    if not zipfile.is_zipfile(path):
        return False
    with zipfile.ZipFile(path) as archive:
        return {name.removesuffix(".npy") for name in archive.namelist()} | {"attack"} == ARRAYS


@dataclass(frozen=True)
class Witness:
    index: int
    attack: int
    input: Array
    witness: Array
    prediction: int  # for the input


class WitnessExport:
    """`load` gives the run's set-up. It is called only if the model is needed."""

    def __init__(self, file: RunFile, records: Records, load: Callable[[], "Setup"]) -> None:
        self._file, self._records, self._load = file, records, load
        self._info = file.info
        self.remarks: list[str] = []  # what the export had to leave out, and why

    @cached_property
    def _setup(self) -> "Setup | None":
        try:
            return self._load()
        except InputError as error:
            self.remarks.append(f"The export went on without the model. {error}")
            return None

    def arrays(self, path: Path) -> Steps[None]:
        """The images pass through files on disk, so memory does not grow with the run."""
        import torch

        from classguard.attacks.norms import NORMS

        shape, norm = self._info.shape, NORMS[self._info.settings.norm]
        index, attacks, distance = [], [], []
        with (
            writing(path) as scratch,
            tempfile.TemporaryFile(dir=path.parent) as inputs,
            tempfile.TemporaryFile(dir=path.parent) as witnesses,
        ):
            for each in self._witnesses():
                if each is not None:
                    inputs.write(each.input.tobytes())
                    witnesses.write(each.witness.tobytes())
                    index.append(each.index)
                    attacks.append(self._info.settings.attacks[each.attack])
                    pair = (torch.tensor(image[None]) for image in (each.input, each.witness))
                    distance.append(norm.distance(*pair)[0])
                yield
            images = {
                name: np.memmap(raw, np.float32, "r", shape=(len(index), *shape))
                if index
                else np.empty((0, *shape), np.float32)
                for name, raw in (("input", inputs), ("witness", witnesses))
            }
            with scratch.open("wb") as file:
                np.savez(
                    file,
                    index=np.array(index, np.int64),
                    attack=np.array([attack.key for attack in attacks], str),
                    attack_eps=np.array([attack.eps for attack in attacks]),
                    distance=np.array(distance),
                    input=images["input"],
                    witness=images["witness"],
                )

    def images(self, folder: Path) -> Steps[None]:
        """Three PNGs per witness, and a list that says which survive the rounding to 8 bits."""
        header = "index", "attack_eps", "file", "gain", "after_rounding", "attack"
        with filling(folder) as scratch, spreadsheet(scratch / "witnesses.csv", header) as write:
            for each in self._witnesses():
                if each is not None:
                    stem = f"{each.index:06d}" + (f"-attack{each.attack}" if each.attack else "")
                    change, gain = magnified(each.witness - each.input)
                    parts = {"input": each.input, "witness": each.witness, "difference": change}
                    for part, image in parts.items():
                        to_pillow(image).save(scratch / f"{stem}-{part}.png")
                    attack, name = self._info.settings.attacks[each.attack], f"{stem}-witness.png"
                    fate = self._after_rounding(each)
                    write((each.index, attack.eps, name, f"{gain:.4g}", fate, attack.key))
                yield

    def _after_rounding(self, each: Witness) -> str:
        import torch

        if self._setup is None:
            return "unchecked"
        protected = self._info.protected
        classifier = self._setup.operating_at(protected, self._info.settings.threshold)
        rounded = torch.tensor(to_levels(each.witness)[None], device=classifier.device) / 255
        predicted = int(classifier.logits(rounded).argmax())
        survives = predicted in protected if protected else predicted != each.prediction
        return "survives" if survives else "lost"

    def _witnesses(self) -> Iterator[Witness | None]:
        """The stored ones, then those that are searched for again. None is a pause."""
        records = self._records.take(np.argsort(self._records.index))
        missing = set()
        for attack, row in np.argwhere(((records.nearest > 0) & (records.nearest < np.inf)).T):
            key = int(records.index[row]), int(attack)
            if (stored := _witness(key, self._file.pictures(*key))) is None:
                missing.add(key)
            yield stored
        if missing and self._setup is not None:
            from classguard.runs.inspection.recovery import recover

            for found in recover(self._file, self._setup, sorted({index for index, _ in missing})):
                yield None
                for key in sorted(found.keys() & missing):
                    if (again := _witness(key, found[key])) is not None:
                        missing.remove(key)
                        yield again
        if missing:
            self.remarks.append(f"{len(missing):,} witnesses were not stored, and are left out.")


def _witness(key: tuple[int, int], pictures: Pictures | None) -> Witness | None:
    if pictures is None or pictures.witness is None:
        return None
    shown = pictures.input
    return Witness(*key, shown.image, pictures.witness.image, int(shown.logits.argmax()))

"""Images that are each the contents of a file, on disk or in a table."""

from abc import abstractmethod
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from typing import IO, TypeVar

import numpy as np

from classguard.data.formats import dicom
from classguard.data.formats.decoding import is_deep, read_image
from classguard.data.imageset import Pixels
from classguard.data.scaling import ScaledImages, Unscaled, sample_of

Fact = TypeVar("Fact")


class EncodedImages(ScaledImages):
    @abstractmethod
    def open(self, index: int) -> IO[bytes]: ...

    def stored(self, index: int, channels: int | None) -> Pixels | Unscaled:
        with self.open(index) as file:
            return read_image(file, channels, self.scale.window)

    def may_need_white(self, index: int) -> bool:
        with self.open(index) as file:
            return is_deep(file)

    def describe_dicom(self, indices: list[int]) -> None:
        """Reads headers only. `indices` are the images that may be DICOM files."""
        sample = (indices[at] for at in sample_of(len(indices)))
        lacking = [lacks for _, lacks in self._from_headers(sample, dicom.lacks_window)]
        if lacking or self.scale.window:
            self.notes += (self._window_note(lacking),)
        if lacking and self.groups is None:
            self._group_by_patient(indices)

    def _window_note(self, lacking: list[bool]) -> str:
        if not lacking:
            return "Warning: `window` is for DICOM files, and there are none."
        if window := self.scale.window:
            return f"DICOM files are read at window centre {window[0]:g} and width {window[1]:g}."
        if any(lacking) and self.scale.white in (None, 65535):
            return (
                "Warning: Some DICOM files have no window, and may look flat over their whole "
                "depth; give `window='CENTRE,WIDTH'`."
            )
        return "Each DICOM file is read through its own window, or else over its whole depth."

    def _group_by_patient(self, indices: list[int]) -> None:
        """Patients are numbered as they come, since a hash of a short ID is easily reversed."""
        numbers: dict[object, str] = {}
        groups = [""] * len(self)
        for index, patient in self._from_headers(indices, dicom.patient_of):
            if patient:
                groups[index] = numbers.setdefault(patient, f"patient {len(numbers) + 1}")
        known = sum(map(bool, groups))
        if len(numbers) == 1 < known:  # as anonymising often leaves them
            self.notes += ("All DICOM files have the same patient ID, so they are not grouped.",)
        elif len(numbers) < known:
            self.groups = np.array(groups)
            self.notes += (f"{known:,} DICOM files are grouped as {len(numbers):,} patients.",)

    def _from_headers(
        self, indices: Iterable[int], read: Callable[[IO[bytes]], Fact]
    ) -> Iterator[tuple[int, Fact]]:
        for index in indices:
            # A file that fails is reported when the run reads it.
            with suppress(OSError, ValueError), self.open(index) as file:
                if dicom.is_dicom(file):
                    yield index, read(file)

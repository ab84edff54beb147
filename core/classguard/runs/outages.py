"""Distinguishing a data source that has become unavailable from a few bad files."""

from collections.abc import Iterable, Iterator, Sequence

from classguard.data.batches import Reader, Sample
from classguard.errors import InputError
from classguard.runs.setup.probe_set import ProbeSet
from classguard.steps import Steps

BATCH = 64  # images


def stopping_on_outage(
    reader: Reader, probes: ProbeSet, batches: Iterable[list[Sample]]
) -> Iterator[list[Sample]]:
    """The same batches. When an image fails, a probe image of its class is read again."""
    known = {each.label: each.index for each in probes.samples}
    for batch in batches:
        for label in {each.label for each in batch if each.pixels is None}:
            index = known.get(label, next(iter(known.values())))
            if problem := reader.read(index).problem:
                raise InputError(
                    f"Images of '{reader.images.name}' that could be read before no longer can "
                    f"({problem}); bring the data back, and resume the run."
                )
        yield batch


def readable_now(reader: Reader, indices: Sequence[int]) -> Steps[list[int]]:
    found: list[int] = []
    for at in range(0, len(indices), BATCH):
        found += [each.index for each in reader.readable(indices[at : at + BATCH])]
        yield
    return found

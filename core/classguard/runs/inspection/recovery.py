"""Searching again for witnesses that did not fit a run's storage budget."""

from collections.abc import Generator, Sequence

import numpy as np

from classguard.protection.records import Records
from classguard.runs.evaluation import BatchEvaluator
from classguard.runs.setup.loaded import Setup
from classguard.runs.setup.reopening import check_images
from classguard.runs.store.pictures import Pictures
from classguard.runs.store.runfile import RunFile
from classguard.steps import finish


def recover(
    file: RunFile, setup: Setup, indices: Sequence[int], records: Records | None = None
) -> Generator[dict[tuple[int, int], Pictures]]:
    """Yields after every model step, with the pictures it finished, by image index and attack.

    The seeds are the run's. Rounding can differ with the batch, and so can the witness. Give
    the `records` of these images if they are at hand, since a large run's are slow to read.
    """
    records = file.records() if records is None else records
    checksums = dict(zip(records.index.tolist(), records.checksum.tolist(), strict=True))
    finish(check_images(setup, {index: checksums[index] for index in indices}))
    settings = file.info.settings.but(cost=False, views=False)
    if records.thorough[np.isin(records.index, indices)].any():  # the run may have been sharpened
        settings = settings.but(search="thorough")
    info = file.info.model_copy(update={"settings": settings})
    evaluator = BatchEvaluator(setup, info, proving=False)
    for block in evaluator.evaluate_at(setup.reader, indices):
        yield {
            (sample.index, attack): block.pictures.get((row, attack), block.pictures[row, 0])
            for row, sample in enumerate(block.samples if block else ())
            for attack in range(len(info.settings.attacks))
            if block and (row, 0) in block.pictures
        }

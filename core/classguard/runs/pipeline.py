"""A run: settings in, events out."""

import time
from collections.abc import Generator, Iterator
from contextlib import closing
from pathlib import Path

import numpy as np
from numpy.typing import NDArray
from torch import nn

from classguard.runs.checking import check_run
from classguard.runs.events import Event, Finished, Progress, Recorded, Started
from classguard.runs.examining import Examiner
from classguard.runs.info import RunInfo
from classguard.runs.planning import image_order
from classguard.runs.reopening import check_images, set_up_again
from classguard.runs.runfile import RunFile
from classguard.runs.safekeeping import check_destination, sole_writer
from classguard.runs.settings import RunSettings
from classguard.runs.setup import Setup, set_up
from classguard.runs.writer import RunWriter, create

FIRST_BLOCK = 8  # images


def run(
    settings: RunSettings,
    out: str | Path,
    overwrite: bool = False,
    model: nn.Module | None = None,
    data: object = None,
    denoiser: nn.Module | None = None,
) -> Generator[Event]:
    """Make a new run at `out`. Closing the generator stops it; what was recorded stays."""
    path = Path(out).expanduser().absolute()
    check_destination(path, overwrite)
    setup = set_up(settings, model, data, denoiser)
    check = check_run(settings, setup, path.parent)
    check.enforce()
    info = check.info
    yield Progress(0, info.total, None)  # a stop during the set-up leaves no file
    with sole_writer(path):
        check_destination(path, overwrite)
        create(path, info)
        yield Started(info, info.blank_records(0), setup)
        yield from _work(path, info, setup, np.empty(0, np.int64))


def resume_run(
    path: str | Path, module: nn.Module | None = None, dataset: object = None, **changes: object
) -> Generator[Event]:
    """Finish a stopped run. `changes` may name another device, or where its files are now."""
    with RunFile(path) as file, sole_writer(file.path):
        records, info = file.records(), file.info
        if len(records) == info.total:
            yield from (Started(info, records), Finished(0.0))
            return
        setup = set_up_again(info, module, dataset, **changes)
        for _ in check_images(setup, file.checksums()):
            yield Progress(len(records), info.total, None)
        yield Started(info, records, setup)
        yield from _work(file.path, info, setup, records.index)


def _work(path: Path, info: RunInfo, setup: Setup, finished: NDArray[np.int64]) -> Generator[Event]:
    order = image_order(info, setup.reader)
    examiner = Examiner(setup, info)
    blocks = _blocks(
        order[~np.isin(order, finished)][: info.total - len(finished)], examiner.block_size
    )
    began, done, rate = time.perf_counter(), len(finished), None
    with closing(RunWriter(path, info)) as writer, closing(setup.reader.batches(blocks)) as batches:
        for block in examiner.examine(batches):
            if block is not None:
                writer.commit(block)
                done += len(block.records)
                if (new := done - len(finished)) >= examiner.warm_up:
                    rate = new / (time.perf_counter() - began)
                yield Recorded(block.records)
            yield Progress(done, info.total, rate)
    with RunFile(path) as file:
        file.pack()
    yield Finished(time.perf_counter() - began)


def _blocks(indices: NDArray[np.int64], largest: int) -> Iterator[list[int]]:
    start = 0
    while start < len(indices):
        size = largest if start else min(largest, FIRST_BLOCK)
        yield indices[start : start + size].tolist()
        start += size

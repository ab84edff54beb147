"""A run: settings in, events out."""

import math
import time
from collections.abc import Generator, Iterator
from contextlib import closing
from pathlib import Path

import numpy as np
from torch import nn

from classguard.attacks.norms import NORMS
from classguard.errors import InputError
from classguard.runs.events import Event, Finished, Progress, Recorded, Started
from classguard.runs.examining import Examiner
from classguard.runs.info import RunInfo
from classguard.runs.reopening import check_images, set_up_again
from classguard.runs.runfile import RunFile
from classguard.runs.safekeeping import check_destination, sole_writer
from classguard.runs.settings import RunSettings
from classguard.runs.setup import Setup, set_up
from classguard.runs.writer import RunWriter, create
from classguard.sizes import refuse_beyond

FIRST_BLOCK = 8  # images


def run(
    settings: RunSettings,
    out: str | Path,
    overwrite: bool = False,
    model: nn.Module | None = None,
    data: object = None,
) -> Generator[Event]:
    """Make a new run at `out`. Closing the generator stops it; what was recorded stays."""
    path = Path(out).expanduser().absolute()
    check_destination(path, overwrite)
    setup = set_up(settings, model, data)
    info = _describe(settings, setup)
    with sole_writer(path):
        check_destination(path, overwrite)
        create(path, info)
        yield Started(info, info.blank_records(0))
        yield from _work(path, info, setup, set())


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
        yield Started(info, records)
        yield from _work(file.path, info, setup, set(records.index.tolist()))


def _describe(settings: RunSettings, setup: Setup) -> RunInfo:
    images, labels = setup.reader.images, setup.reader.labels
    names = labels.classes.names
    protected = None if settings.protect is None else labels.classes.select(settings.protect)
    if protected is not None and len(protected) in (0, len(names)):
        raise InputError(
            f"{'Every' if protected else 'No'} class is protected, so nothing could be rejected; "
            "protect some of them, or use 'classguard reject'."
        )
    typed = [(settings.eps, settings.norm), (settings.attack_eps, settings.attacks[-1].norm)]
    for sizes, norm in typed:
        for size in sorted(sizes or ()):
            refuse_beyond(math.prod(setup.shape) ** (1 / NORMS[norm].order), size, norm)
    setup.classifier.prepare()
    return RunInfo(
        # Defaults are written in, so that a later change to one cannot change this run.
        settings=settings.but(
            **setup.settled,
            eps=settings.sizes,
            attack_eps=[attack.eps for attack in settings.attacks[1:]] or None,
        ),
        model_name=setup.name,
        model_digest=setup.digest,
        data_name=images.name,
        data_digest=images.digest(),
        class_names=names,
        label_outputs=labels.outputs,
        protected=protected,
        shape=setup.shape,
        total=min(len(images), settings.limit or len(images)),
        device=str(setup.classifier.device),
        notes=setup.notes,
    )


def _work(path: Path, info: RunInfo, setup: Setup, finished: set[int]) -> Generator[Event]:
    order = np.random.default_rng(info.settings.seed).permutation(len(setup.reader.images))
    wanted = [index for index in order.tolist() if index not in finished]
    examiner = Examiner(setup.classifier, info)
    blocks = _blocks(wanted[: info.total - len(finished)], examiner.block_size)
    began, done, rate = time.perf_counter(), len(finished), None
    with closing(RunWriter(path, info)) as writer, closing(setup.reader.batches(blocks)) as batches:
        for block in examiner.examine(batches):
            if block is not None:
                writer.commit(block)
                done += len(block.records)
                if (new := done - len(finished)) >= 4 * examiner.block_size:  # past the start-up
                    rate = new / (time.perf_counter() - began)
                yield Recorded(block.records)
            yield Progress(done, info.total, rate)
    yield Finished(time.perf_counter() - began)


def _blocks(indices: list[int], largest: int) -> Iterator[list[int]]:
    start = 0
    while start < len(indices):
        size = largest if start else min(largest, FIRST_BLOCK)
        yield indices[start : start + size]
        start += size

"""A run: settings in, events out."""

import math
import time
from collections import deque
from collections.abc import Callable, Generator, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import closing, suppress
from dataclasses import replace
from itertools import chain
from pathlib import Path

import numpy as np
from numpy.typing import NDArray
from torch import nn

from classguard.distributed import ALONE, ProcessGroup
from classguard.errors import InputError
from classguard.protection.records import Records
from classguard.runs.checksums import file_checksums
from classguard.runs.evaluation import BatchEvaluator
from classguard.runs.events import Event, Finished, Progress, Recorded, Started
from classguard.runs.info import WARNING, RunInfo
from classguard.runs.outages import readable_now, stopping_on_outage
from classguard.runs.predictions import measure_view_band
from classguard.runs.preflight.checking import Check, check_run
from classguard.runs.preflight.planning import image_order
from classguard.runs.settings import RunSettings
from classguard.runs.setup.assembly import set_up
from classguard.runs.setup.behaviour import behaviour
from classguard.runs.setup.loaded import Setup
from classguard.runs.setup.reopening import check_images, set_up_again
from classguard.runs.store.entries import Entries, entries
from classguard.runs.store.runfile import RunFile
from classguard.runs.store.safekeeping import check_destination, sole_writer
from classguard.runs.store.writer import RunWriter, create
from classguard.runs.time_left import TimeLeft
from classguard.steps import pausing_with

MOST_PACKING = 2  # blocks
ROUND = 2.0  # seconds that distributed processes work between reports to rank 0


def run(
    settings: RunSettings,
    out: str | Path,
    overwrite: bool = False,
    model: nn.Module | None = None,
    data: object = None,
    denoiser: nn.Module | None = None,
    world: ProcessGroup = ALONE,
) -> Generator[Event]:
    """Make a new run at `out`. Closing the generator stops it; what was recorded stays."""
    if not world.leads:
        yield from _assist(world, model, data, denoiser=denoiser, trust=settings.trust)
        return
    path = Path(out).expanduser().absolute()
    check_destination(path, overwrite)
    setup = set_up(settings, model, data, denoiser)
    with ThreadPoolExecutor(1) as background:
        files = background.submit(file_checksums, setup.settings)
        check = check_run(settings, setup, path.parent)
        check.enforce()
        info = _as_begun(check, setup).model_copy(update={"model_files": files.result()})
    if settings.views:
        band = yield from pausing_with(
            Progress(0, info.total, None), measure_view_band(setup, info)
        )
        info = info.model_copy(update={"view_band": band})
    yield Progress(0, info.total, None)  # a stop during the set-up leaves no file
    with sole_writer(path):
        check_destination(path, overwrite)
        create(path, info)
        yield Started(info, info.blank_records(0), setup)
        yield from _lead(path, info, setup, info.blank_records(0), world)


def resume_run(
    path: str | Path,
    module: nn.Module | None = None,
    dataset: object = None,
    world: ProcessGroup = ALONE,
    **changes: object,
) -> Generator[Event]:
    """Finish a stopped run, and try its unread images again.

    `changes` may name another device, or where its files are now.
    """
    if not world.leads:
        yield from _assist(world, module, dataset, **changes)
        return
    with RunFile(path) as file, sole_writer(file.path):
        records, info, setup = file.records(), file.info, None
        if len(records) < info.total or file.problems():
            setup = set_up_again(info, module, dataset, **changes)
            for _ in check_images(setup, file.checksums()):
                yield Progress(len(records), info.total, None)
            search = readable_now(setup.reader, list(file.problems()))
            if again := (yield from pausing_with(Progress(len(records), info.total, None), search)):
                file.forget(again)
                records = file.records()
        if setup is None or len(records) == info.total:
            world.broadcast(lambda: (info, ()))
            yield from (Started(info, records), Finished(0.0))
            return
        yield Started(info, records, setup)
        yield from _lead(file.path, info, setup, records, world)


def _as_begun(check: Check, setup: Setup) -> RunInfo:
    """Add what a guard needs to verify that its model and its search are unchanged."""
    info, overridden = check.info, f"{WARNING}`force` overrode this. "
    notes = (overridden * (each.level == "stop") + str(each) for each in check.findings)
    return info.model_copy(
        update={
            "notes": tuple(notes),
            "behaviour": None if info.erratic else behaviour(setup, info.settings.sigmas),
            "steered_in": "bfloat16" if setup.classifier.low_precision else "float32",
        }
    )


def _lead(
    path: Path, info: RunInfo, setup: Setup, finished: Records, world: ProcessGroup
) -> Generator[Event]:
    setup = replace(setup, reader=setup.reader.preferring(info.protected))
    order = image_order(info, setup.reader)
    left = order[~np.isin(order, finished.index)][: info.total - len(finished)]
    world.broadcast(lambda: (info, left))
    began = time.perf_counter()
    try:
        with closing(RunWriter(path, info.settings.storage)) as writer:
            yield from _work(info, setup, left, finished, world, writer)
    except (GeneratorExit, KeyboardInterrupt):
        with suppress(InputError):  # a stopped run is whole without it
            _pack(path)
        raise
    _pack(path)
    yield Finished(time.perf_counter() - began)


def _pack(path: Path) -> None:
    with RunFile(path) as file:
        file.pack()


def _assist(
    world: ProcessGroup, module: nn.Module | None, dataset: object, **changes: object
) -> Generator[Event]:
    """Ranks above 0 need neither the run file nor a check: rank 0 broadcasts the work."""
    info, left = world.receive()
    if len(left):
        setup = set_up_again(info, module, dataset, **changes)
        yield from _work(info, setup, left, info.blank_records(0), world, None)


def _work(
    info: RunInfo,
    setup: Setup,
    left: NDArray[np.int64],
    finished: Records,
    world: ProcessGroup,
    writer: RunWriter | None,
) -> Generator[Event]:
    """Each process evaluates its share of the images, and rank 0 records them all.

    Blocks are compressed and committed while the model goes on. A lone process never pauses
    between starting a commit and reporting it, and a failure waits for that report. So however
    the run ends, the file is as it was reported.
    """
    evaluator = BatchEvaluator(setup, info)
    pace = evaluator.pace_for(len(own := left[world.share]))
    blocks = _blocks(own, lambda: pace.block_size(evaluator.block_size))
    columns = setup.reader.images.further_columns() if info.columns else {}
    time_left = TimeLeft(info, finished, len(own))
    done, cutoff = info.total - len(left), math.inf
    packing: deque[Future[Entries]] = deque()
    saving: Future[None] | None = None
    saved: list[Records] = []  # committed, and not yet reported
    with closing(setup.reader.batches(blocks)) as batches, ThreadPoolExecutor(2) as background:
        steps = evaluator.evaluate(stopping_on_outage(setup.reader, setup.probes, batches), pace)
        while done < info.total:
            until, idle = time.perf_counter() + ROUND * (world.size > 1), True
            try:
                for block in steps:
                    time_left.charge(evaluator.serving)
                    if block is not None:
                        packing.append(background.submit(entries, info, block, cutoff, columns))
                    if time.perf_counter() >= until:
                        idle = False
                        break
                    yield time_left.progress(done)
            except (Exception, SystemExit):
                yield from _report(saving, saved, time_left)
                raise
            yield from _report(saving, saved, time_left)
            done, cutoff = (
                world.broadcast(lambda: (writer.written, writer.cutoff))
                if writer
                else world.receive()
            )
            yield time_left.progress(done)
            packed = []
            while packing and (idle or packing[0].done() or len(packing) > MOST_PACKING):
                packed.append(packing.popleft().result())
            found = [*chain.from_iterable(world.gather(packed))]
            saving = background.submit(_save, writer, found, saved) if writer and found else None


def _save(writer: RunWriter, blocks: list[Entries], saved: list[Records]) -> None:
    for block in blocks:
        writer.commit(block)
        saved.append(block.records)


def _report(
    saving: Future[None] | None, saved: list[Records], time_left: TimeLeft
) -> Generator[Event]:
    """Wait for the commits, and report those that were made, even if a later one failed."""
    failure = saving.exception() if saving else None
    if saved:
        time_left.add(records := Records.join(saved))
        yield Recorded(records)
        saved.clear()
    if failure is not None:
        raise failure


def _blocks(indices: NDArray[np.int64], size: Callable[[], int]) -> Iterator[list[int]]:
    while len(indices):
        block, indices = np.split(indices, [size()])
        yield block.tolist()

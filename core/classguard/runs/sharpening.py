"""Making an existing run thorough. It can be stopped after any model step, and resumed."""

import time
from collections.abc import Callable, Generator
from dataclasses import dataclass, replace

import numpy as np
import torch
from numpy.typing import NDArray

from classguard.attacks.norms import NORMS
from classguard.errors import InputError
from classguard.models.margins import target_classes
from classguard.protection.cost import worst_probabilities
from classguard.protection.records import NO_CLASS, Records
from classguard.protection.search.thorough import thorough_search
from classguard.protection.search.witnesses import Witnesses
from classguard.runs.events import Progress
from classguard.runs.info import RunInfo
from classguard.runs.inspection.entry import alike, is_recorded
from classguard.runs.inspection.recovery import recover
from classguard.runs.setup.loaded import Setup
from classguard.runs.store.pictures import Pictures, View
from classguard.runs.store.runfile import RunFile
from classguard.runs.store.safekeeping import sole_writer
from classguard.steps import Steps, pausing_with

CPU_BLOCK = 32  # images between two saves, at most. A GPU takes a whole batch.

Shown = dict[tuple[int, int], Pictures]  # by row of a block's records, and attack


@dataclass(frozen=True)
class Sharpened:
    """What one call has stored so far. It counts an image once for each attack."""

    searched: int = 0
    nearer: int = 0  # of those, how many have a nearer witness than before, or their first
    skipped: int = 0  # attacked images that were not stored, and came out differently when remade

    def __str__(self) -> str:
        if not self.searched + self.skipped:
            return "Every image of this run has been searched thoroughly already."
        skipped = (
            f" Left as they were: {self.skipped:,}, whose attacked pictures were not stored and "
            "could not be remade; run again with `search='thorough'` to cover them."
        )
        return (
            f"Searched thoroughly: {self.searched:,}. With a nearer witness now: {self.nearer:,}."
            + skipped * bool(self.skipped)
        )


def sharpen_run(file: RunFile, get_setup: Callable[[], Setup]) -> Generator[Progress | Sharpened]:
    """Yields progress after every model step, and `Sharpened` after each save and at the end.

    The default search's distances stay in the file, since a promise is about those.
    """
    info = file.info
    _check(info)
    with sole_writer(file.path):
        records, result = file.records(), Sharpened()
        left = np.flatnonzero(_pending(records).any(1))
        if len(left):
            setup = get_setup()
            size = setup.classifier.batch_size
            size = min(size, CPU_BLOCK) if setup.classifier.device.type == "cpu" else size
            before, began = len(records) - len(left), time.perf_counter()
            progress = Progress(before, len(records), None)
            for first in range(0, len(left), size):
                block = records.take(left[first : first + size])
                result = yield from pausing_with(progress, _sharpen(file, setup, block, result))
                rate = (done := first + len(block)) / (time.perf_counter() - began)
                yield result
                yield (progress := Progress(before + done, len(records), rate))
            if info.settings.costed:
                file.pack()
    yield result


def _check(info: RunInfo) -> None:
    if not info.settings.searching or info.settings.search == "published":
        raise InputError(
            "This run did not search for the nearest witnesses, so it has none to sharpen; start "
            "one with `search='thorough'`."
        )
    if info.erratic:
        raise InputError("The model gives one image different outputs, so no witness would hold.")


def _untouched(records: Records) -> NDArray[np.bool_]:
    """N × A: an attack left the image alone, so the clean row stands for it."""
    untouched: NDArray[np.bool_] = records.moved == 0
    untouched[:, 0] = False
    return untouched


def _pending(records: Records) -> NDArray[np.bool_]:
    searchable = (records.nearest > 0) & (records.prediction != NO_CLASS) & ~_untouched(records)
    pending: NDArray[np.bool_] = searchable & (records.thorough == 0)
    return pending


def _sharpen(file: RunFile, setup: Setup, block: Records, so_far: Sharpened) -> Steps[Sharpened]:
    wanted = int(_pending(block).sum())
    shown = yield from _shown(file, setup, block)
    so_far = replace(so_far, skipped=so_far.skipped + wanted - len(shown))
    if not shown:
        return so_far
    rows, attacks = at = tuple(np.array(list(shown)).T)
    found = yield from _search(file.info, setup, block, shown)
    nearer, by_hand = found.distance < block.nearest[at], np.isfinite(block.harder[at])
    block.harder[at] = np.where(nearer, found.distance, block.harder[at])
    block.thorough[at] = found.steps
    block.repeat_clean(_untouched(block))

    changed: dict[tuple[int, int], Pictures] = {}
    points, logits = found.points.cpu().numpy(), found.logits.cpu().numpy()
    for place in np.flatnonzero(nearer):
        row, attack = rows[place], int(attacks[place])
        index, witness = int(block.index[row]), View(points[place], logits[place])
        changed[index, attack] = pictures = replace(shown[row, attack], witness=witness)
        if by_hand[place]:  # its witness is stored apart, and is the one that is shown
            same = alike(block.take(slice(row, row + 1)), attack)
            file.keep_nearer(index, same, float(found.distance[place]), pictures)
    file.keep_thorough(block, changed)
    searched, improved = so_far.searched + len(shown), so_far.nearer + len(changed)
    return replace(so_far, searched=searched, nearer=improved)


def _shown(file: RunFile, setup: Setup, block: Records) -> Steps[Shown]:
    """The pictures of the pending entries. Those that the run did not store are made again."""
    index, shown, missing = block.index.tolist(), {}, {}
    for row, attack in np.argwhere(_pending(block)).tolist():
        if stored := file.pictures(index[row], attack):
            shown[row, attack] = stored
        else:
            missing[index[row], attack] = row, attack
    indices = sorted({each for each, _ in missing})
    for remade in recover(file, setup, indices, block) if indices else ():
        for key in remade.keys() & missing.keys():
            view, at = remade[key].input, missing[key]
            if not key[1] or is_recorded(file.info, view, block.probability[at]):
                shown[at] = remade[key]
        yield
    return shown


def _search(info: RunInfo, setup: Setup, block: Records, shown: Shown) -> Steps[Witnesses]:
    """From the witnesses that are known. It raises the block's worst points to match."""
    settings, norm = info.settings, NORMS[info.settings.norm]
    classifier = setup.operating_at(info.protected, settings.threshold)
    inputs = [each.input for each in shown.values()]
    witnesses = [each.witness or each.input for each in shown.values()]
    images, logits, points, witness_logits = (
        torch.tensor(np.stack([getattr(view, part) for view in views]), device=classifier.device)
        for views in (inputs, witnesses)
        for part in ("image", "logits")
    )
    has_witness = [each.witness is not None for each in shown.values()]
    distance = np.where(has_witness, norm.distance(images, points), np.inf)
    blank = np.zeros(len(shown), bool), np.zeros(len(shown), np.int64)
    known = Witnesses(points, witness_logits, distance, *blank)
    targets = target_classes(logits, classifier.mask(info.protected or ()))
    about = classifier, images, logits, targets, norm, settings.epsilons
    found = yield from thorough_search(*about, known, settings.seed)
    if settings.costed:
        at = tuple(np.array(list(shown)).T)
        block.worst[at] = np.fmax(block.worst[at], (yield from worst_probabilities(*about, found)))
    return found

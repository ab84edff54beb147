"""Keeping a run to the images that its model, and its denoiser, did not learn from."""

import base64
import math
import zlib
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from classguard.data.batches import Reader
from classguard.data.fingerprints import among
from classguard.data.holdout import held_out
from classguard.errors import counted
from classguard.runs.preflight.findings import Finding, note, warning
from classguard.runs.settings import RunSettings
from classguard.runs.setup.loaded import Setup

CHUNK = 64
SAMPLE_IMAGES, SAMPLE_NUMBERS = 1024, 2**27  # the check ends if these hold no training image

Indices = NDArray[np.int64]


@dataclass(frozen=True)
class Selection:
    """The images that a run may take, as its file stores them, and what the user is told."""

    holdout: int | None
    unseen: str | None = None
    finding: Finding | None = None


def select_images(settings: RunSettings, setup: Setup) -> Selection:
    """A `holdout` that is given is followed. Without one, training images are left out."""
    given, aside = settings.holdout is not None, setup.held_out
    holdout = settings.holdout if given else aside or None
    # This is the run's own order, so a run with a `limit` takes only images that were compared.
    order = np.random.default_rng(settings.seed).permutation(candidates(setup.reader, holdout))
    seen = _compare(settings, setup, order)
    compared = order[: len(seen)]
    left = compared[~_with_their_groups(seen, compared, setup.reader)]
    if seen.any() and len(left) and not given and aside != 0:
        text = (
            f"Training used {seen.sum():,} of the {len(seen):,} images compared, so the run keeps "
            f"to {counted(len(left), 'unseen one')}; `holdout=0` takes all."
        )
        mask = np.packbits(np.isin(np.arange(len(setup.reader.images)), left)).tobytes()
        unseen = base64.b64encode(zlib.compress(mask)).decode()
        return Selection(None, unseen, note(text))
    if seen.any() or (aside is not None and not 0 < (holdout or 0) <= aside):
        text = "These images include some used in training, so the figures flatter the model."
        return Selection(holdout, finding=warning(text))
    text = "Only the images that training holds out are used; `holdout=0` takes all."
    return Selection(holdout, finding=note(text) if holdout else None)


def candidates(reader: Reader, holdout: int | None, unseen: str | None = None) -> Indices:
    """The images of a `Selection`."""
    indices = reader.indices
    if unseen is not None:
        mask = np.frombuffer(zlib.decompress(base64.b64decode(unseen)), np.uint8)
        return indices[np.unpackbits(mask).astype(bool)[indices]]
    return indices[held_out(reader.images, holdout)[indices]] if holdout else indices


def _compare(settings: RunSettings, setup: Setup, order: Indices) -> NDArray[np.bool_]:
    """Whether training used each of the first images. It decodes as few as it can."""
    sample = max(SAMPLE_IMAGES, SAMPLE_NUMBERS // setup.original.size)
    # Strata are counted, and groups are excluded, from all of their images.
    whole = settings.stratify or setup.reader.images.groups is not None
    enough = settings.limit if settings.limit and not whole else math.inf
    parts, count, found = [np.zeros(0, bool)], 0, 0
    while len(setup.learnt) and count < len(order) and count - found < enough:
        if settings.holdout is not None if found else count >= sample:
            break
        parts.append(among(setup.fingerprints.of(order[count : count + CHUNK]), setup.learnt))
        count, found = count + len(parts[-1]), found + int(parts[-1].sum())
    return np.concatenate(parts)


def _with_their_groups(
    seen: NDArray[np.bool_], indices: Indices, reader: Reader
) -> NDArray[np.bool_]:
    """A new image of a patient whom the model has learnt from is no fair test either."""
    if reader.images.groups is None:
        return seen
    groups = reader.images.groups[indices]
    return seen | np.isin(groups, groups[seen & (groups != "")])

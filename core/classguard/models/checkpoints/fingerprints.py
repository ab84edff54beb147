"""Recognising an architecture from the names and shapes of its weights.

Building a thousand candidates would take minutes, so their fingerprints are kept in an index,
which packaging/make_architectures.py writes.
"""

import csv
import hashlib
from collections.abc import Mapping, Sequence
from functools import cache
from typing import NamedTuple

from torch import Tensor

from classguard.models.weights import Weights, essential, spellings
from classguard_resources import ARCHITECTURES

MOST_MATCHES = 6
HEADS = ("fc", "classifier", "head", "heads", "head_dist", "last_linear", "classif")
# What builder options add to a model, or take from it.
OPTIONAL = ("aux1", "aux2", "AuxLogits", "norm", "fc_norm", "attn_pool", "cls_token", "reg_token")


class Fingerprint(NamedTuple):
    """It is blind to the number of classes and of colours, which fine-tuning changes."""

    by_name: str  # whatever the order of the keys, which safetensors does not keep
    by_order: str  # whatever the layers are called
    tensors: int
    bulk: int  # the sum of all dimensions, by which near misses are ranked
    trunk: str  # whatever the head, the pooling and the image size


def fingerprint(weights: Mapping[str, Tensor]) -> Fingerprint:
    def digest(items: object) -> str:
        return hashlib.sha256(repr(items).encode()).hexdigest()[:12]

    shapes = {
        key: tuple(
            0 if size in (1, 3) and not axis else size for axis, size in enumerate(value.shape[1:])
        )
        for key, value in essential(weights).items()
    }
    # Position embeddings, and linear layers that mix tokens, grow with the image.
    trunk = [
        (
            key,
            shape or weights[key].numel() if key.endswith(".weight") and len(shape) != 1 else None,
        )
        for key, shape in sorted(shapes.items())
        if key.partition(".")[0] not in HEADS + OPTIONAL
    ]
    return Fingerprint(
        digest(sorted(shapes.items())),
        digest([(key.rpartition(".")[2], shape) for key, shape in shapes.items()]),
        len(shapes),
        sum(map(sum, shapes.values())),
        digest(trunk),
    )


@cache
def _index() -> list[tuple[str, Fingerprint]]:
    rows = csv.reader(ARCHITECTURES.read_text("ascii").splitlines()[1:])
    return [
        (arch, Fingerprint(by_name, by_order, int(tensors), int(bulk), trunk))
        for arch, by_name, by_order, tensors, bulk, trunk in rows
    ]


def known_architectures() -> list[str]:
    return [arch for arch, _ in _index()]


def recognise(weights: Weights, kinds: Sequence[str] = ("by_name", "by_order")) -> list[str]:
    """The architectures that fit by the first of these fingerprints to match, most usual first."""
    prints = [fingerprint(spelling) for spelling in spellings(weights)]
    for kind in kinds:
        wanted = {getattr(each, kind) for each in prints}
        if matches := [arch for arch, known in _index() if getattr(known, kind) in wanted]:
            return list(dict.fromkeys(matches))[:MOST_MATCHES]
    return []


def near_misses(weights: Weights) -> list[str]:
    """The architectures that these weights could be, but for a few missing or extra tensors."""
    own = fingerprint(weights)
    close = [
        (abs(known.bulk - own.bulk), abs(known.tensors - own.tensors), place, arch)
        for place, (arch, known) in enumerate(_index())
        if abs(known.tensors - own.tensors) <= 8
    ]
    return [arch for *_, arch in sorted(close)[:MOST_MATCHES]]


def aligned(weights: Weights, wanted: Mapping[str, Tensor]) -> Weights:
    """The weights under the names in `wanted`, as far as they are the same layers."""
    wanted, target = essential(wanted), fingerprint(wanted)
    options = list(spellings(weights))
    best = max(options, key=lambda spelling: len(spelling.keys() & wanted.keys()))
    if best.keys() != wanted.keys():
        for spelling in options:
            if fingerprint(spelling).by_order == target.by_order:
                return dict(zip(wanted, spelling.values(), strict=True))
    return best

"""The groups of images that a person wants to look through."""

from enum import Enum

import numpy as np
from numpy.typing import NDArray

from classguard.protection.records import NO_CLASS, Records
from classguard.protection.rules import SearchRule, Status


class Group(Enum):
    REJECTED = "Rejected", "Held back, with a witness within ε."
    CAUGHT = "Caught", "The model missed it, and it was held back."
    MISSED = "Missed", "The model missed it, and it was accepted."
    NEEDLESS = "Needless", "Held back, although the model had missed nothing."
    INCONCLUSIVE = "Inconclusive", "Could not be read or searched, so it was held back."
    SEARCH_FAILURE = "Search failures", "Accepted, although its own clean self is a witness."
    ALL = "All", "Every image so far."

    def __init__(self, title: str, meaning: str) -> None:
        self.title, self.meaning = title, meaning


def members(
    records: Records, rule: SearchRule, attack: int, eps: float
) -> dict[Group, NDArray[np.bool_]]:
    """For each group, which images belong to it under one attack."""
    status = rule.decide(records, eps)[:, attack]
    held, passed = status >= Status.REJECTED, status == Status.NO_WITNESS_FOUND
    positive = rule.positive(records)[:, attack]
    return {
        Group.REJECTED: status == Status.REJECTED,
        Group.CAUGHT: held & positive,
        Group.MISSED: passed & positive,
        Group.NEEDLESS: held & ~positive & (records.label != NO_CLASS),
        Group.INCONCLUSIVE: status == Status.INCONCLUSIVE,
        Group.SEARCH_FAILURE: passed & rule.known_witness(records, eps)[:, attack],
        Group.ALL: np.ones_like(held),
    }

"""The groups by which a run's images can be browsed."""

from enum import Enum

import numpy as np
from numpy.typing import NDArray

from classguard.protection.records import NO_CLASS, Records
from classguard.protection.rules.base import Rule, Status


class Group(Enum):
    REJECTED = "Rejected", "Held back, with a witness within ε or a score past the threshold."
    CAUGHT = "Caught", "The model missed it, and it was held back."
    MISSED = "Missed", "The model missed it, and it was accepted."
    NEEDLESS = "Needless", "Held back, although the model had missed nothing."
    CERTIFIED = "Certified", "Accepted on a proof that nothing within ε changes the decision."
    UNPROVED = "No witness found", "Accepted, with neither a witness nor a proof."
    NOT_CERTIFIED = "Not certified", "Held back by the strict rule, without a witness."
    ABSTAINED = "Abstained", "The votes under noise were too close to call, so it was held back."
    INCONCLUSIVE = "Inconclusive", "Could not be read or searched, so it was held back."
    SEARCH_FAILURE = "Search failures", "Accepted, although its own clean self is a witness."
    HELD = "Held back", "Sent to review, for whatever reason."
    ACCEPTED = "Accepted", "Not sent to review."
    PROTECTED = "Protected", "Predicted in the protected set, so never held back."
    ALL = "All", "Every image so far."

    def __init__(self, title: str, meaning: str) -> None:
        self.title, self.meaning = title, meaning


def members(
    records: Records, rule: Rule, attack: int, level: float | None
) -> dict[Group, NDArray[np.bool_]]:
    """For each group, which images belong to it under one attack."""
    status = rule.decide(records, level)[:, attack]
    held = status >= Status.REJECTED
    passed = ~held & (status != Status.PROTECTED)
    positive = rule.positive(records)[:, attack]
    return {
        Group.REJECTED: (status == Status.REJECTED) | (status == Status.ABOVE_THRESHOLD),
        Group.CAUGHT: held & positive,
        Group.MISSED: passed & positive,
        Group.NEEDLESS: held & ~positive & (records.truth != NO_CLASS),
        Group.CERTIFIED: status == Status.CERTIFIED,
        Group.UNPROVED: status == Status.NO_WITNESS_FOUND,
        Group.NOT_CERTIFIED: status == Status.NOT_CERTIFIED,
        Group.ABSTAINED: status == Status.ABSTAINED,
        Group.INCONCLUSIVE: status == Status.INCONCLUSIVE,
        Group.SEARCH_FAILURE: passed & rule.known_witness(records, level or 0)[:, attack],
        Group.HELD: held,
        Group.ACCEPTED: ~held,
        Group.PROTECTED: status == Status.PROTECTED,
        Group.ALL: np.ones_like(held),
    }


def usual_groups(rule: Rule, bounded: bool) -> set[Group]:
    """The groups to offer under this rule even while they are empty."""
    usual = {Group.CAUGHT, Group.MISSED, Group.NEEDLESS, Group.ALL}
    usual |= set() if rule.sigma else {Group.REJECTED}
    if rule.name == "strict":
        return usual | {Group.CERTIFIED, Group.NOT_CERTIFIED}
    return usual | ({Group.CERTIFIED, Group.UNPROVED} if bounded and rule.scale.norm else set())

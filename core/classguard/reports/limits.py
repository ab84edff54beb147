"""Whether a run meets the limits set for continuous integration."""

import numpy as np

from classguard.epsilons import format_share
from classguard.errors import InputError, counted
from classguard.protection.goals import Limits
from classguard.protection.records import NO_CLASS, Records
from classguard.protection.rules.base import Status
from classguard.reports.table import Row, rows_at
from classguard.runs.info import RunInfo


def check_limits(info: RunInfo, records: Records, limits: Limits) -> tuple[bool, str]:
    """Whether one listed level of the run's own rule meets them all, and a sentence on that."""
    if limits.min_recall is not None and not (info.protected and info.labelled):
        raise InputError("`min_recall` needs a protected class and labelled images; drop it.")
    if len(records) < info.total:
        return False, "Limits missed: the run is partial."
    shortfalls = []
    # An unread image may have lost its label too.
    wanted = np.isin(records.label, info.protected or ())
    wanted |= records.unread & (records.label == NO_CLASS)
    scale = info.rule.scale
    for eps in info.limit_epsilons if scale.norm else scale.listed:
        rows = rows_at(info.settings, records, info.rule, eps)
        undecided = (info.rule.decide(records, eps)[wanted] == Status.INCONCLUSIVE).sum(0).tolist()
        if not (shortfall := _shortfall(rows, limits, undecided)):
            return True, f"Limits met at {scale.phrase(eps)}."
        shortfalls.append(f"at {scale.text(eps)}, {shortfall}")
    return False, f"Limits missed: {'; '.join(shortfalls)}."


def _shortfall(rows: list[Row], limits: Limits, undecided: list[int]) -> str:
    """Each row's `undecided` protected images count as missed, since nothing is known of them."""
    load = rows[0].rejection_rate or 0
    if limits.max_rejection is not None and load > limits.max_rejection:
        return f"the review load is {load:.2%}, above {format_share(limits.max_rejection)}"
    if limits.min_recall is None:
        return ""
    for row, unknown in zip(rows, undecided, strict=True):
        found, whole = row.cell.tp, row.cell.tp + row.cell.fn + unknown
        if not whole + row.cell.true_rejections:
            return "there is no protected image"
        recall = found / whole if whole else 1  # all are held back
        if recall < (limit := limits.min_recall):
            cause = f", counting {counted(unknown, 'inconclusive image')} as missed" * bool(unknown)
            return f"recall ({row.attack}) is {recall:.2%}{cause}, below {format_share(limit)}"
    return ""

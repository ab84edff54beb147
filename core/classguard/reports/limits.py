"""Whether a run meets the limits that a team's CI sets."""

import numpy as np

from classguard.errors import InputError
from classguard.protection.goals import Limits
from classguard.protection.records import Records
from classguard.reports.table import Row, rows_at, size_text
from classguard.runs.info import RunInfo
from classguard.sizes import format_share


def judge(info: RunInfo, records: Records, limits: Limits) -> tuple[bool, str]:
    """Whether one of the run's `limit_sizes` meets them all, and a sentence that says so."""
    if limits.min_recall is not None and not (info.protected and info.labelled):
        raise InputError("--min-recall needs a protected class and labelled images; drop it.")
    if len(records) < info.total:
        return False, "Limits missed: the run is partial."
    shortfalls = []
    unread = int(np.isin(records.label[records.unread], info.protected or ()).sum())
    for eps in info.limit_sizes:
        rows = rows_at(info, records, info.rule, eps)
        if not (shortfall := _shortfall(rows, limits, unread)):
            return True, f"Limits met at ε = {size_text(info, eps)}."
        shortfalls.append(f"at {size_text(info, eps)}, {shortfall}")
    return False, f"Limits missed: {'; '.join(shortfalls)}."


def _shortfall(rows: list[Row], limits: Limits, unread: int) -> str:
    """`unread` protected images count against the recall, since nothing is known of them."""
    load = rows[0].rejection_rate or 0
    if limits.max_rejection is not None and load > limits.max_rejection:
        return f"the rejection rate is {load:.2%}, above {format_share(limits.max_rejection)}"
    for row in rows if limits.min_recall is not None else ():
        found, counted = row.cell.tp, row.cell.tp + row.cell.fn + unread
        if not counted + row.cell.true_rejections:
            return "there is no protected image"
        recall = found / counted if counted else 1  # all are held back
        if recall < (limit := limits.min_recall or 0):
            cause = f", counting {unread:,} unread protected image(s)" * bool(unread)
            return f"recall ({row.attack}) is {recall:.2%}{cause}, below {format_share(limit)}"
    return ""

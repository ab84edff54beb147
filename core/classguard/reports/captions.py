"""What to say about one image. `row` is its position in the records."""

import math

import numpy as np
from scipy.special import softmax

from classguard.protection.records import NO_CLASS, Records
from classguard.protection.rules import Status
from classguard.runs.info import RunInfo
from classguard.runs.pictures import Array
from classguard.sizes import format_distance


def distance_text(info: RunInfo, records: Records, row: int, attack: int) -> str:
    distance = float(records.nearest[row, attack])
    if math.isinf(distance):
        return "inconclusive" if records.failed[row, attack].any() else "none found"
    return format_distance(distance, info.settings.norm) if distance else "protected"


def mistake_text(info: RunInfo, records: Records, row: int, attack: int) -> str:
    label, prediction = records.label[row], records.prediction[row, attack]
    truth = "unlabelled" if label == NO_CLASS else f"labelled {info.class_name(label)}"
    return f"{truth}, predicted {info.class_name(prediction)}"


def verdict_text(info: RunInfo, records: Records, row: int, attack: int, eps: float) -> str:
    status = Status(info.rule.decide(records.take(slice(row, row + 1)), eps)[0, attack])
    distance = distance_text(info, records, row, attack)
    match status:
        case Status.PROTECTED:
            return "Protected: predicted in the protected set, so never rejected."
        case Status.REJECTED:
            return f"Rejected: a witness lies {distance} away."
        case Status.INCONCLUSIVE:
            return "Inconclusive: it could not be read or searched, so it is held back."
        case _ if math.isfinite(records.nearest[row, attack]):
            return f"No witness found at this ε. The nearest found lies {distance} away."
        case _:
            return "No witness found. One may still exist."


def likely_classes(info: RunInfo, logits: Array) -> str:
    """The two likeliest classes, and the likeliest protected one, a line each."""
    probabilities = softmax(logits)
    order = np.argsort(-probabilities, kind="stable").tolist()
    guarded = [output for output in order if output in (info.protected or ())]
    outputs = dict.fromkeys([*order[:2], *guarded[:1]])
    return "\n".join(f"{probabilities[each]:.0%} {info.class_name(each)}" for each in outputs)

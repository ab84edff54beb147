"""The paper's metrics. "Positive" means in the protected set; TP to TN count accepted images."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray
from scipy.special import betaincinv

from classguard.protection.records import NO_CLASS, Records
from classguard.protection.rules import SearchRule, Status


@dataclass(frozen=True)
class Share:
    part: int
    whole: int

    @property
    def value(self) -> float | None:
        return self.part / self.whole if self.whole else None

    def interval(self, confidence: float = 0.95) -> tuple[float, float]:
        """The two-sided Clopper–Pearson interval."""
        tail, rest = (1 - confidence) / 2, self.whole - self.part
        low = float(betaincinv(self.part, rest + 1, tail)) if self.part else 0.0
        high = float(betaincinv(self.part + 1, rest, 1 - tail)) if rest else 1.0
        return low, high


@dataclass(frozen=True)
class Cell:
    """The outcome of one attack at one protection size."""

    tp: int
    fp: int
    fn: int
    tn: int
    true_rejections: int
    false_rejections: int
    unlabelled_accepted: int = 0
    unlabelled_rejected: int = 0
    inconclusive: int = 0  # these are among the rejections
    known_witnesses: int = 0  # attacked images whose clean self is a witness
    search_failures: int = 0  # those of them that were accepted all the same
    cost: float | None = None  # the mean of c(x) over the rejections
    risk: float | None = None  # the mean loss: 1 for an accepted error, c(x) for a rejection
    protects: bool = True  # without a protected set there is no recall

    def share(self, metric: str) -> Share:
        accepted = self.tp + self.fp + self.fn + self.tn
        rejected = self.true_rejections + self.false_rejections
        held = rejected + self.unlabelled_rejected
        return {
            "accuracy": Share(self.tp + self.tn, accepted),
            "precision": Share(self.tp, self.tp + self.fp),
            "recall": Share(self.tp, self.tp + self.fn if self.protects else 0),
            "rejection_rate": Share(held, accepted + self.unlabelled_accepted + held),
            "rejection_precision": Share(self.true_rejections, rejected),
            "caught": Share(self.true_rejections, self.true_rejections + self.fn),
        }[metric]


def rejection_cost(
    probability: NDArray[np.float64], worst: NDArray[np.float64]
) -> NDArray[np.float64]:
    """c(x) = ½ − |η(x) − η(z*)|, and 0 beyond. With no z* to go by, it is the full ½."""
    return np.nan_to_num(np.maximum(0.5 - np.abs(worst - probability), 0), nan=0.5)


def cells(records: Records, rule: SearchRule, eps: float | None, costed: bool) -> list[Cell]:
    """One cell per attack. Costs exist only at the listed sizes, and only in a `costed` run."""
    status = rule.decide(records, eps)
    held, positive = status >= Status.REJECTED, rule.positive(records)
    flagged = status == Status.PROTECTED
    passed, labelled = ~held & ~flagged, (records.label != NO_CLASS)[:, None]
    negative = labelled & ~positive
    known = np.zeros_like(held) if eps is None else rule.known_witness(records, eps)
    masks = {
        "tp": flagged & positive,
        "fp": flagged & negative,
        "fn": passed & positive,
        "tn": passed & negative,
        "true_rejections": held & positive,
        "false_rejections": held & negative,
        "unlabelled_accepted": ~held & ~labelled,
        "unlabelled_rejected": held & ~labelled,
        "inconclusive": status == Status.INCONCLUSIVE,
        "known_witnesses": known,
        "search_failures": known & ~held,
    }
    column = rule.column(eps)

    def cell(attack: int) -> Cell:
        counts = {name: int(np.count_nonzero(mask[:, attack])) for name, mask in masks.items()}
        cost = risk = None
        if costed and (eps is None or column is not None):
            rows = held[:, attack]
            worst = np.array(np.nan) if column is None else records.worst[rows, attack, column]
            costs = rejection_cost(records.probability[rows, attack], worst)
            cost = float(costs.mean()) if len(costs) else None
            loss = counts["fp"] + counts["fn"] + costs[labelled[rows, 0]].sum()
            risk = float(loss / labelled.sum()) if labelled.any() else None
        return Cell(**counts, cost=cost, risk=risk, protects=rule.protected is not None)

    return [cell(attack) for attack in range(held.shape[1])]

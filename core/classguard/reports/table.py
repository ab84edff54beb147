"""The paper's table, and the sentences that go with it, for every place that shows them."""

from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np

from classguard.attacks.settings import Attack
from classguard.epsilons import NORM_SYMBOLS
from classguard.errors import counted, listing
from classguard.protection.groups import Group
from classguard.protection.metrics import SHARES, Cell, Proportion, cells, top_1_accuracy
from classguard.protection.records import NO_CLASS, Records
from classguard.protection.rules.base import Rule
from classguard.runs.info import RunInfo
from classguard.runs.settings import RunSettings

DASH = "–"
FEWEST = 30  # images, below which a count is not restated as a rate


@dataclass(frozen=True)
class Row:
    """One attack at one level. The cell's counts and metrics are its attributes too."""

    attack: Attack
    level: float | None  # None: without protection
    cell: Cell
    rule: Rule

    @property
    def eps(self) -> float | None:
        """The level as it is typed: ε, or a threshold."""
        return None if self.level is None else self.rule.scale.typed(self.level)

    def label(self, beside: Iterable[float] = ()) -> str:
        """Of its level. `beside` are the levels of other runs in the same table."""
        return "without" if self.level is None else self.rule.scale.text(self.level, beside)

    def __getattr__(self, name: str) -> float | None:
        if name in SHARES:
            return self.cell.share(name).value
        if name in Cell.__dataclass_fields__:
            value: float | None = getattr(self.cell, name)
            return value
        raise AttributeError(name)


@dataclass(frozen=True)
class Column:
    key: str
    title: str
    meaning: str
    group: Group = Group.HELD  # the images to look at, to understand the figure

    def text(self, row: Row) -> str:
        if self.key in SHARES:
            return percent(getattr(row, self.key))
        if self.key == "check":
            known = row.cell.known_witnesses
            return f"{known - row.cell.search_failures:,}/{known:,}" if known else DASH
        value = getattr(row, self.key)
        return DASH if value is None else f"{value:.4f}"

    def with_interval(self, row: Row) -> str:
        if self.key not in SHARES or getattr(row, self.key) is None:
            return self.text(row)
        low, high = row.cell.share(self.key).interval()
        return f"{self.text(row)}\n{100 * low:.1f}–{100 * high:.1f}"

    def interval(self, row: Row) -> str:
        """The counts behind a share, and its 95% interval."""
        if self.key not in SHARES or not (share := row.cell.share(self.key)).whole:
            return ""
        return f"{share.part:,} of {share.whole:,}; {interval(share)}"


ACCURACY = Column(
    "accuracy", "Acc %", "Accuracy: right decisions among the accepted images.", Group.ACCEPTED
)
PRECISION = Column(
    "precision", "Pre %", "Precision: truly protected among the flagged images.", Group.PROTECTED
)
RECALL = Column(
    "recall",
    "Rec %",
    "Recall: flagged among the accepted images that are truly protected.",
    Group.MISSED,
)
CAUGHT = Column(
    "caught", "Caught %", "The share of the model's misses that go to review.", Group.CAUGHT
)
REJECTION = Column(
    "rejection_rate", "Rej %", "Rejection rate: the share of all images that go to review."
)
USEFUL = Column(
    "rejection_precision",
    "PR %",
    "Precision of rejection: misses among the images sent to review.",
    Group.CAUGHT,
)
CERTIFIED = Column(
    "certified_rate",
    "Cert %",
    "Certified: accepted, with a proof that holds within ε.",
    Group.CERTIFIED,
)
UNPROVED = Column(
    "unproved_rate",
    "Open %",
    "No witness found: accepted, but with no proof either.",
    Group.UNPROVED,
)
COST = Column("cost", "Cost", "The mean cost of a review, ½ − |η(x) − η(z*)|.")
RISK = Column("risk", "Risk", "The mean loss: 1 for an accepted error, the cost for a review.")
CHECK = Column(
    "check",
    "Check",
    "Attacked images sent to review, out of those whose clean self is known to be a witness. "
    "Any shortfall is a failure of the search.",
    Group.SEARCH_FAILURE,
)


def columns(info: RunInfo, rule: Rule) -> list[Column]:
    searches, bounded = rule.needs == "search", bool(info.settings.method and rule.scale.norm)
    found = [
        ACCURACY,
        *([PRECISION, RECALL] if info.protected else [CAUGHT]),
        REJECTION,
        USEFUL,
        *([CERTIFIED] if bounded or rule.sigma else []),
        *([UNPROVED] if bounded and searches else []),
        *([COST, RISK] if _costed(info.settings, rule) else []),
        *([CHECK] if info.settings.attack_rows and searches else []),
    ]
    need_no_labels = REJECTION, CERTIFIED, UNPROVED, COST, CHECK
    return [column for column in found if info.labelled or column in need_no_labels]


def row_at(
    settings: RunSettings, pair: Records, rule: Rule, level: float | None, attack: int
) -> Row:
    """`pair` is `records.beside_clean(attack)`."""
    (cell,) = cells(pair, rule, level, _costed(settings, rule), min(attack, 1))
    return Row(settings.attacks[attack], level, cell, rule)


def _costed(settings: RunSettings, rule: Rule) -> bool:
    return settings.costed and rule.needs == "search"


def rows_at(settings: RunSettings, records: Records, rule: Rule, level: float | None) -> list[Row]:
    """One row per attack."""
    found = cells(records, rule, level, _costed(settings, rule))
    return [
        Row(each, level, cell, rule) for each, cell in zip(settings.attacks, found, strict=True)
    ]


def table(settings: RunSettings, records: Records, rule: Rule) -> list[Row]:
    """Each attack without protection, and then at each listed level."""
    by_level = [rows_at(settings, records, rule, level) for level in (None, *rule.scale.listed)]
    return [row for by_attack in zip(*by_level, strict=True) for row in by_attack]


def percent(value: float | None) -> str:
    return DASH if value is None else f"{100 * value:.2f}"


def interval(share: Proportion) -> str:
    low, high = share.interval()
    return f"95% interval {100 * low:.1f}–{100 * high:.1f}%"


def subject(info: RunInfo) -> str:
    if info.protected is None:
        rejects = info.settings.job == "reject"
        aim = "guarding against any change of class" if rejects else "certifying each prediction"
    else:
        aim = f"protecting {listing(map(info.class_name, info.protected), 4)}"
    denoiser = f" (denoiser {info.denoiser_name})" if info.denoiser_name else ""
    if info.settings.searching or info.settings.method or info.settings.sigma:
        aim += f" in {NORM_SYMBOLS[info.settings.norm]}"
    return f"{info.model_name}{denoiser} on {info.data_name}, {aim}"


def heading(info: RunInfo, records: Records) -> str:
    done, accuracy = len(records), top_1_accuracy(records, info.search_rule)
    count = counted(done, "image")
    if done != info.total:
        count = f"partial: {done:,} of {info.total:,} images"
    weighted = info.strata or (info.protected_first and done != info.total)
    count += ", rates weighted back" if weighted else ""
    if thorough := int(records.thorough.any(1).sum()):
        some = "" if info.settings.search == "thorough" else f" {thorough:,}"
        count += f",{some} searched thoroughly"
    by_hand = int((np.isfinite(records.harder) & (records.thorough == 0)).any(1).sum())
    if by_hand and info.settings.method != "branch":
        count += f", {by_hand:,} with a nearer witness found afterwards"
    if changed := sum(records.changed_labels):
        count += f", {changed:,} with a label changed afterwards"
    kind = "accuracy on the protected findings" if info.settings.multi_label else "top-1 accuracy"
    if accuracy is not None and np.count_nonzero(records.truth != NO_CLASS) >= FEWEST:
        count += f"; {kind} {accuracy:.2%} for the model alone, on clean images"
    return f"{subject(info)} ({count})"


def trade_off(row: Row) -> str:
    """What one row gains, and what that costs."""
    caught, review = row.cell.share("caught"), row.cell.share("rejection_rate")
    if review.value is None:
        return "No images yet."
    misses = "misses" if row.rule.protected else "errors"
    gain = f"Caught {caught.part:,} of {caught.whole:,} {misses}"
    if not caught.whole:
        tested = row.cell.share("missed_rate").whole or not row.rule.protected
        gain = f"No known {misses}" if tested else "No protected image, so misses are unknown"
    return f"{gain}; {review.value:.1%} of images go to review."


def estimates(row: Row) -> str:
    """The two figures of the trade-off, each with its 95% interval."""
    gain = ("Recall", "recall") if row.rule.protected else ("Errors caught", "caught")
    return " ".join(
        f"{title} {share.value:.1%} ({interval(share)})."
        for title, key in (gain, ("Review load", "rejection_rate"))
        if (share := row.cell.share(key)).whole
    )


def cautions(rows: list[Row]) -> list[str]:
    """What a reader of these rows must not overlook."""
    found = []
    if inconclusive := max(row.cell.inconclusive for row in rows):
        found.append(
            f"{counted(inconclusive, 'image')} could not be read or searched. Such an image is "
            "inconclusive, and goes to review. An unread one never counts as a catch."
        )
    if failing := [row for row in rows if row.cell.search_failures]:
        worst = max(failing, key=lambda row: row.cell.search_failures)
        found.append(
            f"The search is known to have missed witnesses in {counted(len(failing), 'row')}, "
            f"at worst {worst.cell.search_failures:,} of {worst.cell.known_witnesses:,} "
            f"({worst.attack}, ε = {worst.label()})."
        )
    return found


def contradiction(records: Records) -> str | None:
    """The error to report if a witness lies within a certified radius."""
    if not (wrong := records.contradicted.any(1)).any():
        return None
    return (
        f"Error: a witness lies within the certified radius of {counted(wrong.sum(), 'image')} "
        f"(no. {listing(records.index[wrong])}), so the bounds do not hold for this model; trust "
        "none of them, and please report this."
    )

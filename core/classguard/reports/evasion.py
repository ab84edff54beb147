"""How many protected images get past the guard: hidden by an attack, and then accepted."""

from dataclasses import dataclass

from classguard.attacks.settings import Attack
from classguard.protection.metrics import Share, share_of
from classguard.protection.records import Records
from classguard.protection.rules import SearchRule, Status
from classguard.reports.table import DASH, size_text
from classguard.runs.info import RunInfo

HEADINGS = ("Attacker's budget", "Against the guard's ε", "Past it: PGD", "Past it: adaptive")


@dataclass(frozen=True)
class Evasion:
    """Of the protected images that the classifier gets right while they are clean."""

    attack: Attack
    relation: str  # of its budget to the guard's ε: below, at, above, or another norm
    plain: Share
    adaptive: Share


def past_the_guard(records: Records, rule: SearchRule, eps: float, attack: int) -> Share:
    status = rule.decide(records, eps)[:, attack]
    right = rule.positive(records)[:, 0] & rule.flagged(records)[:, 0]
    return share_of((status != Status.PROTECTED) & (status < Status.REJECTED), right, records.units)


def evasions(info: RunInfo, records: Records, rule: SearchRule) -> list[Evasion]:
    """One for each budget of the adaptive attack; none in a run without it."""
    if (eps := info.settings.against) is None:
        return []

    def relation(attack: Attack) -> str:
        if attack.norm != info.settings.norm:
            return "another norm"
        return "at" if attack.eps == eps else "below" if attack.eps < eps else "above"

    return [
        Evasion(
            attack,
            relation(attack),
            *(past_the_guard(records, rule, eps, at) for at in (place - 1, place)),
        )
        for place, attack in enumerate(info.settings.attacks)
        if attack.condition.knows_rejector
    ]


def evasion_title(info: RunInfo) -> str:
    eps = size_text(info, info.settings.against or 0)
    return f"Correctly classified protected images that get past a guard at ε = {eps}"


def evasion_rows(found: list[Evasion]) -> list[list[str]]:
    def text(share: Share) -> str:
        return (
            DASH if share.value is None else f"{share.part:,} of {share.whole:,}, {share.value:.1%}"
        )

    return [
        [
            each.attack.budget,
            each.relation,
            text(each.plain),
            text(each.adaptive),
        ]
        for each in found
    ]


def evasion_verdict(info: RunInfo, found: list[Evasion]) -> str:
    def worst(*relations: str) -> float | None:
        shares = [each.adaptive.value for each in found if each.relation in relations]
        return max((share for share in shares if share is not None), default=None)

    within, beyond, words = worst("below", "at"), worst("above", "another norm"), []
    eps = size_text(info, info.settings.against or 0)
    if within is not None:
        words.append(
            f"An attacker who knows a guard at ε = {eps}, and stays within that, got {within:.1%} "
            "of the correctly classified protected images past it."
        )
    words.append(
        f"Against changes larger than {eps} that guard is expected to fail"
        + ("." if beyond is None else f": up to {beyond:.1%} got past.")
    )
    return " ".join(words)

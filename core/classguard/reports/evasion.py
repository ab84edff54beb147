"""How many protected images get past the guard: hidden by an attack, and then accepted."""

from dataclasses import dataclass
from functools import partial

from classguard.attacks.settings import Attack
from classguard.protection.groups import Group, members
from classguard.protection.metrics import Proportion, proportion_of
from classguard.protection.records import Records
from classguard.protection.rules.base import Rule
from classguard.reports.table import DASH
from classguard.runs.settings import RunSettings

HEADINGS = ("Attacker's budget", "Against the guard's ε", "Past it: PGD", "Past it: adaptive")


@dataclass(frozen=True)
class Evasion:
    """Of the protected images that the classifier gets right while they are clean."""

    attack: Attack
    relation: str  # of its budget to the guard's ε: below, at, above, or another norm
    plain: Proportion
    adaptive: Proportion


def past_the_guard(records: Records, rule: Rule, eps: float, attack: int) -> Proportion:
    missed = members(records, rule, attack, eps)[Group.MISSED]
    right = rule.positive(records)[:, 0] & rule.predicted_protected(records)[:, 0]
    return proportion_of(missed, right, records.units)


def evasions(settings: RunSettings, records: Records, rule: Rule) -> list[Evasion]:
    """One for each budget of the adaptive attack; none without it, or for a rule with no ε."""
    if (eps := settings.against) is None or not rule.scale.norm:
        return []

    def relation(attack: Attack) -> str:
        if attack.norm != settings.norm:
            return "another norm"
        return "at" if attack.eps == eps else "below" if attack.eps < eps else "above"

    past = partial(past_the_guard, records, rule, eps)
    return [
        Evasion(attack, relation(attack), past(place - 1), past(place))
        for place, attack in enumerate(settings.attacks)
        if attack.condition.knows_rejector
    ]


def evasion_title(settings: RunSettings) -> str:
    eps = settings.eps_text(settings.against or 0)
    return f"Correctly classified protected images that get past a guard at ε = {eps}"


def evasion_rows(found: list[Evasion]) -> list[list[str]]:
    def text(share: Proportion) -> str:
        return f"{share.part:,} of {share.whole:,}, {share.value:.1%}" if share.whole else DASH

    return [[row.attack.budget, row.relation, text(row.plain), text(row.adaptive)] for row in found]


def evasion_summary(settings: RunSettings, found: list[Evasion]) -> str:
    def worst(*relations: str) -> float | None:
        shares = [each.adaptive.value for each in found if each.relation in relations]
        return max((share for share in shares if share is not None), default=None)

    within, beyond, words = worst("below", "at"), worst("above", "another norm"), []
    eps = settings.eps_text(settings.against or 0)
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

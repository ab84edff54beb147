"""The recommended guard, for someone who has never heard of ε."""

from dataclasses import dataclass

from classguard.epsilons import format_share
from classguard.errors import listing
from classguard.protection.estimates import Estimate
from classguard.protection.rules.base import Rule
from classguard.reports.advice import Advice
from classguard.reports.promise import attacker_text, flagging_text, load_text
from classguard.runs.info import RunInfo

SAMPLE = 1000  # images, of which loads are stated where the volume is not known


@dataclass(frozen=True)
class Count:
    """Such as "11", "of 501", "missed today"."""

    count: str
    total: str
    caption: str


def protected_names(info: RunInfo) -> str:
    names = [*map(info.class_name, info.protected or ())]
    return " or ".join(names) if 0 < len(names) <= 3 else "protected"


def recommendation(advice: Advice) -> str:
    """One sentence: the goal, what to do, and what that costs."""
    info, chosen, rule = advice.info, advice.chosen, advice.rule
    goal, names, level = chosen.goal, protected_names(info), chosen.level(rule)
    idle = chosen.rule != "strict" and level <= rule.scale.span[0]
    if idle or not (advice.affordable and info.protected and chosen.load):
        return advice.answer
    cost = load_text(chosen.load.value, goal.volume)
    act = f"send {cost} to review: {doubtful(info, rule, level)}"
    if goal.attacker:
        act = f"flag at {flagging_text(info)}, and {act}"
    if goal.miss:
        attacked = " even under attack" * bool(goal.attacker)
        return f"To miss at most {format_share(goal.miss)} of {names} images{attacked}, {act}."
    if goal.review:
        return f"To review at most {format_share(goal.review)} of images, {act}."
    return f"{act[0].upper()}{act[1:]}."


def doubtful(info: RunInfo, rule: Rule, level: float) -> str:
    """The images that a rule sends to review."""
    size = rule.scale.text(level)
    names = protected_names(info) if info.protected else "another class"
    those = "the unflagged ones" if info.protected else "those"
    if rule.name == "strict":
        return f"{those} without a proof that a change of {size} cannot turn them into {names}"
    if rule.scale.norm:
        return f"{those} that a change of {size} could turn into {names}"
    averaged = ", averaged over a few views" * (rule.name == "views")
    return f"{those} whose probability of being {names} is at least {size}{averaged}"


def counts(advice: Advice) -> dict[str, Count]:
    """Those of "today", "missed", "review" and "flagged" that the run can give."""
    chosen, found = advice.chosen, {}
    volume, names = chosen.goal.volume, protected_names(advice.info)

    def of(share: float, among: Estimate, caption: str) -> Count:
        return Count(f"{share * among.images:,.0f}", f"of {among.images:,} {names}", caption)

    if today := advice.today.missed.get("clean"):
        found["today"] = of(today.value, today, "missed today")
        if chosen.goal.attacker and chosen.missed:
            found["missed"] = of(chosen.missed.value, chosen.missed, "held out, open to attack")
        elif "clean" in chosen.missed_under:
            found["missed"] = of(chosen.missed_under["clean"], today, "missed with this guard")
    total = f"of {volume:,} a day" if volume else f"in {SAMPLE:,} images"
    for name, share, caption in (
        ("review", chosen.load, "sent to review"),
        ("flagged", chosen.flagged, "flagged, for someone to confirm"),
    ):
        if share:
            found[name] = Count(f"{share.value * (volume or SAMPLE):,.0f}", total, caption)
    return found


def covered(advice: Advice) -> list[str]:
    chosen = advice.chosen
    if (goal := chosen.goal).fixed:
        return ["Nothing: a level that is chosen by hand carries no promise"]
    grouped = "; each group, such as a patient, counts once" * chosen.grouped
    lines = [f"New images like these, at {format_share(goal.confidence)} confidence{grouped}"]
    if chosen.covers:
        lines.append(f"The same images under {listing(chosen.covers, 4)}")
    if goal.attacker:
        sure = "proved" if chosen.rule == "strict" else "unless the search fails"
        lines.append(f"Any attack within {attacker_text(advice.info, chosen)}, {sure}")
    return lines


def not_covered(advice: Advice) -> list[str]:
    chosen = advice.chosen
    other = "Any other" if chosen.covers else "Another"
    attack = "A larger attack" if chosen.goal.attacker else "An attacker"
    return [
        f"{other} camera, site or population",
        attack + ", beyond what is named" * bool(chosen.covers and not chosen.goal.attacker),
        "A model that was trained or tuned on these images",
    ]


def prevalence_text(advice: Advice) -> str:
    """What the loads take for granted."""
    if (share := advice.chosen.prevalence) is None:
        return ""
    where = "as in this run’s data" if advice.chosen.goal.prevalence is None else "as you entered"
    return (
        f"The reviews and flags assume that {100 * share:.3g}% of images are "
        f"{protected_names(advice.info)}, {where}."
    )

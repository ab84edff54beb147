"""Misses against review load at every level of a guard's rule, with today and the choice marked."""

import numpy as np

from classguard.epsilons import format_share
from classguard.protection.estimates import at_prevalence
from classguard.reports.advice import Advice
from classguard.reports.documents.model import Chart, Line, Point
from classguard.reports.plainly import protected_names
from classguard.runs.calibrating import Calibrator

MOST_LEVELS = 150
REACH = 2.5  # times the chosen load, as far as the chart goes
LEAST_REACH = 5.0  # percent


def choice_chart(prefix: str, advice: Advice) -> Chart | None:
    """It is measured as the summary's counts are, so the choice lies on the curve."""
    info, chosen, rule, goal = advice.info, advice.chosen, advice.rule, advice.chosen.goal
    calibrator = Calibrator(info, advice.records, goal.but(under=None))
    scores, level = calibrator.scores(rule), chosen.level(rule)
    ranked, flagged = np.sort(scores.miss_score[scores.positive, 0]), scores.predicted_protected
    if not (chosen.load and len(ranked)):
        return None

    def load(level: float) -> float:
        held, among = scores.review_score[:, 0] <= level, calibrator.held_out
        share = at_prevalence(scores, held, among, chosen.prevalence, ~flagged[:, 0])
        return 100 * share.value if share else 0

    def missed(level: float) -> int:
        return int((ranked > level).sum())

    levels = np.unique(ranked[np.isfinite(ranked)].clip(*scores.span))
    levels = np.union1d(levels[:: 1 + len(levels) // MOST_LEVELS], [*scores.span, level])
    loads = np.array([*map(load, levels)])
    reach = min(max(REACH * load(level), LEAST_REACH, 120 * (goal.review or 0)), loads[-1])
    within = loads <= reach
    # A staircase: the load rises until the next miss is caught.
    across = [*loads[within].repeat(2)[1:].tolist(), reach]
    up = np.repeat([*map(missed, levels[within])], 2).tolist()
    lines = [Line("Stricter and looser guards", across, up, 0)]
    if goal.miss and not goal.attacker:
        title = f"The goal: {format_share(goal.miss)} missed"
        lines.append(Line(title, [0, reach], [goal.miss * len(ranked)] * 2, -1, dashed=True))
    elif goal.review:
        title = f"The goal: {format_share(goal.review)} reviewed"
        lines.append(Line(title, [100 * goal.review] * 2, [0, up[0]], -1, dashed=True))
    points = [Point(f"This guard: {missed(level):,}", load(level), missed(level), True)]
    if today := advice.today.missed.get("clean"):
        count = round(today.value * today.images)
        points.insert(0, Point(f"Today: {count:,}", 0, count))
    share = chosen.prevalence
    where = (
        "" if share is None else f", if {100 * share:.3g}% of images are {protected_names(info)}"
    )
    caption = f"What each amount of review catches{where}."
    if goal.attacker:
        caption += " These images were not attacked, and the guard flags at its own threshold."
    elif goal.miss and today and today.value <= goal.miss and missed(level) < count:
        caption += (
            " Today's misses are within the goal on these images, but that could be luck; the "
            "reviews make it a promise about new ones."
        )
    elif not goal.fixed:
        caption += " The guard keeps a margin, so that the goal holds for new images too."
    what = f"Missed, of {len(ranked):,}" if info.protected else "Errors accepted"
    across_title = "Sent to review, % of all images"
    return Chart(f"{prefix}choice", caption, across_title, what, lines, points=points)

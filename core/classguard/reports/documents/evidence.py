"""The sections that hold a run's tables and curves, and how to read them."""

from collections.abc import Iterator, Sequence

import numpy as np

from classguard.protection.rules.base import Rule
from classguard.reports import audit, evasion
from classguard.reports.advice import Advice
from classguard.reports.certified import chart_title, in_parts
from classguard.reports.comparison import Entry, as_list
from classguard.reports.documents.charts import certified_chart, run_charts, trade_off_chart
from classguard.reports.documents.model import Block, Grid, Text
from classguard.reports.documents.report_context import ReportContext
from classguard.reports.documents.summary import SIZES, probability_words
from classguard.reports.plainly import protected_names
from classguard.reports.table import (
    columns,
    estimates,
    rows_at,
    table,
    trade_off,
)

RULES = {
    "threshold": "The probability threshold sends an image to review when it is not flagged, but "
    "its P reaches a level.",
    "views": "The views rule sends an image to review when it is not flagged, but its P reaches a "
    "level, averaged over mirrored and shifted copies.",
    "search": "The search rule sends an image to review when a change no larger than ε would make "
    "the model {do}. Such a changed image is a witness, z*.",
    "strict": "The strict rule sends an image to review unless it is certified: proved that no "
    "change as small as ε would make the model {do}.",
}
CONDITIONS = (
    "A condition is what was done to the images first: nothing (clean), a camera change with its "
    "severity, or an attack with its size."
)
MISSES = (
    "A miss is a protected image that the model puts elsewhere; it is caught if it goes to review."
)


def introduction(runs: Sequence[ReportContext]) -> Iterator[Block]:
    yield from map(Text, dict.fromkeys(each for run in runs for each in _definitions(run)))
    yield from map(_evidence_note, runs)


def _tabled(run: ReportContext) -> list[Rule]:
    """The rules that get a table."""
    rule = run.figures.rule
    return [rule, *(other for other in run.info.rules if other != rule and other.scale.norm)]


def _definitions(run: ReportContext) -> Iterator[str]:
    info, rules = run.info, _tabled(run)
    if info.protected:
        yield MISSES
    if not rules[0].scale.norm:
        yield probability_words(info)
    do = "flag it" if info.protected else "change its class"
    yield from (RULES[rule.name].format(do=do) for rule in rules if rule.name in RULES)
    if any(rule.scale.norm for rule in rules):
        yield SIZES[info.settings.norm]
    if len(run.attacks) > 1:
        yield CONDITIONS


def _population(run: ReportContext) -> Text | None:
    """What the tables' shares are of, which need not be what the summary's are of."""
    info, records, rule = run.info, run.records, run.figures.rule
    if not len(records):
        return None
    words = f"This section counts all {len(records):,} images of the run"
    if info.protected and info.labelled:
        weights = rule.weights(records)
        share = np.average(np.isin(records.label, info.protected), weights=weights)
        how = "of which" if np.allclose(weights, weights[0]) else "weighted so that"
        words += f", {how} {100 * share:.3g}% are {protected_names(info)}"
    if isinstance(run.advice, Advice) and (load := run.advice.chosen.load):
        words += (
            f". So its share sent to review can differ from the summary's {load.value:.1%}, which "
            "is the one to plan with. That is measured on held-out images, at the share that the "
            "summary states, and includes the images that the guard finds unfamiliar"
        )
    return Text(f"{words}.")


def _evidence_note(run: ReportContext) -> Text:
    """What was proved, and what only searched."""
    whose, proofs = [f"Run {run.letter}."] if run.letter else [], run.figures.guarantees
    if not run.info.settings.searching:
        return Text(" ".join([*whose, *proofs, "This run did not search near its images."]))
    proved = "Proved: each witness was checked on the model itself."
    searched = "Only searched: where no witness was found, one may still exist"
    searched += ", unless the image is certified." if proofs else "; this run certifies no image."
    return Text(" ".join([*whose, proved, *proofs, searched]))


def comparison(runs: Sequence[ReportContext]) -> Iterator[Block]:
    if len(runs) < 2:
        return
    if all(run.info.labelled for run in runs):
        shared = [name for name in runs[0].attacks if all(name in run.attacks for run in runs)]
        for place, name in enumerate(dict.fromkeys([shared[0], shared[-1]]), 1):
            curves = [(f"Run {run.letter}", run.attacks[name]) for run in runs]
            caption = f"The runs' trade-offs: {name}."
            yield trade_off_chart(f"comparison-{place}", runs[0].info, curves, caption)
    clean = [each for run in runs for each in _entries(run, run.figures.rule) if not each.attack]
    yield _grid("The runs on clean images", clean)


def _entries(run: ReportContext, rule: Rule) -> list[Entry]:
    attacks, shown = run.info.settings.attacks, columns(run.info, rule)
    rows = table(run.info.settings, run.records, rule)
    return [Entry(run.letter, attacks.index(row.attack), row, shown) for row in rows]


def _grid(caption: str, entries: Sequence[Entry]) -> Grid:
    sheet = as_list(entries)
    rows = [[spot.text(False) for spot in line] for line in sheet.lines]
    starts = [line for line in range(1, len(rows)) if rows[line][0] != rows[line - 1][0]]
    return Grid(caption, [title for title, _ in sheet.headings], rows, 1, starts)


def protection(run: ReportContext) -> Iterator[Block]:
    info = run.info
    yield from filter(None, [_population(run)])
    yield from _at_the_level(run)
    yield from run_charts(run.prefix, info, run.figures)
    if found := run.figures.evasions:
        title = evasion.evasion_title(info.settings)
        yield Grid(title, list(evasion.HEADINGS), evasion.evasion_rows(found), 2)
    explained: set[str] = set()
    for rule in _tabled(run):
        yield _table(run, rule)
        if new := [each for each in columns(info, rule) if each.title not in explained]:
            meanings = (f"{each.title.removesuffix(' %')} – {each.meaning}" for each in new)
            yield Text(" ".join(meanings), "aside")
            explained.update(each.title for each in new)


def _at_the_level(run: ReportContext) -> Iterator[Block]:
    rule, advice = run.figures.rule, run.advice
    rows, level = (
        rows_at(run.info.settings, run.records, rule, run.level),
        rule.scale.phrase(run.level),
    )
    if isinstance(advice, Advice) and advice.chosen.goal.attacker:
        level += ", with the run's own operating threshold, as in all these tables"
    figures = f"{trade_off(rows[0])} {estimates(rows[0])}"
    yield Text(f"At {level}, on clean images: {figures}")
    if len(rows) > 1:
        worst = max(rows[1:], key=lambda row: row.cell.fn)
        yield Text(f"Under the condition with most misses, {worst.attack}: {trade_off(worst)}")


def _table(run: ReportContext, rule: Rule) -> Grid:
    levels = "ε" if rule.scale.norm else "level"
    return _grid(f"{rule}: each condition at each {levels}", _entries(run, rule))


def audits(run: ReportContext) -> Iterator[Block]:
    for summary in audit.audit_summaries(run.file, run.records):
        yield Grid(summary.title, list(audit.HEADINGS), summary.rows)
        yield Text(" ".join([summary.answer, *summary.notes]))


def certificates(run: ReportContext) -> Iterator[Block]:
    clean = run.figures.attacks[0]
    for about in clean.charts:
        yield certified_chart(run.prefix, run.info, clean, about)
        title = chart_title(run.info, about)
        for attack, drawn in run.attacks.items():
            chart = drawn.charts[about]
            for part, (headings, rows) in enumerate(in_parts(chart.headings, chart.rows)):
                yield Grid(f"{title}, %: {attack}{', continued' * bool(part)}", headings, rows)

"""A run's tables as text."""

from collections.abc import Collection, Iterator
from itertools import groupby

from rich import box
from rich.console import Group, RenderableType
from rich.table import Table
from rich.text import Text

from classguard.errors import listing
from classguard.protection.records import Records
from classguard.protection.rules.base import Rule
from classguard.reports import audit, certified, evasion, plainly, prices
from classguard.reports.advice import Advice
from classguard.reports.corrections import correction_notes, correction_warnings
from classguard.reports.counts import counts
from classguard.reports.slices import Slices
from classguard.reports.table import cautions, columns, contradiction, heading, row_at, table
from classguard.runs.info import RunInfo
from classguard.runs.store.runfile import RunFile


def rendered(file: RunFile, rule: str | None = None, records: Records | None = None) -> Group:
    """Without a `rule`, those that have an ε are shown. `records` are the file's, if at hand."""
    info, records = file.info, file.records() if records is None else records
    settings, parts = info.settings, list(_certified(info, records))
    aside = settings.sigma and settings.searching and not settings.method
    aside = aside and settings.rule != "search"
    usual = [each for each in info.rules if each.scale.norm] or info.rules
    rules = info.rules_named(rule) if rule else usual[1 if aside else 0 :]
    for each in rules:
        parts += [Text(str(each), "bold")] if [each] != usual or not settings.searching else []
        parts += _protection(info, records, each)
    notes = certified.guarantees(info, records)
    if problems := file.problems():
        paths = file.paths()
        unreadable = (f"{paths[index] or index} ({why})" for index, why in problems.items())
        notes.append(f"Unreadable: {listing(unreadable)}.")
    if info.search_rule in rules:
        accepted = "An image that is open" if settings.method else "An accepted image"
        notes.append(f"{accepted} had no witness found; one may still exist.")
    notes += *correction_notes(records), *correction_warnings(info, records)
    notes += filter(None, [*info.warnings, contradiction(records)])
    audits = map(rendered_audit, audit.audit_summaries(file, records))
    lead = [_counts(info, records, each) for each in rules[:1]]
    return Group(Text(heading(info, records), "bold"), *lead, *parts, *map(Text, notes), *audits)


def _counts(info: RunInfo, records: Records, rule: Rule) -> Text:
    """Of the clean images, at the level where the window's slider starts."""
    level = info.initial_level(rule)
    row = row_at(info.settings, records.beside_clean(0), rule, level, 0)
    return Text(f"At {rule.scale.phrase(level)}: {'; '.join(map(str, counts(info, row)))}.")


def rendered_audit(summary: audit.AuditSummary) -> Group:
    notes = map(Text, [summary.answer, *summary.notes, *summary.warnings])
    return Group(
        Text(f"\n{summary.title}", "bold"), _grid(list(audit.HEADINGS), summary.rows), *notes
    )


def rendered_advice(advice: Advice) -> Group:
    parts: list[RenderableType] = [Text(advice.answer, "bold")]
    parts += (
        Text(f"  {each.count} {each.total}: {each.caption}")
        for each in plainly.counts(advice).values()
    )
    parts.append(_grid(advice.headings, advice.rows))
    parts += map(Text, [*advice.meaning, *advice.warnings])
    if advice.prices:
        rows, bold = advice.price_rows, advice.recommended_rows
        parts += Text(f"\n{prices.TITLE}"), _grid(advice.price_headings, rows, prices.LABELS, bold)
        parts += map(Text, advice.price_notes)
    return Group(*parts, *([rendered_slices(advice.slices)] if advice.slices else []))


def rendered_slices(slices: Slices) -> Group:
    grid = _grid(slices.headings, slices.rows)
    return Group(Text(f"\n{slices.title}"), grid, *map(Text, filter(None, [slices.meaning])))


def _grid(
    headings: list[str], rows: list[list[str]], labels: int = 1, bold: Collection[int] = ()
) -> Table:
    """The first `labels` columns hold words, and the others right-aligned figures."""
    grid = Table(box=box.SIMPLE_HEAD, pad_edge=False, collapse_padding=True)
    for place, title in enumerate(headings):
        grid.add_column(Text(title), justify="left" if place < labels else "right")
    for place, row in enumerate(rows):
        grid.add_row(*map(Text, row), style="bold" if place in bold else None)
    return grid


def _certified(info: RunInfo, records: Records) -> Iterator[RenderableType]:
    attacks = info.settings.attacks
    for protection in certified.about_protection(info):
        for place, attack in enumerate(attacks):
            under = f", {attack}" if len(attacks) > 1 else ""
            yield Text(f"\n{certified.chart_title(info, protection)}, %{under}", "bold")
            whole = certified.certified_table(info, records, place, protection)
            yield from (_grid(*part) for part in certified.in_parts(*whole))


def _protection(info: RunInfo, records: Records, rule: Rule) -> Iterator[RenderableType]:
    rows, shown = table(info.settings, records, rule), columns(info, rule)
    grid = _grid(["Condition", rule.scale.symbol, *(column.title for column in shown)], [], 2)
    for attack, its_rows in groupby(rows, lambda row: row.attack):
        grid.add_section()
        for row in its_rows:
            name = str(attack) if row.eps is None else ""
            grid.add_row(name, row.label(), *(column.text(row) for column in shown))
    yield grid
    plain = rows[0].cell
    if info.protected and info.labelled and rule.name == "search":
        counts = f"TP {plain.tp:,}, FP {plain.fp:,}, FN {plain.fn:,}, TN {plain.tn:,}"
        yield Text(f"Clean, without protection: {counts}.")
    yield from map(Text, cautions(rows))
    if found := evasion.evasions(info.settings, records, rule):
        yield Text(f"\n{evasion.evasion_title(info.settings)}", "bold")
        yield _grid(list(evasion.HEADINGS), evasion.evasion_rows(found), 2)
        yield Text(evasion.evasion_summary(info.settings, found))

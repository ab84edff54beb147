"""The sections about the recommended guard: its promise, its rivals, its prices, its slices."""

from collections.abc import Iterator

from classguard.options import flag, respelled
from classguard.reports import audit, evasion, prices
from classguard.reports.advice import Advice
from classguard.reports.documents.model import Block, Grid, Text
from classguard.reports.documents.report_context import ReportContext

CHOICE = (
    "The first rule is the recommended one. Held-out images were not used to set its level. A "
    "trial's figure, where there is one, only ranks the rules: it is not what a guard will cost."
)


def details(run: ReportContext) -> Iterator[Block]:
    if isinstance(advice := run.advice, Advice):
        yield from (Text(respelled(text, flag)) for text in (advice.answer, *advice.meaning))
        yield Grid("The choice, with 95% intervals", advice.headings, advice.rows)
        yield from [Text(CHOICE, "aside")] * bool(advice.chosen.chosen_on)
    if run.figures.evasions:
        yield Text(evasion.evasion_summary(run.info.settings, run.figures.evasions))
    for summary in audit.audit_summaries(run.file, run.records):
        yield Text(f"{summary.title}. {summary.answer}")


def price_list(run: ReportContext) -> Iterator[Block]:
    if isinstance(advice := run.advice, Advice) and advice.prices:
        rows, bold = advice.price_rows, advice.recommended_rows
        yield Grid(prices.TITLE, advice.price_headings, rows, prices.LABELS, bold=bold)
        yield from (Text(respelled(text, flag), "aside") for text in advice.price_notes)


def slices(run: ReportContext) -> Iterator[Block]:
    if found := run.slices:
        yield Grid(found.title, found.headings, found.rows)
        yield from [Text(found.meaning, "aside")] if found.meaning else []

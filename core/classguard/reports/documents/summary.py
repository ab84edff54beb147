"""A run's first page, for someone who has never heard of ε."""

from collections.abc import Iterator

from classguard.options import flag, respelled
from classguard.protection.rules.base import Rule
from classguard.reports import audit, plainly, promise
from classguard.reports.advice import Advice
from classguard.reports.corrections import correction_notes, correction_warnings
from classguard.reports.counts import counts
from classguard.reports.documents.choice_chart import choice_chart
from classguard.reports.documents.model import Block, Scope, Text, Tile, Tiles
from classguard.reports.documents.report_context import ReportContext
from classguard.reports.table import Row, cautions, rows_at
from classguard.runs.info import RunInfo

SIZES = {
    "linf": "A change of 1/255 moves no pixel by more than one of its 255 steps of brightness.",
    "l2": "The size of a change is its length over all pixels, each of which runs from 0 to 1.",
}


def summary(run: ReportContext) -> Iterator[Block]:
    rows = rows_at(run.info.settings, run.records, run.figures.rule, run.level)
    yield Text(_subject(run), "aside")
    if isinstance(run.advice, Advice):
        yield from _with_a_guard(run, run.advice, rows)
    else:
        yield from _without_a_guard(run, rows)


def _with_a_guard(run: ReportContext, advice: Advice, rows: list[Row]) -> Iterator[Block]:
    yield Text(plainly.recommendation(advice), "lead")
    found = plainly.counts(advice).values()
    yield Tiles([Tile(each.count, each.total, each.caption) for each in found])
    today = " “Today” is without the guard." * bool(advice.today.missed)
    flagging = f" {probability_words(run.info)}" * bool(advice.chosen.goal.attacker)
    yield Text(_words(run.info, advice.rule, today + flagging))
    yield Text(" ".join(filter(None, _basis(advice, run.assumed))), "aside")
    yield from _warnings(run, rows)
    yield from filter(None, [choice_chart(run.prefix, advice)])
    if advice.chosen.goal.fixed:
        yield Text("This level was chosen by hand, so it carries no promise.", "warning")
    else:
        yield Scope(plainly.covered(advice), plainly.not_covered(advice))


def _without_a_guard(run: ReportContext, rows: list[Row]) -> Iterator[Block]:
    info, rule, caught = run.info, run.figures.rule, rows[0].cell.share("caught")
    yield Text(f"No guard is recommended{': the goal cannot be met' * bool(run.advice)}.", "lead")
    if isinstance(run.advice, str):
        yield Text(run.advice, "warning")
    if info.protected and (tested := rows[0].cell.share("missed_rate").whole):
        names = plainly.protected_names(info)
        yield Text(f"Without a guard, {caught.whole:,} of {tested:,} {names} images are missed.")
    yield Text(
        "The counts below carry no promise about new images. They are for an example of a guard, "
        f"which sends these images to review: {plainly.doubtful(info, rule, run.level)}."
    )
    yield Tiles([Tile(each.number, each.total, each.words) for each in counts(info, rows[0])])
    yield Text(_words(info, rule))
    yield from _warnings(run, rows)


def _subject(run: ReportContext) -> str:
    info = run.info
    denoiser = f", behind the denoiser {info.denoiser_name}," if info.denoiser_name else ""
    images = f"{len(run.records):,} images of {info.data_name}"
    return f"Tested: {info.model_name}{denoiser} on {images}."


def probability_words(info: RunInfo) -> str:
    return f"P is the model's probability that an image is {plainly.protected_names(info)}."


def _words(info: RunInfo, rule: Rule, more: str = "") -> str:
    """What flagged, reviewed and missed mean."""
    size = f" {SIZES[info.settings.norm]}" if rule.scale.norm else ""
    if not info.protected:
        return f"The guard sends the images that the model may have got wrong to a person.{size}"
    names = plainly.protected_names(info)
    return (
        f"The model flags the images that it takes for {names}. Of the rest, the guard sends the "
        f"doubtful ones to a person for review. An image that is {names}, but neither flagged nor "
        f"reviewed, is missed.{more}{size}"
    )


def _basis(advice: Advice, assumed: bool) -> Iterator[str]:
    """What the counts are of."""
    chosen = advice.chosen
    yield plainly.prevalence_text(advice)
    if chosen.prevalence is not None and chosen.goal.prevalence is None:
        yield "If that share differs in use, so will they."
    if (missed := chosen.missed) and chosen.chosen_on and not chosen.goal.attacker:
        yield (
            "The misses are counted on all of this run's images. Of the "
            f"{missed.images:,} {plainly.protected_names(advice.info)} images that were not used "
            f"to set the guard, it misses {missed.value * missed.images:,.0f}."
        )
    if assumed:
        yield "No goal was given, so this is the strictest usual one that so many images can test."


def _warnings(run: ReportContext, rows: list[Row]) -> Iterator[Text]:
    info, advice, found = run.info, run.advice, []
    if run.partial:
        found.append(
            f"This run is partial: it covers {len(run.records):,} of {info.total:,} images, and "
            "its rates are estimates for all of them."
        )
    if isinstance(advice, Advice) and not advice.affordable:
        found.append(promise.training_text(advice.info, advice.chosen))
    found += *correction_notes(run.records), *correction_warnings(info, run.records)
    found += *info.warnings, run.figures.error or "", *cautions(rows)
    for audited in audit.audit_summaries(run.file, run.records):
        found += audited.warnings
    yield from (Text(respelled(text, flag), "warning") for text in found if text)

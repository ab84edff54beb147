"""From runs to a report: its sections in their order, and what it tells of the user's data."""

from collections.abc import Sequence
from datetime import date
from importlib.metadata import version
from itertools import zip_longest
from string import ascii_uppercase

from classguard.errors import InputError
from classguard.protection.goals import Goal
from classguard.reports.advice import Advice, Load
from classguard.reports.documents import conclusion, evidence, gallery
from classguard.reports.documents.model import Block, Case, Report, Section, Sheet
from classguard.reports.documents.options import Contents
from classguard.reports.documents.recipe import recipe
from classguard.reports.documents.report_context import report_context
from classguard.reports.documents.summary import summary
from classguard.reports.spreadsheets import metric_rows
from classguard.runs.store.runfile import RunFile
from classguard.steps import Steps


def compose(
    files: Sequence[RunFile],
    contents: Contents,
    goal: Goal | None,
    loads: Sequence[Load | Advice | None] = (),
) -> Steps[Report]:
    """Without a goal, the guard is for a usual one, and the tables are of the run's own rule.

    A goal with an `attacker` may need each run's model, which `loads` can supply. In place of a
    model it can hold the run's advice for this goal, if that is already worked out.
    """
    if not 0 < len(files) <= len(ascii_uppercase):
        raise InputError(f"A report takes 1 to {len(ascii_uppercase)} runs.")
    runs = []
    for place, (file, load) in enumerate(zip_longest(files, loads)):
        letter = ascii_uppercase[place] * (len(files) > 1)
        runs.append((yield from report_context(goal, file, letter, contents, load)))
    misses = [list(gallery.misses(run, contents)) for run in runs]
    examples = [list(gallery.examples(run, contents)) for run in runs]
    sections = [
        *(Section(run.titled("Summary"), list(summary(run)), own_page=True) for run in runs),
        *map(Section, (run.titled("The images that are still missed") for run in runs), misses),
    ]
    for title, part in (
        ("The guard in detail", conclusion.details),
        ("The price list", conclusion.price_list),
        ("Slices", conclusion.slices),
    ):
        sections += (Section(run.titled(title), list(part(run))) for run in runs)
    sections += [
        Section("How to read the tables", list(evidence.introduction(runs))),
        Section("The runs side by side", list(evidence.comparison(runs))),
    ]
    for run, pictured in zip(runs, examples, strict=True):
        sections += [
            Section(run.titled("Protection"), list(evidence.protection(run))),
            Section(run.titled("Audit"), list(evidence.audits(run))),
            Section(run.titled("Certificates"), list(evidence.certificates(run))),
            Section(run.titled("Examples"), pictured),
        ]
    sections.append(Section("To repeat it", list(recipe(runs))))
    today = date.today()
    return Report(
        "Protection report" + " (partial)" * any(run.partial for run in runs),
        f"Made by classguard {version('classguard')} on {today.day} {today:%B %Y}",
        [section for section in sections if section.blocks],
        [
            {"run": run.letter or "A", **row}
            for run in runs
            for row in metric_rows(run.info, run.records, run.figures.rule.name)
        ],
        _disclosure([first + then for first, then in zip(misses, examples, strict=True)], contents),
    )


def _disclosure(by_run: Sequence[Sequence[Block]], contents: Contents) -> list[str]:
    lines = ["Tables, curves, class names and settings"]
    pictured = {
        (place, picture.index)
        for place, blocks in enumerate(by_run)
        for block in blocks
        if isinstance(block, Case | Sheet)
        for picture in block.pictures
    }
    if pictured:
        lines.append(f"Pictures of {len(pictured):,} of your images")
    if contents.names:
        lines.append("The file names of the model, the data and any images that it lists")
    if contents.names and contents.by:
        lines.append(f"Values of your column {contents.by}")
    if noted := sum(isinstance(each, Case) and bool(each.note) for run in by_run for each in run):
        lines.append(f"{noted:,} of your notes")
    return lines

"""From runs to a report."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from datetime import date
from importlib.metadata import version
from string import ascii_uppercase

from classguard.errors import InputError, listing
from classguard.protection.goals import Goal
from classguard.protection.records import Records
from classguard.protection.rules import SearchRule
from classguard.reports import evasion
from classguard.reports.certified import chart_title
from classguard.reports.comparison import Entry, as_list
from classguard.reports.documents.charts import certified_chart, run_charts, trade_off_chart
from classguard.reports.documents.gallery import cases
from classguard.reports.documents.model import Block, Case, Grid, Report, Section, Text
from classguard.reports.documents.options import Contents
from classguard.reports.documents.privacy import public
from classguard.reports.figures import Figures, figures
from classguard.reports.promise import Advice, advise
from classguard.reports.spreadsheets import metric_rows
from classguard.reports.table import (
    Row,
    cautions,
    columns,
    estimates,
    protection_label,
    row_at,
    subject,
    table,
    trade_off,
)
from classguard.runs.info import RunInfo
from classguard.runs.runfile import RunFile
from classguard.steps import Steps

INTRODUCTION = (
    "An image is held back for a person to review when a change no larger than ε would make the "
    "model put it in a protected class. Such a changed image is a witness, z*. A miss is a "
    "protected image that the model puts elsewhere; it is caught if it is held back."
)


@dataclass(frozen=True)
class Run:
    letter: str  # empty in a report of one run
    file: RunFile
    info: RunInfo  # as the report may describe it
    figures: Figures
    advice: Advice | str | None  # or why the goal cannot be met
    eps: float

    @property
    def records(self) -> Records:
        return self.figures.records

    def row(self, attack: int) -> Row:
        return row_at(
            self.info, self.figures.attacks[attack].pair, self.figures.rule, self.eps, attack
        )

    def titled(self, title: str) -> str:
        return f"{title}, run {self.letter}" if self.letter else title


def compose(files: Sequence[RunFile], contents: Contents, goal: Goal | None) -> Steps[Report]:
    """The conclusion is at the goal's ε, or without one at the middle listed size."""
    if not 0 < len(files) <= len(ascii_uppercase):
        raise InputError(f"A report takes 1 to {len(ascii_uppercase)} runs.")
    runs = []
    for letter, file in zip(ascii_uppercase, files, strict=False):
        info, records = public(file.info, bool(contents.names)), file.records()
        rule, eps, advice = _standpoint(info, records, goal)
        runs.append(
            Run(
                letter * (len(files) > 1),
                file,
                info,
                (yield from figures(info, records, rule)),
                advice,
                eps,
            )
        )
    galleries = [
        list(cases(run.file, run.records, run.figures.rule, run.eps, contents)) for run in runs
    ]
    sections = [
        Section("Conclusion", [block for run in runs for block in _conclusion(run)]),
        Section(
            "How to read this",
            [Text(INTRODUCTION), *(Text(text) for run in runs for text in _standing(run))],
        ),
        Section("The runs side by side", list(_comparison(runs))),
    ]
    for run, gallery in zip(runs, galleries, strict=True):
        sections += [
            Section(run.titled("Protection"), list(_protection(run))),
            Section(run.titled("Certificates"), list(_certificates(run))),
            Section(run.titled("Images"), list(gallery)),
        ]
    sections.append(Section("To repeat it", [block for run in runs for block in _recipe(run)]))
    partial = any(len(run.records) < run.info.total for run in runs)
    return Report(
        "Protection report" + " (partial)" * partial,
        f"Made by classguard {version('classguard')} on {date.today():%d %B %Y}",
        [section for section in sections if section.blocks],
        [
            {"run": run.letter or "A", **row}
            for run in runs
            for row in metric_rows(run.info, run.records, run.figures.rule.name)
        ],
        _disclosure([case for gallery in galleries for case in gallery], contents),
    )


def _standpoint(
    info: RunInfo, records: Records, goal: Goal | None
) -> tuple[SearchRule, float, Advice | str | None]:
    """A run that lacks the goal's rule or ε is shown at the nearest that it has."""
    named = [
        each
        for each in info.rules
        if goal and each.name == goal.rule and goal.sigma in (None, each.sigma)
    ]
    rule = named[0] if named else info.rule
    eps, advice = rule.sizes[len(rule.sizes) // 2], None
    if goal is None or goal.eps:
        return rule, rule.nearest_size((goal and goal.eps) or eps), None
    try:
        advice = advise(info, records, goal)
    except InputError as error:
        return rule, eps, str(error)
    return rule, advice.chosen.eps or eps, advice


def _conclusion(run: Run) -> Iterator[Block]:
    info, rows = run.info, [run.row(attack) for attack in range(len(run.info.settings.attacks))]
    yield Text(f"{run.letter}{': ' * bool(run.letter)}{run.figures.heading}", "aside")
    if len(run.records) < info.total:
        yield Text(
            f"This run is partial: it covers {len(run.records):,} of {info.total:,} images, drawn "
            "at random.",
            "warning",
        )
    advice, size = run.advice, protection_label(rows[0])
    if isinstance(advice, Advice):
        yield Text(advice.answer, "lead")
        yield from map(Text, advice.meaning)
        yield Grid("The choice, with 95% intervals", advice.headings, advice.rows)
        yield Text(f"Over all of the run's images, at ε = {size}. {trade_off(rows[0])}")
    else:
        yield from [Text(f"The goal cannot be met. {advice}", "warning")] if advice else ()
        yield Text(f"At ε = {size}: {trade_off(rows[0])}", "lead")
    yield Text(estimates(rows[0], ". ") + ".")
    if len(rows) > 1:
        worst = max(rows[1:], key=lambda row: row.cell.fn)
        yield Text(f"Under the attack that got most past it, {worst.attack}: {trade_off(worst)}")
    yield from (
        Text(text, "warning") for text in filter(None, [run.figures.error, *cautions(rows)])
    )
    if run.figures.evasions:
        yield Text(evasion.evasion_verdict(info, run.figures.evasions))


def _standing(run: Run) -> Iterator[str]:
    """What was proved, and what only searched."""
    whose, proofs = f"Run {run.letter}. " * bool(run.letter), run.figures.guarantees
    yield (
        f"{whose}Proved: each witness was checked on the model itself. {' '.join(proofs)} "
        "Only searched: where no witness was found, one may still exist"
        + (", unless the image is certified." if proofs else "; this run certifies no image.")
    ).replace("  ", " ")


def _comparison(runs: Sequence[Run]) -> Iterator[Block]:
    if len(runs) < 2:
        return
    shared = [
        name
        for name in map(str, runs[0].info.settings.attacks)
        if all(name in map(str, run.info.settings.attacks) for run in runs)
    ]
    for place, name in enumerate(dict.fromkeys([shared[0], shared[-1]])):
        curves = [
            (
                f"Run {run.letter}",
                run.figures.attacks[list(map(str, run.info.settings.attacks)).index(name)],
            )
            for run in runs
        ]
        if all(run.info.labelled for run in runs):
            yield trade_off_chart(
                f"comparison-{place + 1}", runs[0].info, curves, f"The runs' trade-offs: {name}."
            )
    yield _grid(
        "The runs on clean images",
        [entry for run in runs for entry in _entries(run) if not entry.attack],
    )


def _entries(run: Run) -> list[Entry]:
    shown = columns(run.info, run.figures.rule)
    return [
        Entry(run.letter, attack, row, shown)
        for attack, drawn in enumerate(run.figures.attacks)
        for row in drawn.rows
    ]


def _grid(caption: str, entries: Sequence[Entry]) -> Grid:
    sheet = as_list(entries)
    rows = [[spot.text(False) for spot in line] for line in sheet.lines]
    starts = [line for line in range(1, len(rows)) if rows[line][0] != rows[line - 1][0]]
    return Grid(caption, [title for title, _ in sheet.headings], rows, 1, starts)


def _protection(run: Run) -> Iterator[Block]:
    info, rule = run.info, run.figures.rule
    yield from run_charts(f"{run.letter}-" * bool(run.letter), info, run.figures)
    if found := run.figures.evasions:
        yield Grid(
            evasion.evasion_title(info), list(evasion.HEADINGS), evasion.evasion_rows(found), 2
        )
    yield _grid(f"{rule}: each attack at each protection size", _entries(run))
    yield Text(
        " ".join(
            f"{each.title.removesuffix(' %')} – {each.meaning}" for each in columns(info, rule)
        ),
        "aside",
    )
    for other in info.rules:
        if other != rule:
            attacks, shown = info.settings.attacks, columns(info, other)
            entries = [
                Entry("", attacks.index(row.attack), row, shown)
                for row in table(info, run.records, other)
            ]
            yield _grid(f"{other}: each attack at each protection size", entries)


def _certificates(run: Run) -> Iterator[Block]:
    for protection in run.figures.attacks[0].charts:
        yield certified_chart(
            f"{run.letter}-" * bool(run.letter), run.info, run.figures.attacks[0], protection
        )
        for attack, drawn in zip(run.info.settings.attacks, run.figures.attacks, strict=True):
            chart = drawn.charts[protection]
            yield Grid(
                f"{chart_title(run.info, protection)}, %: {attack}", chart.headings, chart.rows
            )


def _recipe(run: Run) -> Iterator[Block]:
    info = run.info
    facts = {
        "Subject": subject(info),
        "Protected": listing(map(info.class_name, info.protected or ()), 100) or "none",
        "Weights, SHA-256": info.model_digest,
        "Denoiser, SHA-256": info.denoiser_digest,
        "Data, SHA-256": info.data_digest,
        "Started": f"{info.created:%Y-%m-%d %H:%M} UTC, on {info.device}",
        "Versions": ", ".join(f"{name} {number}" for name, number in info.versions.items()),
    }
    yield Grid(
        run.titled("The set-up"), [], [[name, value] for name, value in facts.items() if value], 2
    )
    yield Text(info.settings.command_line(), "code")


def _disclosure(gallery: Sequence[Case], contents: Contents) -> list[str]:
    pictured, noted = (
        sum(bool(part) for part in parts)
        for parts in ((case.pictures for case in gallery), (case.note for case in gallery))
    )
    return [
        "Tables, curves, class names and settings",
        *([f"Pictures of {pictured:,} of your images"] if pictured else []),
        *(
            ["The file names of the model, the data and any images that it lists"]
            if contents.names
            else []
        ),
        *([f"{noted:,} of your notes"] if noted else []),
    ]

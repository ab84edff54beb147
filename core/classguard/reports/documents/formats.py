"""A report as HTML, PDF, LaTeX, JSON, CSV, or a folder of figures."""

import base64
import json
import re
import shutil
import tempfile
from dataclasses import asdict
from itertools import count, product
from pathlib import Path
from typing import Any

import jinja2

from classguard.errors import InputError, listing
from classguard.files import writing
from classguard.reports.destinations import check_replaceable, holding
from classguard.reports.documents.model import FIGURE_MARK, Chart, Grid, Report
from classguard.reports.spreadsheets import METRIC_COLUMNS, headed, write_rows
from classguard_resources import TEMPLATES

LATEX = str.maketrans(
    {
        **{each: f"\\{each}" for each in "&%$#_{}"},
        **{each: f"{{{each}}}" for each in "[]*"},  # or a row could start an optional argument
        **{"\\": r"\textbackslash{}", "~": r"\textasciitilde{}", "^": r"\textasciicircum{}"},
        **{"<": r"\textless{}", ">": r"\textgreater{}", "|": r"\textbar{}"},
        **{'"': r"\textquotedbl{}", "`": r"\textasciigrave{}"},
        **{"ε": r"$\varepsilon$", "σ": r"$\sigma$", "α": r"$\alpha$", "η": r"$\eta$"},
        **{"ℓ": r"$\ell$", "∞": r"$_\infty$", "≥": r"$\geq$", "≤": r"$\leq$", "×": r"$\times$"},
        **{"−": "$-$", "–": "--", "’": "'"},
    }
)
FLAG = re.compile(r"(?<!\S)(--[a-z-]{1,24})")
EARLIER_REPORTS = {
    ".html": holding(rb'</h1>\s*<p class="aside">Made by classguard '),
    ".pdf": holding(rb"/Title ?\(Protection report[^\n]{0,20}\)\s*/Creator ?\(Typst"),
    ".tex": holding(rb"\\date\{Made by classguard "),
    ".json": holding(rb'\A\{\s*"title": "[^"]*",\s*"subtitle": "Made by classguard '),
    ".csv": headed(("run", *METRIC_COLUMNS)),
}
EARLIER_FIGURES = holding(FIGURE_MARK.encode())


def write_report(
    report: Report,
    out: str | Path | None = None,
    figures: str | Path | None = None,
    overwrite: bool = False,
) -> None:
    """To the file `out`, and its charts to the folder `figures`. A refusal writes neither."""
    charts = {
        Path(figures).expanduser() / f"{chart.name}.{kind}": chart
        for chart, kind in product(report.blocks, ("svg", "png"))
        if figures is not None and isinstance(chart, Chart)
    }
    for path in charts:
        check_replaceable(path, EARLIER_FIGURES, overwrite)
    if out is not None:
        _write_document(report, Path(out).expanduser().absolute(), overwrite)
    for path, chart in charts.items():
        with writing(path) as scratch:
            scratch.write_bytes(_drawn(chart, path.suffix[1:]))


def _write_document(report: Report, path: Path, overwrite: bool) -> None:
    kind = path.suffix.lower()
    if kind not in SUFFIXES:
        raise InputError(
            f"'{path.name}' names no kind of report; end it in one of {listing(SUFFIXES)}."
        )
    check_replaceable(path, EARLIER_REPORTS[kind], overwrite)
    if kind == ".csv":
        write_rows(report.metrics, path)
    else:
        with writing(path) as scratch:  # making a PDF writes temporary files, which can fail too
            scratch.write_bytes(FORMATS[kind](report))


def _drawn(chart: Chart, kind: str = "svg") -> bytes:
    from classguard.reports.documents.drawing import drawn  # matplotlib is slow to load

    return drawn(chart, kind)


def _html(report: Report) -> bytes:
    def inline(content: bytes, kind: str) -> str:
        return f"data:image/{kind};base64,{base64.b64encode(content).decode()}"

    environment = _environment(autoescape=True)
    environment.filters |= {"inline": inline, "drawn": _drawn, "around_flags": FLAG.split}
    return environment.get_template("report.html").render(report=report).encode()


def _latex(report: Report) -> bytes:
    """The text and the tables. Characters beyond Latin need LuaLaTeX."""
    environment = _environment(
        block_start_string="<%",
        block_end_string="%>",
        variable_start_string="<<",
        variable_end_string=">>",
        comment_start_string="<#",
        comment_end_string="#>",
        finalize=_as_latex,
    )
    environment.filters["lengths"] = _column_lengths
    return environment.get_template("report.tex").render(report=report).encode()


def _column_lengths(grid: Grid) -> list[int]:
    """In letters. LaTeX lets a table run off the page, so the template fits it by these."""
    lines = filter(None, [grid.headings, *grid.rows])
    return [max(map(len, column)) for column in zip(*lines, strict=True)]


def _as_latex(value: object) -> str:
    """Doubled hyphens, commas and apostrophes are kept apart, or each would become one mark.

    A long word, such as a file's name, may break anywhere.
    """
    text = re.sub(r"[\x00-\x1f\x7f]", " ", str(value))
    text = re.sub(r"\S{32,}", lambda word: "\0".join(re.findall(".{1,8}", word[0])), text)
    parts = re.split("(?<=-)(?=-)|(?<=,)(?=,)|(?<=')(?=')", text)
    return "{}".join(part.translate(LATEX) for part in parts).replace("\0", r"\allowbreak{}")


def _pdf(report: Report) -> bytes:
    """The template reads the report as data, so no text of it is ever taken for markup."""
    import matplotlib
    import typst

    content = asdict(report)
    with tempfile.TemporaryDirectory() as scratch:
        folder, numbers = Path(scratch), count()

        def stored(data: bytes, kind: str) -> str:
            (folder / (name := f"{next(numbers)}.{kind}")).write_bytes(data)
            return name

        plain = (block for section in content["sections"] for block in section["blocks"])
        for block, fields in zip(report.blocks, plain, strict=True):
            if isinstance(block, Chart):
                fields |= {"lines": [], "file": stored(_drawn(block), "svg")}
            for picture in fields.get("pictures", ()):
                picture["content"] = stored(picture["content"], picture["format"])
        (folder / "report.json").write_text(json.dumps(content | {"metrics": []}))
        template = shutil.copy(TEMPLATES / "report.typ", folder)
        return typst.compile(str(template), font_paths=[f"{matplotlib.get_data_path()}/fonts/ttf"])


def _json(report: Report) -> bytes:
    """Everything but the pictures."""
    content = asdict(
        report, dict_factory=lambda pairs: {key: value for key, value in pairs if key != "pictures"}
    )
    return json.dumps(content, ensure_ascii=False, indent=1).encode()


def _environment(**options: Any) -> jinja2.Environment:
    return jinja2.Environment(
        loader=jinja2.FileSystemLoader(TEMPLATES),
        trim_blocks=True,
        lstrip_blocks=True,
        undefined=jinja2.StrictUndefined,
        **options,
    )


FORMATS = {".html": _html, ".pdf": _pdf, ".tex": _latex, ".json": _json}
SUFFIXES = (*FORMATS, ".csv")

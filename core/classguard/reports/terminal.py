"""A run's table as text."""

from itertools import groupby

from rich import box
from rich.console import Group
from rich.table import Table
from rich.text import Text

from classguard.errors import listing
from classguard.reports.table import cautions, columns, heading, protection_label, table
from classguard.runs.runfile import RunFile


def rendered(file: RunFile) -> Group:
    info, records = file.info, file.records()
    rows, shown = table(info, records), columns(info)
    grid = Table("Attack", "ε", box=box.SIMPLE_HEAD, pad_edge=False, collapse_padding=True)
    for column in shown:
        grid.add_column(column.title, justify="right")
    for attack, its_rows in groupby(rows, lambda row: row.attack):
        grid.add_section()
        for row in its_rows:
            name = str(attack) if row.eps is None else ""
            grid.add_row(name, protection_label(row), *(column.text(row) for column in shown))
    plain = rows[0].cell
    counts = f"TP {plain.tp:,}, FP {plain.fp:,}, FN {plain.fn:,}, TN {plain.tn:,}"
    notes = [f"Clean, without protection: {counts}."] if info.protected and info.labelled else []
    notes += cautions(rows)
    if problems := file.problems():
        paths = file.paths()
        unreadable = (f"{paths[index] or index} ({why})" for index, why in problems.items())
        notes.append(f"Unreadable: {listing(unreadable)}.")
    notes += ["An accepted image had no witness found; one may still exist."]
    return Group(Text(heading(info, records), "bold"), grid, *map(Text, notes))

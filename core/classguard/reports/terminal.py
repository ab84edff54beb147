"""A run's table as text."""

from itertools import groupby

from rich import box
from rich.console import Group
from rich.table import Table
from rich.text import Text

from classguard.protection.records import Records
from classguard.reports.table import cautions, columns, heading, protection_label, table
from classguard.runs.info import RunInfo


def rendered(info: RunInfo, records: Records) -> Group:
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
    notes = [f"Clean, without protection: {counts}."] if info.protected else []
    notes += [*cautions(rows), "An accepted image had no witness found; one may still exist."]
    return Group(Text(heading(info, len(records)), "bold"), grid, *map(Text, notes))

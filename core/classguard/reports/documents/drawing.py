"""A chart as SVG or PNG. It draws on a bare figure, so it needs no display and any thread may."""

import io

from matplotlib import rc_context
from matplotlib.figure import Figure
from matplotlib.ticker import FuncFormatter, LogLocator

from classguard.colours import GREY, SERIES
from classguard.reports.documents.model import FIGURE_MARK, Chart

MARKERS = "os^Dvp*"
STYLE = {"font.size": 9, "svg.hashsalt": "classguard", "text.parse_math": False}


def drawn(chart: Chart, kind: str) -> bytes:
    with rc_context(STYLE):  # type: ignore[arg-type]
        figure = Figure((6.6, 2.9), layout="constrained")
        axes = figure.subplots()
        for line in chart.lines:
            axes.plot(
                line.x,
                line.y,
                color=GREY if line.place < 0 else SERIES[line.place % len(SERIES)],
                linestyle="--" if line.dashed else "-",
                linewidth=1.1 if line.title is None else 1.7,
                marker=MARKERS[line.place % len(MARKERS)] if line.marked else "",
                markevery=line.marked,
                markersize=4.5,
                label=line.title,
            )
        if chart.logarithmic:
            axes.set_xscale("log", base=2)
            axes.xaxis.set_major_locator(LogLocator(2, numticks=7))
            axes.xaxis.set_major_formatter(FuncFormatter(lambda value, _: f"{value:.3g}"))
        axes.set(xlabel=chart.across, ylabel=chart.up)
        axes.set_ylim(top=min(axes.get_ylim()[1], 103))
        axes.grid(alpha=0.25)
        axes.spines[["top", "right"]].set_visible(False)
        figure.legend(loc="outside right upper", frameon=False)
        content = io.BytesIO()
        metadata = {"Description": FIGURE_MARK, "Date": None}
        figure.savefig(content, format=kind, dpi=200, metadata=metadata)
    return content.getvalue()

"""Draws each comparison as one picture, with a panel for each measure that has several sizes."""

from __future__ import annotations

import math
import re
from pathlib import Path

from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import FuncFormatter, LogLocator, NullFormatter

from . import heat_map
from .model import NOT_RUN, OK, Results, Series, Table, size_text

PANELS_ACROSS = 3
MOST_TICKS = 7
# A baseline may leave the panel this far above the slowest rival, or it would flatten the rest.
HEADROOM = 5


def _line(axes: Axes, series: Series, results: Results, style: str, colour: str) -> list[float]:
    """Returns the times drawn."""
    rows = [row for size in series.sizes if (row := results.verified(series, size))]
    sizes, medians = [row.bytes for row in rows], [row.median_us for row in rows]
    if rows:
        width = 2.5 if colour == "C0" else 1.3
        axes.plot(sizes, medians, style, color=colour, linewidth=width, label=series.label)
        lows, highs = [row.low_us for row in rows], [row.high_us for row in rows]
        axes.fill_between(sizes, lows, highs, color=colour, alpha=0.15, linewidth=0)
    return medians


def _gaps(table: Table, results: Results) -> list[str]:
    """Says why each line that lacks points does."""
    notes = []
    for series in table.series:
        for size in table.subject.sizes:
            row = results.get(series, size)
            if not row or row.result != OK:
                reason = row.result if row else NOT_RUN
                notes.append(f"{series.label}: {reason} from {size_text(size)}")
                break
    return notes


def _scales(axes: Axes, sizes: list[int], ceiling: float) -> None:
    axes.set_xscale("log", base=2)
    low, high = math.ceil(math.log2(min(sizes))), int(math.log2(max(sizes)))
    stride = max(1, math.ceil((high - low) / (MOST_TICKS - 1)))
    ticks = [1 << power for power in range(high, low - 1, -stride)] or sizes
    axes.set_xticks(ticks, [size_text(size) for size in ticks])
    axes.xaxis.set_minor_formatter(NullFormatter())

    axes.set_yscale("log")
    drawn = axes.dataLim
    bottom, top = drawn.ymin / 1.5, min(drawn.ymax * 1.5, ceiling)
    axes.set_ylim(bottom, top)
    axes.yaxis.set_major_locator(LogLocator(subs=(1, 2, 5) if top < 3000 * bottom else (1,)))
    axes.yaxis.set_major_formatter(FuncFormatter(lambda value, _: f"{value:,.10g}"))
    axes.yaxis.set_minor_formatter(NullFormatter())
    axes.grid(alpha=0.25)


def _panel(axes: Axes, table: Table, results: Results) -> None:
    times = _line(axes, table.subject, results, ".-", "C0")
    floors = [series for series in table.references if series.measure.floor_of]
    others = [series for series in table.series[1:] if series not in floors]
    for index, series in enumerate(others, start=1):
        if series in table.rivals:
            times += _line(axes, series, results, ".-", f"C{index}")
        else:
            _line(axes, series, results, "--", f"C{index}")
    for series, style in zip(floors, (":", "-.") * len(floors)):
        _line(axes, series, results, style, "0.35")

    measure = table.subject.measure
    axes.set_title(f"{measure.measure}, {measure.ranks} ranks\n{measure.summary}", size="medium")
    axes.set_ylabel("Median time in µs (lower is better)")
    axes.set_xlabel("\n".join(["Size", *_gaps(table, results)]))
    if axes.lines:
        _scales(axes, table.subject.sizes, HEADROOM * max(times, default=math.inf))
        axes.legend(fontsize="small", ncols=2)


def draw(tables: list[Table], results: Results, folder: Path) -> None:
    if mapped := [table for table in tables if table.comparison.layout == "map"]:
        heat_map.draw(mapped, results, folder / "sweep.png")
    pictures: dict[str, list[Table]] = {}
    for table in tables:
        if len(table.subject.sizes) > 1 and table.comparison.layout == "tables":
            pictures.setdefault(table.comparison.title, []).append(table)
    for title, panels in pictures.items():
        down = math.ceil(len(panels) / PANELS_ACROSS)
        across = math.ceil(len(panels) / down)
        figure = Figure(figsize=(6 * across, 4.8 * down), layout="constrained")
        figure.suptitle(title)
        for index, table in enumerate(panels, start=1):
            _panel(figure.add_subplot(down, across, index), table, results)
        name = re.sub(r"\W+", "-", title.lower()).strip("-")
        figure.savefig(folder / f"{name}.png", dpi=110)

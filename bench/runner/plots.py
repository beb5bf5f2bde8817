"""Draws each comparison as one picture, with a panel for each measure that has several sizes."""

from __future__ import annotations

import math
import re
from pathlib import Path

from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import FuncFormatter, NullFormatter

from .model import Results, Series, Table, size_text

PANELS_ACROSS = 3


def _line(
    axes: Axes, series: Series, results: Results, colour: str, style: str, width: float
) -> None:
    rows = [row for size in series.measure.sizes if (row := results.verified(series, size))]
    if not rows:
        return
    sizes = [row.bytes for row in rows]
    medians = [row.median_us for row in rows]
    axes.plot(sizes, medians, style, color=colour, linewidth=width, label=series.label)
    lows, highs = [row.low_us for row in rows], [row.high_us for row in rows]
    axes.fill_between(sizes, lows, highs, color=colour, alpha=0.15, linewidth=0)


def _panel(axes: Axes, table: Table, results: Results) -> None:
    measure = table.subject.measure
    _line(axes, table.subject, results, "C0", ".-", 2.5)
    for index, series in enumerate(table.rivals + table.also, start=1):
        _line(axes, series, results, f"C{index}", "-" if series in table.rivals else "--", 1.3)
    for series, style in zip(table.floors, (":", "-.") * len(table.floors)):
        _line(axes, series, results, "0.4", style, 1.0)

    axes.set_title(f"{measure.measure}, {measure.ranks} ranks")
    axes.set_ylabel("Median time in µs (lower is better)")
    if not axes.lines:
        return
    axes.set_xscale("log", base=2)
    axes.set_yscale("log")
    ticks = measure.sizes[::-1][:: math.ceil(len(measure.sizes) / 6)]
    axes.set_xticks(ticks, [size_text(size) for size in ticks])
    axes.yaxis.set_major_formatter(FuncFormatter(lambda value, _: f"{value:,.10g}"))
    axes.xaxis.set_minor_formatter(NullFormatter())
    axes.grid(alpha=0.25)
    axes.legend(fontsize="small")


def draw(tables: list[Table], results: Results, folder: Path) -> None:
    pictures: dict[str, list[Table]] = {}
    for table in tables:
        if len(table.subject.measure.sizes) > 1:
            pictures.setdefault(table.comparison.title, []).append(table)
    for title, panels in pictures.items():
        across = min(len(panels), PANELS_ACROSS)
        down = math.ceil(len(panels) / across)
        figure = Figure(figsize=(6 * across, 4.4 * down), layout="constrained")
        figure.suptitle(title)
        for index, table in enumerate(panels, start=1):
            _panel(figure.add_subplot(down, across, index), table, results)
        name = re.sub(r"\W+", "-", title.lower()).strip("-")
        figure.savefig(folder / f"{name}.png", dpi=110)

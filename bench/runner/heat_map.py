"""Draws speed-ups as one picture: a panel for each comparison, with a line for each measure."""

from __future__ import annotations

import math
from pathlib import Path

from matplotlib.axes import Axes
from matplotlib.colors import LinearSegmentedColormap, TwoSlopeNorm
from matplotlib.figure import Figure
from matplotlib.patches import Rectangle

from .model import BEHIND, Results, Table, size_text

# Of the speed-up's logarithm: reds for down to 4 times slower, blues for up to 100 times faster.
SCALE = TwoSlopeNorm(0, math.log10(1 / 4), 2)
COLOURS = LinearSegmentedColormap.from_list("speed-up", ["#d6604d", "white", "#4393c3"])


def _cell(axes: Axes, place: tuple[int, int], ours: float, best: float) -> None:
    speed_up = best / ours if ours else 0
    if speed_up:
        text = f"{speed_up:,.0f}" if speed_up >= 10 else f"{speed_up:#.2g}".rstrip(".")
        colour = COLOURS(SCALE(math.log10(speed_up)))
    else:
        text, colour = "no rival" if ours else "failed", (0.9, 0.9, 0.9, 1)
    behind = not ours or 0 < speed_up < 1 / BEHIND
    x, y = place
    axes.add_patch(Rectangle((x - 0.5, y - 0.5), 1, 1, facecolor=colour, edgecolor="white"))
    axes.text(x, y, text, ha="center", va="center", size=8, weight="bold" if behind else "normal")


def _panel(axes: Axes, tables: list[Table], results: Results, lines: int) -> None:
    sizes = sorted({size for table in tables for size in table.subject.sizes})
    for y, table in enumerate(tables):
        for size in table.subject.sizes:
            ours = results.fastest([table.subject], size)
            _cell(axes, (sizes.index(size), y), ours, results.fastest(table.rivals, size))
    axes.set_xticks(range(len(sizes)), [size_text(size) for size in sizes])
    axes.set_yticks(range(len(tables)), [table.summary for table in tables])
    axes.set(xlim=(-0.5, len(sizes) - 0.5), ylim=(lines - 0.5, -0.5), frame_on=False)
    axes.xaxis.tick_top()
    axes.tick_params(length=0, labelsize=8)
    axes.set_title(f"{tables[0].comparison.title}, {tables[0].subject.measure.ranks} ranks")


def draw(tables: list[Table], results: Results, path: Path) -> None:
    panels: dict[str, list[Table]] = {}
    for table in tables:
        panels.setdefault(table.comparison.title, []).append(table)
    lines = max(map(len, panels.values()))
    figure = Figure(figsize=(6.6 * len(panels), 1.2 + 0.19 * lines), layout="constrained")
    figure.suptitle(
        f"The fastest rival's time divided by {tables[0].subject.label}'s. "
        f"Blue is ahead, red behind, and bold more than {BEHIND - 1:.0%} behind."
    )
    for index, panel in enumerate(panels.values(), start=1):
        _panel(figure.add_subplot(1, len(panels), index), panel, results, lines)
    figure.savefig(path, dpi=110)

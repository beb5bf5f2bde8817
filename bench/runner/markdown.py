"""Writes results as Markdown tables."""

from __future__ import annotations

from .model import BEHIND, NOT_RUN, OK, Results, Series, Table, size_text


def _figure(value: float) -> str:
    return f"{value:,.0f}" if value >= 100 else f"{value:#.3g}".rstrip(".")


def _cell(series: Series, results: Results, size: int) -> str:
    if size not in series.sizes:
        return NOT_RUN
    row = results.get(series, size)
    if row is None:
        return ""
    return _figure(row.median_us) if row.result == OK else row.result


def _verdicts(table: Table, results: Results, size: int) -> dict[str, str]:
    """The computed cells of a line, by heading. Only right data counts."""
    ours, best = results.fastest([table.subject], size), results.fastest(table.rivals, size)
    cells = {}
    if table.rivals and table.comparison.difference:
        cells["Added"] = f"{(ours - best) * 1000:+,.0f} ns" if ours and best else ""
        cells["Added, %"] = f"{(ours / best - 1) * 100:+,.1f}" if ours and best else ""
    elif table.rivals:
        cells["Speed-up"] = f"{_figure(best / ours)}x" if ours and best else ""
    for reference in table.references:
        time = results.fastest([reference], size)
        cells[f"Time / {reference.label}"] = _figure(ours / time) if ours and time else ""
    return cells


def _grid(lines: list[list[str]]) -> list[str]:
    return [f"| {' | '.join(cells)} |" for cells in lines] + [""]


def _table(table: Table, results: Results) -> list[str]:
    measure, sizes = table.subject.measure, table.subject.sizes
    heads = ["Size", *(each.label for each in table.series), *_verdicts(table, results, sizes[0])]
    lines = [heads, ["---:"] * len(heads)]
    for size in sizes:
        times = [_cell(series, results, size) for series in table.series]
        lines.append([size_text(size), *times, *_verdicts(table, results, size).values()])
    ranks = f"{measure.ranks} rank{'s' * (measure.ranks > 1)}"
    caption = f"**{measure.measure}**: {measure.summary}; {ranks}; median µs."
    if table.rivals:
        names = ", ".join(rival.label for rival in table.rivals)
        fastest = "the fastest of " if len(table.rivals) > 1 else ""
        caption += f" {heads[len(table.series) + 1]} is against {fastest}{names}."
    return [caption, "", *_grid(lines)]


def _list(points: list[tuple[Table, int]], results: Results) -> list[str]:
    """One table with a line for each point. A column that says nothing is left out."""
    times = [{each.label: _cell(each, results, size) for each in t.series} for t, size in points]
    verdicts = [_verdicts(table, results, size) for table, size in points]
    said = [
        head
        for line in times + verdicts
        for head, cell in line.items()
        if cell not in ("", NOT_RUN)
    ]
    heads = [
        head for head in dict.fromkeys(h for line in times + verdicts for h in line) if head in said
    ]
    lines = [["Median µs", "Size", *heads], ["---", *["---:"] * (len(heads) + 1)]]
    for (table, size), time, verdict in zip(points, times, verdicts):
        cells = {**time, **verdict}
        lines.append([table.summary, size_text(size), *(cells.get(head, "") for head in heads)])
    return _grid(lines)


def _losses(points: list[tuple[Table, int]], results: Results) -> list[str]:
    """What a map leaves to be said: the cells in which the subject is behind, or failed."""
    compared, lost = 0, []
    for table, size in points:
        ours, best = results.fastest([table.subject], size), results.fastest(table.rivals, size)
        compared += best > 0
        if not ours or (best and ours > best * BEHIND):
            lost.append((table, size))
    caption = (
        f"Of {len(points)} cells, {compared} have a rival. "
        f"In {len(lost)} the subject is more than {BEHIND - 1:.0%} behind or has no time."
    )
    return [caption, "", *(_list(lost, results) if lost else [])]


def _section(tables: list[Table], results: Results) -> list[str]:
    layout = tables[0].comparison.layout
    if layout == "tables":
        return [line for table in tables for line in _table(table, results)]
    points = [(table, size) for table in tables for size in table.subject.sizes]
    return _list(points, results) if layout == "list" else _losses(points, results)


def render(tables: list[Table], results: Results) -> dict[str, str]:
    """Each comparison's text, by its title."""
    sections: dict[str, list[Table]] = {}
    for table in tables:
        sections.setdefault(table.comparison.title, []).append(table)
    return {title: "\n".join(_section(own, results)) for title, own in sections.items()}

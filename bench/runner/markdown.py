"""Writes results as Markdown tables."""

from __future__ import annotations

from .model import NOT_RUN, OK, Results, Series, Table, size_text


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

    def fastest(group: list[Series]) -> float:
        rows = [results.verified(series, size) for series in group]
        return min((row.median_us for row in rows if row), default=0)

    ours, best = fastest([table.subject]), fastest(table.rivals)
    cells = {}
    if table.rivals and table.comparison.difference:
        cells["Added"] = f"{(ours - best) * 1000:+,.0f} ns" if ours and best else ""
        cells["Added, %"] = f"{(ours / best - 1) * 100:+,.1f}" if ours and best else ""
    elif table.rivals:
        cells["Speed-up"] = f"{_figure(best / ours)}x" if ours and best else ""
    for reference in table.references:
        time = fastest([reference])
        cells[f"Time / {reference.label}"] = _figure(ours / time) if ours and time else ""
    return cells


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
    return [caption, "", *(f"| {' | '.join(cells)} |" for cells in lines), ""]


def render(tables: list[Table], results: Results) -> str:
    lines = []
    title = None
    for table in tables:
        if table.comparison.title != title:
            title = table.comparison.title
            lines += [f"## {title}", ""]
        lines += _table(table, results)
    return "\n".join(lines)

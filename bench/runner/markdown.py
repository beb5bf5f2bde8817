"""Writes results as Markdown tables."""

from __future__ import annotations

from .model import OK, Results, Row, Table, size_text


def _figure(value: float) -> str:
    return f"{value:,.0f}" if value >= 100 else f"{value:#.3g}".rstrip(".")


def _cell(row: Row | None) -> str:
    if row is None:
        return ""
    return _figure(row.median_us) if row.result == OK else row.result


def _verdict(table: Table, results: Results, size: int) -> str:
    """Sets the subject against the fastest rival that delivered the right data."""
    subject = results.verified(table.subject, size)
    rivals = [row.median_us for rival in table.rivals if (row := results.verified(rival, size))]
    if not subject or not rivals:
        return ""
    if table.comparison.difference:
        return f"{(subject.median_us - min(rivals)) * 1000:+,.0f} ns"
    return f"{_figure(min(rivals) / subject.median_us)}x"


def _table(table: Table, results: Results) -> list[str]:
    measure = table.subject.measure
    heads = ["Size", *(series.label for series in table.series)]
    if table.rivals:
        heads.append("Added" if table.comparison.difference else "Speed-up")
    lines = [heads, ["---:"] * len(heads)]
    for size in measure.sizes:
        cells = [size_text(size), *(_cell(results.get(series, size)) for series in table.series)]
        if table.rivals:
            cells.append(_verdict(table, results, size))
        lines.append(cells)
    caption = f"**{measure.measure}**: {measure.summary}; {measure.ranks} ranks; median µs."
    if len(table.rivals) > 1:
        names = ", ".join(rival.label for rival in table.rivals)
        caption += f" The last column is against the fastest of {names}."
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

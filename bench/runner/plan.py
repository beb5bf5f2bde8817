"""Turns comparisons into tables, and tables into the series that each stack must run."""

from __future__ import annotations

from fnmatch import fnmatchcase

from .model import Column, Comparison, Measure, RunError, Series, Table


def matches(name: str, patterns: list[str]) -> bool:
    return any(fnmatchcase(name, pattern) for pattern in patterns)


def _series(measure: Measure, columns: list[Column], stacks: list[str]) -> list[Series]:
    return [
        Series(str(column), column, measure)
        for column in columns
        if column.kind in measure.kinds and column.stack in stacks
    ]


def tables(
    comparisons: list[Comparison], measures: list[Measure], wanted: list[str], stacks: list[str]
) -> list[Table]:
    """Leaves out the measures that `wanted` does not match and the stacks not in `stacks`."""
    kinds = {kind for measure in measures for kind in measure.kinds}
    found = []
    for comparison in comparisons:
        for column in [comparison.subject, *comparison.rivals, *comparison.also]:
            if column.kind not in kinds:
                raise RunError(
                    f"[compare {comparison.title}]: '{column.kind}' is not a kind of buffer; "
                    f"the kinds are {', '.join(sorted(kinds))}"
                )
        for measure in measures:
            name = measure.measure
            if measure.floor_of or not measure.sizes:
                continue
            if not matches(name, comparison.measures) or not matches(name, wanted):
                continue
            floors = [
                Series(f"floor: {floor.measure}", Column(comparison.floors, floor.kinds[0]), floor)
                for floor in measures
                if floor.floor_of == name and comparison.floors in stacks
            ]
            rivals = _series(measure, comparison.rivals, stacks)
            also = _series(measure, comparison.also, stacks)
            for subject in _series(measure, [comparison.subject], stacks):
                found.append(Table(comparison, subject, rivals, also, floors))
    return found


def launches(all_tables: list[Table]) -> list[list[Series]]:
    """Groups the distinct series so that each group needs one launch, since launches are slow."""
    groups: dict[tuple[str, int, str], dict[tuple[str, str], Series]] = {}
    for table in all_tables:
        for series in table.series:
            measure, column = series.measure, series.column
            group = groups.setdefault((measure.program, measure.ranks, column.stack), {})
            group.setdefault((measure.measure, column.kind), series)
    return [list(group.values()) for group in groups.values()]

"""Turns comparisons into tables, and tables into the series that each stack must run."""

from __future__ import annotations

import sys
from dataclasses import dataclass, replace
from fnmatch import fnmatchcase

from .model import DEVICE, Column, Comparison, Measure, RunError, Selector, Series, Stack, Table


@dataclass(frozen=True)
class Choice:
    """What the command line selects."""

    stacks: dict[str, Stack]
    titles: list[str]  # with neither these nor measures: the comparisons that are not optional
    measures: list[str]
    overrides_sizes: bool


def matches(name: str, patterns: list[str]) -> bool:
    return any(fnmatchcase(name, pattern) for pattern in patterns)


def _label(column: Column, measure: Measure) -> str:
    if measure.floor_of:
        return f"floor: {measure.measure}"
    details = [column.kind] if column.kind != DEVICE else []
    if column.measure != "*":
        details.append(column.measure.replace("*", "").strip("-"))
    return f"{column.stack} ({', '.join(details)})" if details else column.stack


def _within(sizes: list[int], measure: Measure) -> list[int]:
    own = measure.sizes
    return [size for size in sizes if own and min(own) <= size <= max(own)]


def _table(
    comparison: Comparison,
    selector: Selector,
    measure: Measure,
    measures: dict[str, Measure],
    choice: Choice,
) -> Table | None:
    sizes = measure.sizes
    if (stated := selector.sizes or comparison.sizes) and not choice.overrides_sizes:
        sizes = _within(stated, measure)

    def series(columns: list[Column]) -> list[Series]:
        found = []
        for column in columns:
            name = column.measure.replace("*", measure.measure)
            if name not in measures:
                raise RunError(f"[compare {comparison.title}]: no measure is named '{name}'")
            own = measures[name]
            kind = selector.kind if selector.kind and column.kind == DEVICE else column.kind
            if kind in own.kinds and column.stack in choice.stacks:
                stack = choice.stacks[column.stack]
                taken = [size for size in _within(sizes, own) if stack.takes(name, kind, size)]
                found.append(Series(_label(column, own), replace(column, kind=kind), own, taken))
        return found

    floors = [
        Column(comparison.floors, floor.kinds[0], floor.measure)
        for floor in measures.values()
        if floor.floor_of == measure.measure
    ]
    subjects = series([comparison.subject])
    if not subjects or not subjects[0].sizes:
        return None
    others = series(comparison.rivals), series(comparison.also)
    return Table(
        comparison, subjects[0], *others, series(comparison.references + floors), selector.kind
    )


def _check_names(comparisons: list[Comparison], measures: list[Measure], choice: Choice) -> None:
    kinds = {kind for measure in measures for kind in measure.kinds}
    for each in comparisons:
        columns = [each.subject, *each.rivals, *each.also, *each.references]
        for kind in [c.kind for c in columns] + [s.kind for s in each.measures if s.kind]:
            if kind not in kinds:
                raise RunError(
                    f"[compare {each.title}]: '{kind}' is not a kind of buffer; "
                    f"the kinds are {', '.join(sorted(kinds))}"
                )
    titles = [each.title.lower() for each in comparisons]
    for pattern in choice.titles:
        if not any(matches(title, [pattern]) for title in titles):
            raise RunError(f"--titles: '{pattern}' matches none of {'; '.join(titles)}")
    names = [measure.measure for measure in measures]
    for pattern in choice.measures:
        if not any(matches(name, [pattern]) for name in names):
            raise RunError(f"--measures: '{pattern}' matches none of {', '.join(names)}")
    # Only a warning, since a build may lack some of the programs.
    written = {selector.pattern for each in comparisons for selector in each.measures}
    written |= {each.pattern for stack in choice.stacks.values() for each, _ in stack.largest}
    unknown = [each for each in sorted(written) if not any(matches(n, [each]) for n in names)]
    if unknown:
        print(f"bench/run: no benchmark has the measure {', '.join(unknown)}", file=sys.stderr)


def tables(comparisons: list[Comparison], measures: list[Measure], choice: Choice) -> list[Table]:
    _check_names(comparisons, measures, choice)
    by_name = {measure.measure: measure for measure in measures}
    return [
        table
        for comparison in comparisons
        if choice.titles or choice.measures or not comparison.optional
        if matches(comparison.title.lower(), choice.titles or ["*"])
        for selector in comparison.measures
        for name, measure in by_name.items()
        if not measure.floor_of
        and fnmatchcase(name, selector.pattern)
        and matches(name, choice.measures or ["*"])
        and (table := _table(comparison, selector, measure, by_name, choice))
    ]


def launches(all_tables: list[Table]) -> list[list[Series]]:
    """Merges the series into groups that need one launch each, since launches are slow."""
    groups: dict[tuple[str, int, str], dict[tuple[str, str], Series]] = {}
    for series in (each for table in all_tables for each in table.series if each.sizes):
        measure, column = series.measure, series.column
        group = groups.setdefault((measure.program, measure.ranks, column.stack), {})
        key = measure.measure, column.kind
        earlier = group.get(key, series)
        group[key] = replace(earlier, sizes=sorted({*earlier.sizes, *series.sizes}))
    return [list(group.values()) for group in groups.values()]

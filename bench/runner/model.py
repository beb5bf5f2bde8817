"""What the runner's parts exchange."""

from __future__ import annotations

import re
from dataclasses import dataclass
from pathlib import Path

OK = "ok"
NOT_RUN = "not run"


class RunError(Exception):
    """A fault in the configuration or the set-up, worded for the user."""


@dataclass(frozen=True)
class Stack:
    """One way to launch the benchmarks."""

    name: str
    build: Path
    launcher: list[str]
    wrapper: list[str]
    environment: dict[str, str]
    largest: dict[str, int]  # by measure, the size above which nothing is run

    @property
    def unset_variable(self) -> str:
        """The first variable in its paths that was not expanded, if any."""
        paths = " ".join([str(self.build), self.launcher[0], *self.wrapper[:1]])
        found = re.search(r"\$(\w+|\{\w+\})", paths)
        return found[0] if found else ""


@dataclass(frozen=True)
class Column:
    """A stack with one kind of buffer. In `measure`, * stands for the table's own."""

    stack: str
    kind: str
    measure: str = "*"


@dataclass(frozen=True)
class Comparison:
    """A subject set against its rivals, with one table for each matching measure."""

    title: str
    measures: list[str]
    subject: Column
    rivals: list[Column]
    also: list[Column]
    references: list[Column]
    floors: str
    difference: bool
    sizes: list[int]  # empty: each measure's own
    optional: bool


@dataclass(frozen=True)
class Measure:
    """One line of a benchmark program's --list."""

    program: str
    measure: str
    summary: str
    ranks: int
    floor_of: str
    kinds: list[str]
    sizes: list[int]


@dataclass(frozen=True)
class Row:
    """One point. Its times mean something only if the result is OK."""

    stack: str
    measure: str
    kind: str
    ranks: int
    bytes: int
    result: str
    median_us: float = 0.0
    low_us: float = 0.0
    high_us: float = 0.0
    samples: int = 0


@dataclass(frozen=True)
class Series:
    """One column of one table."""

    label: str
    column: Column
    measure: Measure
    sizes: list[int]


@dataclass(frozen=True)
class Table:
    """One measure within one comparison."""

    comparison: Comparison
    subject: Series
    rivals: list[Series]
    also: list[Series]
    references: list[Series]  # floors included

    @property
    def series(self) -> list[Series]:
        return [self.subject, *self.rivals, *self.also, *self.references]


class Results:
    """Rows, found by series and size."""

    def __init__(self, rows: list[Row]) -> None:
        self._rows = {(row.stack, row.kind, row.measure, row.bytes): row for row in rows}

    def get(self, series: Series, size: int) -> Row | None:
        column = series.column
        return self._rows.get((column.stack, column.kind, series.measure.measure, size))

    def verified(self, series: Series, size: int) -> Row | None:
        row = self.get(series, size)
        return row if row and row.result == OK else None


def parse_size(text: str) -> int:
    found = re.fullmatch(r"\s*(\d{1,10})\s*(?:([KMG])(?:I?B)?|B?)\s*", text.upper())
    if not found or not int(found[1]):
        raise ValueError(f"'{text.strip()}' is not a size such as 8, 64K or 4MiB")
    return int(found[1]) << 10 * " KMG".index(found[2] or " ")


def size_text(size: int) -> str:
    for shift, unit in (30, "GiB"), (20, "MiB"), (10, "KiB"):
        if size % (1 << shift) == 0:
            return f"{size >> shift} {unit}"
    return f"{size} B"

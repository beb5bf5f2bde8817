"""What the runner's parts exchange."""

from __future__ import annotations

from dataclasses import dataclass
from pathlib import Path

OK = "ok"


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


@dataclass(frozen=True)
class Column:
    """A stack with one kind of buffer."""

    stack: str
    kind: str

    def __str__(self) -> str:
        return self.stack if self.kind == "device" else f"{self.stack} ({self.kind})"


@dataclass(frozen=True)
class Comparison:
    """A subject set against its rivals, with one table for each matching measure."""

    title: str
    measures: list[str]
    subject: Column
    rivals: list[Column]
    also: list[Column]
    floors: str
    difference: bool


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


@dataclass(frozen=True)
class Table:
    """One measure within one comparison."""

    comparison: Comparison
    subject: Series
    rivals: list[Series]
    also: list[Series]
    floors: list[Series]

    @property
    def series(self) -> list[Series]:
        return [self.subject, *self.rivals, *self.also, *self.floors]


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


def size_text(size: int) -> str:
    for shift, unit in (30, "GiB"), (20, "MiB"), (10, "KiB"):
        if size % (1 << shift) == 0:
            return f"{size >> shift} {unit}"
    return f"{size} B"

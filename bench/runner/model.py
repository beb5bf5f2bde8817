"""What the runner's parts exchange."""

from __future__ import annotations

import re
from dataclasses import dataclass
from fnmatch import fnmatchcase
from pathlib import Path

OK = "ok"
NOT_RUN = "not run"
DEVICE = "device"
# A subject that takes more than this many times its best rival's time is behind.
BEHIND = 1.1


class RunError(Exception):
    """A fault in the configuration or the set-up, worded for the user."""


@dataclass(frozen=True)
class Selector:
    """MEASURE[:KIND][@SIZES], where the measure may hold wildcards."""

    pattern: str
    kind: str  # empty: not stated
    sizes: list[int]  # empty: not stated

    def names(self, measure: str, kind: str) -> bool:
        return fnmatchcase(measure, self.pattern) and self.kind in ("", kind)


@dataclass(frozen=True)
class Stack:
    """One way to launch the benchmarks."""

    name: str
    build: Path
    launcher: list[str]
    wrapper: list[str]
    environment: dict[str, str]
    largest: list[tuple[Selector, int]]  # sizes above which nothing is run

    def takes(self, measure: str, kind: str, size: int) -> bool:
        return all(size <= limit for each, limit in self.largest if each.names(measure, kind))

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
    measures: list[Selector]
    subject: Column
    rivals: list[Column]
    also: list[Column]
    references: list[Column]
    floors: str
    difference: bool
    layout: str  # tables, list or map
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
    kind: str  # of buffer, if the comparison names one for this measure

    @property
    def summary(self) -> str:
        places = {
            "": "",
            "large": ", in an 8 GiB allocation",
            "mixed": ", odd ranks on host memory",
            "vmm": ", VMM memory",
        }
        return self.subject.measure.summary + places.get(self.kind, f", {self.kind} memory")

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

    def fastest(self, group: list[Series], size: int) -> float:
        """The least time with right data, or 0 if there is none."""
        rows = [self.verified(series, size) for series in group if size in series.sizes]
        return min((row.median_us for row in rows if row), default=0)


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

"""Reads the table of MPI calls, whose syntax is in ../table/README.md."""

from __future__ import annotations

import enum
import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from fnmatch import fnmatchcase
from pathlib import Path

FAMILIES = ("p2p", "coll", "reduce", "rma", "io", "other")
HEADING = re.compile(r"(?P<names>[\w*]+(?:, [\w*]+)*)(?: ?\((?P<arguments>.*)\))?")
ARGUMENT = re.compile(
    r"(?P<name>\w+)(?::(?P<role>data|address)|\[(?P<length>.+)\]| if (?P<condition>.+))?"
)


class TableError(Exception):
    """A fault in the table. Its text starts with the file and line."""


class Role(enum.Enum):
    HOST = "host"
    DATA = "data"
    ADDRESS = "address"
    ARRAY = "array"


@dataclass(frozen=True)
class Argument:
    name: str
    role: Role = Role.HOST
    length: str = ""
    condition: str = ""


@dataclass
class Row:
    place: str
    names: list[str]
    family: str
    arguments: list[Argument] = field(default_factory=list)
    descriptions: list[str] = field(default_factory=list)
    handler: str = ""
    before: str = ""
    after: str = ""
    collective: str = ""
    creates: bool = False
    within: bool = False
    origin: tuple[str, str] | None = None
    local: bool = False
    always: bool = False
    unwrapped: bool = False


@dataclass
class Table:
    includes: list[str] = field(default_factory=list)
    rows: list[Row] = field(default_factory=list)
    by_name: dict[str, Row] = field(default_factory=dict)

    def add(self, row: Row) -> None:
        self.rows.append(row)
        for name in row.names:
            if name in self.by_name:
                raise TableError(f"{row.place}: {name} has a row at {self.by_name[name].place}")
            self.by_name[name] = row

    def find(self, function: str) -> Row | None:
        """The row for a function, named as in struct host_mpi."""
        small = re.sub("_c$", "", function)
        for name in (function, small, re.sub("^X_", "", small)):
            if name in self.by_name:
                return self.by_name[name]
        patterns = (name for name in self.by_name if "*" in name)
        return next((self.by_name[name] for name in patterns if fnmatchcase(small, name)), None)


def logical_lines(path: Path) -> Iterator[tuple[str, str]]:
    """Yields (place, text), without comments and with continuation lines joined."""
    place, text = "", ""
    for number, line in enumerate(path.read_text().splitlines(), 1):
        if not line.strip() or line.lstrip().startswith("#"):
            continue
        if line.startswith(" " * 5) or text.endswith(","):
            text += " " + line.strip()
            continue
        if text:
            yield place, text
        place, text = f"{path}:{number}", line.rstrip()
    if text:
        yield place, text


def split_arguments(text: str) -> Iterator[str]:
    depth, start = 0, 0
    for index, character in enumerate(text):
        depth += (character in "([") - (character in ")]")
        if character == "," and depth == 0:
            yield text[start:index].strip()
            start = index + 1
    yield text[start:].strip()


def parse_argument(place: str, text: str) -> Argument:
    match = ARGUMENT.fullmatch(text)
    if not match:
        raise TableError(f"{place}: cannot read the parameter '{text}'")
    role = Role.ARRAY if match["length"] else Role(match["role"] or "host")
    return Argument(match["name"], role, match["length"] or "", match["condition"] or "")


def parse_heading(place: str, text: str, family: str) -> Row:
    match = HEADING.fullmatch(text)
    if not match:
        raise TableError(f"{place}: expected 'Name, Name (parameter, parameter)'")
    row = Row(place, match["names"].split(", "), family)
    if match["arguments"]:
        row.arguments = [parse_argument(place, a) for a in split_arguments(match["arguments"])]
    return row


def parse_family(place: str, name: str) -> str:
    if name not in FAMILIES:
        raise TableError(f"{place}: the family is one of {', '.join(FAMILIES)}")
    return name


def add_clause(place: str, row: Row, keyword: str, text: str) -> None:
    if keyword == "describe":
        row.descriptions.append(text)
    elif keyword == "handle":
        row.handler = text
    elif keyword == "collective":
        row.collective = text
    elif keyword == "before":
        row.before = text
    elif keyword == "after":
        row.after = text
    elif keyword == "creates" and text in ("", "within"):
        row.creates, row.within = True, bool(text)
    elif keyword == "local":
        row.local = True
    elif keyword == "always":
        row.always = True
    elif keyword == "unwrapped":
        row.unwrapped = True
    elif keyword == "family":
        row.family = parse_family(place, text)
    elif keyword == "origin":
        kind, _, handle = text.partition(" ")
        row.origin = (kind, handle)
    else:
        raise TableError(f"{place}: there is no clause '{keyword}'")


def read(folder: Path) -> Table:
    table = Table()
    for path in sorted(folder.glob("*.table")):
        family, row = "other", None
        for place, text in logical_lines(path):
            keyword, _, rest = text.strip().partition(" ")
            if text.startswith(" ") and row:
                add_clause(place, row, keyword, rest)
            elif keyword == "include":
                table.includes.append(rest)
            elif keyword == "family":
                family = parse_family(place, rest)
            else:
                row = parse_heading(place, text, family)
                table.add(row)
    return table

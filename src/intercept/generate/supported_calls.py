"""Prints docs/supported-calls.md. Usage: supported_calls.py TABLE_FOLDER"""

from __future__ import annotations

import sys
from collections.abc import Iterator
from pathlib import Path

import table
from table import Role

TITLES = {
    "p2p": "Point to point",
    "coll": "Collectives",
    "reduce": "Reductions",
    "rma": "One-sided",
    "io": "MPI-IO",
    "other": "Other calls",
}

INTRODUCTION = """\
<!-- Generated from src/intercept/table by `make update-supported-calls`. -->
# Supported calls

gpumpi wraps the functions that the host's `mpi.h` declares. The arguments listed here may be in
device memory, in the `_c` forms too, and in Open MPI 4's `MPIX_` persistent collectives.

A device pointer in any other argument is `MPI_ERR_ARG`, with a message that names the call and the
argument. Pinned and managed memory are accepted everywhere. `MPI_Get_version`, and calls made
before MPI is initialised, reach the host MPI unchecked.

To add a function, see [the table of calls](../src/intercept/table/README.md).
"""


def section(title: str, rows: list[table.Row]) -> Iterator[str]:
    calls: dict[str, list[str]] = {}
    for row in rows:
        allowed = ", ".join(f"`{a.name}`" for a in row.arguments if a.role is not Role.HOST)
        if allowed:
            calls.setdefault(allowed, []).extend(row.names)
    if calls:
        yield from (f"## {title}", "", "| Calls | May be on the device |", "|---|---|")
        for allowed, names in calls.items():
            spelt = (f"`MPI{name}`" if name.startswith("X_") else f"`{name}`" for name in names)
            yield f"| {', '.join(spelt)} | {allowed} |"
        yield ""


def page(calls: table.Table) -> str:
    lines = [INTRODUCTION]
    for family, title in TITLES.items():
        lines += section(title, [row for row in calls.rows if row.family == family])
    return "\n".join(lines)


if __name__ == "__main__":
    print(page(table.read(Path(sys.argv[1]))), end="")

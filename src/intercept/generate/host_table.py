"""Prints core/host_table.h. Usage: host_table.py PREPROCESSED_MPI_HEADER"""

from __future__ import annotations

import sys
from collections.abc import Iterator
from pathlib import Path

import mpi_header


def list_macro(name: str, entries: list[str]) -> str:
    return " \\\n    ".join([f"#define {name}(X)"] + [f"X({entry})" for entry in entries])


def lines(header: mpi_header.Header) -> Iterator[str]:
    yield "/* Generated from the host's mpi.h. Include core/host.h instead. */"
    yield "struct host_mpi {"
    for function in header.functions:
        yield f"    {function.result} (*{function.field})({function.parameter_list});"
    yield "};"
    for function in header.functions:
        yield f"#define HOST_HAS_{function.field} 1"
    yield list_macro("HOST_FUNCTIONS", [f'{f.field}, "P{f.symbol}"' for f in header.functions])

    data = header.handles + header.variables + header.callbacks
    yield "struct host_data {"
    for name in data:
        yield f"    void *at_{name};"
    yield "};"
    yield list_macro("HOST_DATA", [f'at_{name}, "{name}"' for name in data])
    if header.handles:
        yield "#undef OMPI_PREDEFINED_GLOBAL"
        yield "#define OMPI_PREDEFINED_GLOBAL(type, global) ((type)host_data.at_##global)"
    for name in header.variables + header.callbacks:
        yield f"#define {name} (*(__typeof__({name}) *)host_data.at_{name})"


if __name__ == "__main__":
    print("\n".join(lines(mpi_header.read(Path(sys.argv[1])))))

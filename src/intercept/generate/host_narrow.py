"""Prints core/host_narrow_table.h. Usage: host_narrow.py PREPROCESSED_MPI_HEADER"""

from __future__ import annotations

import sys
from collections.abc import Iterator
from pathlib import Path

import mpi_header
from host_table import list_macro
from mpi_header import Function, Parameter


def differences(large: Function, small: Function) -> list[tuple[Parameter, Parameter]]:
    pairs = zip(large.parameters, small.parameters)
    return [(wide, narrow) for wide, narrow in pairs if wide.type != narrow.type]


def can_narrow(large: Function, small: Function) -> bool:
    """Whether the two differ only in single integers, passed by value or by pointer."""
    return len(large.parameters) == len(small.parameters) and all(
        wide.type.rstrip(" *") in ("MPI_Count", "MPI_Aint") and not wide.bounds
        for wide, _ in differences(large, small)
    )


def stand_in(large: Function, small: Function) -> Iterator[str]:
    arguments = {parameter.name: parameter.name for parameter in large.parameters}
    results = []
    yield f"static int narrow_{large.field}({large.parameter_list})"
    yield "{"
    for wide, narrow in differences(large, small):
        name, kind = wide.name, narrow.type.rstrip(" *")
        if wide.is_pointer:
            # Of these, only a packing position is also read.
            yield f"    {kind} narrow_{name} = {f'({kind})*{name}' if name == 'position' else 0};"
            arguments[name] = f"&narrow_{name}"
            results.append(f"    *{name} = narrow_{name};")
        else:
            yield f"    if ({name} != ({kind}){name})"
            yield f'        return fail(MPI_ERR_COUNT, "{name}: too large for this host MPI");'
            arguments[name] = f"({kind}){name}"
    yield f"    int code = host.{small.field}({', '.join(arguments.values())});"
    yield from results
    yield "    return code;"
    yield "}"


def lines(header: mpi_header.Header) -> Iterator[str]:
    yield "/* Generated from the host's mpi.h, for core/host_narrow.c. */"
    by_field = {function.field: function for function in header.functions}
    narrowed = []
    for small in header.functions:
        large = by_field.get(small.field + "_c")
        if large and can_narrow(large, small):
            narrowed.append(large.field)
            yield from stand_in(large, small)
    yield list_macro("HOST_NARROWED", narrowed)


if __name__ == "__main__":
    print("\n".join(lines(mpi_header.read(Path(sys.argv[1])))))

"""Prints the exported MPI functions. Usage: wrappers.py PREPROCESSED_MPI_HEADER TABLE_FOLDER"""

from __future__ import annotations

import re
import sys
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

import mpi_header
import table
from collectives import Collective
from mpi_header import Function
from table import Argument, Role, Row, TableError

TRAILING_NAMES = {"MPI_Info": "info", "MPI_Request*": "request", "MPI_Status*": "status"}
DESTRUCTORS = "Comm_free", "Comm_disconnect", "Win_free", "File_close"
NOT_ITS_HINTS = re.compile("_init|_spawn|_accept|_connect")
PEERS = "source", "dest", "root", "target_rank"
ORIGIN_KINDS = {"MPI_Comm": "comm", "MPI_Win": "win", "MPI_File": "file", "MPI_Session": "session"}


class Wrapper:
    """One function of the host, joined with its row."""

    def __init__(self, function: Function, row: Row) -> None:
        if len(row.arguments) > len(function.parameters):
            raise TableError(f"{row.place}: {function.symbol} has fewer parameters than its row")
        arguments = list(row.arguments)
        for parameter in function.parameters[len(arguments) :]:
            by_type = TRAILING_NAMES.get(parameter.type.replace(" ", "")) if row.arguments else None
            arguments.append(Argument(by_type or parameter.name))
        parameters = [replace(p, name=a.name) for p, a in zip(function.parameters, arguments)]
        self.function = replace(function, parameters=tuple(parameters))
        self.row = row
        self.pointers = [(p, a) for p, a in zip(parameters, arguments) if p.is_pointer]
        for parameter, argument in zip(parameters, arguments):
            if argument.role is not Role.HOST and not parameter.is_pointer:
                raise TableError(f"{row.place}: {argument.name} of {function.symbol} is no pointer")
        self.collective = (
            Collective(self.function, row.collective, row.place) if row.collective else None
        )
        self.family = f"FAMILY_{row.family.upper()}"
        self.forward = f"host.{function.field}({', '.join(p.name for p in parameters)})"

    def origin(self) -> str:
        handles = (
            (ORIGIN_KINDS[p.type], p.name)
            for p in self.function.parameters
            if p.type in ORIGIN_KINDS and not p.is_pointer
        )
        fields = f'.call = "{self.function.symbol}"'
        if found := self.row.origin or next(handles, None):
            fields += f", .kind = ORIGIN_{found[0].upper()}, .{found[0]} = {found[1]}"
        return f"{{{fields}}}"

    def form(self) -> str:
        if self.row.handler:
            return "CALL_LOCAL"
        parameters = self.function.parameters
        if parameters and parameters[-1].type.replace(" ", "") == "MPI_Request*":
            persistent = self.function.field.endswith(("_init", "_init_c"))
            return "CALL_PERSISTENT" if persistent else "CALL_NONBLOCKING"
        return "CALL_LOCAL" if self.row.local else "CALL_BLOCKING"

    def checks(self) -> Iterator[str]:
        for _, argument in self.pointers:
            if argument.role is Role.HOST:
                condition = argument.condition or "true"
                yield f"REQUIRE_HOST({argument.name}, {self.family}, {condition});"

    def trace(self) -> Iterator[str]:
        """Tells the report and the watchdog of a call that can move data or wait."""
        if self.row.local and not self.row.handler and not self.row.descriptions:
            return
        types = {p.name: p.type.replace(" ", "") for p in self.function.parameters}
        fields = [".call = origin.call"]
        if peer := next((name for name in PEERS if types.get(name) == "int"), None):
            fields += [f'.peer_role = "{peer}"', f".peer = {peer}"]
        if tag := next((name for name in ("recvtag", "tag") if types.get(name) == "int"), None):
            fields += [".has_tag = true", f".tag = {tag}"]
        # Other families have counts and types that MPI ignores on some ranks.
        for count, datatype in ("recvcount", "recvtype"), ("count", "datatype"):
            if self.row.family == "p2p" and count in types and datatype in types:
                fields += [".has_data = true", f".count = {count}", f".type = {datatype}"]
        last = self.function.parameters[-1].name if types else ""
        only_tests = f".only_tests = {int(self.function.field.startswith('Test'))}"
        if self.function.field in ("Wait", "Test"):
            fields += [".awaited = request", ".awaited_count = 1", only_tests]
        elif self.function.field.startswith(("Wait", "Test")) and "requests" in types:
            readable = "memory_is_host(requests) ? requests : NULL"
            fields += [f".awaited = {readable}", ".awaited_count = count", only_tests]
        elif len(types) > 1 and types[last] == "MPI_Request*" and "requests" not in types:
            fields.append(f".started = {last}")
        yield f"TRACE_CALL({', '.join(fields)});"
        if self.row.family == "io":
            yield "IO_CALL;"
            if self.form() == "CALL_BLOCKING":
                yield "io_post_collectives(MPI_FILE_NULL);"

    def descriptions(self) -> Iterator[str]:
        for parameter, argument in self.pointers:
            if argument.role is Role.ARRAY:
                access = "ACCESS_READ" if "const" in parameter.type else "ACCESS_UPDATE"
                yield f"STAGE_ARRAY({argument.name}, {argument.length}, {access});"
        for statement in self.row.descriptions:
            yield f"{statement};"

    def creation(self) -> str:
        """Gives the communicator that the call has made its record."""
        handles = [p for p in self.function.parameters if p.type.startswith("MPI_Comm")]
        parent = handles[0].name if self.row.within else "MPI_COMM_NULL"
        made = next(p.name for p in handles if p.is_pointer)
        return f"code = communicators_made(&origin, code, {parent}, {made});"

    def invocation(self) -> Iterator[str]:
        """Statements that leave the function's return value in `code`."""
        action = (self.row.handler or "FORWARD").replace("FORWARD", self.forward)
        form = self.form()
        if self.collective:
            yield from self.collective.invocation(form, self.family)
        elif descriptions := list(self.descriptions()):
            fields = f".origin = origin, .family = {self.family}, .form = {form}"
            if form == "CALL_NONBLOCKING":
                fields += f", .request = {self.function.parameters[-1].name}"
            yield f"struct call call = {{{fields}}};"
            yield from descriptions
            yield f"int code = call_end(&call, call_begin(&call) ? {action} : 0);"
        elif form == "CALL_BLOCKING":
            yield "wrapper_block();"
            yield f"int code = {action};"
            yield "wrapper_unblock();"
        else:
            yield f"int code = {action};"

    def subject(self) -> str | None:
        """The communicator, window or file that the call makes or frees, else the one it is on."""
        found = [
            (ORIGIN_KINDS[p.type.rstrip(" *")], "*" * p.is_pointer + p.name)
            for p in sorted(self.function.parameters, key=lambda p: not p.is_pointer)
            if p.type.rstrip(" *") in ("MPI_Comm", "MPI_Win", "MPI_File")
        ]
        if not found:
            return None
        kind, handle = found[0]
        return f"&(struct origin){{.kind = ORIGIN_{kind.upper()}, .{kind} = {handle}}}"

    def forget_hints(self) -> Iterator[str]:
        if self.function.field in DESTRUCTORS:
            yield f"if ({self.function.parameters[0].name})"
            yield f"    memory_kinds_forget({self.subject()});"

    def keep_hints(self) -> Iterator[str]:
        parameters = self.function.parameters
        hints = [p.name for p in parameters if p.type == "MPI_Info" and not p.is_pointer]
        # These have a communicator, but their hints are for a request or for the root alone.
        if hints and self.subject() and not NOT_ITS_HINTS.search(self.function.field):
            yield "if (!code)"
            kept = f"memory_kinds_keep({self.subject()}, {hints[0]})"
            yield f"    code = error_raise(&origin, {kept});"

    def body(self) -> Iterator[str]:
        if self.row.always:
            yield "host_resolve();"
            yield from self.invocation()
        else:
            yield "if (wrapper_only_forwards())"
            yield f"    return {self.forward};"
            if self.function.result != "int":
                yield f"return {self.forward};"
                return
            yield f"__attribute__((unused)) const struct origin origin = {self.origin()};"
            yield from self.checks()
            yield from self.trace()
            if self.row.before:
                yield f"{self.row.before};"
            yield from self.forget_hints()
            if any(self.trace()):
                yield "SYNC_AS(sync_of_origin(&origin));"
            yield from self.invocation()
            yield from self.keep_hints()
            # An enqueued call may be inside a graph capture, which upkeep would spoil.
            if any(self.trace()) and not self.function.field.endswith("_enqueue"):
                yield "wrapper_end();"
        if self.row.creates:
            yield self.creation()
        if self.row.after:
            yield f"{self.row.after};"
        if not self.row.always and "ORIGIN_COMM" in self.origin():
            yield "code = failure_or(code, origin.comm, NULL);"
        yield "return code;"

    def lines(self) -> Iterator[str]:
        function = self.function
        if self.collective:
            yield from self.collective.host_call()
        yield f"#undef {function.symbol}"
        yield f"#undef P{function.symbol}"
        yield f"EXPORTED {function.result} P{function.symbol}({function.parameter_list})"
        yield "{"
        yield from (f"    {line}" for line in self.body())
        yield "}"
        yield f"ALSO_EXPORTED_AS({function.symbol});"
        yield ""


def lines(header: mpi_header.Header, calls: table.Table) -> Iterator[str]:
    yield "/* Generated from src/intercept/table and the host's mpi.h. */"
    yield '#pragma GCC diagnostic ignored "-Wdeprecated-declarations"'
    yield '#include "intercept/wrapper.h"'
    yield from (f"#include {name}" for name in dict.fromkeys(calls.includes))
    for function in header.functions:
        row = calls.find(function.field) or Row("no row", [function.field], "other")
        if not row.unwrapped:
            yield from Wrapper(function, row).lines()


if __name__ == "__main__":
    try:
        print("\n".join(lines(mpi_header.read(Path(sys.argv[1])), table.read(Path(sys.argv[2])))))
    except TableError as error:
        sys.exit(str(error))

"""Writes what the wrapper of a collective hands to src/coll (coll.h, forward.h)."""

from __future__ import annotations

from collections.abc import Iterator

from mpi_header import Function
from table import TableError

# Where each parameter goes in struct coll_args. The host's function gets it back from the last.
FIELDS: dict[str, tuple[str, ...]] = {
    "buffer": ("recv.buffer",),
    "count": ("send.count", "recv.count"),
    "datatype": ("send.type", "recv.type"),
    "sdispls": ("send.displs",),
    "rdispls": ("recv.displs",),
    **{name: (name,) for name in ("op", "root", "comm", "info")},
    **{
        side + word: (f"{side}.{'buffer' if word == 'buf' else word}",)
        for side in ("send", "recv")
        for word in ("buf", "count", "type", "counts", "types")
    },
}
FIELDS_OF_PATTERN: dict[str, dict[str, tuple[str, ...]]] = {
    "GATHER": {"displs": ("recv.displs",)},
    "ALLGATHER": {"displs": ("recv.displs",)},
    "NEIGHBOR_ALLGATHER": {"displs": ("recv.displs",)},
    "SCATTER": {"displs": ("send.displs",)},
    "REDUCE_SCATTER": {"recvcounts": ("send.counts",), "recvcount": ("send.count", "recv.count")},
}
ALL_FIELDS = sorted({field for fields in FIELDS.values() for field in fields})
WIDTHS = {"counts": "count_width", "displs": "displ_width"}


class Collective:
    """One collective function of the host, whose parameters have the names in FIELDS."""

    def __init__(self, function: Function, pattern: str, place: str) -> None:
        self.function, self.pattern = function, pattern
        known = {**FIELDS, **FIELDS_OF_PATTERN.get(pattern, {})}
        self.parameters = [p for p in function.parameters if p.name != "request"]
        if unknown := [p.name for p in self.parameters if p.name not in known]:
            raise TableError(f"{place}: a collective has no parameter named {unknown[0]}")
        self.fields = {p.name: known[p.name] for p in self.parameters}
        self.has_request = len(self.parameters) < len(function.parameters)

    def host_call(self) -> Iterator[str]:
        values = [f"args->{self.fields[p.name][-1]}" for p in self.parameters]
        if "op" in self.fields:
            values[values.index("args->op")] = "reduce_op_for_host(args->op, args->recv.type)"
        values += ["request"] * self.has_request
        name = self.function.field
        yield f"static int host_{name}(const struct coll_args *args, MPI_Request *request)"
        yield "{"
        yield "    (void)request;"
        yield f"    return host.{name}({', '.join(values)});"
        yield "}"

    def syntax(self) -> Iterator[str]:
        for parameter in (p for p in self.parameters if p.is_pointer):
            side, _, member = self.fields[parameter.name][-1].partition(".")
            yield f'.{side}.{member} = "{parameter.name}"'
            if member in WIDTHS:
                yield f".{side}.{WIDTHS[member]} = sizeof *{parameter.name}"

    def invocation(self, form: str, family: str) -> Iterator[str]:
        """Statements that leave the function's return value in `code`."""
        function = [f"PATTERN_{self.pattern}", form, family, *self.syntax()]
        function.append(f".host = host_{self.function.field}")
        values = dict.fromkeys(ALL_FIELDS, "0")
        for name, fields in self.fields.items():
            values.update({f: f"(void *){name}" if f.endswith("buffer") else name for f in fields})
        request = "request" if self.has_request else "NULL"
        yield f"static const struct coll_function function = {{{', '.join(function)}}};"
        # An initialiser would clear the struct first, by an instruction that takes 10 ns.
        yield "struct coll_args args;"
        yield " ".join(f"args.{field} = {value};" for field, value in values.items())
        yield f"int code = coll_enter(&origin, &function, &args, {request});"

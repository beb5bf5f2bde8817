"""Reads what the host MPI declares from its preprocessed headers."""

from __future__ import annotations

import re
from dataclasses import dataclass
from pathlib import Path

ATTRIBUTE = re.compile(
    r'__attribute__\s*\(\((?:"(?:\\.|[^"\\])*"|[^()]|\((?:"(?:\\.|[^"\\])*"|[^()])*\))*\)\)'
)
PROTOTYPE = re.compile(r"(?:extern )?(?P<result>[\w ]+?[ *]+)(?P<name>\w+) ?\((?P<parameters>.*)\)")
VARIABLE = re.compile(r"extern [\w *]+?[ *](?P<name>\w+)(?:\[\d*\])?")
PERSISTENT_COLLECTIVE = re.compile(
    r"P?MPI_(All|Barrier|Bcast|Exscan|Gather|Neighbor|Reduce|Sca)\w*_init"
)
PARAMETER = re.compile(
    r"(?P<type>.*?[\w*])(?:(?:(?<=\*) ?| )(?P<name>\w+))? ?(?P<bounds>(?:\[\d*\])*)"
)


@dataclass(frozen=True)
class Parameter:
    type: str
    name: str
    bounds: str  # such as "[]" or "[][3]"

    @property
    def is_pointer(self) -> bool:
        return "*" in self.type or bool(self.bounds)

    def __str__(self) -> str:
        return f"{self.type} {self.name}{self.bounds}".replace("* ", "*")


@dataclass(frozen=True)
class Function:
    symbol: str  # such as MPI_Send or MPIX_Comm_revoke
    result: str
    parameters: tuple[Parameter, ...]
    variadic: bool

    @property
    def field(self) -> str:
        """Its name in struct host_mpi: Send, or X_Comm_revoke."""
        return self.symbol[len("MPI") :].lstrip("_")

    @property
    def parameter_list(self) -> str:
        words = [str(parameter) for parameter in self.parameters] + ["..."] * self.variadic
        return ", ".join(words) or "void"


@dataclass(frozen=True)
class Header:
    functions: list[Function]  # those with a profiling name
    handles: list[str]  # the objects behind Open MPI's predefined handles
    variables: list[str]  # such as MPICH's MPI_UNWEIGHTED
    callbacks: list[str]  # the functions behind MPI_COMM_DUP_FN and the like


def parse_parameter(text: str, position: int) -> Parameter:
    match = PARAMETER.fullmatch(text.strip())
    if not match:
        raise ValueError(f"cannot read the parameter '{text}' in mpi.h")
    return Parameter(match["type"], match["name"] or f"argument{position}", match["bounds"])


def parse_function(symbol: str, result: str, parameters: str) -> Function:
    words = [word.strip() for word in parameters.split(",")]
    named = [word for word in words if word not in ("", "void", "...")]
    parsed = tuple(parse_parameter(word, position) for position, word in enumerate(named, 1))
    return Function(symbol, result.strip(), parsed, "..." in words)


def read(path: Path) -> Header:
    text = re.sub(r"^#.*", "", path.read_text(), flags=re.MULTILINE)
    prototypes: dict[str, re.Match[str]] = {}
    variables: list[str] = []
    for statement in re.split("[;{}]", ATTRIBUTE.sub(" ", text)):
        statement = " ".join(statement.split())
        if statement.startswith("typedef"):
            continue
        if match := PROTOTYPE.fullmatch(statement):
            prototypes[match["name"]] = match
        elif match := VARIABLE.fullmatch(statement):
            variables.append(match["name"])
    # Open MPI 5 dropped the names that Open MPI 4 has for its persistent collectives.
    if "ompi_mpi_comm_world" in variables:
        for name in [name for name in prototypes if PERSISTENT_COLLECTIVE.fullmatch(name)]:
            prototypes.setdefault(name.replace("MPI_", "MPIX_"), prototypes[name])
    return Header(
        functions=[
            parse_function(name, match["result"], match["parameters"])
            for name, match in sorted(prototypes.items())
            if re.match("MPIX?_", name) and "P" + name in prototypes
        ],
        handles=sorted({name for name in variables if name.startswith("ompi_")}),
        variables=sorted({name for name in variables if name.startswith("MPI")}),
        callbacks=sorted(name for name in prototypes if re.match("OMPI_C_|MPIR_Dup_fn", name)),
    )

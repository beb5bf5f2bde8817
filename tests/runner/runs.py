"""What a folder's test file declares: runs, each one launch of one program."""

from __future__ import annotations

import re
import shlex
from dataclasses import dataclass, field
from itertools import groupby, product
from pathlib import Path
from typing import Any

DEFAULT_TIMEOUT = 120
VARIABLE = re.compile(r"[A-Z][A-Za-z0-9_]*")
CHOICES = {"only": ("sim", "gpu"), "mpi": ("mpich", "openmpi"), "driver": ("none",)}
NOT_IN_NAMES = ("fatal", "output", "timeout", "smoke")


@dataclass
class Run:
    """The fields from `ranks` on are the options that tests/README.md describes."""

    folder: str
    program: str
    name: str
    # (rank, or None for all; name; value)
    variables: list[tuple[int | None, str, str]] = field(default_factory=list)
    ranks: int = 2
    nodes: str = "aa"
    cases: str = ""
    args: str = ""
    timeout: int = DEFAULT_TIMEOUT
    only: str = ""
    mpi: str = ""
    gpumpi: bool | set[int] = True
    driver: str = ""
    fatal: str = ""
    output: str = ""
    compare: bool = False
    quiet: bool = False
    optional: bool = False
    long: bool = False
    smoke: bool = False

    def __post_init__(self) -> None:
        if len(self.nodes) != self.ranks or not re.fullmatch("[a-z]*", self.nodes):
            raise ValueError("nodes must have one letter for each rank")
        if not ("".join(node_blocks(self.nodes)) * self.ranks).startswith(self.nodes):
            raise ValueError("nodes must be blocks, which may repeat, like aab, abab or abba")
        for option, choices in CHOICES.items():
            if getattr(self, option) not in ("", *choices):
                raise ValueError(f"{option} must be {' or '.join(choices)}")
        if not isinstance(self.gpumpi, (bool, set)):
            raise ValueError("gpumpi must be False or a set of ranks")

    @property
    def arguments(self) -> list[str]:
        return (self.cases.split(",") if self.cases else []) + shlex.split(self.args)

    def has_gpumpi(self, rank: int) -> bool:
        return rank in self.gpumpi if isinstance(self.gpumpi, set) else self.gpumpi

    def environment(self, rank: int) -> dict[str, str]:
        return {name: value for only, name, value in self.variables if only in (None, rank)}


def node_blocks(nodes: str) -> list[str]:
    """Each node's first block of ranks. MPICH can place ranks only by repeating these."""
    blocks: dict[str, str] = {}
    for node, block in groupby(nodes):
        blocks.setdefault(node, "".join(block))
    return list(blocks.values())


def spelled(value: object) -> str:
    if isinstance(value, bool):
        return "yes" if value else "no"
    return ",".join(map(str, sorted(value))) if isinstance(value, set) else str(value)


def make_run(folder: str, program: str, **keywords: Any) -> Run:
    """A keyword in capitals is a variable, for every rank or, given a dict, by rank."""
    words = [Path(program).name]
    variables = []
    options = {}
    for key, value in keywords.items():
        if VARIABLE.fullmatch(key):
            for rank, text in (value if isinstance(value, dict) else {None: value}).items():
                variables.append((rank, key, spelled(text)))
                words.append(("" if rank is None else f"{rank}:") + f"{key}={spelled(text)}")
        else:
            options[key] = value
            words += [] if key in NOT_IN_NAMES else [f"{key}={spelled(value)}"]
    options.setdefault("ranks", len(options.get("nodes", "aa")))
    options.setdefault("nodes", "a" * options["ranks"])
    return Run(folder, program, f"{folder}/{shlex.join(words)}", variables, **options)


def alternatives(value: Any) -> list[Any]:
    if value == []:
        raise ValueError("an empty list leaves nothing to run")
    return value if isinstance(value, list) else [value]


class Runs:
    """A test file's runs. Each call declares one for every choice among the lists in it."""

    def __init__(self, test_file: str) -> None:
        self.folder = Path(test_file).parent.name
        self.declared: list[Run] = []

    def __call__(self, programs: str | list[str], **keywords: Any) -> None:
        for program, *values in product(*map(alternatives, [programs, *keywords.values()])):
            chosen: dict[str, Any] = {}
            for key, value in zip(keywords, values):
                chosen.update(value if key == "each" else {key: value})
            self.declared.append(make_run(self.folder, program, **chosen))

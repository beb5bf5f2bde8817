"""Reads the lists of runs, tests/*/runs.txt. tests/README.md describes their format."""

from __future__ import annotations

import re
import shlex
from collections.abc import Iterator
from dataclasses import dataclass, field
from itertools import groupby
from pathlib import Path

# Each option with a pattern for its values.
OPTIONS = {
    "ranks": r"\d+",
    "nodes": r"[a-z]+",
    "cases": r"\S+",
    "args": r".*",
    "timeout": r"\d+",
    "only": r"sim|gpu",
    "mpi": r"mpich|openmpi",
    "gpumpi": r"no|[\d,]+",
    "driver": r"none",
    "fatal": r".+",
    "output": r".+",
    "compare": r"yes",
    "quiet": r"yes",
    "optional": r"yes",
    "long": r"yes",
}
VARIABLE = re.compile(r"(?:(\d+):)?([A-Z][A-Za-z0-9_]*)")
ALTERNATIVES = re.compile(r"\{([^{}]*,[^{}]*)\}")
UNEXPANDED = ("fatal=", "output=")


class ListError(Exception):
    """A mistake in a list of runs."""


@dataclass
class Run:
    """One launch of one program."""

    folder: str
    program: str
    name: str
    options: dict[str, str] = field(default_factory=dict)
    # (rank, or None for all; name; value)
    variables: list[tuple[int | None, str, str]] = field(default_factory=list)

    @property
    def ranks(self) -> int:
        return int(self.options.get("ranks", len(self.options.get("nodes", "aa"))))

    @property
    def nodes(self) -> str:
        return self.options.get("nodes", "a" * self.ranks)

    @property
    def arguments(self) -> list[str]:
        cases = self.options.get("cases")
        return (cases.split(",") if cases else []) + shlex.split(self.options.get("args", ""))

    def has_gpumpi(self, rank: int) -> bool:
        chosen = self.options.get("gpumpi")
        return chosen is None or str(rank) in chosen.split(",")

    def environment(self, rank: int) -> dict[str, str]:
        return {name: value for only, name, value in self.variables if only in (None, rank)}


def node_blocks(nodes: str) -> list[str]:
    """Each node's first block of ranks. MPICH can place ranks only by repeating these."""
    blocks: dict[str, str] = {}
    for node, block in groupby(nodes):
        blocks.setdefault(node, "".join(block))
    return list(blocks.values())


def expand(words: list[str]) -> Iterator[list[str]]:
    """Yields the words once for each choice among the {a,b} in them."""
    for index, word in enumerate(words):
        group = None if word.startswith(UNEXPANDED) else ALTERNATIVES.search(word)
        if group:
            for choice in group[1].split(","):
                chosen = word[: group.start()] + choice + word[group.end() :]
                yield from expand([*words[:index], chosen, *words[index + 1 :]])
            return
    yield words


def parse(folder: str, words: list[str]) -> Run:
    shown = [word for word in words[1:] if not word.startswith((*UNEXPANDED, "timeout="))]
    run = Run(folder, words[0], f"{folder}/{shlex.join([Path(words[0]).name, *shown])}")
    for word in words[1:]:
        key, equals, value = word.partition("=")
        variable = VARIABLE.fullmatch(key)
        if equals and variable:
            run.variables.append((int(variable[1]) if variable[1] else None, variable[2], value))
        elif key not in OPTIONS:
            raise ValueError(f"'{word}' is neither VARIABLE=value nor one of {', '.join(OPTIONS)}")
        elif re.fullmatch(OPTIONS[key], value):
            run.options[key] = value
        else:
            raise ValueError(f"the value in '{word}' must match {OPTIONS[key]}")
    if len(run.nodes) != run.ranks:
        raise ValueError("nodes must have one letter for each rank")
    if not ("".join(node_blocks(run.nodes)) * run.ranks).startswith(run.nodes):
        raise ValueError("nodes must be blocks, which may repeat, like aab, abab or abba")
    return run


def read_runs(tests: Path) -> list[Run]:
    runs: list[Run] = []
    for path in sorted(tests.glob("*/runs.txt")):
        pending = ""
        for number, line in enumerate(path.read_text().splitlines(), 1):
            if line.endswith("\\"):
                pending += line[:-1]
                continue
            try:
                words = shlex.split(pending + line, comments=True)
                runs += [parse(path.parent.name, each) for each in expand(words) if each]
            except ValueError as error:
                raise ListError(f"{path}:{number}: {error}") from error
            pending = ""
    return runs

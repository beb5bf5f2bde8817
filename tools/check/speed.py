"""gpumpi-check --speed: times candidate settings, and chooses the lines for gpumpi.conf."""

from __future__ import annotations

import argparse
import re
import sys
from dataclasses import dataclass, field
from statistics import geometric_mean
from typing import Callable, NamedTuple

from jobs import Jobs, SetUpError

MEASURES = {"send": "p2p", "bcast": "coll", "alltoall": "coll", "allreduce": "reduce"}
UNITS = {"": 1, "K": 1 << 10, "M": 1 << 20, "G": 1 << 30}
DEFAULT_SIZES = "8,64K,1M,32M"

# Every candidate names all of these, so that neither the site file nor the environment blurs it.
DEFAULTS = {"GPUMPI_STAGING": "auto", "GPUMPI_NCCL": "off", "GPUMPI_CHUNK_SIZE": "4M"}
CANDIDATES = {
    "default": {},
    "passthrough": {"GPUMPI_STAGING": "passthrough"},
    "staged": {"GPUMPI_HOST_CUDA": "no"},
    "whole": {"GPUMPI_STAGING": "whole"},
    "nccl": {"GPUMPI_NCCL": "on"},
    "chunk-1M": {"GPUMPI_CHUNK_SIZE": "1M"},
    "chunk-16M": {"GPUMPI_CHUNK_SIZE": "16M"},
}
SMALLEST_CHUNK = UNITS["M"]

# A smaller gain may be noise, and is not worth a line.
WORTHWHILE = 0.9


class Point(NamedTuple):
    measure: str
    size: int

    @property
    def family(self) -> str:
        return MEASURES[self.measure]

    def __str__(self) -> str:
        unit = max((each for each in UNITS if self.size % UNITS[each] == 0), key=UNITS.__getitem__)
        return f"{self.measure} {self.size // UNITS[unit]}{unit}"


class Cell(NamedTuple):
    result: str  # ok, wrong data, crashed or hung
    route: str = ""
    nanoseconds: int = 0  # 0 on the simulated driver

    def __str__(self) -> str:
        if self.result != "ok":
            return self.result
        return f"{self.nanoseconds / 1000:.1f} {self.route}" if self.nanoseconds else self.route


@dataclass
class Timings:
    columns: dict[str, dict[Point, Cell]] = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)

    @property
    def simulated(self) -> bool:
        cells = (cell for column in self.columns.values() for cell in column.values())
        return any(cell.result == "ok" and not cell.nanoseconds for cell in cells)

    def is_sound(self, name: str, family: str | None = None) -> bool:
        cells = self.columns[name].items()
        return all(cell.result == "ok" for point, cell in cells if family in (None, point.family))

    def ratio(self, name: str, base: str, family: str | None = None) -> float:
        """A column's times over those of `base`, on average. 1 if it is absent or unsound."""
        if name not in self.columns or not self.is_sound(name, family):
            return 1
        others = {**self.columns["default"], **self.columns[base]}
        ratios = [
            cell.nanoseconds / others[point].nanoseconds
            for point, cell in self.columns[name].items()
            if family in (None, point.family)
        ]
        return geometric_mean(ratios or [1])

    def best(self, names: list[str], base: str, family: str | None = None) -> str | None:
        fastest = min(names, key=lambda name: self.ratio(name, base, family))
        return fastest if self.ratio(fastest, base, family) <= WORTHWHILE else None


def parse_sizes(text: str) -> list[int]:
    sizes = set()
    for word in text.upper().split(","):
        parts = re.fullmatch(r"\s*(\d+(?:\.\d+)?)\s*(?:([KMG])I?)?B?\s*", word)
        size = int(float(parts[1]) * UNITS[parts[2] or ""]) if parts else 0
        if not 4 <= size <= 4 * UNITS["G"]:
            raise argparse.ArgumentTypeError(f"'{word}' is not a size from 4 to 4G, such as 64K")
        sizes.add(size)
    return sorted(sizes)


def points_of(name: str, points: list[Point]) -> list[Point]:
    """Those on which the candidate can differ from the default."""
    if name == "nccl":
        return [point for point in points if point.family != "p2p"]
    if name.startswith("chunk"):
        return [point for point in points if point.size > SMALLEST_CHUNK]
    return points


def time_candidate(jobs: Jobs, name: str, points: list[Point]) -> dict[Point, Cell]:
    questions = [[f"time-{point.measure}", str(point.size)] for point in points]
    column = {}
    for index, answer in enumerate(jobs.answers(questions, {**DEFAULTS, **CANDIDATES[name]})):
        result, *rest = answer.split(",")
        cell = Cell(result, rest[0], int(rest[1])) if rest else Cell(result)
        column[points[index]] = cell
        print(f"{name} [{index + 1}/{len(points)}] {points[index]}: {cell}", file=sys.stderr)
    return column


def time_all(jobs: Jobs, families: list[str], sizes: list[int]) -> Timings:
    points = [
        Point(each, size) for each in MEASURES for size in sizes if MEASURES[each] in families
    ]
    timings = Timings()
    for name in CANDIDATES:
        # Without a host MPI that takes device memory, the default is staged already.
        if not points_of(name, points) or (
            name == "staged" and "passthrough" not in timings.columns
        ):
            continue
        try:
            timings.columns[name] = time_candidate(jobs, name, points_of(name, points))
        except SetUpError as error:
            if name == "default":
                raise
            lacks_cuda = "reports no CUDA support" in str(error)
            cause = (
                "the host MPI reports no CUDA support" if lacks_cuda else "its job did not start"
            )
            timings.notes.append(f"{name} was not timed: {cause}.")
    keep_what_nccl_carried(timings)
    return timings


def keep_what_nccl_carried(timings: Timings) -> None:
    cells = timings.columns.get("nccl", {}).items()
    carried = {point: cell for point, cell in cells if cell.route == "nccl" or cell.result != "ok"}
    if carried:
        timings.columns["nccl"] = carried
    elif timings.columns.pop("nccl", None):
        timings.notes.append(
            "nccl carried nothing: under GPUMPI_NCCL=on, GPUMPI_REPORT=1 says why."
        )


def recommend(timings: Timings, passes_checks: Callable[[str], bool]) -> dict[str, str] | None:
    """The settings to change, or None if these timings cannot tell.

    `passes_checks` says whether a family stays right under passthrough in all of its calls.
    """
    if timings.simulated or not timings.is_sound("default"):
        return None
    base = timings.best(["nccl"], "default") or "default"
    settings = dict(CANDIDATES[base])
    policies = {}
    for family in dict.fromkeys(point.family for point in timings.columns["default"]):
        policy = timings.best(["passthrough", "whole"], base, family)
        if policy == "passthrough" and not passes_checks(family):
            timings.notes.append(f"passthrough is faster for {family}, but fails its checks.")
            policy = timings.best(["whole"], base, family)
        if policy:
            policies[family] = policy
    if policies:
        settings["GPUMPI_STAGING"] = ",".join(["auto", *map("=".join, policies.items())])
    # GPUMPI_HOST_CUDA=no would refuse a family that is passed through.
    if "passthrough" not in policies.values() and timings.best(["staged"], "default"):
        settings.update(CANDIDATES["staged"])
    if chunk := timings.best([name for name in CANDIDATES if name.startswith("chunk")], "default"):
        settings.update(CANDIDATES[chunk])
    return settings


def print_table(timings: Timings, settings: dict[str, str] | None) -> None:
    if timings.simulated:
        print("The route of each call. The driver is simulated, so nothing was timed.\n")
    else:
        print("Microseconds for one call on the slowest rank, and its route.\n")
    columns = timings.columns.values()
    rows = [["", *timings.columns]]
    rows += [
        [str(point), *(str(column.get(point, "-")) for column in columns)]
        for point in timings.columns["default"]
    ]
    widths = [max(map(len, cells)) for cells in zip(*rows)]
    for label, *cells in rows:
        print(label.ljust(widths[0]), *map(str.rjust, cells, widths[1:]), sep="  ")
    print("", *timings.notes, sep="\n")
    if not timings.is_sound("default"):
        print("No lines for gpumpi.conf: the defaults failed. Run gpumpi-check with --log FILE.")
    elif settings is None:
        print("No lines for gpumpi.conf: they need times from real GPUs.")
    elif not settings:
        print("gpumpi.conf needs no lines: no candidate beat the defaults by 10%.")
    else:
        print("Lines for gpumpi.conf:\n", *map("=".join, settings.items()), sep="\n")


def document(timings: Timings, settings: dict[str, str] | None) -> dict[str, object]:
    results = [
        {
            "candidate": name,
            "measure": point.measure,
            "bytes": point.size,
            "result": cell.result,
            "route": cell.route or None,
            "nanoseconds": cell.nanoseconds or None,
        }
        for name, column in timings.columns.items()
        for point, cell in column.items()
    ]
    summary = {"format": 1, "simulated": timings.simulated, "settings": settings}
    return {**summary, "notes": timings.notes, "timings": results}

"""Verifies that device data arrives intact, for each family of MPI calls and each kind of memory.
With --speed, times the routes that gpumpi could take and prints the lines for gpumpi.conf.
Exits with 0 if every check passed, 1 if any failed and 2 if the checks could not run."""

from __future__ import annotations

import argparse
import contextlib
import json
import os
import subprocess
import sys
import tempfile
from dataclasses import dataclass
from typing import Callable

import speed
from jobs import Jobs, SetUpError

FAMILIES = ["p2p", "coll", "reduce", "rma", "io"]
KINDS = ["device", "managed", "pool", "vmm"]


@dataclass
class Check:
    family: str
    name: str
    kind: str
    always_staged: bool
    result: str = ""


def subset_of(choices: list[str]) -> Callable[[str], list[str]]:
    def parse(text: str) -> list[str]:
        words = text.lower().replace(",", " ").split()
        if not words or not set(words) <= set(choices):
            raise argparse.ArgumentTypeError(f"'{text}' is not a list of {', '.join(choices)}")
        return [choice for choice in choices if choice in words]

    return parse


def parse_arguments(version: str, words: list[str]) -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="gpumpi-check", description=__doc__)
    add = parser.add_argument
    mode = parser.add_mutually_exclusive_group().add_argument
    mode("--native", action="store_true", help="check the host MPI alone, without gpumpi")
    mode("--speed", action="store_true", help="time the candidate routes and chunk sizes")
    add("--sizes", type=speed.parse_sizes, help=f"for --speed ({speed.DEFAULT_SIZES})")
    add("--families", type=subset_of(FAMILIES), default=FAMILIES, help=",".join(FAMILIES))
    add("--kinds", type=subset_of(KINDS), default=KINDS, help=",".join(KINDS))
    add("--timeout", type=float, default=60, metavar="SECONDS", help="for one check (60)")
    add("--json", action="store_true", help="print JSON in place of the table")
    add("--log", metavar="FILE", help="keep the jobs' own output")
    add("--simulate", action="store_true", help="use the simulated CUDA driver")
    add("--version", action="version", version=f"gpumpi-check {version}")
    add("launcher", nargs=argparse.REMAINDER, help="such as srun -N 2 -n 2 (mpiexec -n 2)")
    arguments = parser.parse_args(words)
    if not 0 < arguments.timeout < 1e6:
        parser.error("--timeout must be between 0 and 1000000")
    if arguments.sizes and not arguments.speed:
        parser.error("--sizes needs --speed")
    if arguments.speed and not set(arguments.families) & set(speed.MEASURES.values()):
        parser.error("--speed times only the families p2p, coll and reduce")
    if arguments.launcher[:1] == ["--"]:
        del arguments.launcher[0]
    return arguments


def rank_command(arguments: argparse.Namespace, runner: str, program: str) -> list[str]:
    if arguments.simulate:
        # Only gpumpi-run knows where the simulated driver is, and it always brings gpumpi.
        switch = ["env", "GPUMPI_STAGING=off"] if arguments.native else []
        return [*switch, runner, "--simulate", program]
    return [program] if arguments.native else [runner, program]


def list_checks(arguments: argparse.Namespace, command: list[str]) -> list[Check]:
    done = subprocess.run([*command, "--list"], capture_output=True, text=True, check=False)
    if done.returncode != 0:
        raise SetUpError(
            f"{done.stderr.strip()}\n"
            "run gpumpi-check on a node with a GPU, or pass --simulate before the launcher"
        )
    return [
        Check(family, name, kind, staged == "1")
        for family, name, staged in map(str.split, done.stdout.splitlines())
        for kind in arguments.kinds
        if family in arguments.families and (kind == "device" or name != "reused-address")
    ]


def run_checks(jobs: Jobs, checks: list[Check], settings: dict[str, str]) -> None:
    questions = [[check.name, check.kind] for check in checks]
    for index, answer in enumerate(jobs.answers(questions, settings)):
        check = checks[index]
        check.result = answer
        print(f"[{index + 1}/{len(checks)}] {check.name}, {check.kind}: {answer}", file=sys.stderr)


def safe_staging(checks: list[Check], native: bool) -> str | None:
    if not native:
        passed = all(check.result == "ok" for check in checks)
        return os.environ.get("GPUMPI_STAGING", "auto") if passed else None
    tried = {check.family for check in checks}
    failed = {check.family for check in checks if check.result != "ok" and not check.always_staged}
    return ",".join(
        ["auto", *(f"{each}=passthrough" for each in FAMILIES if each in tried - failed)]
    )


def print_table(checks: list[Check], kinds: list[str], staging: str | None) -> None:
    rows: dict[tuple[str, str], dict[str, str]] = {("Family", "Check"): {k: k for k in kinds}}
    for check in checks:
        rows.setdefault((check.family, check.name), {})[check.kind] = check.result
    for (family, name), results in rows.items():
        cells = "".join(f"{results.get(kind, '-'):12}" for kind in kinds)
        print(f"{family:8}{name:26}{cells}".rstrip())
    if staging:
        print(f"\nSafe for what was checked: GPUMPI_STAGING={staging}")
    else:
        print("\nNot safe as set. Check again with --log FILE, and with GPUMPI_STAGING=whole.")


def verify(arguments: argparse.Namespace, jobs: Jobs, checks: list[Check]) -> bool:
    run_checks(jobs, checks, {})
    staging = safe_staging(checks, arguments.native)
    if arguments.json:
        results = [
            {"family": each.family, "check": each.name, "kind": each.kind, "result": each.result}
            for each in checks
        ]
        document = {"format": 1, "native": arguments.native, "staging": staging, "results": results}
        print(json.dumps(document, indent=2))
    else:
        print_table(checks, arguments.kinds, staging)
    return all(check.result == "ok" for check in checks)


def compare_speeds(arguments: argparse.Namespace, jobs: Jobs, checks: list[Check]) -> bool:
    def passes_checks(family: str) -> bool:
        chosen = [check for check in checks if check.family == family]
        run_checks(jobs, chosen, {"GPUMPI_STAGING": f"auto,{family}=passthrough"})
        return all(check.result == "ok" for check in chosen)

    sizes = arguments.sizes or speed.parse_sizes(speed.DEFAULT_SIZES)
    timings = speed.time_all(jobs, arguments.families, sizes)
    settings = speed.recommend(timings, passes_checks)
    if arguments.json:
        print(json.dumps(speed.document(timings, settings), indent=2))
    else:
        speed.print_table(timings, settings)
    return all(map(timings.is_sound, timings.columns))


def main(version: str, runner: str, program: str, *words: str) -> int:
    arguments = parse_arguments(version, list(words))
    command = rank_command(arguments, runner, program)
    launcher = arguments.launcher or ["mpiexec", "-n", "2"]
    try:
        checks = list_checks(arguments, command)
        with contextlib.ExitStack() as stack:
            path = arguments.log or stack.enter_context(tempfile.NamedTemporaryFile()).name
            log = stack.enter_context(open(path, "a+", errors="replace"))
            jobs = Jobs(launcher, command, arguments.timeout, log)
            passed = (compare_speeds if arguments.speed else verify)(arguments, jobs, checks)
    except (SetUpError, OSError) as error:
        print(f"gpumpi-check: {error}", file=sys.stderr)
        return 2
    return 0 if passed else 1


if __name__ == "__main__":
    try:
        sys.exit(main(*sys.argv[1:]))
    except KeyboardInterrupt:
        sys.exit(130)

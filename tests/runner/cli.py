"""The runner's command line: chooses runs, executes them side by side and reports."""

from __future__ import annotations

import argparse
import hashlib
import re
import shlex
import signal
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor, as_completed
from pathlib import Path

from .execute import CASE_LINE, Outcome, execute, stop_all
from .launch import TESTS, Launcher
from .runs import ListError, Run, read_runs

SHOWN_LINES = 25


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="tests/run", description="Runs gpumpi's tests.")
    add = parser.add_argument
    add("patterns", nargs="*", metavar="PATTERN", help="run only names that match such a regex")
    add("--exclude", action="append", default=[], metavar="PATTERN", help="leave out such names")
    add("--build", type=Path, default=Path(), help="the build tree (default: this folder)")
    add("--mpiexec", help="the launcher (default: the one beside the build's MPICC)")
    add("--cases", help="run only these cases, separated by commas, of the chosen programs")
    add("--jobs", "-j", type=int, default=1, help="runs at a time")
    add("--long", action="store_true", help="include the runs marked long")
    add("--list", action="store_true", help="print the chosen runs' names and stop")
    add("--verbose", "-v", action="store_true", help="print every command and its output")
    add("--fail-fast", action="store_true", help="start nothing more after a failure")
    add("--logs", type=Path, help="where logs of failed runs go (default: BUILD/tests/logs)")
    add("--timeout-scale", type=float, default=1, metavar="X", help="multiply every time limit")
    add("--deadline", type=float, metavar="SECONDS", help="skip the runs not started by then")
    add("--preload", action="append", default=[], metavar="LIBRARY", help="load this first")
    add("--wrapper", default="", metavar="COMMAND", help="start every rank under this command")
    drivers = parser.add_mutually_exclusive_group()
    for flag, driver, text in (
        ("--gpu", "gpu", "use the real driver (the default where nvidia-smi finds a GPU)"),
        ("--simulate", "sim", "use the simulated driver"),
        ("--bare", "bare", "check the tests themselves: no gpumpi, host buffers only"),
    ):
        drivers.add_argument(flag, dest="driver", action="store_const", const=driver, help=text)
    arguments = parser.parse_args()
    if arguments.jobs < 1:
        parser.error("--jobs must be at least 1")
    return arguments


def make_launcher(arguments: argparse.Namespace) -> Launcher:
    build = arguments.build.resolve()
    recorded = build / "tests/support/mpiexec.path"
    if not arguments.mpiexec and not recorded.is_file():
        sys.exit(f"tests/run: no {recorded}; name a build tree and run `make test-programs` in it")
    driver = arguments.driver
    if not driver:
        gpus = subprocess.run("nvidia-smi -L", shell=True, capture_output=True, check=False)
        driver = "gpu" if gpus.stdout.startswith(b"GPU") else "sim"
    mpiexec = arguments.mpiexec or recorded.read_text().strip()
    return Launcher(build, mpiexec, driver, arguments.preload, shlex.split(arguments.wrapper))


def is_chosen(run: Run, arguments: argparse.Namespace, launcher: Launcher) -> bool:
    options = run.options
    return (
        any(re.search(pattern, run.name) for pattern in arguments.patterns or [""])
        and not any(re.search(pattern, run.name) for pattern in arguments.exclude)
        and options.get("only", launcher.driver) == launcher.driver
        and options.get("mpi", launcher.mpi) == launcher.mpi
        and (arguments.long or "long" not in options)
        and not (launcher.driver == "bare" and ("fatal" in options or "output" in options))
    )


def report(outcome: Outcome, logs: Path, verbose: bool) -> None:
    name = outcome.run.name
    verdict = "FAIL" if outcome.failures else "ok" if outcome.passed else "skip"
    print(f"{verdict:4} {outcome.seconds:5.1f}s  {name}")
    for skip in outcome.skips:
        print(f"       skipped {skip}")
    for failure in outcome.failures:
        print(f"       failed: {failure}")
    text = f"{outcome.command}\n{outcome.output}"
    if verbose:
        print(text)
    if outcome.failures and outcome.command:
        digest = hashlib.sha256(name.encode()).hexdigest()[:8]
        log = logs / f"{outcome.run.folder}-{Path(outcome.run.program).name}-{digest}.log"
        logs.mkdir(parents=True, exist_ok=True)
        log.write_text(text)
        lines = [] if verbose else CASE_LINE.sub("", outcome.output).splitlines()
        for line in lines[:SHOWN_LINES]:
            print(f"       | {line}")
        print(f"       log: {log}")
    sys.stdout.flush()


def run_all(runs: list[Run], launcher: Launcher, arguments: argparse.Namespace) -> list[Outcome]:
    began = time.monotonic()
    outcomes: list[Outcome] = []

    def attempt(run: Run) -> Outcome:
        if arguments.fail_fast and any(each.failures for each in outcomes):
            outcome = Outcome(run, skips=["after a failure"])
        elif arguments.deadline is not None and time.monotonic() - began > arguments.deadline:
            outcome = Outcome(run, skips=["after the deadline"])
        else:
            outcome = execute(launcher, run, arguments.timeout_scale)
        outcomes.append(outcome)
        return outcome

    logs = arguments.logs or launcher.build / "tests/logs"
    with ThreadPoolExecutor(arguments.jobs) as pool:
        futures = [pool.submit(attempt, run) for run in runs]
        try:
            for future in as_completed(futures):
                report(future.result(), logs, arguments.verbose)
        finally:
            for future in futures:
                future.cancel()
            stop_all()
    return outcomes


def main() -> int:
    arguments = parse_arguments()
    # Unwinding ends the launchers, which are in sessions of their own.
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, lambda *_: sys.exit("tests/run: interrupted"))
    try:
        launcher = make_launcher(arguments)
        runs = [run for run in read_runs(TESTS) if is_chosen(run, arguments, launcher)]
    except (ListError, OSError, re.error) as error:
        sys.exit(f"tests/run: {error}")
    if not runs:
        sys.exit("tests/run: no run has such a name; --list shows the names")
    if arguments.list:
        print("\n".join(run.name for run in runs))
        return 0
    if arguments.cases:
        for run in runs:
            run.options["cases"] = arguments.cases

    driver = {"sim": "the simulated driver", "gpu": "a GPU", "bare": "host memory, without gpumpi"}
    print(f"{len(runs)} runs under {launcher.mpiexec} on {driver[launcher.driver]}", flush=True)
    outcomes = run_all(runs, launcher, arguments)
    passed = sum(each.passed for each in outcomes)
    failed = sum(len(each.failures) for each in outcomes)
    skipped = sum(len(each.skips) for each in outcomes)
    print(f"{passed} passed, {failed} failed" + (f", {skipped} skipped" if skipped else ""))
    return 1 if failed else 0

"""Executes one run and judges its output."""

from __future__ import annotations

import contextlib
import os
import re
import shlex
import signal
import subprocess
import tempfile
from dataclasses import dataclass, field, replace
from itertools import islice, zip_longest
from pathlib import Path

from .launch import Launcher
from .runs import Run

CASE_LINE = re.compile(r"^case (started|passed|failed|skipped) (.*)\n", re.MULTILINE)
# Open MPI 4.1's launcher prints this when it loses a harmless race with its own child.
LAUNCHER_NOISE = re.compile(r"^.* plm:rsh: Warning: setpgid.*\n", re.MULTILINE)
FAILED_EXPECTATION = "expectation failed"
RUNNING: set[subprocess.Popen[bytes]] = set()


@dataclass
class Outcome:
    run: Run
    passed: int = 0
    failures: list[str] = field(default_factory=list)
    skips: list[str] = field(default_factory=list)
    command: str = ""
    output: str = ""
    traces: dict[str, str] = field(default_factory=dict)

    @property
    def log(self) -> str:
        return f"{self.command}\n{self.output}"


def stop(process: subprocess.Popen[bytes]) -> None:
    """Lets the launcher end its ranks, which are in process groups of their own."""
    process.terminate()
    with contextlib.suppress(subprocess.TimeoutExpired):
        process.wait(10)
    with contextlib.suppress(ProcessLookupError):
        os.killpg(process.pid, signal.SIGKILL)
    process.wait()


def judge(outcome: Outcome, status: int | None) -> None:
    """Counts each case as a test, or the whole run where it has no cases or must fail."""
    run, output = outcome.run, outcome.output
    current = None
    for verdict, text in CASE_LINE.findall(output):
        current = text if verdict == "started" else None
        if verdict == "passed":
            outcome.passed += 1
        elif verdict == "skipped":
            outcome.skips.append(text)
        elif verdict == "failed" and not run.fatal:
            outcome.failures.append(text)

    where = f" in {current}" if current else ""
    pattern = run.fatal or run.output
    problem = None
    if status is None:
        problem = f"timed out{where}"
    elif run.fatal and status == 0:
        problem = None if outcome.skips else "succeeded, but must fail"
    elif not run.fatal and status != 0:
        problem = f"exit status {status}{where}" if current or not outcome.failures else None
    elif not re.search(pattern, output):
        problem = f"the output does not match '{pattern}'"
    elif FAILED_EXPECTATION in output and FAILED_EXPECTATION not in pattern:
        problem = f"an {FAILED_EXPECTATION}{where}"
    elif run.quiet and CASE_LINE.sub("", output).strip():
        problem = "printed something"
    elif run.fatal or not (outcome.passed or outcome.skips):
        outcome.passed += 1
    if problem:
        outcome.failures.append(problem)


def launch(launcher: Launcher, run: Run, program: Path, timeout_scale: float) -> Outcome:
    outcome = Outcome(run)
    with tempfile.TemporaryDirectory(prefix="gpumpi.") as folder, tempfile.TemporaryFile() as log:
        scratch = Path(folder)
        command = launcher.command(run, program)
        status = None
        with subprocess.Popen(
            command,
            cwd=scratch,
            env=launcher.environment(run, scratch),
            stdin=subprocess.PIPE,
            stdout=log,
            stderr=log,
            start_new_session=True,
        ) as process:
            RUNNING.add(process)
            try:
                with contextlib.suppress(subprocess.TimeoutExpired):
                    status = process.wait(run.timeout * timeout_scale)
            finally:
                if status is None:
                    stop(process)
                RUNNING.remove(process)
        log.seek(0)
        outcome.output = LAUNCHER_NOISE.sub("", log.read().decode(errors="replace"))
        outcome.traces = {path.name: path.read_text() for path in scratch.glob("trace.*")}
    outcome.command = shlex.join(command)
    judge(outcome, status)
    return outcome


def compare(outcome: Outcome, reference: Outcome) -> None:
    """Fails the outcome with each trace's first line that differs from the reference's."""
    differences = []
    for name, trace in sorted(reference.traces.items()):
        lines = zip_longest(trace.splitlines(), outcome.traces.get(name, "").splitlines())
        for expected, actual in islice((pair for pair in lines if pair[0] != pair[1]), 1):
            differences.append(f"{name} without gpumpi: {expected}\n{name} with it: {actual}\n")
    outcome.output = "".join(differences) + outcome.output
    if not outcome.failures and (differences or not reference.traces):
        outcome.passed = 0
        outcome.failures.append("the traces differ" if differences else "wrote no trace")


def execute(launcher: Launcher, run: Run, timeout_scale: float = 1) -> Outcome:
    program = launcher.find_program(run)
    if program is None and run.optional:
        return Outcome(run, skips=["not built"])
    if program is None:
        return Outcome(run, failures=["not built"])
    if not run.compare:
        return launch(launcher, run, program, timeout_scale)

    reference = launch(replace(launcher, driver="bare", wrapper=[]), run, program, timeout_scale)
    if reference.failures:
        reference.failures = [f"without gpumpi: {each}" for each in reference.failures]
        return reference
    outcome = launch(launcher, run, program, timeout_scale)
    compare(outcome, reference)
    outcome.traces.clear()
    return outcome


def stop_all() -> None:
    for process in list(RUNNING):
        stop(process)

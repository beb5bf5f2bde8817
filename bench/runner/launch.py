"""Runs benchmark programs. A crash or a hang costs the rest of one series and nothing more."""

from __future__ import annotations

import json
import os
import subprocess
from dataclasses import dataclass
from pathlib import Path
from time import monotonic
from typing import IO, Iterator

import watch

from .model import Measure, Row, RunError, Series, Stack

# Launchers and MPI libraries print on standard output too.
ROW_START = '{"measure": '


@dataclass(frozen=True)
class Session:
    """What every launch of one run shares."""

    options: list[str]
    patience: float
    deadline: float
    log: IO[str]


def _program(stack: Stack, name: str) -> Path:
    return stack.build / "bench" / name


def list_measures(stack: Stack, options: list[str]) -> list[Measure]:
    programs = [path for path in stack.build.glob("bench/bench-*") if os.access(path, os.X_OK)]
    if not programs:
        raise RunError(f"[stack {stack.name}]: no {_program(stack, 'bench-*')}; run make there")
    measures = []
    for program in sorted(programs):
        done = subprocess.run(
            [*stack.wrapper, str(program), "--list", *options],
            env={**os.environ, **stack.environment},
            capture_output=True,
            text=True,
            check=False,
        )
        if done.returncode != 0:
            raise RunError(done.stderr.strip() or f"{program} --list failed")
        measures += [Measure(program.name, **json.loads(line)) for line in done.stdout.splitlines()]
    return measures


def _argument(series: Series) -> str:
    word = f"{series.measure.measure}:{series.column.kind}"
    if series.sizes == series.measure.sizes:
        return word
    return f"{word}@{','.join(map(str, series.sizes))}"


def _launch(stack: Stack, group: list[Series], session: Session) -> tuple[list[Row], str]:
    """Returns the rows, and the result to give the first point that is missing."""
    measure = group[0].measure
    command = [word.replace("{ranks}", str(measure.ranks)) for word in stack.launcher]
    command += [*stack.wrapper, str(_program(stack, measure.program)), *session.options]
    command += map(_argument, group)

    rows: list[Row] = []
    try:
        for line in watch.results(
            command, stack.environment, ROW_START, session.log, session.patience, session.deadline
        ):
            rows.append(Row(stack=stack.name, **json.loads(line)))
    except TimeoutError:
        return rows, "hung" if monotonic() < session.deadline else "out of time"
    except OSError as error:
        print(error, file=session.log, flush=True)
        return rows, "no launcher"
    except json.JSONDecodeError:
        pass  # A crash report has cut into the row.
    return rows, "crashed"


def run(stack: Stack, group: list[Series], session: Session) -> Iterator[Row]:
    """Runs series of one program and rank count, starting again after one that fails."""
    remaining = list(group)
    while remaining:
        in_time = monotonic() < session.deadline
        rows, failure = _launch(stack, remaining, session) if in_time else ([], "out of time")
        yield from rows
        done = {(row.measure, row.kind, row.bytes) for row in rows}
        while remaining:
            series = remaining.pop(0)
            name, kind = series.measure.measure, series.column.kind
            missing = [size for size in series.sizes if (name, kind, size) not in done]
            if missing:
                yield Row(stack.name, name, kind, series.measure.ranks, missing[0], failure)
                break

"""Reads an MPI job's results as they come, and ends the job if they stop coming."""

from __future__ import annotations

import contextlib
import math
import os
import select
import shlex
import signal
import subprocess
from time import monotonic
from typing import IO, Iterator


def _stop(process: subprocess.Popen[bytes]) -> None:
    """Asks first, because only the launcher can end ranks that are in other process groups."""
    for request in signal.SIGTERM, signal.SIGKILL:
        with contextlib.suppress(ProcessLookupError):
            os.killpg(process.pid, request)
        with contextlib.suppress(subprocess.TimeoutExpired):
            process.wait(3)


def results(
    command: list[str],
    environment: dict[str, str],
    marker: str,
    log: IO[str],
    patience: float,
    deadline: float = math.inf,
) -> Iterator[str]:
    """Yields each line of standard output from `marker` on; all output also goes to `log`.

    Raises TimeoutError after `patience` seconds without such a line or at the monotonic
    `deadline`, and OSError if the command cannot start. The job never outlives the iteration.
    """
    settings = [f"{name}={value}" for name, value in environment.items()]
    print("$", shlex.join(settings + command), file=log, flush=True)
    with subprocess.Popen(
        command,
        env={**os.environ, **environment},
        stdin=subprocess.DEVNULL,
        stdout=subprocess.PIPE,
        stderr=log,
        start_new_session=True,
    ) as process:
        assert process.stdout
        pending = b""
        due = monotonic() + patience
        try:
            while True:
                wait = min(due, deadline) - monotonic()
                if wait <= 0 or not select.select([process.stdout], [], [], wait)[0]:
                    raise TimeoutError
                chunk = os.read(process.stdout.fileno(), 1 << 16)
                if not chunk:
                    return
                *complete, pending = (pending + chunk).split(b"\n")
                for line in (each.decode(errors="replace") for each in complete):
                    print(line, file=log, flush=True)
                    if marker in line:
                        yield line[line.index(marker) :]
                        due = monotonic() + patience
        finally:
            _stop(process)

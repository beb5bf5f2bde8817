"""Reads an MPI job's results as they come, and ends the job if they stop coming."""

from __future__ import annotations

import contextlib
import ctypes
import math
import os
import select
import shlex
import signal
import subprocess
from pathlib import Path
from time import monotonic, sleep
from typing import IO, Iterator

PR_SET_CHILD_SUBREAPER = 36


def _children() -> set[int]:
    found = set()
    for entry in filter(str.isdigit, os.listdir("/proc")):
        with contextlib.suppress(OSError):
            if b"\nPPid:\t%d\n" % os.getpid() in Path("/proc", entry, "status").read_bytes():
                found.add(int(entry))
    return found


def _end_orphans(spared: set[int]) -> None:
    """Ranks that outlive their launcher would spin on the GPU beside the next job."""
    deadline = monotonic() + 10
    while (orphans := _children() - spared) and monotonic() < deadline:
        for orphan in orphans:
            with contextlib.suppress(PermissionError):
                os.kill(orphan, signal.SIGKILL)
            os.waitpid(orphan, os.WNOHANG)
        sleep(0.01)


def _stop(process: subprocess.Popen[bytes]) -> None:
    """Asks first, because only the launcher can end ranks on other nodes."""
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
    # The job's orphans then become children of this process, whatever their session.
    ctypes.CDLL(None).prctl(PR_SET_CHILD_SUBREAPER, ctypes.c_ulong(1))
    not_of_the_job = _children()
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
            _end_orphans(not_of_the_job)

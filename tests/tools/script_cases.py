"""What the test scripts of this folder share. Their cases are the functions marked @case."""

import fnmatch
import os
import subprocess
import sys
import tempfile
import traceback
from pathlib import Path

BUILD = Path(os.environ["TEST_BUILD"])
SOURCE = Path(os.environ["TEST_SOURCE"])
MPIEXEC = os.environ["TEST_MPIEXEC"]
PRELOAD = os.environ["TEST_PRELOAD"]

CASES = []


class Skip(Exception):
    pass


def case(function):
    CASES.append(function)
    return function


def run(*command, status=0, **environment):
    """Expects that exit status, or with None any failure. Returns the finished process."""
    done = subprocess.run(
        [str(word) for word in command],
        env={**os.environ, **{name: str(value) for name, value in environment.items()}},
        stdin=subprocess.DEVNULL,
        capture_output=True,
        text=True,
        check=False,
    )
    as_expected = done.returncode != 0 if status is None else done.returncode == status
    assert as_expected, f"{done.args}: status {done.returncode}\n{done.stdout}{done.stderr}"
    return done


def launch(*command, ranks=2, preload=PRELOAD, **options):
    """Runs an MPI job under gpumpi."""
    return run(MPIEXEC, "-n", ranks, "env", f"LD_PRELOAD={preload}", *command, **options)


def main():
    """Runs the cases that the arguments match, or all, each in an empty folder."""
    failed = False
    cases_run = 0
    for function in CASES:
        name = function.__name__
        if not any(fnmatch.fnmatch(name, pattern) for pattern in sys.argv[1:] or ["*"]):
            continue
        cases_run += 1
        print("case started", name, flush=True)
        os.chdir(tempfile.mkdtemp())
        try:
            function()
            print("case passed", name, flush=True)
        except Skip as reason:
            print(f"case skipped {name}: {reason}", flush=True)
        except Exception:
            traceback.print_exc()
            print("case failed", name, flush=True)
            failed = True
    sys.exit(failed if cases_run else "no case has such a name")

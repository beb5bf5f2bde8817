"""The options that tests/run and pytest share."""

from __future__ import annotations

from typing import Any

OPTIONS: dict[str, dict[str, Any]] = {
    "--build": dict(default=".", metavar="FOLDER", help="the build tree (default: this folder)"),
    "--mpiexec": dict(help="the launcher (default: the one beside the build's MPICC)"),
    "--match": dict(action="append", metavar="PATTERN", help="run only names that match a regex"),
    "--exclude": dict(action="append", metavar="PATTERN", help="leave out such names"),
    "--cases": dict(help="run only these cases, separated by commas, of the chosen programs"),
    "--long": dict(action="store_true", help="include the runs marked long"),
    "--smoke": dict(action="store_true", help="only the runs marked smoke, which take every route"),
    "--list": dict(action="store_true", help="print the chosen runs' names and stop"),
    "--show": dict(action="store_true", help="print every command and its output"),
    "--logs": dict(metavar="FOLDER", help="for logs of failed runs (default: BUILD/tests/logs)"),
    "--timeout-scale": dict(type=float, default=1, metavar="X", help="multiply every time limit"),
    "--deadline": dict(type=float, metavar="SECONDS", help="skip the runs not started by then"),
    "--preload": dict(action="append", metavar="LIBRARY", help="load this first"),
    "--wrapper": dict(default="", metavar="COMMAND", help="start every rank under this command"),
    "--gpu": dict(action="store_true", help="use the real driver (the default if there is a GPU)"),
    "--simulate": dict(action="store_true", help="use the simulated driver"),
    "--bare": dict(action="store_true", help="check the tests: no gpumpi, host buffers only"),
}

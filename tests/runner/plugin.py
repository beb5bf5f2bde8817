"""The pytest plug-in: makes each run a test, chooses among the tests, and counts their cases."""

from __future__ import annotations

import hashlib
import re
import shlex
import signal
import subprocess
import tempfile
import time
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import Any

import pytest

from .execute import CASE_LINE, Outcome, execute
from .launch import Launcher
from .options import OPTIONS
from .runs import DEFAULT_TIMEOUT, Run, Runs
from .shell import Shell

SHOWN_LINES = 25
DRIVERS = {"sim": "the simulated driver", "gpu": "a GPU", "bare": "host memory, without gpumpi"}
LAUNCHER = pytest.StashKey[Launcher]()
BEGAN = time.monotonic()


def pytest_addoption(parser: pytest.Parser) -> None:
    for flag, how in OPTIONS.items():
        parser.getgroup("gpumpi").addoption(flag, **how)


def choose_driver(option: Any) -> str:
    named = [
        driver
        for driver, given in (("gpu", option.gpu), ("sim", option.simulate), ("bare", option.bare))
        if given
    ]
    if len(named) > 1:
        raise pytest.UsageError("--gpu, --simulate and --bare exclude each other")
    if named:
        return named[0]
    gpus = subprocess.run("nvidia-smi -L", shell=True, capture_output=True, check=False)
    return "gpu" if gpus.stdout.startswith(b"GPU") else "sim"


def make_launcher(option: Any) -> Launcher:
    build = Path(option.build).resolve()
    recorded = build / "tests/support/mpiexec.path"
    if not option.mpiexec and not recorded.is_file():
        raise pytest.UsageError(f"no {recorded}; name a build tree and `make test-programs` in it")
    mpiexec = option.mpiexec or recorded.read_text().strip()
    wrapper = shlex.split(option.wrapper)
    return Launcher(build, mpiexec, choose_driver(option), option.preload or [], wrapper)


def pytest_sessionstart(session: pytest.Session) -> None:
    config = session.config
    # Unwinding ends the launchers, which are in sessions of their own.
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        for pattern in (config.option.match or []) + (config.option.exclude or []):
            re.compile(pattern)
        config.stash[LAUNCHER] = make_launcher(config.option)
    except (OSError, re.error) as error:
        raise pytest.UsageError(str(error)) from error
    if not hasattr(config, "workerinput") and not config.option.list:
        config.pluginmanager.register(Tally(config))


@pytest.fixture(scope="session")
def launcher(pytestconfig: pytest.Config) -> Launcher:
    return pytestconfig.stash[LAUNCHER]


@pytest.fixture
def shell(launcher: Launcher, monkeypatch: pytest.MonkeyPatch) -> Iterator[Shell]:
    # pytest's own folders have names too long for the sockets that launchers make in them.
    with tempfile.TemporaryDirectory(prefix="gpumpi.") as folder:
        monkeypatch.chdir(folder)
        yield Shell(launcher, Path(folder))
        monkeypatch.undo()


class RunItem(pytest.Item):
    def __init__(self, *, run: Run, **keywords: Any) -> None:
        super().__init__(**keywords)
        self.run = run
        for marker in ("long", "smoke", "only", "mpi"):
            if getattr(run, marker):
                self.add_marker(getattr(pytest.mark, marker)(getattr(run, marker)))
        # A launch stops itself at its own limit, and says in which case. A run has at most two.
        self.add_marker(pytest.mark.timeout(3 * run.timeout))

    def runtest(self) -> None:
        option = self.config.option
        self.run.cases = option.cases or self.run.cases
        outcome = execute(self.config.stash[LAUNCHER], self.run, option.timeout_scale)
        self.user_properties += [
            ("passed", outcome.passed),
            ("failures", outcome.failures),
            ("skips", outcome.skips),
            ("shown", outcome.log if option.show else ""),
        ]
        if outcome.failures:
            pytest.fail(self.explain(outcome), pytrace=False)
        if not outcome.passed:
            pytest.skip("; ".join(outcome.skips))

    def explain(self, outcome: Outcome) -> str:
        """Keeps the whole log in a file, and returns its start."""
        logs = Path(self.config.option.logs or self.config.stash[LAUNCHER].build / "tests/logs")
        digest = hashlib.sha256(self.run.name.encode()).hexdigest()[:8]
        log = logs / f"{self.run.folder}-{Path(self.run.program).name}-{digest}.log"
        logs.mkdir(parents=True, exist_ok=True)
        log.write_text(outcome.log)
        lines = CASE_LINE.sub("", outcome.output).splitlines()[:SHOWN_LINES]
        return "\n".join([*(f"| {line}" for line in lines), f"log: {log}"])

    def reportinfo(self) -> tuple[Path, int, str]:
        return self.path, 0, self.run.name


def pytest_pycollect_makeitem(collector: pytest.Collector, obj: object) -> list[RunItem] | None:
    if not isinstance(obj, Runs):
        return None
    return [
        RunItem.from_parent(collector, name=run.name.partition("/")[2], run=run)
        for run in obj.declared
    ]


def name_of(nodeid: str) -> str:
    """As in `p2p/matching nodes=aa`, or `tools/test_report_is_json` for a test function."""
    file, _, test = nodeid.partition("::")
    return f"{Path(file).parent.name}/{test}"


def is_chosen(item: pytest.Item) -> bool:
    option, launcher = item.config.option, item.config.stash[LAUNCHER]
    name = name_of(item.nodeid)
    needs_gpumpi = not isinstance(item, RunItem) or item.run.fatal or item.run.output
    return (
        any(re.search(pattern, name) for pattern in option.match or [""])
        and not any(re.search(pattern, name) for pattern in option.exclude or [])
        and all(launcher.driver in marker.args for marker in item.iter_markers("only"))
        and all(launcher.mpi in marker.args for marker in item.iter_markers("mpi"))
        and (option.long or not item.get_closest_marker("long"))
        and (not option.smoke or item.get_closest_marker("smoke") is not None)
        and not (launcher.driver == "bare" and needs_gpumpi)
    )


def pytest_collection_modifyitems(config: pytest.Config, items: list[pytest.Item]) -> None:
    items[:] = filter(is_chosen, items)
    for item in items:
        marker = item.get_closest_marker("timeout")
        limit = (marker.args[0] if marker else DEFAULT_TIMEOUT) * config.option.timeout_scale
        item.add_marker(pytest.mark.timeout(limit), append=False)


def pytest_runtestloop(session: pytest.Session) -> bool | None:
    if not session.config.option.list or session.testsfailed:
        return None
    print("\n".join(name_of(item.nodeid) for item in session.items), end="")
    return True


def pytest_runtest_setup(item: pytest.Item) -> None:
    deadline = item.config.option.deadline
    if deadline is not None and time.monotonic() - BEGAN > deadline:
        pytest.skip("after the deadline")


class Tally:
    """Prints a line for each test as it ends, and a closing line that counts cases."""

    def __init__(self, config: pytest.Config) -> None:
        self.write = partial(print, flush=True)
        self.passed = self.failed = self.skipped = 0
        launcher = config.stash[LAUNCHER]
        self.write(f"Under {launcher.mpiexec} on {DRIVERS[launcher.driver]}")

    def pytest_report_teststatus(self, report: pytest.TestReport) -> tuple[str, str, str]:
        """Turns off pytest's own row of dots."""
        return report.outcome, "", ""

    def pytest_collectreport(self, report: pytest.CollectReport) -> None:
        self.failed += report.failed

    def pytest_runtest_logreport(self, report: pytest.TestReport) -> None:
        if report.when != "call" and report.passed:
            return
        # A test function is one case.
        cases: dict[str, Any] = {
            "passed": int(report.passed),
            "failures": [report.head_line] if report.failed else [],
            "skips": [report.longrepr[2]] if isinstance(report.longrepr, tuple) else [],
            **dict(report.user_properties),
        }
        self.passed += cases["passed"]
        self.failed += len(cases["failures"])
        self.skipped += len(cases["skips"])
        verdict = "FAIL" if report.failed else "ok" if report.passed else "skip"
        lines = [f"{verdict:4} {report.duration:5.1f}s  {name_of(report.nodeid)}"]
        lines += [f"       skipped {skip}" for skip in cases["skips"]]
        lines += [f"       failed: {failure}" for failure in cases["failures"]]
        lines += [cases["shown"]] if cases.get("shown") else []
        self.write("\n".join(lines))

    def pytest_sessionfinish(self, session: pytest.Session) -> None:
        if not self.passed and not self.failed:
            self.write("No case ran. --list shows the names.")
            session.exitstatus = pytest.ExitCode.TESTS_FAILED

    def pytest_unconfigure(self) -> None:
        skipped = f", {self.skipped} skipped" if self.skipped else ""
        self.write(f"{self.passed} passed, {self.failed} failed{skipped}")

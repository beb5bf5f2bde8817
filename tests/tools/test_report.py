"""GPUMPI_REPORT and NVTX, on traffic whose calls and bytes are known."""

import json
import re
import shutil
import sys
from pathlib import Path

import pytest

MESSAGES = "three_messages_of_100_bytes"
SECOND = 10**9


@pytest.fixture
def traffic(shell, launcher):
    def launch(cases, program=launcher.build / "tests/tools/traffic", **keywords):
        return shell.launch(program, cases=cases, **keywords)

    return launch


@pytest.fixture
def report_of(traffic):
    def launch(cases, **keywords):
        traffic(cases, GPUMPI_REPORT="job.json", **keywords)
        return load("job.json")

    return launch


def load(path):
    return json.loads(Path(path).read_text())


def moved(report):
    return {
        (line["name"], line["route"]): (line["calls"], line["transfers"], line["bytes"])
        for line in report["calls"]
        if line["transfers"]
    }


def total(lines, name, field):
    return sum(line[field] for line in lines if line["name"].split()[0] == name)


def test_one_table_sums_the_ranks(traffic):
    text = traffic(MESSAGES, GPUMPI_REPORT=1).stderr
    assert text.count("gpumpi report") == 1, text
    for call in "Send", "Recv":
        assert re.search(rf"MPI_{call} +whole +3 +[\d.]+ +3 +300\n", text), text
        assert re.search(rf"3 calls +MPI_{call} in \w+.* \(traffic\+0x", text), text
    assert re.search(r"peak MiB on one rank: pinned (?!0\.0)", text), text


def test_each_rank_writes_its_own_file(traffic):
    traffic(MESSAGES, GPUMPI_REPORT="a b%s.%r.json")
    for rank, call in enumerate(["MPI_Send", "MPI_Recv"]):
        report = load(f"a b%s.{rank}.json")
        assert (report["format"], report["rank"], report["ranks"]) == (1, rank, 2)
        assert moved(report) == {(call, "whole"): (3, 3, 300)}
        assert report["fallbacks"] == report["detours"] == report["evictions"] == []


def test_one_file_holds_the_job_and_its_fallbacks(report_of, launcher):
    program = Path('odd"\\name').absolute()
    shutil.copy(launcher.build / "tests/tools/traffic", program)
    report = report_of(MESSAGES, program=program, GPUMPI_PINNED_LIMIT=0)
    assert set(moved(report)) == {("MPI_Send", "whole"), ("MPI_Recv", "whole")}
    assert all(f"({program.name}+" in site["name"] for site in report["sites"]), report
    assert [site["calls"] for site in report["sites"]] == [3, 3]
    [fallback] = report["fallbacks"]
    assert fallback["name"] == "pinned_limit" and "GPUMPI_PINNED_LIMIT" in fallback["remedy"]
    assert report["peak_bytes"]["pinned"] == 0


def test_waiting_for_the_default_stream_has_a_remedy(report_of):
    report = report_of("busy_default_stream")
    [wait] = [each for each in report["gpu_waits"] if each["name"] == "default_stream"]
    assert wait["nanoseconds"] == report["gpu_wait_nanoseconds"] > SECOND / 10
    assert "GPUMPI_SYNC=none" in wait["remedy"]


def test_data_staged_whole_has_a_reason_and_a_remedy(traffic):
    text = traffic("large_messages", GPUMPI_REPORT=1, GPUMPI_STAGING="whole").stderr
    for call in "MPI_Send", "MPI_Recv":
        line = rf"detour policy in {call}, 4 times, 32.0 MiB: .*\n +remedy: .*GPUMPI_STAGING=auto"
        assert re.search(line, text), text


def test_time_in_a_wait_also_stands_under_the_call_that_made_the_request(report_of):
    report = report_of("late_receiver")
    in_wait = total(report["calls"], "MPI_Wait", "nanoseconds")
    assert in_wait > SECOND / 2
    assert total(report["calls"], "MPI_Isend", "wait_nanoseconds") == in_wait
    assert total(report["sites"], "MPI_Isend", "wait_nanoseconds") == in_wait
    assert total(report["calls"], "MPI_Isend", "nanoseconds") < in_wait


def test_requests_share_the_time_of_a_test_and_a_wait(report_of):
    calls = report_of("two_requests_tested_and_awaited", GPUMPI_WATCHDOG=100)["calls"]
    shares = [total(calls, call, "wait_nanoseconds") for call in ("MPI_Irecv", "MPI_Ibarrier")]
    spent = total(calls, "MPI_Testall", "nanoseconds") + total(calls, "MPI_Waitall", "nanoseconds")
    assert min(shares) > SECOND / 20
    assert 0.9 * spent < sum(shares) <= spent


def test_requests_in_device_memory_are_not_read_by_the_cpu(report_of):
    calls = report_of("requests_on_the_device", GPUMPI_WATCHDOG=100)["calls"]
    assert total(calls, "MPI_Waitall", "calls") == 2


def test_blocking_call_stands_under_the_route_of_its_transfer(report_of):
    lines = moved(report_of("large_messages"))
    assert {name for name, _ in lines} == {"MPI_Send", "MPI_Recv"}
    assert all(calls == transfers for calls, transfers, _ in lines.values()), lines


SCRIPT = """\
import ctypes, sys
sys.path.insert(0, "site-packages")
import wrapper
mpi = ctypes.CDLL(sys.argv[1])
mpi.start()
def step():
    mpi.reduce()
step()
step()
wrapper.reduce(mpi)
mpi.stop()
"""


def test_a_site_under_python_is_the_line_of_the_script(shell, launcher):
    Path("solver.py").write_text(SCRIPT)
    Path("site-packages").mkdir()
    Path("site-packages/wrapper.py").write_text("def reduce(mpi):\n    mpi.reduce()\n")
    module = launcher.build / "tests/tools/.libs/libmpi_binding.so"
    shell.launch(Path(sys.executable), args=f"solver.py {module}", GPUMPI_REPORT="job.json")
    assert {site["name"]: site["calls"] for site in load("job.json")["sites"]} == {
        "MPI_Allreduce in step (solver.py:7)": 4,
        "MPI_Allreduce in <module> (solver.py:10)": 2,
    }


def test_without_a_roll_call_each_rank_reports_alone(traffic):
    text = traffic(MESSAGES, GPUMPI_REPORT="on", GPUMPI_STAGING="whole").stderr
    assert "gpumpi report: rank 0" in text and "gpumpi report: rank 1" in text, text


def test_profiler_sees_a_range_and_a_mark_for_each_transfer(traffic, launcher):
    profiler = launcher.build / "tests/tools/.libs/libfake_profiler.so"
    lines = traffic(MESSAGES, NVTX_INJECTION64_PATH=profiler).stdout.splitlines()
    for call in "MPI_Send", "MPI_Recv":
        assert lines.count(f"nvtx push {call}") == 3, lines
        assert lines.count(f"nvtx mark {call}: 100 bytes by whole") == 3, lines
    assert lines.count("nvtx pop ") == sum(line.startswith("nvtx push") for line in lines)

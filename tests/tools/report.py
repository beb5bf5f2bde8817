"""GPUMPI_REPORT and NVTX, on traffic whose calls and bytes are known."""

import json
import re
import shutil
from pathlib import Path

from script_cases import BUILD, case, launch, main

TRAFFIC = BUILD / "tests/tools/traffic"
MESSAGES = TRAFFIC, "three_messages_of_100_bytes"


def load(path):
    return json.loads(Path(path).read_text())


def moved(report):
    return {
        (line["name"], line["route"]): (line["calls"], line["transfers"], line["bytes"])
        for line in report["calls"]
        if line["transfers"]
    }


@case
def one_table_sums_the_ranks():
    text = launch(*MESSAGES, GPUMPI_REPORT=1).stderr
    assert text.count("gpumpi report") == 1, text
    for call in "Send", "Recv":
        assert re.search(rf"MPI_{call} +whole +3 +[\d.]+ +3 +300\n", text), text
        assert re.search(rf"3 calls +MPI_{call} in \w+.* \(traffic\+0x", text), text
    assert re.search(r"peak MiB on one rank: pinned (?!0\.0)", text), text


@case
def each_rank_writes_its_own_file():
    launch(*MESSAGES, GPUMPI_REPORT="a b%s.%r.json")
    for rank, call in enumerate(["MPI_Send", "MPI_Recv"]):
        report = load(f"a b%s.{rank}.json")
        assert (report["format"], report["rank"], report["ranks"]) == (1, rank, 2), report
        assert moved(report) == {(call, "whole"): (3, 3, 300)}, report
        assert report["fallbacks"] == []


@case
def one_file_holds_the_job_and_its_fallbacks():
    program = Path('odd"\\name').absolute()
    shutil.copy(TRAFFIC, program)
    launch(program, MESSAGES[1], GPUMPI_REPORT="job.json", GPUMPI_PINNED_LIMIT=0)
    report = load("job.json")
    assert set(moved(report)) == {("MPI_Send", "whole"), ("MPI_Recv", "whole")}, report
    assert all(f"({program.name}+" in site["name"] for site in report["sites"]), report
    assert [site["calls"] for site in report["sites"]] == [3, 3], report
    [fallback] = report["fallbacks"]
    assert fallback["name"] == "pinned_limit" and "GPUMPI_PINNED_LIMIT" in fallback["remedy"]
    assert report["peak_bytes"]["pinned"] == 0


@case
def waiting_for_the_default_stream_is_reported():
    launch(TRAFFIC, "busy_default_stream", GPUMPI_REPORT="job.json")
    assert load("job.json")["gpu_wait_nanoseconds"] > 0


@case
def without_a_roll_call_each_rank_reports_alone():
    text = launch(*MESSAGES, GPUMPI_REPORT="on", GPUMPI_STAGING="whole").stderr
    assert "gpumpi report: rank 0" in text and "gpumpi report: rank 1" in text, text


@case
def profiler_sees_a_range_and_a_mark_for_each_transfer():
    profiler = BUILD / "tests/tools/.libs/libfake_profiler.so"
    lines = launch(*MESSAGES, NVTX_INJECTION64_PATH=profiler).stdout.splitlines()
    for call in "MPI_Send", "MPI_Recv":
        assert lines.count(f"nvtx push {call}") == 3, lines
        assert lines.count(f"nvtx mark {call}: 100 bytes by whole") == 3, lines
    assert lines.count("nvtx pop ") == sum(line.startswith("nvtx push") for line in lines)


main()

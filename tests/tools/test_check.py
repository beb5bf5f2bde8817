"""gpumpi-check, on a sound stack and on one with known faults."""

import json
import re

import pytest


@pytest.fixture
def tool(launcher):
    simulate = ["--simulate"] if launcher.driver == "sim" else []
    return [launcher.build / "tools/gpumpi-check", *simulate]


@pytest.fixture
def check(shell, launcher, tool):
    def run(*options, faulty=False, **rest):
        libraries = ["tests/support/.libs/libyield.so"]
        libraries += ["tests/tools/.libs/libfaulty_mpi.so"] if faulty else []
        preload = "LD_PRELOAD=" + ":".join(str(launcher.build / each) for each in libraries)
        return shell.run(*tool, *options, launcher.mpiexec, "-n", 2, "env", preload, **rest)

    return run


def results(done):
    return {each["check"]: each["result"] for each in json.loads(done.stdout)["results"]}


def test_everything_passes_through_gpumpi(check):
    done = check()
    assert done.stdout.split().count("ok") == 57, done.stdout
    assert done.stdout.endswith("GPUMPI_STAGING=auto\n"), done.stdout
    assert "[57/57] write-and-read, vmm: ok" in done.stderr


def test_faults_become_rows(check):
    done = check("--json", "--kinds=device", "--timeout=6", faulty=True, status=1)
    assert {name: result for name, result in results(done).items() if result != "ok"} == {
        "reused-address": "wrong data",
        "bcast": "wrong data",
        "reduce-scatter-in-place": "crashed",
        "write-and-read": "hung",
    }, done.stdout
    assert json.loads(done.stdout)["staging"] is None


def test_native_run_passes_through_only_the_sound_families(check):
    """Any MPI can use managed memory, since the CPU can."""
    options = "--native", "--json", "--kinds=managed", "--families=P2P, coll"
    done = check(*options, faulty=True, status=1)
    assert json.loads(done.stdout)["staging"] == "auto,p2p=passthrough", done.stdout


def test_launcher_that_fails_is_an_error_and_no_table(shell, tool):
    done = shell.run(*tool, "sh", "-c", "echo no nodes", status=2)
    assert "no nodes" in done.stderr and not done.stdout


def test_speed_shows_each_candidates_route_and_times_only_real_gpus(check, launcher):
    done = check("--speed", "--json", "--sizes", "8, 2 MiB", "--families=p2p,reduce")
    report = json.loads(done.stdout)
    cells = {
        (each["candidate"], each["measure"], each["bytes"]): each for each in report["timings"]
    }
    assert {each["result"] for each in cells.values()} == {"ok"}
    assert cells["default", "allreduce", 2 << 20]["route"] == "ipc"
    assert cells["whole", "allreduce", 2 << 20]["route"] == "whole"
    assert ("chunk-1M", "send", 2 << 20) in cells and ("chunk-1M", "send", 8) not in cells
    assert "whole [4/4] allreduce 2M: " in done.stderr
    simulated = launcher.driver == "sim"
    assert report["simulated"] == (report["settings"] is None) == simulated
    assert {each["nanoseconds"] is None for each in cells.values()} == {simulated}


def test_speed_marks_wrong_data_and_recommends_nothing(check):
    done = check("--speed", "--sizes=64", "--families=coll", faulty=True, status=1)
    assert re.search(r"^bcast 64 +wrong data", done.stdout, re.MULTILINE), done.stdout
    assert not re.search(r"^alltoall 64 .*wrong", done.stdout, re.MULTILINE), done.stdout
    assert "No lines for gpumpi.conf: the defaults failed" in done.stdout


@pytest.mark.parametrize(
    "options", ["--speed --sizes=1X", "--speed --sizes=", "--sizes=8", "--speed --families=io"]
)
def test_speed_refuses_bad_options(shell, tool, options):
    assert "error: " in shell.run(*tool, *options.split(), status=2).stderr

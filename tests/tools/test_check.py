"""gpumpi-check, on a sound stack and on one with known faults."""

import json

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

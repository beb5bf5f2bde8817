"""gpumpi-check, on a sound stack and on one with known faults."""

import json
import os

from script_cases import BUILD, MPIEXEC, case, main, run

SIMULATE = ["--simulate"] if os.environ["TEST_DRIVER"] == "sim" else []


def check(*options, faulty=False, **rest):
    libraries = [BUILD / "tests/support/.libs/libyield.so"]
    libraries += [BUILD / "tests/tools/.libs/libfaulty_mpi.so"] if faulty else []
    launcher = MPIEXEC, "-n", 2, "env", "LD_PRELOAD=" + ":".join(map(str, libraries))
    return run(BUILD / "tools/gpumpi-check", *SIMULATE, *options, *launcher, **rest)


def results(done):
    return {each["check"]: each["result"] for each in json.loads(done.stdout)["results"]}


@case
def everything_passes_through_gpumpi():
    done = check()
    assert done.stdout.split().count("ok") == 57, done.stdout
    assert done.stdout.endswith("GPUMPI_STAGING=auto\n"), done.stdout
    assert "[57/57] write-and-read, vmm: ok" in done.stderr


@case
def faults_become_rows():
    done = check("--json", "--kinds=device", "--timeout=6", faulty=True, status=1)
    assert {name: result for name, result in results(done).items() if result != "ok"} == {
        "reused-address": "wrong data",
        "bcast": "wrong data",
        "reduce-scatter-in-place": "crashed",
        "write-and-read": "hung",
    }, done.stdout
    assert json.loads(done.stdout)["staging"] is None


@case
def native_run_passes_through_only_the_sound_families():
    """Any MPI can use managed memory, since the CPU can."""
    options = "--native", "--json", "--kinds=managed", "--families=P2P, coll"
    done = check(*options, faulty=True, status=1)
    assert json.loads(done.stdout)["staging"] == "auto,p2p=passthrough", done.stdout


@case
def launcher_that_fails_is_an_error_and_no_table():
    done = run(BUILD / "tools/gpumpi-check", *SIMULATE, "sh", "-c", "echo no nodes", status=2)
    assert "no nodes" in done.stderr and not done.stdout


main()

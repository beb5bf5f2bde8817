"""Runs the workload again and again, each time with one more thing going wrong.

Every run must end with the right data or with a named MPI error: never with wrong data, a crash, a
hang, or a file left in /dev/shm. Without --all, a sample of the runs is made.
"""

import argparse
import itertools
import os
import re
import signal
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parent.parent))

from runner.execute import FAILED_EXPECTATION, execute, stop_all
from runner.launch import TESTS, Launcher
from runner.runs import make_run

BUILD = Path(os.environ["TEST_BUILD"])
OUTSIDE_PRELOADS = [
    each for each in os.environ["TEST_PRELOAD"].split(":") if not each.startswith(str(BUILD))
]
LAUNCHER = Launcher(BUILD, os.environ["TEST_MPIEXEC"], "sim", OUTSIDE_PRELOADS, [])

NAMED_ERROR = re.compile(r"^gpumpi: rank (\d+): MPI_\w+: \S+", re.MULTILINE)
CRASH = re.compile(r"Segmentation fault|Bus error|[Ss]ignal:? (6|7|11|Abort)|Assertion|Sanitizer")
# Anything else that the simulated driver says is a misuse of it.
MISUSE = re.compile(r"^gpumpi-sim\[\d+\]: (?!failing )", re.MULTILINE)
# These change nothing, and are made hundreds of times, so even --all only samples their later uses.
QUESTION = re.compile(r"Query|CtxGet|GetAttributes|IsCapturing|CaptureMode")
SHARED_FILE = re.compile(r"^created (\S+) with mode (\d+)", re.MULTILINE)


def launch(nodes, program="workload", **keywords):
    shim = "$BUILD/tests/faults/.libs/libscarcity.so"
    common = dict(LD_PRELOAD=shim, GPUMPI_SIM_FAIL_FROM="libgpumpi", nodes=nodes, timeout=40)
    return execute(LAUNCHER, make_run("faults", program, **common, **keywords))


def problem_with(outcome, errors_a_rank=1):
    output = outcome.output
    if any("timed out" in each for each in outcome.failures):
        return "a hang"
    if FAILED_EXPECTATION in output:
        return "wrong data"
    if CRASH.search(output) or MISUSE.search(output):
        return "a crash, or misuse of the driver"
    complaining = NAMED_ERROR.findall(output)
    if outcome.failures and not complaining:
        return "failure without a named error"
    if complaining and not outcome.failures:
        return "an error that did not reach the handler"
    if any(complaining.count(rank) > errors_a_rank for rank in complaining):
        return "an error reported more than once"
    if any(Path(path).exists() for path, _ in SHARED_FILE.findall(output)):
        return "a file left in /dev/shm"
    return None


def report(name, problem, *outcomes):
    if problem:
        for outcome in outcomes:
            print(f"{name}: {problem}\n{outcome.command}")
            print(re.sub(r"(?m)^", "  | ", outcome.output[-3000:]))
    print(f"case {'failed' if problem else 'passed'} {name}", flush=True)


def fail_in_turn(rank, variable, setting, uses, nodes):
    """Fails each of the uses, up to the first that the workload does not reach."""
    # A fault that lasts fails both the send and the receive that a rank has in flight.
    errors_a_rank = 2 if setting.endswith("+") else 1
    reached = 0
    for use in uses:
        outcome = launch(nodes, **{variable: {rank: setting.format(use)}})
        name = f"{rank}:{variable}={setting.format(use)} nodes={nodes}"
        if "failing " not in outcome.output:
            if outcome.failures:
                report(name, "failure with no fault", outcome)
            break
        report(name, problem_with(outcome, errors_a_rank), outcome)
        reached += 1
    return reached


def growing():
    """The first few uses, and then ever fewer."""
    use = 1
    while use < 1000:
        yield use
        use += 1 + use // 3


def sweep_calls(everything, nodes):
    table = (TESTS.parent / "src/device/driver.h").read_text()
    reached = 0
    for index, call in enumerate([*re.findall(r"X\((cu\w+),", table), "cuCtxRecordEvent"]):
        for rank in (0, 1) if everything else (index % 2,):
            setting = f"{call}:{{}}"
            uses = growing() if QUESTION.search(call) else itertools.count(1)
            uses = uses if everything else [1]
            reached += fail_in_turn(rank, "GPUMPI_SIM_FAIL", setting, uses, nodes)
            if everything:
                fail_in_turn(rank, "GPUMPI_SIM_FAIL", setting + "+", [1, 3], nodes)
    report("most_calls_are_reached", None if reached >= 20 else f"only {reached} were")


def sweep_allocations(everything, nodes):
    reached = 0
    for rank in (0, 1):
        uses = itertools.count(1) if everything else itertools.count(1 + 7 * rank, 14)
        reached += fail_in_turn(rank, "TEST_FAIL_ALLOCATION", "{}", uses, nodes)
        if everything:
            fail_in_turn(rank, "TEST_FAIL_ALLOCATION", "{}+", growing(), nodes)
    report("allocations_are_reached", None if reached >= 4 else f"only {reached} were")


def fill_shared_memory(_everything, nodes):
    """Unlike a refused reservation, a full tmpfs kills whoever touches a page without one."""
    unshare = ["unshare", "--map-root-user", "--mount"]
    mount = ["mount", "-t", "tmpfs", "tmpfs"]
    if "TEST_OWN_MOUNTS" not in os.environ:
        if subprocess.run([*unshare, *mount, "."], check=False).returncode:
            print("case skipped small_tmpfs: this user cannot mount one in a namespace")
            return
        os.environ["TEST_OWN_MOUNTS"] = "yes"
        os.execvp(unshare[0], [*unshare, sys.executable, *sys.argv])

    folder = Path("shm").resolve()
    folder.mkdir()
    short = dict(cases="*,fallback_is_reported", TEST_FALLBACK="fallbacks.shared_memory")
    # Room for no file, for the notice board, and for more and more records, but for no ring.
    for room in ("nr_inodes=1", "size=4k", "size=300k", "size=1m", "size=6m"):
        subprocess.run([*mount, folder, "-o", room], check=True)
        outcome = launch(nodes, TEST_SHM=folder, **short)
        problem = problem_with(outcome) or ("no slower route" if outcome.failures else None)
        report(f"small_tmpfs {room}", problem, outcome)

    subprocess.run([*mount, folder, "-o", "size=48m"], check=True)
    outcome = launch(
        nodes, "limits", TEST_SHM=folder, cases="small_dev_shm_is_shared_and_given_back"
    )
    report("small_tmpfs is shared", "it was not" if outcome.failures else None, outcome)


def expect_nothing_left(name, outcome, has_reached_it):
    files = SHARED_FILE.findall(outcome.output)
    problem = None
    if not has_reached_it or not outcome.failures or not files:
        problem = "no rank died while sharing memory"
    elif any(Path(path).exists() or mode != "600" for path, mode in files):
        problem = "a shared file was left behind, or was open to other users"
    report(name, problem, outcome)


def kill_a_rank(_everything, nodes):
    cases = "messages_arrive,collectives*,window*,rank_dies_during_a_transfer"
    for sharing in ("nameless", "by_name"):
        outcome = launch(nodes, cases=cases, TEST_SHM=sharing)
        late = "case started rank_dies" in outcome.output
        expect_nothing_left(f"killed_rank_leaves_nothing {sharing}", outcome, late)
    outcome = launch(nodes, TEST_SHM="fatal")
    early = "case started" not in outcome.output
    expect_nothing_left("rank_killed_in_init_leaves_nothing", outcome, early)


def run_two_jobs(_everything, nodes):
    with ThreadPoolExecutor(2) as pool:
        jobs = list(pool.map(lambda job: launch(nodes, TEST_JOB=job), (1, 2)))
    first, second = (set(SHARED_FILE.findall(job.output)) for job in jobs)
    apart = first and second and not first & second and not any(job.failures for job in jobs)
    report("two_jobs_do_not_meet", None if apart else "they met, or one failed", *jobs)


def interrupt(*_):
    """Launchers are in sessions of their own, and would outlive this script."""
    stop_all()
    sys.exit("interrupted")


def main():
    signal.signal(signal.SIGTERM, interrupt)
    sweeps = {
        "calls": sweep_calls,
        "allocations": sweep_allocations,
        "full-shm": fill_shared_memory,
        "kill": kill_a_rank,
        "two-jobs": run_two_jobs,
    }
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("sweep", choices=sweeps)
    parser.add_argument("--nodes", default="aa", help="a letter for the node of each rank")
    parser.add_argument("--all", action="store_true")
    arguments = parser.parse_args()
    sweeps[arguments.sweep](arguments.all, arguments.nodes)


main()

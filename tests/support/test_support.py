import sys

from runner.launch import TESTS
from runner.runs import Runs

run = Runs(__file__)

run("selftest", nodes="abba", gpumpi=False)
run("selftest", ranks=2, gpumpi=False, cases="overrun_is_noticed",
    fatal="rank 1: .*expectation failed: the bytes after")
run("selftest", ranks=1, gpumpi=False, cases="written_tail_is_noticed",
    fatal="expectation failed: byte 9 of a host")


def test_closing_line_counts_cases_and_none_is_a_failure(shell, launcher):
    front = [sys.executable, TESTS / "run", f"--build={launcher.build}", "--logs=."]
    front += [f"--mpiexec={launcher.mpiexec}"]
    assert shell.run(*front, "selftest.*overrun").stdout.endswith("\n1 passed, 0 failed\n")
    assert shell.run(*front, "no such run", status=1).stdout.endswith("\n0 passed, 0 failed\n")
    unselected = shell.run(*front, "selftest nodes", "--cases=-*", status=1)
    assert unselected.stdout.endswith("\n0 passed, 1 failed\n")

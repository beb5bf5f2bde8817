from runner.runs import Runs

run = Runs(__file__)

run("selftest", nodes="abba", gpumpi=False)
run("selftest", ranks=2, gpumpi=False, cases="overrun_is_noticed",
    fatal="rank 1: .*expectation failed: the bytes after")
run("selftest", ranks=1, gpumpi=False, cases="written_tail_is_noticed",
    fatal="expectation failed: byte 9 of a host")

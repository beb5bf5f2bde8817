from runner.runs import Runs

run = Runs(__file__)

run("check.sh", args=["handoff", "ballot"], ranks=0, only="sim")

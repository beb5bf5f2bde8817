from runner.runs import Runs

run = Runs(__file__)

run("check.sh", ranks=0, only="sim")

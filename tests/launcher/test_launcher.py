from runner.runs import Runs

run = Runs(__file__)

run("gpumpi-run.sh", ranks=0)

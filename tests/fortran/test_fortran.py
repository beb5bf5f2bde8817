from runner.runs import Runs

run = Runs(__file__)

run("binding-mpif", optional=True)
run("binding-mpi", optional=True, GPUMPI_STAGING=["auto", "pipeline"])
run("binding-mpi_f08", optional=True)
run("spelling-no-underscoring", optional=True)
run("spelling-second-underscore", optional=True)
run("../../examples/fortran_sum", ranks=3, optional=True, output="correct")

from runner.runs import Runs

run = Runs(__file__)

run("files", ranks=1, timeout=60, smoke=True)
run("files", ranks=3, cases="every_call*,collective_*", timeout=60)
run("files", ranks=1, cases="short*", GPUMPI_STAGING="auto,io=whole", timeout=60)
run("files", ranks=1, cases="views*", GPUMPI_PINNED_LIMIT=0, timeout=60)
run("files", ranks=1, cases="forbidden_write_is_an_error_of_the_file",
    GPUMPI_STAGING="auto,io=forbid", output="MPI_File_write_at.*buf", timeout=60)
run("files", ranks=1, cases="nonblocking_transfer_past_the_pinned_limit_needs_bounded_memory",
    GPUMPI_PINNED_LIMIT="32M", timeout=60)
run("files", ranks=1, cases="converted_transfer_needs_bounded_memory", GPUMPI_PINNED_LIMIT="32M",
    timeout=60)
run("host_calls", ranks=1, timeout=60)
run("host_calls", cases="one_thread_advances_a_collective_while_another_blocks_in_one", timeout=60)
run("host_calls", cases="several_collectives_of_a_file_may_be_under_way", timeout=60)
run("host_calls", cases="collective_of_unknown_length_lets_another_thread_advance_one", mpi="mpich",
    timeout=60)

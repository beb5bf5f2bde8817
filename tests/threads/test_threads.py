from runner.runs import Runs

run = Runs(__file__)

run("threads", each=[dict(nodes="aa"), dict(nodes="ab"), dict(GPUMPI_STAGING="whole")])
run("threads", GPUMPI_IPC="off", GPUMPI_CHUNK_SIZE="64K", GPUMPI_PINNED_LIMIT="2M")
run("threads", cases="send_beside_a_blocked_thread_reaches_a_reset_receiver")
run("slow_calls", only="sim", each=[dict(nodes="aa"), dict(nodes="ab")],
    cases=["messages_set_up_beside_other_threads", "collectives_set_up_beside_other_threads"])
# Open MPI 4.1.4 cannot create these windows under MPI_THREAD_MULTIPLE.
run("slow_calls", only="sim", mpi="mpich", nodes=["aa", "ab"],
    cases="windows_set_up_beside_other_threads")
# Under MPI_THREAD_MULTIPLE, MPICH 4.0.2 aborts on any communication inside an error handler.
run("slow_calls", only="sim", mpi="openmpi", cases="error_handler_may_block_during_a_slow_call")
run("thread_ranks", nodes=["aa", "ab"])

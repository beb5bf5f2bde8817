from runner.runs import Runs

run = Runs(__file__)

run("call_table.py", ranks=0)
run("arrays")
run("memory_kinds")
run("pointers", output="MPI_Comm_rank.*rank: .* is device memory")
run("pointers", cases="send_finishes*", nodes="ab")
run("pointers", ranks=1, cases="device_output_is_fatal_by_default",
    fatal="MPI_Type_size.*size: .* is device memory")
run("pointers", ranks=1, cases="forbidden_array_is_fatal", GPUMPI_STAGING="forbid",
    fatal="MPI_Dims_create.*dims")
run("pointers", ranks=1, cases="cuda_support_is_denied", GPUMPI_STAGING=["off", "forbid"])

PROFILED = "(?s)(profiled: 1 Send, 1 Irecv, 1 Wait, 1 Allreduce, 0 other.*){2}"
run("exchange", LD_PRELOAD="$BUILD/tests/intercept/.libs/profiler.so", output=PROFILED)
run("linked_profiler", LD_BIND_NOW=["", "1"], output=PROFILED)
run("linked_next_profiler", output="(?s)profiled: Init on rank.*sum 0x3030303")
run("load_locally", MODULE="$BUILD/tests/intercept/.libs/profiled_module.so", output=PROFILED)
run("load_locally", MODULE="$BUILD/tests/intercept/.libs/exchange_module.so",
    output="sum 0x3030303")
run("load_locally", ranks=1, MODULE="$BUILD/tests/intercept/.libs/other_mpi.so",
    fatal="runs on Other MPI 9.9 .*other_mpi.so.*ABI is unknown: it lacks")
run("without_libmpi")

run("worlds", timeout=30)
run("worlds", ranks=4, cases="merged_communicator_may_hold_a_process_without_gpumpi", timeout=60)
run("worlds", args=["Ss", "WSsw", "SWws", "SWsw", "WSws", "SsSs", "WwSs", "LWlw"],
    timeout=30)
run("worlds", args=["WSws", "LWlw"], GPUMPI_REPORT=1, GPUMPI_WATCHDOG=20, timeout=30)

from runner.runs import Runs

run = Runs(__file__)

run("conformance", gpumpi=False, smoke=True)
run("strictness", only="sim", gpumpi=False, GPUMPI_SIM_DELAY=3600000000, GPUMPI_SIM_MEMORY=" 6 GiB")
run("strictness", only="sim", gpumpi=False, cases="peer_gpus_differ", GPUMPI_SIM_GPU="Peer")
run("strictness", only="sim", gpumpi=False, cases="isolated_gpus_refuse_handles",
    GPUMPI_SIM_GPU="isolated")
run("strictness", only="sim", gpumpi=False, ranks=1, cases="chosen_calls_fail",
    GPUMPI_SIM_FAIL="cuMemAlloc:2, cuStreamQuery:2+, cuCtxSynchronize:all")
run("strictness", only="sim", gpumpi=False, ranks=1,
    cases="ordinary_memory_passes_for_device_memory", GPUMPI_SIM_ORDINARY="device")
run("strictness", only="sim", ranks=1, cases="small_malloc_blocks_are_staged",
    GPUMPI_SIM_ORDINARY="managed")
run("strictness", only="sim", gpumpi=False, ranks=1, cases="stream_of_a_reset_context_aborts",
    fatal="cuStreamQuery: the stream's context was")
run("strictness", only="sim", gpumpi=False, ranks=1, cases="event_of_a_reset_context_aborts",
    fatal="cuEventDestroy.*the event's context was")
run("strictness", only="sim", gpumpi=False, ranks=1, cases="kernels_fault",
    GPUMPI_SIM_FAIL="cuNothing:1", fatal="GPUMPI_SIM_FAIL=.cuNothing:1. is not valid")
run("strictness", only="sim", gpumpi=False, ranks=1, cases="destroyed_context_aborts",
    fatal="cuCtxGetId: the context was destroyed")

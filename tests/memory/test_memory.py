from runner.runs import Runs

run = Runs(__file__)

run("kinds", smoke=True)
run("contexts")
run("ordering", smoke=True)
run("ordering", cases="sync_none_overlaps_the_default_stream", GPUMPI_SYNC="none")
run("ordering", cases="sync_device_waits_for_every_stream", GPUMPI_SYNC="device")
run("reuse", GPUMPI_IPC_LIMIT="16M", smoke=True)
run("kernels", only="gpu", smoke=True)

# With a GPU for each rank, all large messages go by IPC.
run("contexts", GPUMPI_SIM_GPU="peer", only="sim")
run("reuse", GPUMPI_IPC_LIMIT="16M", GPUMPI_SIM_GPU="peer", only="sim")
run("reuse", cases="messages_arrive_where_handles_do_not_open", GPUMPI_SIM_GPU="isolated",
    only="sim")

run("absent", driver="none", quiet=True)
run("absent", CUDA_VISIBLE_DEVICES="", GPUMPI_SIM_DEVICES=0, quiet=True)

run("../../examples/stencil", ranks=[2, 4], args="100 5", only="gpu", output=" 0 points differ")
run("ordering", cases="busy_non_blocking_stream_is_not_waited_for", GPUMPI_KERNELS="off")
run("steady", cases="collectives_allocate_nothing", ranks=3, nodes=["aaa", "aab"],
    GPUMPI_CHUNK_SIZE="64K")
run("steady", cases="windows_allocate_nothing", nodes=["aa", "ab"], GPUMPI_PINNED_LIMIT="512K")
run("steady", cases="files_allocate_nothing", ranks=1, GPUMPI_PINNED_LIMIT="8M")

from runner.runs import Runs

run = Runs(__file__)

run("kinds", smoke=True)
run("contexts")
run("ordering", smoke=True)
run("ordering", cases="sync_none_overlaps_the_default_stream", GPUMPI_SYNC="none")
run("ordering", cases="sync_device_waits_for_every_stream", GPUMPI_SYNC="device")
run("ordering", cases="sync_device_waits_for_every_stream", GPUMPI_SYNC="device", only="sim",
    GPUMPI_SIM_VERSION=12040)
run("ordering", cases="sync_device_starts_without_waiting", GPUMPI_SYNC="device",
    nodes=["aa", "ab"])
run("reuse", GPUMPI_IPC_LIMIT="16M", smoke=True)
run("ordering", cases="sync_narrow_follows_only_the_default_streams", GPUMPI_SYNC=" Narrow",
    smoke=True)
run("ordering", cases="unknown_hint_is_an_error",
    output='MPI_Comm_set_info.*gpumpi_sync="sometimes" is not valid')
run("kernels", only="gpu", smoke=True)

# With a GPU for each rank, all large messages go by IPC.
run("contexts", GPUMPI_SIM_GPU="peer", only="sim")
run("reuse", GPUMPI_IPC_LIMIT="16M", GPUMPI_SIM_GPU="peer", only="sim")
run("reuse", cases="mapping_that_is_left_open_does_not_serve_the_next_allocation", only="sim",
    GPUMPI_SIM_GPU="peer")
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

run("mappings", smoke=True)
run("mappings", cases="hundreds_of_allocations_stay_mapped", GPUMPI_SIM_GPU="peer", only="sim")
run("mappings", cases="what_passes_the_limit_is_relayed", GPUMPI_IPC_LIMIT="160M")
run("mappings", cases="peer_that_cannot_map_is_learnt_once", GPUMPI_SIM_GPU="isolated", only="sim")

run("recovery", cases="idle_pinned_memory_makes_way", GPUMPI_PINNED_LIMIT="32M")
run("recovery", cases="refused_pin_is_tried_again", only="sim", GPUMPI_SIM_FAIL_FROM="libgpumpi",
    GPUMPI_SIM_FAIL="cuMemHostRegister:1,cuMemHostRegister:2,cuMemHostRegister:3")
run("recovery", cases="forked_child_inherits_no_pinned_memory", only="sim")
run("recovery", cases="pinned_memory_prefers_the_gpus_numa_node", ranks=1, only="sim")
run("recovery", cases="older_driver_loads_kernels_behind_the_programs_work", only="sim",
    GPUMPI_SIM_VERSION=12040)
run("recovery", cases=["idle_gpu_gets_its_kernels_at_once",
                       "busy_gpu_gets_its_kernels_between_steps"])

run("callers", nodes=["aa", "ab"], timeout=60)
run("callers", cases="device_buffer_in_a_callback_is_an_error", ranks=1, only="sim",
    output="MPI_Allreduce.*stream callback")
run("callers", cases="interface_is_thread_safe_at_a_low_thread_level", TEST_FUNNELED=1)

from runner.runs import Runs

run = Runs(__file__)

run("matrix", ranks=3, smoke=True)
run("operations", ranks=3, smoke=True)
run("operations", ranks=3, nodes="aab", GPUMPI_CHUNK_SIZE="16K", cases="small_integer_sums*")
run("operations", ranks=3, nodes="aab", GPUMPI_CHUNK_SIZE="16K",
    cases="pairs_go_in_chunks_whatever_their_padding")
run("arguments", ranks=3, nodes=["aaa", "aab"], GPUMPI_CHUNK_SIZE="16K")

run("promises", ranks=3)
run("promises", ranks=3, nodes="aab", GPUMPI_CHUNK_SIZE="16K",
    cases="a_rank_with*,*advance*,default_stream*,threads*,delete*")
run("promises", cases="alltoallw_reaches_past_2_gib", only="gpu")
run("promises", cases="mappings_of_freed_buffers_level_off", GPUMPI_IPC_LIMIT="8M")
# The first launch only tries the kernels out, so the next one fails too.
run("promises", ranks=3, nodes=["aaa", "aab"], only="sim", GPUMPI_CHUNK_SIZE="16K",
    cases="a_fault_on_one_rank_is_an_error_on_all",
    GPUMPI_SIM_FAIL="cuLaunchKernel:1,cuLaunchKernel:2")

run("flight", ranks=3, smoke=True)
run("flight", ranks=3, only="sim", GPUMPI_SIM_GPU="peer")
run("flight", ranks=3, nodes="aab", cases="-*on_the_gpu")
run("failures", ranks=3)
run("failures", ranks=3, nodes="aab", cases="-a_nonblocking*tells_all")
run("failures", ranks=3, nodes="aab", cases="a_request_that_one_rank_cannot_make_fails_on_all")
run("failures", ranks=3, nodes="aab", cases="a_block_that_is_all_head_tells_of_lost_input",
    GPUMPI_CHUNK_SIZE="16K")
run("flight", ranks=3, nodes="aab", GPUMPI_CHUNK_SIZE="8K", cases="-*on_the_gpu")
run("flight", ranks=3, GPUMPI_IPC="off", GPUMPI_CHUNK_SIZE="8K", cases="-*on_the_gpu")
run("failures", ranks=3, nodes="aab", GPUMPI_CHUNK_SIZE="1M")

# One node: ranks that share a GPU, ranks with a GPU each, and the settings.
run("routes", ranks=4, smoke=True)
run("routes", ranks=9, only="sim", cases="node_moves_blocks_at_any_address")
run("routes", ranks=3, only="sim", GPUMPI_SIM_GPU="peer",
    cases="node_payload*,node_reads*,node_moves_between*,node_relays_what_peers_cannot_map")
run("routes", ranks=3, only="sim", cases="the_cpu_copies_small_managed_buffers_on_a_shared_gpu")
run("routes", ranks=4, only="sim", cases="one_rank_of_each_gpu_does_the_work")
run("routes", ranks=3, nodes=["aaa", "aab"], only="sim", GPUMPI_CHUNK_SIZE="16K",
    cases="steady_state_allocates_and_maps_nothing")
run("routes", ranks=3, cases="only_own_buffers_are_exported", GPUMPI_IPC="own",
    GPUMPI_SIM_GPU="peer")
run("routes", ranks=3, cases="all_is_staged_whole", GPUMPI_STAGING="whole")
run("routes", ranks=3, cases="all_goes_in_chunks", GPUMPI_CHUNK_SIZE="16K",
    each=[dict(GPUMPI_STAGING="pipeline"), dict(GPUMPI_IPC="off")])

# Several nodes.
run("routes", ranks=4, nodes=["abab", "aaab"], GPUMPI_CHUNK_SIZE="16K",
    cases="network_staging_memory_is_bounded,network_has_a_node_step,network_chunks_any_mix_of_memory")
run("routes", ranks=3, nodes="aab", GPUMPI_CHUNK_SIZE="16K", cases="network_has_a_node_step",
    smoke=True)
run("routes", ranks=5, nodes="abcab", GPUMPI_CHUNK_SIZE="32K", cases="network_has_a_node_step")
run("routes", ranks=4, nodes="aabb", GPUMPI_CHUNK_SIZE="256K",
    cases="network_says_why_a_call_is_not_by_node")
run("routes", ranks=4, nodes="abab", cases="network_reduces_on_a_shared_gpu_by_size")
run("routes", ranks=4, nodes="aabb", cases="network_says_why_a_call_is_staged_whole")
run("routes", nodes="ab", cases="network_reduces_on_lone_gpus")
run("routes", ranks=4, nodes="abab", cases="network_takes_a_huge_buffer_in_rounds", long=True,
    timeout=600)
run("routes", nodes="ab", GPUMPI_CHUNK_SIZE="16K", cases="all_goes_in_chunks", smoke=True)

# Failures and limits.
run("routes", ranks=3, nodes=["aaa", "aab"], GPUMPI_CHUNK_SIZE="16K",
    cases="a_slower_route_steps_in", GPUMPI_DEVICE_LIMIT=0)
run("routes", ranks=3, nodes=["aaa", "aab"], only="sim", GPUMPI_CHUNK_SIZE="16K",
    cases="a_slower_route_steps_in",
    GPUMPI_SIM_FAIL=["cuIpcOpenMemHandle:2+", "cuIpcGetMemHandle:3", "cuModuleLoadData:all"])
run("routes", ranks=3, nodes="aab", only="sim", GPUMPI_CHUNK_SIZE="16K",
    cases="a_slower_route_steps_in", GPUMPI_SIM_FAIL="cuMemHostRegister:all")
run("routes", ranks=3, only="sim", GPUMPI_SIM_GPU="peer", cases="a_slower_route_steps_in",
    GPUMPI_SIM_FAIL={1: "cuIpcOpenMemHandle:all"})
run("scarce", only="sim", nodes=["aa", "ab"], cases="broadcasts_finish_without_address_space")
run("scarce", only="sim", nodes="ab", cases="long_blocks_arrive_without_address_space")
run("scarce", only="sim", cases="a_type_that_could_not_be_recorded_is_tried_again",
    output="failing", LD_PRELOAD="$BUILD/tests/faults/.libs/libscarcity.so")
run("scarce", only="sim", ranks=3, nodes="aab", GPUMPI_CHUNK_SIZE="64M",
    cases="ranks_that_have_agreed_all_fail_if_one_has_no_memory")
run("scarce", only="sim", nodes="ab", GPUMPI_CHUNK_SIZE="16M",
    cases="a_rank_without_memory_for_one_chunk_ends_the_job",
    fatal="rank 1: MPI_Gatherv: cannot map")

run("../../examples/allreduce", ranks=[1, 4], output="Every value is right")
run("../../examples/allreduce", ranks=[2, 3], args="256", only="gpu", output="Every value is right")
run("../../examples/device_displacements", ranks=3, output="Every value is right")

from runner.runs import Runs

run = Runs(__file__)

run("transfers", smoke=True)
run("transfers", ranks=3, cases="-every_size*,-every_kind*")
run("transfers", GPUMPI_STAGING="whole", cases="data_arrives*,derived*,*own_window*")
run("transfers", nodes="ab", cases="data_arrives*,requests*,each_flush*", smoke=True)
run("transfers", GPUMPI_PINNED_LIMIT=0, GPUMPI_DEVICE_LIMIT=0, cases="data_arrives*,derived*")
run("transfers", cases="very_many_puts_between_two_fences_all_arrive", GPUMPI_SYNC="none")
run("transfers", cases="large_requests_start_without_waiting_and_need_bounded_memory")
run("transfers", cases="many_requests*", GPUMPI_PINNED_LIMIT=0)
run("accumulates", smoke=True)
run("accumulates", ranks=3, cases="contended*")
run("accumulates", nodes="ab", cases="contended_tickets*,operations*")
run("accumulates", only="sim", GPUMPI_SIM_GPU="peer", cases="operations*,contended_tickets*")
run("accumulates", only="sim", GPUMPI_SIM_FAIL="cuModuleLoadData:all", cases="large*")
run("accumulates", GPUMPI_PINNED_LIMIT=0, GPUMPI_DEVICE_LIMIT=0, cases="large*,contended_swaps*")
run("dynamic", smoke=True)
run("dynamic", ranks=3, cases="one_lock*,result*")
run("dynamic", nodes="aab", cases="-device_and_host*,-many*", smoke=True)
run("dynamic", GPUMPI_STAGING="auto,rma=pipeline", cases="every_kind*,each*,regions*")
run("dynamic", nodes="ab", cases="many_windows_take_device_memory,many_regions*")
run("dynamic", GPUMPI_STAGING="auto,rma=pipeline", only="sim",
    cases="host_memory_can_take_the_address_of_a_region")
run("dynamic", GPUMPI_STAGING="auto,rma=pipeline", mpi="mpich",
    cases="window_may_take_the_last_communicator")
WITHOUT_CUDA = ("rank_without_cuda_reaches_attached_device_memory,"
    "rank_without_cuda_moves_megabytes,passive_target_may_compute")
run("dynamic", cases=WITHOUT_CUDA,
    each=[{}, dict(CUDA_VISIBLE_DEVICES={1: "-1"}, GPUMPI_SIM_DEVICES={1: 0})])
run("dynamic", cases=WITHOUT_CUDA, only="sim",
    GPUMPI_SIM_FAIL=[{1: "cuDevicePrimaryCtxRetain:all"}, {1: "cuIpcOpenMemHandle:all"}])
run("dynamic", cases="number*,access_may_span*,many*,one_lock*,regions*", only="sim",
    GPUMPI_SIM_FAIL={1: "cuIpcOpenMemHandle:all"})
run("dynamic", nodes="ab", cases="window_of_host_memory_may_be_left_to_finalize")
run("dynamic", cases="window_may_be_left_to_finalize_after_others_came_and_went",
    GPUMPI_STAGING="auto,rma=pipeline")
run("dynamic", cases="host_region_may_adjoin_a_device_allocation", only="sim", nodes=["aa", "ab"])
run("dynamic", cases="proxy_needs_bounded_memory", only="sim",
    GPUMPI_SIM_FAIL={1: "cuIpcOpenMemHandle:all"})
run("dynamic", GPUMPI_STAGING="whole", cases="attach_where_ranks_may_lack_gpumpi",
    fatal="MPI_Win_attach.*base.*MPI_Win_create")
run("epochs", smoke=True)
run("epochs", only="sim", GPUMPI_SIM_FAIL="cuModuleLoadData:all", cases="merge*")
run("failures", nodes=["aa", "ab"])
run("failures", cases="creation_leaves_an_empty_window_to_free", GPUMPI_STAGING="whole")
run("failures", cases="creation_without_a_shadow_fails_on_every_rank", only="sim",
    GPUMPI_SIM_FAIL={1: "cuMemcpyDtoHAsync:all"})
run("failures", cases="synchronisation_goes_on_after_a_gpu_fault", only="sim",
    GPUMPI_SIM_FAIL={1: "cuEventRecord:20+,cuStreamSynchronize:5+,cuStreamBatchMemOp:all"})
run("failures", cases="error_of_freeing_goes_to_the_handler_of_the_window", only="sim",
    GPUMPI_STAGING=["auto", "whole"], output="rank 1: MPI_Win_free",
    GPUMPI_SIM_FAIL={1: "cuMemcpyHtoDAsync:all,cuMemcpy2DAsync:all,cuStreamBatchMemOp:all"})
run("failures", cases="deferred_put_fails_the_call_that_completes_it", only="sim",
    GPUMPI_SIM_FAIL={1: "cuMemcpyDtoHAsync:all"}, output="rank 1: MPI_Put")
run("flavors", smoke=True)
run("flavors", ranks=3, cases="shared*")
run("flavors", nodes="ab", cases="managed*,allocated*")
run("host_refusals", nodes="ab")
run("pieces", nodes=["aa", "ab"])
run("pieces", cases="error_of_a_piece_goes_to_the_request", only="sim",
    GPUMPI_SIM_FAIL={0: "cuMemcpyDtoHAsync:all"}, output="rank 0: MPI_Rput")
run("shadow", smoke=True)
run("shadow", nodes="aab", cases="put_of*,scattered*,result*")
run("shadow", cases="window_may_be_left_to_finalize")
run("shadow", only="sim", cases="idle_window_is_not_downloaded")
run("shadow", cases="every*,store*,*edge_of_a_window*",
    each=[dict(GPUMPI_KERNELS="off"), dict(GPUMPI_STAGING="whole")])
run("threads")
run("threads", nodes="ab", cases="threads_attach*")
run("threads", cases="own_update_is_seen_though_another_thread_flushed_first", GPUMPI_SYNC="device",
    only="sim", GPUMPI_SIM_VERSION=12040)
run("windows")
run("windows", cases="rank_without_cuda_reaches_a_device_window")
run("windows", cases="device_memory_is_shadowed", GPUMPI_IPC=["own", "off"])
run("windows", cases="device_memory_is_shadowed", GPUMPI_STAGING="auto,rma=pipeline")
run("windows", cases="device_memory_is_shadowed", GPUMPI_IPC_LIMIT=0)
run("windows", cases="device_memory_is_shadowed", only="sim",
    GPUMPI_SIM_FAIL={1: "cuIpcOpenMemHandle:all"})
run("windows", cases="device_memory_is_shadowed", nodes="ab")
run("windows", cases="put_from_device", GPUMPI_STAGING="forbid", fatal="MPI_Put.*origin_addr")
run("../../examples/atomic_counter", ranks=3, output="device operands, device counters: correct")
run("../../examples/put_beside_irecv", nodes=["aa", "ab"], output=": correct")

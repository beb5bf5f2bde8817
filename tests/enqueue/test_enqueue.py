from runner.runs import Runs

run = Runs(__file__)

run(["calls", "graphs"], smoke=True, timeout=40)
run(["calls", "graphs"], nodes="ab", timeout=40)
# Without kernels the proxy is given the device buffers themselves, at every size.
run(["calls", "graphs"], GPUMPI_KERNELS="off", GPUMPI_SYNC="device", GPUMPI_IPC="off", only="sim",
    timeout=40)
run("graphs", nodes="aab", cases="*_are_replayed", timeout=40)

run("calls", cases="small_message_goes_by_the_programs_stream", GPUMPI_REPORT=1,
    output=r"MPIX_Recv_enqueue +stream")
run("calls", cases="finalize_finishes_what_is_enqueued", timeout=40)
run("graphs", cases="replay_calls_the_driver_only_to_launch", only="sim")
run("graphs", cases="destroyed_graph_gives_its_memory_back")

run("errors", timeout=40)
run("errors", cases="truncation_is_fatal_by_default", fatal="MPIX_Recv_enqueue.*truncated")
run("errors", cases="stream_needs_threads", SINGLE_THREAD=1,
    fatal="MPIX_Stream_create.*MPI_Init_thread.*MPI_THREAD_MULTIPLE")
run("errors", cases="receive_waits_long", GPUMPI_WATCHDOG=1,
    output="rank 1: watchdog: .* in MPIX_Recv_enqueue, source 0, tag 77, 40 bytes")

run("../../examples/stencil", ranks=[2, 4], args="--graph 32 1000", only="gpu",
    output=" 0 points differ")

from runner.runs import Runs

run = Runs(__file__)

run("../../bench/bench-p2p",
    args="--sizes 8,1M --seconds 0 latency latency:by-hand latency:pool latency:vmm concurrent "
         "download-upload device-copy call-stack call-heap call-mapped",
    output='call-mapped.*"ok"')
run("../../bench/bench-p2p",
    args="--seconds 0 concurrent-copy@4K concurrent-calls@4K download-upload-rows@8 "
         "outstanding-100@8,4K",
    output='outstanding-100.*4096.*"ok"')
run("../../bench/bench-p2p",
    args="--seconds 0 --sizes 4K issend-rows:mixed ibsend-struct rsend-init mprobe send-packed",
    output='send-packed.*"ok"')
run("../../bench/bench-coll", ranks=4,
    args="--seconds 0 --sizes 256 iscan exscan ineighbor-alltoall-rows alltoallw transpose@2M",
    output='transpose.*"ok"')

run("traffic")

run("traffic", cases="late_sender", GPUMPI_WATCHDOG="0.3",
    output=r"rank 1: watchdog: [0-9.]+ s in MPI_Recv, source 0, tag 7, 100 bytes"
           r"[\s\S]*rank 1: watchdog: +state: ")
run("traffic", cases="late_receiver", GPUMPI_WATCHDOG="0.3s",
    output=r"rank 0: watchdog: [0-9.]+ s in MPI_Wait[\s\S]*"
           r"request 0: MPI_Isend, dest 1, tag 9, 8388608 bytes[\s\S]*state: polling[\s\S]*"
           r"MPI_Isend, peer 1, tag 9: waiting for a matching receive")
run("traffic", cases="three_messages_of_100_bytes", GPUMPI_WATCHDOG=100, quiet=True)
run("traffic", ranks=1, GPUMPI_REPORT="missing/report.json",
    fatal="cannot write missing/report.json: No such file")
run("traffic", ranks=1, GPUMPI_REPORT="ture", fatal='GPUMPI_REPORT="ture" is not valid')
run("traffic", GPUMPI_REPORT={1: 1},
    fatal="GPUMPI_REPORT=[01] but rank [01] has GPUMPI_REPORT=[01]")

run("traffic", ranks=1, GPUMPI_STAGING="auto,rma=passthrough", GPUMPI_HOST_CUDA="no",
    fatal="reports no CUDA support.*GPUMPI_HOST_CUDA=yes")
run("traffic", ranks=1, GPUMPI_STAGING="passthrough", only="sim", fatal="reports no CUDA support")
run("passthrough", GPUMPI_HOST_CUDA="yes", GPUMPI_STAGING="passthrough,reduce=whole",
    cases="all_but_reductions_are_passed")

# auto passes through only between nodes, and only if every rank has the trusted backend.
run("passthrough", GPUMPI_HOST_CUDA="yes", FAKE_MPI="Open MPI v5.0.11", UCX_TLS="self,sm,cuda_copy",
    nodes="ab", cases="only_plain_messages_are_passed,each_start_follows_default_stream_work,"
    "buffers_context_is_current_during_the_call")
run("passthrough", GPUMPI_HOST_CUDA="yes", FAKE_MPI="Open MPI v5.0.11", UCX_TLS="self,sm,cuda_copy",
    nodes="aa", cases="nothing_is_passed")
run("passthrough", GPUMPI_HOST_CUDA="yes", FAKE_MPI="Open MPI v5.0.11", UCX_TLS="self,sm,cuda_copy",
    nodes="ab", cases="nothing_is_passed",
    each=[dict(GPUMPI_HOST_CUDA={0: "yes", 1: "no"}), dict(FAKE_MPI={1: "MVAPICH"}),
          dict(FAKE_PML="ob1")])
run("passthrough", GPUMPI_HOST_CUDA="yes", FAKE_MPI="Open MPI v5.0.11", UCX_TLS="self,sm",
    nodes="ab", cases="nothing_is_passed")

from runner.runs import Runs

run = Runs(__file__)

run("workload", nodes=["aa", "ab", "aab"])

# What is refused throughout has a slower route, which the counters name.
run("workload", only="sim", cases="*,fallback_is_reported", TEST_FALLBACK="fallbacks.pin_refused",
    GPUMPI_SIM_FAIL=["cuMemHostRegister:all", {1: "cuMemHostRegister:all"}])
run("workload", only="sim", cases="*,fallback_is_reported", TEST_FALLBACK="fallbacks.ipc_refused",
    GPUMPI_SIM_FAIL=["cuIpcOpenMemHandle:all", "cuIpcGetMemHandle:all",
                     {1: "cuIpcOpenMemHandle:all"}, {1: "cuIpcGetMemHandle:all"}])
run("workload", only="sim", cases="*,fallback_is_reported", TEST_FALLBACK="fallbacks.device_memory",
    GPUMPI_SIM_FAIL_FROM="libgpumpi", GPUMPI_SIM_FAIL="cuMemAlloc:all")
run("workload", only="sim", cases="*,fallback_is_reported", TEST_FALLBACK="fallbacks.no_kernels",
    GPUMPI_SIM_FAIL=["cuModuleLoadData:all", {1: "cuModuleLoadData:all"}])
run("workload", only="sim", GPUMPI_SIM_FAIL="cuMemcpy2DAsync:all,cuStreamBatchMemOp:all")
run("workload", cases="*,fallback_is_reported", TEST_FALLBACK="fallbacks.shared_memory",
    TEST_SHM=["full", "filling", "private"], LD_PRELOAD="$BUILD/tests/faults/.libs/libscarcity.so")

# Ranks that cannot pass the node's file over a socket still share it.
run("../p2p/routes", cases="goes_by_ipc", TEST_SHM="by_name", output="created /dev/shm/gpumpi-",
    LD_PRELOAD="$BUILD/tests/faults/.libs/libscarcity.so")

# A fatal error ends the whole job, even from a rank that is alone on its node.
run("workload", only="sim", nodes="ab", cases="messages_arrive",
    GPUMPI_SIM_FAIL=[{0: "cuStreamCreate:all"}, {1: "cuStreamCreate:all"}],
    GPUMPI_SIM_FAIL_FROM="libgpumpi", fatal="MPI_Sendrecv.*failed", timeout=30)

run("sweep.py", ranks=0, only="sim", args=["kill", "two-jobs", "full-shm"])
run("sweep.py", ranks=0, only="sim", args=["calls", "allocations"], timeout=600)
run("sweep.py", ranks=0, only="sim", long=True,
    args=[f"{sweep} --all --nodes={nodes}"
          for sweep in ("calls", "allocations") for nodes in ("aa", "ab")],
    timeout=3600)

run("growth", GPUMPI_PINNED_LIMIT="32M", GPUMPI_IPC_LIMIT="16M")
run("growth", GPUMPI_PINNED_LIMIT="32M", nodes="ab", cases="fast*,huge*")
run("growth", GPUMPI_PINNED_LIMIT="32M", GPUMPI_IPC="off", cases="huge*")
# Open MPI's TCP transport starts with 8 buffers of 64 KiB, and adds 32 more, or 2.1 MB, when a late
# peer first makes it need a ninth. Here it has those from the start.
run("growth", long=True, GPUMPI_PINNED_LIMIT="32M", GPUMPI_IPC_LIMIT="16M", TEST_MESSAGES=100000,
    cases="usage*", nodes=["aa", "ab"], OMPI_MCA_btl_tcp_free_list_num=40, timeout=900)
run("growth", long=True, GPUMPI_PINNED_LIMIT="32M", TEST_MEBIBYTES=8192, cases="huge*",
    GPUMPI_IPC=["user", "off"], timeout=900)

# The ring is left out, since its signals come when time has passed and not when they are polled.
run("backlog", only="sim", GPUMPI_SIM_DELAY=3600000000, GPUMPI_PINNED_LIMIT=0, GPUMPI_IPC="off",
    each=[dict(ranks=1), dict(cases="barrier_after_a_send_is_flat")])

run("limits")
run("limits", cases="host_broadcast_without_a_vote_is_left_to_the_host", TEST_FILE_LIMIT=8,
    GPUMPI_CHUNK_SIZE="16K", mpi="openmpi", timeout=30)
run("limits", cases="seven_peers_rings_are_all_pinned", ranks=8, GPUMPI_IPC="off", only="sim")
run("limits", cases="shared_file_fits_the_limit_on_file_size", TEST_FILE_LIMIT=[24, {1: 24}])

import os
import shlex
import sys
from importlib.util import find_spec
from pathlib import Path

import pytest
from runner.runs import Runs

run = Runs(__file__)

run(["calls", "graphs"], smoke=True, timeout=40)
run(["calls", "graphs"], nodes="ab", timeout=40)
# Without kernels the proxy is given the device buffers themselves, at every size.
run(["calls", "graphs"], GPUMPI_KERNELS="off", GPUMPI_SYNC="device", only="sim",
    timeout=40)
run("graphs", nodes="aab", cases="*_are_replayed", timeout=40)
run("collectives", ranks=3, smoke=True, timeout=40)
run("collectives", ranks=3, GPUMPI_SIM_GPU="peer", only="sim", timeout=40)
run("collectives", ranks=3, GPUMPI_IPC=["own", "off"], cases="-*_on_the_gpu", timeout=40)
run("collectives", nodes="aab", GPUMPI_CHUNK_SIZE="64K", cases="-*_on_the_gpu", timeout=40)
run("every_collective", nodes=["aaaa", "aabb"], GPUMPI_CHUNK_SIZE="16K", timeout=100)
run("collectives", nodes="abb", GPUMPI_CHUNK_SIZE="64K", cases="gather_in_place_goes_by_the_stream")

run("calls", cases="small_message_goes_by_the_programs_stream", GPUMPI_REPORT=1,
    output=r"MPIX_Recv_enqueue +stream")
for call in ("buffered_send", "partitioned_receive", "mixed_message", "message_of_many_ranges"):
    run("calls", cases=f"{call}_ends_while_the_program_frees_memory", nodes=["aa", "ab"],
        timeout=40)
for calls in ("mixed_broadcast_ends", "mixed_blocks_end"):
    run("calls", cases=f"{calls}_while_the_program_frees_memory", nodes=["aa", "ab"],
        GPUMPI_CHUNK_SIZE="64K", timeout=40)
# A real driver may leave no room for host memory near its own.
run("calls", cases="mixed_operand_goes_by_the_stream", only="sim", timeout=40)
# MPICH stands in for a host that delivers partitions one by one.
run("calls_on_unknown_host", cases="partitioned_receive_ends_while_the_program_frees_memory",
    nodes=["aa", "ab"], mpi="mpich", timeout=40)
run("calls", cases="parrived_refuses_a_receive_that_is_on_a_stream")
run("calls", cases="long_queue_shares_its_bounce_buffers")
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


@pytest.mark.skipif(not find_spec("mpi4py"), reason="mpi4py is not installed")
def test_python_starts_and_waits_on_a_stream(shell):
    ask = "import mpi4py; mpi4py.rc.initialize = False; from mpi4py import MPI as m; "
    vendor = shell.run(sys.executable, "-c", ask + "print(m.get_vendor()[0])").stdout.strip()
    if (vendor == "Open MPI") != (shell.launcher.mpi == "openmpi"):
        pytest.skip(f"mpi4py runs on {vendor}")
    folder = Path(__file__).parent
    script, module = folder / "python_stream.py", folder.parents[1] / "python"
    words = shlex.join(["-B", str(script)])
    path = os.pathsep.join(filter(None, [str(module), os.environ.get("PYTHONPATH")]))
    result = shell.launch(Path(sys.executable), args=words, PYTHONPATH=path)
    assert result.stdout.count("the streams are right") == 2

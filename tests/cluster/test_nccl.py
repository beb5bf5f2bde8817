import ctypes

import pytest
from runner.runs import Runs

run = Runs(__file__)

FOLDER = "$BUILD/tests/cluster/.libs"
MOCK = dict(only="sim", GPUMPI_NCCL="on", GPUMPI_SIM_GPU="peer", LD_LIBRARY_PATH=FOLDER)
ORDINARY = dict(MOCK, cases="takes_the_ordinary_route")

run("nccl", ranks=3, nodes=["aaa", "aab"], **MOCK)
run("nccl", **dict(MOCK, GPUMPI_NCCL=""), cases="is_off_by_default")
run("nccl", **dict(ORDINARY, GPUMPI_SIM_GPU="shared"), REASON="nccl_shared_gpu")
run("nccl", **ORDINARY, REASON="nccl_missing", MOCK_NCCL_FAIL={0: "version"},
    output="GPUMPI_NCCL=on has no effect: this NCCL is too old")
run("nccl", **ORDINARY, ranks=3, REASON="nccl_failed", MOCK_NCCL_FAIL=["id", {1: "init"}],
    output="NCCL reports .a mock failure")
run("nccl", **MOCK, ranks=3, cases="an_asynchronous_error_reaches_every_rank",
    MOCK_NCCL_FAIL={2: "call"}, output="rank 2.*MPI_Allreduce.*NCCL reports .a mock failure")


@pytest.mark.only("sim")
def test_uses_the_copy_that_the_program_has_loaded(shell, launcher, tmp_path):
    """It has another name, and no library of NCCL's own name could serve the simulated driver."""
    mock = (launcher.build / "tests/cluster/.libs/libnccl.so.2").read_bytes()
    renamed = tmp_path / "libmine.so.2"
    renamed.write_bytes(mock.replace(b"libnccl.so.2", b"libmine.so.2"))
    shell.launch(launcher.build / "tests/cluster/nccl", cases="one_ranks_buffers*",
                 GPUMPI_NCCL="on", GPUMPI_SIM_GPU="peer", LD_PRELOAD=str(renamed))


@pytest.mark.only("gpu")
def test_the_real_library(shell, launcher):
    """With a name for each rank's machine, NCCL runs them on one GPU over loopback."""
    try:
        ctypes.CDLL("libnccl.so.2")
    except OSError:
        pytest.skip("libnccl.so.2 is not on the loader's path")
    shell.launch(launcher.build / "tests/cluster/nccl", GPUMPI_NCCL="on",
                 cases="*,reduces_each_type_by_each_operation",
                 NCCL_HOSTID={0: "first", 1: "second"}, NCCL_SOCKET_IFNAME="lo", NCCL_IB_DISABLE=1)

"""Turns a run into a command line for MPICH's or Open MPI's launcher.

Traffic stays on shared memory and loopback. A node is a loopback address, on which the launcher
starts a daemon of its own, so the host MPI takes its ranks for remote ones.
"""

from __future__ import annotations

import os
import re
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path

from .runs import Run, node_blocks

TESTS = Path(__file__).resolve().parent.parent

MPICH_DEFAULTS = {
    "UCX_TLS": "self,sm",
    "UCX_LOG_LEVEL": "error",
    # UCX's own crash handler can hang in a debugger or hide the signal.
    "UCX_HANDLE_ERRORS": "none",
    "FI_TCP_IFACE": "lo",
}
# Over UCX, MPICH 5.0.2 itself hangs in receives from MPI_ANY_SOURCE that another node has served.
# Over libfabric's tagged messages it divides by zero on some datatypes.
MPICH_5_BETWEEN_NODES = {
    "MPIR_CVAR_CH4_NETMOD": "ofi",
    "MPIR_CVAR_CH4_OFI_ENABLE_TAGGED": "0",
    "FI_PROVIDER": "tcp",
    "MPIR_CVAR_CH4_PROGRESS_THROTTLE": "1",
    "MPIR_CVAR_CH4_PROGRESS_THROTTLE_NO_PROGRESS_COUNT": "64",
}
OPEN_MPI_DEFAULTS = {
    "OMPI_ALLOW_RUN_AS_ROOT": "1",
    "OMPI_ALLOW_RUN_AS_ROOT_CONFIRM": "1",
    "OMPI_MCA_pml": "ob1",
    "OMPI_MCA_btl": "^openib,ofi,uct,usnic,smcuda",
    "OMPI_MCA_osc": "^ucx",
    "OMPI_MCA_accelerator": "null",
    "OMPI_MCA_btl_tcp_if_include": "lo",
    "OMPI_MCA_oob_tcp_if_include": "lo",
    "OMPI_MCA_btl_vader_single_copy_mechanism": "none",
    "OMPI_MCA_mpi_yield_when_idle": "1",
    "OMPI_MCA_odls_base_sigkill_timeout": "0",
    "OMPI_MCA_rmaps_base_oversubscribe": "1",
    "PRTE_MCA_rmaps_default_mapping_policy": ":oversubscribe",
    "OMPI_MCA_hwloc_base_binding_policy": "none",
    "PRTE_MCA_hwloc_default_binding_policy": "none",
}
# Probing for GPUs and other devices is most of a short run's start-up time.
COMMON_DEFAULTS = {"HWLOC_COMPONENTS": "-opencl,-gl,-cuda,-nvml,-levelzero,-rsmi"}


def address(node: str) -> str:
    return f"127.0.0.{2 + ord(node) - ord('a')}"


@dataclass
class Launcher:
    build: Path
    mpiexec: str
    driver: str  # sim, gpu or bare
    preload: list[str]
    wrapper: list[str]

    def __post_init__(self) -> None:
        version = subprocess.run(
            [self.mpiexec, "--version"], capture_output=True, text=True, check=False
        ).stdout
        self.mpi = "mpich" if "HYDRA" in version else "openmpi"
        self.has_prrte = "Open MPI) 5" in version
        self.is_mpich_5 = re.search(r"Version:\s+5\.", version) is not None

    def find_program(self, run: Run) -> Path | None:
        for tests in (self.build / "tests", TESTS):
            path = Path(os.path.normpath(tests / run.folder / run.program))
            if path.is_file():
                return path
        return None

    def libraries(self, run: Run, rank: int) -> list[str]:
        """What one rank preloads, in order."""
        chosen = []
        if run.has_gpumpi(rank) and self.driver != "bare":
            chosen.append(".libs/libgpumpi_wrap.so")
        if self.driver == "sim" and not run.driver:
            chosen += ["sim/.libs/libcuda.so.1", "sim/.libs/libcudart.so"]
        if self.mpi == "mpich":
            chosen.append("tests/support/.libs/libyield.so")
        return [str(self.build / each) for each in chosen]

    def environment(self, run: Run, scratch: Path) -> dict[str, str]:
        """The launcher's environment. The caller's own overrides the defaults."""
        return {
            **COMMON_DEFAULTS,
            **(MPICH_DEFAULTS if self.mpi == "mpich" else OPEN_MPI_DEFAULTS),
            **(MPICH_5_BETWEEN_NODES if self.is_mpich_5 and len(set(run.nodes)) > 1 else {}),
            # With a site's PMIX_MCA_gds=hash, Open MPI 4 misjudges who shares a pretended node.
            **{name: value for name, value in os.environ.items() if name != "PMIX_MCA_gds"},
            "TMPDIR": str(scratch),
            "TEST_BUILD": str(self.build),
            "TEST_SOURCE": str(TESTS.parent),
            "TEST_MPI": self.mpi,
            "TEST_MPIEXEC": self.mpiexec,
            "TEST_DRIVER": self.driver,
            "TEST_PRELOAD": ":".join(self.preload + self.libraries(run, 0)),
        }

    def rank_command(self, run: Run, program: Path, rank: int) -> list[str]:
        variables = {
            name: value.replace("$BUILD", str(self.build))
            for name, value in run.environment(rank).items()
        }
        if run.ranks:
            front = [variables["LD_PRELOAD"]] if "LD_PRELOAD" in variables else []
            variables["LD_PRELOAD"] = ":".join(self.preload + front + self.libraries(run, rank))
            variables["TEST_NODES"] = run.nodes
        settings = [f"{name}={value}" for name, value in variables.items()]
        starter = [sys.executable] if program.suffix == ".py" else self.wrapper if run.ranks else []
        return ["env", *settings, *starter, str(program), *run.arguments]

    def placement(self, nodes: str) -> list[str]:
        if len(set(nodes)) == 1:
            return []
        if self.mpi == "mpich":
            slots = ",".join(f"{address(block[0])}:{len(block)}" for block in node_blocks(nodes))
            return ["-launcher", "fork", "-localhost", "127.0.0.1", "-hosts", slots]
        mca, plm = ("--prtemca", "plm_ssh") if self.has_prrte else ("--mca", "plm_rsh")
        return [
            *(mca, "plm", plm.removeprefix("plm_")),
            *(mca, f"{plm}_agent", str(TESTS / "support/local-node")),
            *(mca, f"{plm}_no_tree_spawn", "1"),
        ]

    def host_of(self, nodes: str, rank: int) -> list[str]:
        """Open MPI is told each rank's node beside its command."""
        if self.mpi == "mpich" or len(set(nodes)) == 1:
            return []
        return ["--host", f"{address(nodes[rank])}:{len(nodes)}"]

    def command(self, run: Run, program: Path) -> list[str]:
        if run.ranks == 0:
            return self.rank_command(run, program, 0)
        commands = [
            self.host_of(run.nodes, rank) + self.rank_command(run, program, rank)
            for rank in range(run.ranks)
        ]
        start = [self.mpiexec, *self.placement(run.nodes)]
        if all(each == commands[0] for each in commands):
            return [*start, "-n", str(run.ranks), *commands[0]]
        return start + [word for each in commands for word in (":", "-n", "1", *each)][1:]

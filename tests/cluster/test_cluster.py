import subprocess
from pathlib import Path

import pytest
from runner.runs import Runs, make_run

run = Runs(__file__)
HERE = Path(__file__).resolve().parent

run("scale", ranks=64, nodes="".join(node * 8 for node in "abcdefgh"), only="sim",
    GPUMPI_SIM_GPU="peer", GPUMPI_SIM_DELAY=0, GPUMPI_CHUNK_SIZE="4K", timeout=200)
run("scale", ranks=36, nodes="".join(node * 2 for node in "abcdefghijklmnopqr"), only="sim",
    cases="eighteen_nodes_reduce_in_two_tiers",
    GPUMPI_SIM_GPU="peer", GPUMPI_SIM_DELAY=0, GPUMPI_CHUNK_SIZE="4K", timeout=200)
run("irregular", ranks=4, nodes="aabb", GPUMPI_CHUNK_SIZE="16K", timeout=200)
run("irregular", ranks=65, only="sim", cases="a_crowded_node_copies_many_blocks_in_one_launch",
    GPUMPI_SIM_DELAY=0, GPUMPI_CHUNK_SIZE="512K", timeout=200)
run("tails", ranks=4, nodes="aabb", GPUMPI_CHUNK_SIZE="16K", timeout=200)
run("tails", nodes="ab", cases="tags_run_out_and_come_back", GPUMPI_CHUNK_SIZE="16K", timeout=200)
run("making", ranks=16, nodes="a" * 8 + "b" * 8, only="sim", GPUMPI_CHUNK_SIZE="16K")


def test_plans_for_8000_ranks_fit_together_and_are_those_of_the_docs(shell, launcher):
    table = shell.run(launcher.build / "tests/cluster/planner").stdout
    assert table.count("\n") == 9
    assert table in (HERE.parent.parent / "docs/clusters.md").read_text(), table


def launch_over_wire(launcher):
    agent = HERE / "two-namespaces"
    hosts = "192.0.2.1:2,192.0.2.2:2"
    if launcher.mpi == "mpich":
        return ["-launcher", "ssh", "-launcher-exec", agent,
                "-localhost", "192.0.2.1", "-hosts", hosts]
    mca, plm = ("--prtemca", "plm_ssh") if launcher.has_prrte else ("--mca", "plm_rsh")
    return [mca, "plm", plm.removeprefix("plm_"), mca, f"{plm}_agent", agent, "--host", hosts]


@pytest.mark.only("sim")
def test_collectives_cross_a_real_network_stack(shell, launcher):
    isolated = ["unshare", "--map-root-user", "--net", "--mount", HERE / "two-namespaces"]
    probe = subprocess.run([*isolated, "true"], capture_output=True, text=True, check=False)
    if probe.returncode:
        pytest.skip(f"this machine allows no network namespaces: {probe.stderr.strip()}")
    job = make_run("cluster", "wire", ranks=4, nodes="aabb", GPUMPI_CHUNK_SIZE="256K")
    environment = launcher.environment(job, shell.folder) | {
        "UCX_TLS": "self,tcp",
        "UCX_NET_DEVICES": "wire",
        "FI_TCP_IFACE": "wire",
        "OMPI_MCA_btl_tcp_if_include": "wire",
        "OMPI_MCA_oob_tcp_if_include": "wire",
    }
    ranks = launcher.rank_command(job, launcher.build / "tests/cluster/wire", 0)
    shell.run(*isolated, launcher.mpiexec, *launch_over_wire(launcher),
              "-n", 4, *ranks, **environment)

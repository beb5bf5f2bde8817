"""Each way of missing the best route gets its reason in the report; the best route gets none."""

import json
from pathlib import Path

import pytest


@pytest.fixture
def report_of(shell, launcher):
    def launch(cases, **keywords):
        program = launcher.build / "tests/tools/detours"
        shell.launch(program, cases=cases, GPUMPI_REPORT="job.json", **keywords)
        return json.loads(Path("job.json").read_text())

    return launch


REASONS = [
    ("messages", {}, ""),
    ("messages", dict(nodes="ab"), ""),
    ("messages", dict(GPUMPI_STAGING="pipeline"), "policy"),
    ("messages", dict(GPUMPI_STAGING="auto,p2p=whole"), "policy"),
    ("messages", dict(GPUMPI_IPC="off"), "ipc_off"),
    ("messages", dict(GPUMPI_IPC="own"), "ipc_off"),
    ("messages", dict(GPUMPI_IPC_LIMIT=0), "unmapped"),
    ("messages", dict(TEST_BUFFERS="pool"), "memory_kind"),
    ("messages", dict(TEST_BUFFERS="mixed"), "host_peer"),
    ("allreduces", {}, ""),
    ("allreduces", dict(nodes="ab", GPUMPI_CHUNK_SIZE="1M"), ""),
    ("allreduces", dict(GPUMPI_IPC="off", GPUMPI_CHUNK_SIZE="1M"), "ipc_off"),
    ("allreduces", dict(GPUMPI_STAGING="pipeline"), "policy"),
    ("allreduces", dict(GPUMPI_STAGING="auto,reduce=whole"), "policy"),
    ("allreduces", dict(GPUMPI_IPC="off"), "ipc_off"),
    ("allreduces", dict(GPUMPI_IPC="own"), "ipc_off"),
    ("allreduces", dict(GPUMPI_IPC_LIMIT=0), "unmapped"),
    ("allreduces", dict(TEST_BUFFERS="pool"), "memory_kind"),
    ("allreduces", dict(TEST_BUFFERS="mixed"), "host_peer"),
    ("own_operation", {}, "operation"),
    ("intercommunicator", {}, "communicator"),
    ("window", {}, ""),
    ("window", dict(TEST_BUFFERS="pool"), "shadow_window host_access"),
    ("collective_write", {}, "file_access"),
]


@pytest.mark.parametrize(
    "case, keywords, reason",
    [
        pytest.param(case, keywords, reason, id=" ".join([case, *map(str, keywords.values())]))
        for case, keywords, reason in REASONS
    ],
)
def test_detour_has_its_reason(report_of, case, keywords, reason):
    detours = report_of(case, **keywords)["detours"]
    new = [line for line in detours if line["name"] == "not_yet_mapped"]
    # Only the first two uses of each rank's buffers wait for a mapping.
    assert sum(line["transfers"] for line in new) <= 8
    assert {line["name"] for line in detours if line not in new} == set(reason.split())
    assert all(line["bytes"] >= 4 << 20 and line["remedy"] for line in detours)


def test_evicted_mapping_has_a_line(report_of):
    assert report_of("two_buffers_in_turn")["evictions"] == []
    [line] = report_of("two_buffers_in_turn", GPUMPI_IPC_LIMIT="10M")["evictions"]
    assert line["bytes"] >= 4 << 20 and "GPUMPI_IPC_LIMIT" in line["remedy"]

"""The interface of the first release, da2cd36, on which programs, job scripts and sites depend.

Add to these lists, and change nothing in them. release.c holds the header and the counters.
"""

import json
import re
from pathlib import Path

import pytest
from runner.runs import Runs

run = Runs(__file__)
run("release", ranks=1)

OWN_SYMBOLS = """
    gpumpi_counter gpumpi_describe gpumpi_memory_kind gpumpi_moves_messages gpumpi_version
    gpumpi_warm_up mpi_win_get_attr_ mpi_win_get_attr_f08_ pmpi_win_get_attr_
"""
# Open MPI's library has these, but its mpi.h does not declare them.
REMOVED_FROM_MPI = """
    MPI_Address MPI_Errhandler_create MPI_Errhandler_get MPI_Errhandler_set MPI_Type_extent
    MPI_Type_hindexed MPI_Type_hvector MPI_Type_lb MPI_Type_struct MPI_Type_ub
"""
# The default of each setting, then values with the spelling in which gpumpi-info gives them back.
SETTINGS = {
    "STAGING": [
        "auto",
        "pipeline",
        "whole",
        "passthrough",
        "forbid",
        "off",
        "auto,p2p=whole,coll=pipeline,reduce=passthrough,rma=forbid,io=off",
    ],
    "SYNC": ["default", "none", "device"],
    "IPC": ["user", "own", "off"],
    "KERNELS": ["on", "off"],
    "HOST_CUDA": ["detect", "yes", "no"],
    "CHUNK_SIZE": ["4M", "4K", "1G", ("1.5 MiB", "1536K"), ("65536", "64K")],
    "PINNED_LIMIT": ["256M", "0", "1T"],
    "DEVICE_LIMIT": ["512M", "0", "1T"],
    "IPC_LIMIT": ["4G", "0", "1T"],
    "STARTUP_TIMEOUT": ["60", ("0.5s", "0.5")],
    "REPORT": ["0", "1", ("On", "1"), ("false", "0"), "run.json", "run.%r.json"],
    "WATCHDOG": ["0", "30", ("off", "0")],
}
FLAGS = {
    "gpumpi-run": "--simulate --help --version",
    "gpumpi-info": "--help --version",
    "gpumpi-check": "--native --families --kinds --timeout --json --log --simulate --version",
}
INSTALLED = """
    bin/gpumpi-check bin/gpumpi-info bin/gpumpi-run include/gpumpi.h
    lib/libgpumpi_wrap.so lib/libgpumpi_wrap.so.0
    lib/gpumpi/sim/libcuda.so.1 lib/gpumpi/sim/libcudart.so
    lib/pkgconfig/gpumpi.pc share/modulefiles/gpumpi
    lib/cmake/gpumpi/gpumpi-config.cmake lib/cmake/gpumpi/gpumpi-config-version.cmake
    share/man/man1/gpumpi-check.1 share/man/man1/gpumpi-info.1 share/man/man1/gpumpi-run.1
"""


def shown_settings(text):
    return dict(re.findall(r"^GPUMPI_(\w+)=(\S+) \(default", text, re.MULTILINE))


def types_of(fields, names):
    return [type(fields.get(name)) for name in names.split()]


def test_library_keeps_its_soname_and_symbols(shell, launcher):
    def symbols(library):
        return set(shell.run("nm", "-D", "--defined-only", library).stdout.split())

    library = launcher.build / ".libs/libgpumpi_wrap.so"
    assert "[libgpumpi_wrap.so.0]" in shell.run("readelf", "-d", library).stdout
    described = shell.run(launcher.build / "tools/gpumpi-info").stdout
    in_host = symbols(re.search(r"^Host MPI .*\((/.*)\)$", described, re.MULTILINE)[1])
    listed = Path(__file__).with_name("release_functions.txt").read_text().partition("\n")[2]
    functions = set(listed.split()) & in_host
    functions -= set(REMOVED_FROM_MPI.split() if launcher.mpi == "openmpi" else [])
    assert len(functions) > 400
    expected = {*OWN_SYMBOLS.split(), *functions, *{f"P{name}" for name in functions} & in_host}
    assert sorted(expected - symbols(library)) == []


def test_settings_keep_their_defaults_and_values(shell, launcher):
    info = launcher.build / "tools/gpumpi-info"
    defaults = {name: values[0] for name, values in SETTINGS.items()}
    # A value that a site has set keeps its meaning. Unset, it no longer limits live allocations.
    del defaults["IPC_LIMIT"]
    assert defaults.items() <= shown_settings(shell.run(info).stdout).items()
    for turn in range(max(map(len, SETTINGS.values()))):
        values = {name: values[turn % len(values)] for name, values in SETTINGS.items()}
        pairs = {
            name: (each, each) if isinstance(each, str) else each for name, each in values.items()
        }
        done = shell.run(info, **{f"GPUMPI_{name}": typed for name, (typed, _) in pairs.items()})
        expected = {name: shown for name, (_, shown) in pairs.items()}
        assert expected.items() <= shown_settings(done.stdout).items()
        assert "not a setting" not in done.stderr


@pytest.mark.parametrize("tool", FLAGS)
def test_tool_keeps_its_flags(shell, launcher, tool):
    path = launcher.build / "tools" / tool
    assert set(FLAGS[tool].split()) <= set(re.findall(r"--\w+", shell.run(path, "--help").stdout))
    assert re.fullmatch(rf"{tool} \d+\.\d+\.\d+\n", shell.run(path, "--version").stdout)


def test_check_keeps_its_json(shell, launcher):
    options = ["--simulate"] if launcher.driver == "sim" else []
    options += ["--json", "--families=io", "--kinds=device", "--timeout=60", "--log=log"]
    done = shell.run(launcher.build / "tools/gpumpi-check", *options, launcher.mpiexec, "-n", 2)
    report = json.loads(done.stdout)
    assert {"format": 1, "native": False, "staging": "auto"}.items() <= report.items()
    row = {"family": "io", "check": "write-and-read", "kind": "device", "result": "ok"}
    assert row.items() <= report["results"][0].items()


def test_report_keeps_format_1(shell, launcher):
    traffic = launcher.build / "tests/tools/traffic"
    cases = "three_messages_of_100_bytes"
    shell.launch(traffic, cases=cases, GPUMPI_REPORT="%r.json", GPUMPI_PINNED_LIMIT=0)
    report = json.loads(Path("1.json").read_text())
    assert (report["format"], report["ranks"], report["rank"]) == (1, 2, 1)
    assert types_of(report, "version gpu_wait_nanoseconds") == [str, int]
    assert types_of(report["peak_bytes"], "pinned device mapped") == [int] * 3
    assert types_of(report["sites"][0], "name calls nanoseconds") == [str, int, int]
    assert types_of(report["fallbacks"][0], "name count reason remedy") == [str, int, str, str]
    lines = {(line["name"], line["route"]): line for line in report["calls"]}
    assert {"calls": 3, "transfers": 3, "bytes": 300}.items() <= lines["MPI_Recv", "whole"].items()
    assert lines["MPI_Allreduce", "none"]["nanoseconds"] > 0


@pytest.mark.smoke
@pytest.mark.parametrize(
    "route, keywords",
    [
        ("whole", dict(GPUMPI_STAGING="whole")),
        ("ring", dict(GPUMPI_IPC="off")),
        ("ipc", {}),
        ("relay", dict(GPUMPI_IPC="own")),
        ("messages", dict(nodes="ab")),
    ],
    ids=["whole", "ring", "ipc", "relay", "messages"],
)
def test_route_keeps_its_name(shell, launcher, route, keywords):
    traffic = launcher.build / "tests/tools/traffic"
    shell.launch(traffic, cases="large_messages", GPUMPI_REPORT="%r.json", **keywords)
    calls = json.loads(Path("1.json").read_text())["calls"]
    assert route in {line["route"] for line in calls if line["name"] == "MPI_Recv"}


@pytest.mark.only("sim")
def test_installed_tree_keeps_its_names_and_reads_gpumpi_conf(shell, launcher):
    shell.run("make", "-C", launcher.build, "install", f"DESTDIR={shell.folder}/tree", MAKEFLAGS="")
    prefix = next(shell.folder.glob("tree/**/bin/gpumpi-run")).parent.parent
    assert [name for name in INSTALLED.split() if not (prefix / name).exists()] == []
    assert "-lgpumpi_wrap" in (prefix / "lib/pkgconfig/gpumpi.pc").read_text()
    assert "gpumpi::gpumpi" in (prefix / "lib/cmake/gpumpi/gpumpi-config.cmake").read_text()

    (prefix / "etc").mkdir(exist_ok=True)
    site_file = "# Ours.\nGPUMPI_SYNC=none\nexport GPUMPI_IPC='own'\nGPUMPI_KERNELS=off # why\n"
    (prefix / "etc/gpumpi.conf").write_text(site_file)
    shown = shown_settings(shell.run(prefix / "bin/gpumpi-info", GPUMPI_KERNELS="on").stdout)
    assert {"SYNC": "none", "IPC": "own", "KERNELS": "on"}.items() <= shown.items()

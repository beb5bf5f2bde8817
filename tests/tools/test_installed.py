"""A tree that was installed under DESTDIR and then moved: its tools, site file and link recipes."""

import os
import re
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

pytestmark = pytest.mark.only("sim")

SOURCE = Path(__file__).resolve().parents[2]
TOOLS = "gpumpi-run", "gpumpi-info", "gpumpi-check"


def need(program):
    if not shutil.which(program):
        pytest.skip(f"{program} is not installed")
    return program


class Tree:
    def __init__(self, top, shell):
        self.top, self.run = top, shell.run
        self.build, self.mpiexec = shell.launcher.build, shell.launcher.mpiexec
        self.mpicc = re.search(r"(?m)^MPICC = (.*)", (self.build / "Makefile").read_text())[1]
        self.bin = next(top.rglob("gpumpi-run")).parent
        self.lib = next(top.rglob("libgpumpi_wrap.so")).parent
        self.simulated = f"{self.lib}/gpumpi/sim/libcuda.so.1:{self.lib}/gpumpi/sim/libcudart.so"

    def launch(self, program, ranks=2, preload="", **options):
        return self.run(
            self.mpiexec, "-n", ranks, "env", f"LD_PRELOAD={preload}", program, **options
        )

    def info(self, site_file=None, **options):
        """Runs gpumpi-info, with those bytes in the site file."""
        if site_file is None:
            return self.run(self.bin / "gpumpi-info", **options)
        path = Path(re.search(r"Site file +(.*) \(absent\)", self.info().stdout)[1]).resolve()
        assert self.top.resolve() in path.parents, path
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(site_file)
        try:
            return self.info(**options)
        finally:
            path.unlink()

    def expect_gpumpi_in(self, program):
        text = self.launch(Path(program).absolute(), GPUMPI_REPORT=1).stderr
        assert "gpumpi report: sums over 2 ranks" in text, text

    def expect_aware(self, program):
        preload = f"{self.lib}/libgpumpi_wrap.so:{self.simulated}"
        text = self.launch(Path(program).absolute(), ranks=1, preload=preload).stdout
        assert "aware when compiled and when run" in text, text

    def package_flags(self):
        query = need("pkg-config"), "--cflags", "--libs", "gpumpi"
        return shlex.split(self.run(*query, PKG_CONFIG_PATH=self.lib / "pkgconfig").stdout)


@pytest.fixture(scope="session")
def moved_installation(launcher, tmp_path_factory):
    folder = tmp_path_factory.mktemp("installed")
    command = ["make", "-C", launcher.build, "install", f"DESTDIR={folder}/before"]
    subprocess.run(command, env={**os.environ, "MAKEFLAGS": ""}, check=True)
    yield (folder / "before").rename(folder / "after")
    shutil.rmtree(folder)


@pytest.fixture
def tree(moved_installation, shell):
    return Tree(moved_installation, shell)


def test_each_tool_has_help_a_version_and_a_manual(tree):
    for tool in TOOLS:
        assert "usage" in tree.run(tree.bin / tool, "--help").stdout.lower()
        assert re.fullmatch(
            rf"{tool} \d+\.\d+\.\d+\n", tree.run(tree.bin / tool, "--version").stdout
        )
        assert tool.upper() in next(tree.top.rglob(f"{tool}.1")).read_text()
        assert "--nonsense" in tree.run(tree.bin / tool, "--nonsense", status=2).stderr


def test_info_shows_values_and_defaults(tree):
    text = tree.info(GPUMPI_PINNED_LIMIT=" 0.5 GiB", GPUMPI_STAGING="RMA = Whole").stdout
    assert "GPUMPI_PINNED_LIMIT=512M (default 256M" in text, text
    assert "GPUMPI_STAGING=auto,rma=whole (default auto" in text, text


def test_info_under_a_launcher_shows_gpus_and_routes(tree):
    text = tree.launch(
        tree.bin / "gpumpi-info", preload=tree.simulated, GPUMPI_STAGING="pipeline"
    ).stdout
    assert re.search(r"^ +1 +\S+ +1 of 2: ", text, re.MULTILINE), text
    assert re.search(r"^ +0 +1 +whole +\w+ +ring$", text, re.MULTILINE), text


def test_check_finds_its_parts(tree):
    options = "--simulate", "--families=io", "--kinds=device"
    assert " ok" in tree.run(tree.bin / "gpumpi-check", *options, tree.mpiexec, "-n", 2).stdout


def test_environment_overrides_the_site_file(tree):
    text = tree.info(b"GPUMPI_SYNC=none\nGPUMPI_IPC=own\n", GPUMPI_IPC="off").stdout
    assert "GPUMPI_SYNC=none " in text and "GPUMPI_IPC=off " in text, text


def test_site_file_is_read_as_people_write_it(tree):
    for contents in (
        b"\xef\xbb\xbfGPUMPI_SYNC=none\r\n\r\nGPUMPI_IPC=own",
        b"# ours\rGPUMPI_SYNC=none\rGPUMPI_IPC=own\r",
        b'  gpumpi_sync = None  # why\nexport GPUMPI_IPC="own" # it\'s safer\n',
    ):
        done = tree.info(contents)
        assert "GPUMPI_SYNC=none " in done.stdout and "GPUMPI_IPC=own " in done.stdout, contents
        assert not done.stderr


def test_bad_site_file_names_the_line(tree):
    for contents, message in (
        (b"\nGPUMPI_SYNC=never\n", ':2: GPUMPI_SYNC="never" is not valid'),
        (b"GPUMPI_SYNC none\n", ':1: "GPUMPI_SYNC none" is not of the form NAME=value'),
        (b"GPUMPI_SYNC='none\n", ":1: the quotes"),
        ("GPUMPI_SYNC=none".encode("utf-16"), "save the file as UTF-8"),
        (b"#" * 100000, ":1: the line is longer"),
    ):
        assert message in tree.info(contents, status=1).stderr, message
    assert ":1: SYNC is not a setting" in tree.info(b"SYNC=none").stderr


def test_misspelt_variable_gets_one_warning_in_a_job(tree):
    variables = {"GPUMPI_CHUNKSIZE": "1M", "GPUMPI_SIM_SEED": 1, "GPUMPI_ROOT": "/"}
    text = tree.launch(tree.bin / "gpumpi-info", preload=tree.simulated, **variables).stderr
    assert text.count("not a setting") == 1, text
    assert re.search("GPUMPI_CHUNKSIZE .* nearest is GPUMPI_CHUNK_SIZE", text), text


def test_pkg_config_links_c(tree):
    tree.run(
        tree.mpicc, SOURCE / "tests/tools/client/hello.c", "-Wl,--as-needed", *tree.package_flags()
    )
    tree.expect_gpumpi_in("a.out")


def test_pkg_config_announces_cuda_support(tree):
    strict = "-std=c99", "-pedantic", "-Wall", "-Wextra", "-Werror"
    tree.run(tree.mpicc, SOURCE / "tests/tools/client/aware.c", *strict, *tree.package_flags())
    tree.expect_aware("a.out")


def test_stream_calls_need_only_the_header_when_preloaded(tree):
    headers = [flag for flag in tree.package_flags() if flag.startswith("-I")]
    tree.run(tree.mpicc, SOURCE / "tests/tools/client/stream.c", "-fPIE", "-pie", *headers)
    assert "gpumpi" not in tree.run("readelf", "-d", "a.out").stdout
    preload = f"{tree.lib}/libgpumpi_wrap.so:{tree.simulated}"
    assert "no stream calls" in tree.launch("./a.out", ranks=1).stdout
    assert "refused the null stream" in tree.launch("./a.out", ranks=1, preload=preload).stdout


def test_pkg_config_links_fortran(tree):
    need("gfortran")
    compiler = need(tree.mpicc.replace("mpicc", "mpifort"))
    tree.run(
        compiler, SOURCE / "tests/tools/client/hello.f90", "-Wl,--as-needed", *tree.package_flags()
    )
    tree.expect_gpumpi_in("a.out")


def test_linking_after_mpi_is_reported(tree):
    libraries = [
        word for word in tree.run(tree.mpicc, "-show").stdout.split() if word.startswith("-l")
    ]
    tree.run(tree.mpicc, SOURCE / "tests/tools/client/hello.c", *libraries, *tree.package_flags())
    assert "link gpumpi before" in tree.launch("./a.out", ranks=1, preload="", status=1).stderr


def test_cmake_links_c_and_fortran(tree):
    need("gfortran")
    definitions = {
        "CMAKE_PREFIX_PATH": tree.lib / "cmake",
        "CMAKE_EXE_LINKER_FLAGS": "-Wl,--as-needed",
        "MPI_C_COMPILER": tree.mpicc,
        "MPI_Fortran_COMPILER": need(tree.mpicc.replace("mpicc", "mpifort")),
    }
    options = [f"-D{name}={value}" for name, value in definitions.items()]
    tree.run(need("cmake"), "-S", SOURCE / "tests/tools/client", "-B", ".", *options)
    tree.run("cmake", "--build", ".", MAKEFLAGS="")
    tree.expect_gpumpi_in("hello_c")
    tree.expect_gpumpi_in("hello_fortran")
    tree.expect_aware("aware")


def test_module_finds_the_tools_and_preloads_nothing(tree):
    folder = next(tree.top.rglob("modulefiles"))
    script = tree.run(need("modulecmd"), "sh", "load", "gpumpi", MODULEPATH=folder).stdout
    assert "LD_PRELOAD" not in script
    found = tree.run("sh", "-c", script + "\ncommand -v gpumpi-run").stdout.strip()
    assert os.path.samefile(found, tree.bin / "gpumpi-run")


def test_module_offers_the_headers_and_the_python_package(tree):
    Path("mpicc").symlink_to(shutil.which(tree.mpicc))
    path = f"{Path.cwd()}:{os.environ['PATH']}"
    folder = next(tree.top.rglob("modulefiles"))
    script = tree.run(
        need("modulecmd"), "sh", "load", "gpumpi", MODULEPATH=folder, PATH=path
    ).stdout
    command = tree.mpicc, SOURCE / "tests/tools/client/aware.c", tree.lib / "libgpumpi_wrap.so"
    tree.run("sh", "-c", script + '\n"$@"', "sh", *command)
    tree.expect_aware("a.out")
    command = sys.executable, "-B", "-c", "import gpumpi; print(gpumpi.get_library())"
    found = tree.run("sh", "-c", script + '\n"$@"', "sh", *command).stdout.strip()
    assert os.path.samefile(found, tree.lib / "libgpumpi_wrap.so")


def test_tarball_holds_every_tracked_file(tree):
    if not (SOURCE / ".git").exists():
        pytest.skip("not a git checkout")
    folder = Path("distribution").absolute()
    tree.run("make", "-C", tree.build, "distdir", f"distdir={folder}", MAKEFLAGS="")
    tracked = tree.run("git", "-C", SOURCE, "ls-files").stdout.splitlines()
    missing = [name for name in tracked if not (folder / name).exists()]
    assert missing == [".gitignore"], f"add to EXTRA_DIST: {missing}"

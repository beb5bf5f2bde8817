"""A tree that was installed under DESTDIR and then moved: its tools, site file and link recipes."""

import os
import re
import shlex
import shutil
import sys
import tempfile
from pathlib import Path

from script_cases import BUILD, MPIEXEC, SOURCE, Skip, case, launch, main, run

TOOLS = "gpumpi-run", "gpumpi-info", "gpumpi-check"
MPICC = re.search(r"^MPICC = (.*)", (BUILD / "Makefile").read_text(), re.MULTILINE)[1]

staging = Path(tempfile.mkdtemp())
run("make", "-C", BUILD, "install", f"DESTDIR={staging}/before", MAKEFLAGS="")
TREE = (staging / "before").rename(staging / "after")
BIN = next(TREE.rglob("gpumpi-run")).parent
LIB = next(TREE.rglob("libgpumpi_wrap.so")).parent
SIMULATED = ":".join(str(LIB / "gpumpi/sim" / name) for name in ("libcuda.so.1", "libcudart.so"))


def need(program):
    if not shutil.which(program):
        raise Skip(f"{program} is not installed")
    return program


def info(site_file=None, **options):
    """Runs gpumpi-info, with those bytes in the site file."""
    if site_file is None:
        return run(BIN / "gpumpi-info", **options)
    path = Path(re.search(r"Site file +(.*) \(absent\)", info().stdout)[1]).resolve()
    assert TREE.resolve() in path.parents, path
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(site_file)
    try:
        return info(**options)
    finally:
        path.unlink()


@case
def each_tool_has_help_a_version_and_a_manual():
    for tool in TOOLS:
        assert "usage" in run(BIN / tool, "--help").stdout.lower()
        assert re.fullmatch(rf"{tool} \d+\.\d+\.\d+\n", run(BIN / tool, "--version").stdout)
        assert tool.upper() in next(TREE.rglob(f"{tool}.1")).read_text()
        assert "--nonsense" in run(BIN / tool, "--nonsense", status=2).stderr


@case
def info_shows_values_and_defaults():
    text = info(GPUMPI_PINNED_LIMIT=" 0.5 GiB", GPUMPI_STAGING="RMA = Whole").stdout
    assert "GPUMPI_PINNED_LIMIT=512M (default 256M" in text, text
    assert "GPUMPI_STAGING=auto,rma=whole (default auto" in text, text


@case
def info_under_a_launcher_shows_gpus_and_routes():
    text = launch(BIN / "gpumpi-info", preload=SIMULATED, GPUMPI_STAGING="pipeline").stdout
    assert re.search(r"^ +1 +\S+ +1 of 2: ", text, re.MULTILINE), text
    assert re.search(r"^ +0 +1 +whole +\w+ +ring$", text, re.MULTILINE), text


@case
def check_finds_its_parts():
    options = "--simulate", "--families=io", "--kinds=device"
    assert " ok" in run(BIN / "gpumpi-check", *options, MPIEXEC, "-n", 2).stdout


@case
def environment_overrides_the_site_file():
    text = info(b"GPUMPI_SYNC=none\nGPUMPI_IPC=own\n", GPUMPI_IPC="off").stdout
    assert "GPUMPI_SYNC=none " in text and "GPUMPI_IPC=off " in text, text


@case
def site_file_is_read_as_people_write_it():
    for contents in (
        b"\xef\xbb\xbfGPUMPI_SYNC=none\r\n\r\nGPUMPI_IPC=own",
        b"# ours\rGPUMPI_SYNC=none\rGPUMPI_IPC=own\r",
        b'  gpumpi_sync = None  # why\nexport GPUMPI_IPC="own" # it\'s safer\n',
    ):
        done = info(contents)
        assert "GPUMPI_SYNC=none " in done.stdout and "GPUMPI_IPC=own " in done.stdout, contents
        assert not done.stderr


@case
def bad_site_file_names_the_line():
    for contents, message in (
        (b"\nGPUMPI_SYNC=never\n", ':2: GPUMPI_SYNC="never" is not valid'),
        (b"GPUMPI_SYNC none\n", ':1: "GPUMPI_SYNC none" is not of the form NAME=value'),
        (b"GPUMPI_SYNC='none\n", ":1: the quotes"),
        ("GPUMPI_SYNC=none".encode("utf-16"), "save the file as UTF-8"),
        (b"#" * 100000, ":1: the line is longer"),
    ):
        assert message in info(contents, status=1).stderr, message
    assert ":1: SYNC is not a setting" in info(b"SYNC=none").stderr


@case
def misspelt_variable_gets_one_warning_in_a_job():
    variables = {"GPUMPI_CHUNKSIZE": "1M", "GPUMPI_SIM_SEED": 1, "GPUMPI_ROOT": "/"}
    text = launch(BIN / "gpumpi-info", preload=SIMULATED, **variables).stderr
    assert text.count("not a setting") == 1, text
    assert re.search("GPUMPI_CHUNKSIZE .* nearest is GPUMPI_CHUNK_SIZE", text), text


def expect_gpumpi_in(program):
    text = launch(Path(program).absolute(), preload="", GPUMPI_REPORT=1).stderr
    assert "gpumpi report: sums over 2 ranks" in text, text


def expect_aware(program):
    assert "aware when compiled and when run" in launch(Path(program).absolute(), ranks=1).stdout


def package_flags():
    query = need("pkg-config"), "--cflags", "--libs", "gpumpi"
    return shlex.split(run(*query, PKG_CONFIG_PATH=LIB / "pkgconfig").stdout)


@case
def pkg_config_links_c():
    run(MPICC, SOURCE / "tests/tools/client/hello.c", "-Wl,--as-needed", *package_flags())
    expect_gpumpi_in("a.out")


@case
def pkg_config_announces_cuda_support():
    strict = "-std=c99", "-pedantic", "-Wall", "-Wextra", "-Werror"
    run(MPICC, SOURCE / "tests/tools/client/aware.c", *strict, *package_flags())
    expect_aware("a.out")


@case
def pkg_config_links_fortran():
    need("gfortran")
    compiler = need(MPICC.replace("mpicc", "mpifort"))
    run(compiler, SOURCE / "tests/tools/client/hello.f90", "-Wl,--as-needed", *package_flags())
    expect_gpumpi_in("a.out")


@case
def linking_after_mpi_is_reported():
    libraries = [word for word in run(MPICC, "-show").stdout.split() if word.startswith("-l")]
    run(MPICC, SOURCE / "tests/tools/client/hello.c", *libraries, *package_flags())
    assert "link gpumpi before" in launch("./a.out", ranks=1, preload="", status=1).stderr


@case
def cmake_links_c_and_fortran():
    need("gfortran")
    definitions = {
        "CMAKE_PREFIX_PATH": LIB / "cmake",
        "CMAKE_EXE_LINKER_FLAGS": "-Wl,--as-needed",
        "MPI_C_COMPILER": MPICC,
        "MPI_Fortran_COMPILER": need(MPICC.replace("mpicc", "mpifort")),
    }
    options = [f"-D{name}={value}" for name, value in definitions.items()]
    run(need("cmake"), "-S", SOURCE / "tests/tools/client", "-B", ".", *options)
    run("cmake", "--build", ".", MAKEFLAGS="")
    expect_gpumpi_in("hello_c")
    expect_gpumpi_in("hello_fortran")
    expect_aware("aware")


@case
def module_finds_the_tools_and_preloads_nothing():
    folder = next(TREE.rglob("modulefiles"))
    script = run(need("modulecmd"), "sh", "load", "gpumpi", MODULEPATH=folder).stdout
    assert "LD_PRELOAD" not in script
    found = run("sh", "-c", script + "\ncommand -v gpumpi-run").stdout.strip()
    assert os.path.samefile(found, BIN / "gpumpi-run")


@case
def module_offers_the_headers_and_the_python_package():
    Path("mpicc").symlink_to(shutil.which(MPICC))
    path = f"{Path.cwd()}:{os.environ['PATH']}"
    folder = next(TREE.rglob("modulefiles"))
    script = run(need("modulecmd"), "sh", "load", "gpumpi", MODULEPATH=folder, PATH=path).stdout
    command = MPICC, SOURCE / "tests/tools/client/aware.c", LIB / "libgpumpi_wrap.so"
    run("sh", "-c", script + '\n"$@"', "sh", *command)
    expect_aware("a.out")
    command = sys.executable, "-B", "-c", "import gpumpi; print(gpumpi.get_library())"
    found = run("sh", "-c", script + '\n"$@"', "sh", *command).stdout.strip()
    assert os.path.samefile(found, LIB / "libgpumpi_wrap.so")


@case
def tarball_holds_every_tracked_file():
    if not (SOURCE / ".git").exists():
        raise Skip("not a git checkout")
    folder = Path("distribution").absolute()
    run("make", "-C", BUILD, "distdir", f"distdir={folder}", MAKEFLAGS="")
    tracked = run("git", "-C", SOURCE, "ls-files").stdout.splitlines()
    missing = [name for name in tracked if not (folder / name).exists()]
    assert missing == [".gitignore"], f"add to EXTRA_DIST: {missing}"


main()

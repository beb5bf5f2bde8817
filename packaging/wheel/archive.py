"""Makes an installed tree self-contained, and packs it as a wheel.

pip unpacks the tree into the environment's prefix, as it does MPICH's and Open MPI's wheels.
"""

from __future__ import annotations

import os
import platform
import re
import shutil
import subprocess
import sys
from pathlib import Path

import licenses
from tree import LIBRARIES

# Each gets a name of its own, so that the program can load another copy.
PRIVATE_LIBRARIES = r"lib(unwind|lzma|z)\.so\.\d+"
# This keeps its name, under which the simulated driver replaces it.
CUDA_RUNTIME = r"libcudart\.so\.\d+"


def output_of(*command: object) -> str:
    return subprocess.check_output([str(word) for word in command], text=True)


def binaries(prefix: Path) -> list[Path]:
    files = (path for path in prefix.rglob("*") if path.is_file())
    return [path for path in files if path.read_bytes()[:4] == b"\x7fELF"]


def remove_links(prefix: Path) -> None:
    """A wheel cannot hold links. Only the names that are preloaded or linked against stay."""
    simulator = prefix / LIBRARIES / "gpumpi/sim"
    kept = [simulator / "libcuda.so.1", simulator / "libcudart.so"]
    kept += [prefix / LIBRARIES / "libgpumpi_wrap.so"]
    contents = {path: path.read_bytes() for path in kept}
    for path in {*kept, *simulator.iterdir()}:
        path.unlink()
    for path, content in contents.items():
        path.write_bytes(content)
        path.chmod(0o755)


def bring_libraries(binary: Path, folder: Path, texts: Path) -> None:
    """Copies what the binary needs beyond the C and C++ libraries, and its licences to `texts`."""
    found = dict(re.findall(r"(\S+) => (/.*) \(0x", output_of("ldd", binary)))
    run_path = output_of("patchelf", "--print-rpath", binary).strip()
    folders = [entry for entry in run_path.split(":") if entry.startswith("$ORIGIN")]
    for needed in output_of("patchelf", "--print-needed", binary).split():
        private = re.fullmatch(PRIVATE_LIBRARIES, needed)
        if not private and not re.fullmatch(CUDA_RUNTIME, needed):
            continue
        copy = folder / (needed.replace("lib", "libgpumpi-", 1) if private else needed)
        if not copy.exists():
            shutil.copyfile(found[needed], copy)
            licenses.copy(Path(found[needed]), texts / f"{needed.partition('.')[0]}.txt")
            if private:
                output_of("patchelf", "--set-soname", copy.name, copy)
                bring_libraries(copy, folder, texts)
        if private:
            output_of("patchelf", "--replace-needed", needed, copy.name, binary)
        folders.append(f"$ORIGIN/{os.path.relpath(folder, binary.parent)}")
    if not folders and run_path:
        output_of("patchelf", "--remove-rpath", binary)
    elif ":".join(folders) != run_path:
        output_of("patchelf", "--set-rpath", ":".join(dict.fromkeys(folders)), binary)


def platform_tag(prefix: Path) -> str:
    used = (re.findall(rb"GLIBC_2\.(\d+)", path.read_bytes()) for path in binaries(prefix))
    return f"manylinux_2_{max(int(minor) for each in used for minor in each)}_{platform.machine()}"


def pack(prefix: Path, version: str, metadata: str, destination: Path) -> str:
    """Consumes the tree, and returns the name of the wheel."""
    root = prefix.with_name("wheel")
    data, info = root / f"gpumpi-{version}.data", root / f"gpumpi-{version}.dist-info"
    data.mkdir(parents=True)
    info.mkdir()

    remove_links(prefix)
    for binary in binaries(prefix):
        bring_libraries(binary, prefix / LIBRARIES / "gpumpi", info / "licenses")
    tag = f"py3-none-{platform_tag(prefix)}"

    (prefix / LIBRARIES / "gpumpi/python/gpumpi").rename(root / "gpumpi")
    (prefix / "bin").rename(data / "scripts")
    prefix.rename(data / "data")
    (info / "METADATA").write_text(metadata, encoding="utf-8")
    (info / "WHEEL").write_text(
        f"Wheel-Version: 1.0\nGenerator: gpumpi\nRoot-Is-Purelib: false\nTag: {tag}\n"
    )
    output_of(sys.executable, "-m", "wheel", "pack", "--dest-dir", destination, root)
    return f"gpumpi-{version}-{tag}.whl"

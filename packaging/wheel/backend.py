"""What pip calls to build gpumpi (PEP 517). docs/install.md lists the settings."""

from __future__ import annotations

import contextlib
import io
import re
import subprocess
import tarfile
import tempfile
from pathlib import Path
from typing import Dict, Optional

import archive
import tree

Settings = Optional[Dict[str, str]]

SETTINGS = "mpicc", "cuda-arch", "build-dir"
SOURCE = Path(__file__).resolve().parents[2]
VERSION = re.findall(r"AC_INIT\(\[gpumpi\], \[(.*?)\]", (SOURCE / "configure.ac").read_text())[0]
METADATA = f"""\
Metadata-Version: 2.1
Name: gpumpi
Version: {VERSION}
Summary: Makes any MPI handle CUDA memory
Requires-Python: >=3.8
Description-Content-Type: text/markdown

{(SOURCE / "README.md").read_text(encoding="utf-8")}"""


def get_requires_for_build_wheel(config_settings: Settings = None) -> list[str]:
    tree.check_build_tools()
    return [] if tree.find_toolkit() else tree.TOOLKIT_WHEELS


def prepare_metadata_for_build_wheel(
    metadata_directory: str, config_settings: Settings = None
) -> str:
    folder = Path(metadata_directory, f"gpumpi-{VERSION}.dist-info")
    folder.mkdir()
    (folder / "METADATA").write_text(METADATA, encoding="utf-8")
    return folder.name


def build_wheel(
    wheel_directory: str, config_settings: Settings = None, metadata_directory: str | None = None
) -> str:
    settings = config_settings or {}
    for name in settings:
        if name not in SETTINGS:
            raise SystemExit(f"gpumpi has no build setting '{name}', only {', '.join(SETTINGS)}")
    with contextlib.ExitStack() as stack:
        work = settings.get("build-dir") or stack.enter_context(tempfile.TemporaryDirectory())
        wrappers = settings.get("mpicc", "").replace(",", " ").split()
        prefix = tree.build(SOURCE, Path(work).resolve(), wrappers, settings.get("cuda-arch"))
        return archive.pack(prefix, VERSION, METADATA, Path(wheel_directory))


def build_sdist(sdist_directory: str, config_settings: Settings = None) -> str:
    name = f"gpumpi-{VERSION}"
    tracked = subprocess.check_output(["git", "ls-files", "-z"], cwd=SOURCE, text=True)
    with tarfile.open(Path(sdist_directory, f"{name}.tar.gz"), "w:gz") as tar:
        for path in tracked.split("\0")[:-1]:
            tar.add(SOURCE / path, f"{name}/{path}")
        member = tarfile.TarInfo(f"{name}/PKG-INFO")
        member.size = len(METADATA.encode())
        tar.addfile(member, io.BytesIO(METADATA.encode()))
    return f"{name}.tar.gz"

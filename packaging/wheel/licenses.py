"""Finds the licence of a library that the wheel carries a copy of."""

from __future__ import annotations

import shutil
import subprocess
from pathlib import Path

# Relative to a folder above the library.
CUDA_PLACES = (
    "nvidia_cuda_runtime*.dist-info/**/License.txt",
    "dist-info/nvidia_cuda_runtime*.dist-info/**/License.txt",
    "EULA.txt",
)


def answer_of(*command: str) -> list[str]:
    if not shutil.which(command[0]):
        return []
    done = subprocess.run(command, capture_output=True, text=True, check=False)
    return done.stdout.splitlines() if done.returncode == 0 else []


def from_toolkit(library: Path) -> list[Path]:
    places = CUDA_PLACES if library.name.startswith("libcudart") else ()
    return [text for folder in library.parents for place in places for text in folder.glob(place)]


def from_package_manager(library: Path) -> list[Path]:
    # A package may list the file under /lib, which is a link to /usr/lib.
    names = str(library), str(library).replace("/usr/", "/", 1)
    owners = [line.split(":")[0] for name in names for line in answer_of("dpkg-query", "-S", name)]
    texts = [f"/usr/share/doc/{owner}/copyright" for owner in owners]
    texts += answer_of("rpm", "--query", "--licensefiles", "--file", str(library))
    return [Path(text) for text in texts if Path(text).is_file()]


def copy(library: Path, destination: Path) -> None:
    """A missing one does not stop the build, since most wheels never leave their machine."""
    library = library.resolve()
    texts = from_toolkit(library)[:1] or from_package_manager(library)
    if not texts:
        print(f"warning: found no licence for {library}; add it before you pass this wheel on")
        return
    destination.parent.mkdir(parents=True, exist_ok=True)
    destination.write_bytes(b"\n".join(text.read_bytes() for text in dict.fromkeys(texts)))

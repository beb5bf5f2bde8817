"""Puts libgpumpi_wrap in front of MPI, unless gpumpi-run or the linker has done so."""

from __future__ import annotations

import ctypes
import sys
from pathlib import Path

NAME = "libgpumpi_wrap.so"


class _DlInfo(ctypes.Structure):
    _fields_ = [("file", ctypes.c_char_p), ("rest", ctypes.c_void_p * 3)]


def _installed_path() -> Path:
    """The library of the wheel or the tree that holds this package."""
    for folder in Path(__file__).absolute().parents:
        for path in folder / "libexec/gpumpi/lib" / NAME, folder / NAME:
            if path.is_file():
                return path
    raise ImportError(f"no {NAME} was installed with {__file__}; install gpumpi again")


def _load() -> tuple[ctypes.CDLL, Path]:
    process = ctypes.CDLL(None)
    if hasattr(process, "gpumpi_version"):
        found = _DlInfo()
        process.dladdr(process.gpumpi_version, ctypes.byref(found))
        return process, Path(found.file.decode(sys.getfilesystemencoding(), "surrogateescape"))
    if "mpi4py.MPI" in sys.modules or hasattr(process, "PMPI_Init"):
        raise ImportError(
            "gpumpi was imported too late: MPI is already loaded, and its calls would go round "
            "gpumpi; import gpumpi before mpi4py.MPI and any package that imports it, or start "
            "Python with gpumpi-run"
        )
    installed = _installed_path()
    return ctypes.CDLL(str(installed), ctypes.RTLD_GLOBAL), installed


library, path = _load()

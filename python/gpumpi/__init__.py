"""Makes MPI handle CUDA memory. Import it before mpi4py.MPI, or start Python with gpumpi-run."""

from __future__ import annotations

import ctypes
import importlib
import os
import sys
import warnings

from gpumpi._library import library as _c
from gpumpi._library import path as _path

__all__ = ["__version__", "counter", "counters", "enable_heat", "get_include", "get_library"]

_c.gpumpi_version.restype = ctypes.c_char_p
__version__: str = _c.gpumpi_version().decode()

# As gpumpi-run does, for packages that cannot ask MPI whether it takes device memory.
os.environ.setdefault("MPI4JAX_USE_CUDA_MPI", "1")
os.environ.setdefault("PYLOPS_MPI_CUDA_AWARE", "1")


def get_library() -> str:
    """The path of libgpumpi_wrap.so, to link or preload."""
    return str(_path)


def get_include() -> str:
    """The folder of gpumpi.h and mpi-ext.h. Put it before the host MPI's in the include path."""
    for folder in _path.resolve().parents:
        if (folder / "include/gpumpi/gpumpi.h").is_file():
            return str(folder / "include/gpumpi")
    raise FileNotFoundError(f"no include/gpumpi was installed with {_path}")


def counter(name: str) -> int:
    """One of this process's counters, such as "bytes.ipc". gpumpi.h explains the names."""
    value = ctypes.c_ulonglong()
    if "\0" in name or _c.gpumpi_counter(name.encode(), ctypes.byref(value)) != 0:
        raise KeyError(f"gpumpi has no counter named {name!r}; counters() lists them")
    return value.value


def counters() -> dict[str, int]:
    """All of this process's counters, by name."""
    values: dict[str, int] = {}
    name = ctypes.create_string_buffer(128)
    while _c.gpumpi_counter_name(len(values), name, ctypes.c_size_t(len(name))) == 0:
        values[name.value.decode()] = counter(name.value.decode())
    return values


def enable_heat() -> None:
    """Imports Heat and makes it hand GPU arrays to MPI, which it has no switch of its own for."""
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", ".*CUDA-awareness of MPI could not be detected")
        importlib.import_module("heat")
    if not _c.MPIX_Query_cuda_support():
        raise RuntimeError("GPUMPI_STAGING keeps MPI from taking Heat's GPU arrays; unset it")
    # Each module that imported one of the flags has its own copy.
    flags = [
        (module, flag)
        for name, module in list(sys.modules.items())
        for flag in ("CUDA_AWARE_MPI", "GPU_AWARE_MPI")
        if name.partition(".")[0] == "heat" and flag in getattr(module, "__dict__", ())
    ]
    if not flags:
        raise RuntimeError("this version of Heat has neither CUDA_AWARE_MPI nor GPU_AWARE_MPI")
    for module, flag in flags:
        setattr(module, flag, True)

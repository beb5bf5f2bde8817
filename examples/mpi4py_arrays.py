"""Passes CuPy arrays and PyTorch tensors on the GPU straight to mpi4py, and checks the results.

mpiexec -n 2 gpumpi-run python3 mpi4py_arrays.py [cupy] [torch]

gpumpi waits for work on the default stream, which both libraries use unless told otherwise.
Synchronise any other stream before handing its arrays to MPI.
"""

from __future__ import annotations

import argparse
import functools
import importlib
from typing import Any, Callable

from mpi4py import MPI  # type: ignore[import-not-found, unused-ignore]

COUNT = 1 << 22


def check(name: str, full: Callable[[float], Any]) -> None:
    """`full` makes a GPU array of COUNT equal values."""
    comm = MPI.COMM_WORLD
    after, before = (comm.rank + 1) % comm.size, (comm.rank - 1) % comm.size
    mine, received, total = full(comm.rank + 1.0), full(0.0), full(0.0)

    request = comm.Isend(mine, dest=after)
    comm.Mprobe(source=before).Recv(received)
    request.Wait()
    comm.Allreduce(mine, total, op=MPI.SUM)

    right = (received == before + 1).all() and (total == comm.size * (comm.size + 1) / 2).all()
    if not comm.allreduce(bool(right), op=MPI.LAND):
        raise SystemExit(f"{name}: wrong data")
    if comm.rank == 0:
        print(f"{name}: the ring exchange and the sum are correct on {comm.size} ranks")


def main() -> None:
    parser = argparse.ArgumentParser(description="Checks GPU arrays through mpi4py.")
    parser.add_argument("libraries", nargs="*", default=["cupy", "torch"], help="cupy or torch")
    for name in parser.parse_args().libraries:
        if name not in ("cupy", "torch"):
            parser.error(f"'{name}' is neither cupy nor torch")
        make = importlib.import_module(name).full
        where = {"device": "cuda"} if name == "torch" else {}
        check(name, functools.partial(make, (COUNT,), **where))


if __name__ == "__main__":
    main()

"""Runs a ring exchange from a CUDA graph of CuPy or PyTorch, and checks the results.

mpiexec -n 2 gpumpi-run python3 mpi4py_stream.py [cupy] [torch]
"""

from __future__ import annotations

import argparse
import importlib
from typing import Any, Callable

from gpumpi.stream import Stream
from mpi4py import MPI  # type: ignore[import-not-found, unused-ignore]

COUNT = 1024
STEPS = 100
COMM = MPI.COMM_WORLD


def replay_with_cupy(cupy: Any, stream: Any, step: Callable[[], None]) -> None:
    with stream:
        step()
        stream.begin_capture()
        step()
        graph = stream.end_capture()
        for _ in range(STEPS - 1):
            graph.launch()
    stream.synchronize()


def replay_with_torch(torch: Any, stream: Any, step: Callable[[], None]) -> None:
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.stream(stream):
        step()
        with torch.cuda.graph(graph, stream=stream):
            step()
        for _ in range(STEPS - 1):
            graph.replay()
    stream.synchronize()


def check(name: str) -> None:
    """Each step passes the array to the next rank, which adds one to it."""
    library = importlib.import_module(name)
    where = {"device": "cuda"} if name == "torch" else {}
    mine, received = (library.full((COUNT,), 1000.0 * COMM.rank, **where) for _ in range(2))
    requests = [
        COMM.Recv_init(received, source=(COMM.rank - 1) % COMM.size),
        COMM.Send_init(mine, dest=(COMM.rank + 1) % COMM.size),
    ]
    cuda_stream = library.cuda.Stream()
    with Stream(cuda_stream) as stream:

        def step() -> None:
            stream.start(requests)
            stream.wait(requests)
            library.add(received, 1, out=mine)

        (replay_with_torch if name == "torch" else replay_with_cupy)(library, cuda_stream, step)
    for request in requests:
        request.Free()

    right = (mine == 1000.0 * ((COMM.rank - STEPS) % COMM.size) + STEPS).all()
    if not COMM.allreduce(bool(right), op=MPI.LAND):
        raise SystemExit(f"{name}: wrong data")
    if COMM.rank == 0:
        print(f"{name}: {STEPS} steps on a stream are correct on {COMM.size} ranks")


def main() -> None:
    parser = argparse.ArgumentParser(description="Checks MPI on a stream through mpi4py.")
    parser.add_argument("libraries", nargs="*", default=["cupy", "torch"], help="cupy or torch")
    for name in parser.parse_args().libraries:
        if name not in ("cupy", "torch"):
            parser.error(f"'{name}' is neither cupy nor torch")
        check(name)


if __name__ == "__main__":
    main()

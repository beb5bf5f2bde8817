"""Moves arrays in device memory through mpi4py, with ctypes standing in for CuPy."""

import ctypes
import sys

if "--import" in sys.argv:
    import gpumpi

from mpi4py import MPI  # noqa: I001

import gpumpi  # noqa: F811

COUNT = 1 << 19
TO_DEVICE, TO_HOST = 1, 2
cuda = ctypes.CDLL(None)
Values = ctypes.c_int * COUNT
BYTES = ctypes.c_size_t(ctypes.sizeof(Values))


class Array:
    def __init__(self, value):
        self.at = ctypes.c_void_p()
        assert cuda.cudaMalloc(ctypes.byref(self.at), BYTES) == 0
        values = Values.from_buffer_copy(bytes(ctypes.c_int(value)) * COUNT)
        assert cuda.cudaMemcpy(self.at, values, BYTES, TO_DEVICE) == 0
        self.__cuda_array_interface__ = {
            "shape": (COUNT,), "typestr": "<i4", "data": (self.at.value, False), "version": 3
        }

    def holds(self, value):
        values = Values()
        assert cuda.cudaMemcpy(values, self.at, BYTES, TO_HOST) == 0
        return bytes(values) == bytes(ctypes.c_int(value)) * COUNT


comm = MPI.COMM_WORLD
other = 1 - comm.rank
mine, theirs, total = Array(comm.rank + 1), Array(0), Array(0)
request = comm.Isend(mine, dest=other)
comm.Mprobe(source=other).Recv(theirs)
request.Wait()
comm.Allreduce(mine, total)
assert theirs.holds(other + 1) and total.holds(3)

moved = {name: count for name, count in gpumpi.counters().items() if name.startswith("bytes.")}
assert sum(moved.values()) >= 2 * BYTES.value, moved
assert "cuda:device" in comm.Get_info()["mpi_memory_alloc_kinds"].split(",")
sys.stdout.write(f"right on {MPI.Get_library_version().splitlines()[0]}\n")

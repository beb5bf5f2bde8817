"""gpumpi.stream on two ranks, with CUDA reached through ctypes."""

import ctypes
from types import SimpleNamespace

from gpumpi.stream import Stream
from mpi4py import MPI

process = ctypes.CDLL(None)
cuda = process if hasattr(process, "cuInit") else ctypes.CDLL("libcuda.so.1")
comm = MPI.COMM_WORLD
peer = 1 - comm.rank


def made_by(function, *arguments):
    result = ctypes.c_void_p()
    assert function(ctypes.byref(result), *arguments) == 0
    return result


def raised_by(function, *arguments):
    try:
        function(*arguments)
    except (TypeError, ValueError, MPI.Exception) as error:
        return error
    return None


assert cuda.cuInit(0) == 0
assert cuda.cuCtxSetCurrent(made_by(cuda.cuDevicePrimaryCtxRetain, 0)) == 0
handle = made_by(cuda.cuStreamCreate, 1)
size = ctypes.c_size_t(100)
out, into = (made_by(cuda.cuMemAlloc_v2, size) for _ in range(2))
requests = [
    comm.Recv_init([MPI.buffer.fromaddress(into.value, 100), MPI.BYTE], peer, 7),
    comm.Send_init([MPI.buffer.fromaddress(out.value, 60), MPI.BYTE], peer, 7),
]

spellings = [
    handle.value,
    SimpleNamespace(ptr=handle.value),
    SimpleNamespace(cuda_stream=handle.value),
    SimpleNamespace(__cuda_stream__=lambda: (0, handle.value)),
]
for turn, spelling in enumerate(spellings):
    statuses = [MPI.Status(), MPI.Status()]
    with Stream(spelling) as stream:
        assert cuda.cuMemsetD8Async(out, 10 * turn + comm.rank, size, handle) == 0
        stream.start(requests[0])
        stream.start(requests[1:])
        assert raised_by(stream.start, requests).Get_error_class() == MPI.ERR_REQUEST
        assert isinstance(raised_by(stream.wait, requests, statuses[:1]), ValueError)
        stream.wait(requests, statuses if turn % 2 else None)
        assert cuda.cuStreamSynchronize(handle) == 0
    arrived = ctypes.create_string_buffer(100)
    assert cuda.cuMemcpyDtoH_v2(arrived, into, size) == 0
    assert arrived.raw[:60] == bytes([10 * turn + peer]) * 60
    if turn % 2:
        assert (statuses[0].source, statuses[0].tag, statuses[0].Get_count()) == (peer, 7, 60)

assert isinstance(raised_by(Stream, "default"), TypeError)
assert isinstance(raised_by(stream.start, [None]), TypeError)
assert raised_by(stream.start, requests).Get_error_class() == MPI.ERR_ARG
for request in requests:
    request.Free()
print("the streams are right")

"""Starts and completes mpi4py's persistent requests in the order of a CUDA stream."""

from __future__ import annotations

import ctypes
import sys
from collections.abc import Iterable
from typing import Any

from gpumpi._library import library as _c

# The import above must come first, so that gpumpi is in front of MPI.
from mpi4py import MPI  # type: ignore[import-not-found, unused-ignore]  # isort: skip

__all__ = ["Stream"]


def _address_of_stream(stream: Any) -> int:
    """The cudaStream_t behind a stream of CuPy, PyTorch or any library with CUDA's protocol."""
    if hasattr(stream, "__cuda_stream__"):
        return int(stream.__cuda_stream__()[1])
    for name in "cuda_stream", "ptr":
        if hasattr(stream, name):
            return int(getattr(stream, name))
    if isinstance(stream, int) and stream >= 0:
        return stream
    raise TypeError(f"{stream!r} is not a stream of CuPy or PyTorch, nor the address of one")


def _handle_type(kind: type) -> Any:
    """MPI's handles are integers in some libraries and pointers in others."""
    return ctypes.c_uint if MPI._sizeof(kind) == ctypes.sizeof(ctypes.c_uint) else ctypes.c_void_p


def _check(code: int) -> None:
    if code != MPI.SUCCESS:
        raise MPI.Exception(code)


def _listed(things: Any, kind: type) -> list[Any]:
    found = list(things) if isinstance(things, Iterable) else [things]
    for each in found:
        if not isinstance(each, kind):
            raise TypeError(f"{each!r} is not an MPI.{kind.__name__}")
    return found


def _handles(requests: list[Any]) -> Any:
    return (_handle_type(MPI.Request) * len(requests))(*map(MPI._handleof, requests))


class Stream:
    """Orders MPI requests among the work of a CUDA stream. No method waits for the GPU or a peer.

    An error of enqueued work is raised by a later call. Close the object, or use `with`.
    """

    def __init__(self, cuda_stream: Any) -> None:
        address = _address_of_stream(cuda_stream)
        self._handle = ctypes.c_int()
        self._is_open = False
        # The stream writes to statuses later, so they must not be collected meanwhile.
        self._statuses: dict[int, Any] = {}
        self.cuda_stream = cuda_stream
        info = MPI.Info.Create()
        try:
            info.Set("type", "cudaStream_t")
            info.Set("value", address.to_bytes(ctypes.sizeof(ctypes.c_void_p), sys.byteorder).hex())
            described = _handle_type(MPI.Info)(MPI._handleof(info))
            _check(_c.MPIX_Stream_create(described, ctypes.byref(self._handle)))
        finally:
            info.Free()
        self._is_open = True

    def start(self, requests: Any) -> None:
        """Starts a persistent request, or several, once the stream's earlier work has ended."""
        handles = _handles(_listed(requests, MPI.Prequest))
        _check(_c.MPIX_Startall_enqueue(len(handles), handles, self._handle))

    def wait(self, requests: Any, statuses: Any = None) -> None:
        """Makes the stream's later work wait for them. Statuses are filled when it gets there."""
        listed = _listed(requests, MPI.Prequest)
        if statuses is None:
            _check(_c.MPIX_Waitall_enqueue(len(listed), _handles(listed), None))
            return
        statuses = _listed(statuses, MPI.Status)
        if len(statuses) != len(listed):
            raise ValueError(f"{len(listed)} requests need as many statuses, not {len(statuses)}")
        for request, status in zip(listed, statuses):
            self._statuses[id(status)] = status
            where = ctypes.c_void_p(MPI._addressof(status))
            _check(_c.MPIX_Wait_enqueue(_handles([request]), where))

    def close(self) -> None:
        """What has been enqueued or captured still runs, and needs its buffers and statuses."""
        if self._is_open:
            self._is_open = False
            _check(_c.MPIX_Stream_free(ctypes.byref(self._handle)))

    def __enter__(self) -> Stream:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

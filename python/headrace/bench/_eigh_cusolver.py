"""cuSOLVER's two batched eigensolvers. torch does not let a caller choose between them, so they are called directly."""

import contextlib
import ctypes
from collections.abc import Callable, Iterator
from ctypes import byref, c_double, c_int, c_int64, c_size_t, c_void_p
from pathlib import Path

from headrace._processor import Array, Processor

XSYEV = "XsyevBatched"
SYEVJ = "syevjBatched"

# Values of cusolverEigMode_t, cublasFillMode_t and, by the size of an element, cudaDataType.
_WITH_VECTORS = 1
_LOWER = 0
_DATA_TYPES = {4: 0, 8: 1}

_LARGEST_WORKSPACE = 16 << 30  # XsyevBatched asks for this much for 62,500 matrices of order 3.
_SAFE_BATCH = 4096  # Above it, a solve may refuse a batch that the query for its workspace accepted.

# syevjBatched counts its workspace in 32 bits, which overflows near two million small matrices.
_SYEVJ_SMALL_ORDER = 32
_SYEVJ_SMALL_BATCH = 1 << 20
_SYEVJ_ENTRIES = 1 << 26

#: Solves `count` matrices from `first` on.
_Solve = Callable[[int, int], None]


class Solver:
    """One routine, ready for one batch. The handle, the workspace and the copy of the input are outside its time."""

    def __init__(self, library: ctypes.CDLL, cleanup: contextlib.ExitStack, processor: Processor, a: Array) -> None:
        self._library, self._cleanup, self._processor, self._a = library, cleanup, processor, a
        self._batch, self._n = a.shape[:2]
        self._matrices = a.clone(memory_format=processor.xp.contiguous_format)
        self._w = a.new_empty((self._batch, self._n))
        self._info = a.new_zeros(self._batch, dtype=processor.xp.int32)
        self._handle = self._create("")

    def time(self, routine: str, repeats: int) -> tuple[float, Array, Array, int]:
        """Return the median time, the values, the vectors as columns, and the number of matrices that failed."""
        chunk, solve = self._largest_chunk(routine)

        def solve_all() -> None:
            for first in range(0, self._batch, chunk):
                solve(first, min(chunk, self._batch - first))

        self._restore()
        self._processor.time_once(solve_all)
        self._restore()
        seconds, _ = self._processor.time_in_place(solve_all, self._restore, repeats)
        return seconds, self._w, self._matrices.mT, int(self._info.count_nonzero())

    def _restore(self) -> None:
        self._matrices.copy_(self._a)

    def _largest_chunk(self, routine: str) -> tuple[int, _Solve]:
        chunk, prepare = self._batch, self._xsyev
        if routine == SYEVJ:
            limit = _SYEVJ_SMALL_BATCH if self._n <= _SYEVJ_SMALL_ORDER else max(1, _SYEVJ_ENTRIES // self._n**2)
            chunk, prepare = min(chunk, limit), self._syevj
        while True:
            try:
                return chunk, self._tried(prepare(chunk), chunk)
            except RuntimeError:  # torch's lack of memory is one too.
                if chunk == 1:
                    raise
            chunk = (chunk + 1) // 2

    def _tried(self, solve: _Solve, chunk: int) -> _Solve:
        if chunk > _SAFE_BATCH:
            self._processor.time_once(lambda: solve(0, chunk))
        return solve

    def _xsyev(self, chunk: int) -> _Solve:
        settings, n, kind = self._create("Params"), c_int64(self._n), _DATA_TYPES[self._a.element_size()]

        def problem(first: int) -> tuple[object, ...]:
            a, w = _address(self._matrices, first), _address(self._w, first)
            return self._handle, settings, _WITH_VECTORS, _LOWER, n, kind, a, n, kind, w, kind

        on_device, on_host = c_size_t(), c_size_t()
        self._call(f"{XSYEV}_bufferSize", *problem(0), byref(on_device), byref(on_host), c_int64(chunk))
        work, host_work = self._workspace(on_device.value), ctypes.create_string_buffer(on_host.value + 1)

        def solve(first: int, count: int) -> None:
            buffers = _address(work), on_device, host_work, on_host
            self._call(XSYEV, *problem(first), *buffers, _address(self._info, first), c_int64(count))

        return solve

    def _syevj(self, chunk: int) -> _Solve:
        name, settings = ("S" if self._a.element_size() == 4 else "D") + SYEVJ, self._create("SyevjInfo")
        self._call("XsyevjSetTolerance", settings, c_double(0))  # Zero stands for its default, the format's precision.
        self._call("XsyevjSetSortEig", settings, 1)

        def problem(first: int) -> tuple[object, ...]:
            a, w = _address(self._matrices, first), _address(self._w, first)
            return self._handle, _WITH_VECTORS, _LOWER, self._n, a, self._n, w

        length = c_int()
        self._call(f"{name}_bufferSize", *problem(0), byref(length), settings, chunk)
        work = self._workspace(length.value * self._a.element_size())

        def solve(first: int, count: int) -> None:
            self._call(name, *problem(first), _address(work), length, _address(self._info, first), settings, count)

        return solve

    def _workspace(self, size: int) -> Array:
        if not 0 <= size <= _LARGEST_WORKSPACE:
            raise RuntimeError(f"it asks for a workspace of {size} bytes")
        return self._processor.empty((max(size, 1),), "uint8")

    def _create(self, kind: str) -> c_void_p:
        made = c_void_p()
        self._call(f"Create{kind}", byref(made))
        self._cleanup.callback(getattr(self._library, f"cusolverDnDestroy{kind}"), made)
        return made

    def _call(self, name: str, *arguments: object) -> None:
        """A Python integer is passed as C's int; anything wider must come wrapped."""
        function = getattr(self._library, f"cusolverDn{name}", None)
        if function is None:
            raise RuntimeError(f"this version has no cusolverDn{name}")
        if status := function(*arguments):
            raise RuntimeError(f"cusolverDn{name} returned status {status}")


@contextlib.contextmanager
def solver_for(processor: Processor, a: Array) -> Iterator[Solver]:
    """Set cuSOLVER up for a batch of symmetric matrices on a GPU. Whatever stops it is a RuntimeError."""
    if processor.library != "torch":
        raise RuntimeError("it is reached through torch, which is not installed with GPU support")
    with processor.xp.cuda.device(processor.device), contextlib.ExitStack() as cleanup:
        yield Solver(_loaded_library(processor), cleanup, processor, a)


def _loaded_library(processor: Processor) -> ctypes.CDLL:
    """The copy that torch uses, which suits the cuBLAS in this process as another might not."""
    torch = processor.xp
    torch.linalg.eigh(torch.eye(2, device=processor.device))  # torch loads it at the first use.
    for line in Path("/proc/self/maps").read_text().splitlines():
        if "/libcusolver.so" in line:
            return ctypes.CDLL(line[line.index("/") :])
    raise RuntimeError("this build of torch loads no libcusolver.so")


def _address(array: Array, first: int = 0) -> c_void_p:
    return c_void_p(array.data_ptr() + first * array.stride(0) * array.element_size())

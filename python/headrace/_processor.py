"""Where the arrays of a benchmark, a sweep or a study live, and how a call on them is timed."""

import importlib
import platform
import statistics
import time
import warnings
from collections.abc import Callable
from pathlib import Path
from types import ModuleType
from typing import Any, TypeAlias, TypeVar

import numpy as np
from numpy.typing import NDArray

from headrace._info import default_device, info
from headrace._memory import empty_cache

# A NumPy, torch or CuPy array. The benchmarks keep to operations that the three spell alike.
Array: TypeAlias = Any
Result = TypeVar("Result")

# After NumPy's last matrix product its BLAS threads spin for a tenth of a second, on the cores about to be timed.
SETTLE_SECONDS = 0.2
_WARM_UP_SECONDS = 0.05
_LONG_CALL_SECONDS = 0.1


def installed(name: str) -> ModuleType | None:
    """Import an optional package, or return None."""
    try:
        return importlib.import_module(name)
    except ImportError:
        return None


class Processor:
    """The CPU, with NumPy arrays. Subclasses keep their arrays on a GPU."""

    library = "NumPy"
    device = "cpu"
    xp: ModuleType = np
    #: The devices that share our calls. The arrays are on the first.
    workers: tuple[str, ...] = ("cpu",)

    @property
    def on_gpu(self) -> bool:
        """Whether the arrays are in a GPU's memory."""
        return self.device != "cpu"

    @property
    def hardware(self) -> str:
        """The name to print beside a time."""
        found = info()
        name = (
            found.gpus[_gpu_index(self.device)].name
            if self.on_gpu
            else f"{_cpu_name()}, {found.threads} threads, {found.simd}"
        )
        return name + (f" (on {', '.join(self.workers)})" if len(self.workers) > 1 else "")

    def put(self, array: NDArray[Any]) -> Array:
        """Move a host array here."""
        return array

    def get(self, array: Array) -> NDArray[Any]:
        """Move an array to ordinary, pageable host memory."""
        return np.asarray(array)

    def get_into(self, host: NDArray[Any], array: Array) -> None:
        """Copy an array into a contiguous one on the host."""
        host[...] = array

    def put_sparse(self, matrix: Any) -> Any:
        """Move SciPy's CSR matrix here."""
        return matrix

    def to_dense(self, matrix: Any) -> Array:
        """Expand a sparse matrix."""
        return matrix.toarray()

    def empty(self, shape: tuple[int, ...], dtype: str) -> Array:
        """Allocate an array here."""
        return self.xp.empty(shape, dtype)

    def cholesky(self, a: Array) -> Array:
        """Return the library's own factor of a symmetric matrix in a lower triangle, in place if the library can."""
        potrf = importlib.import_module("scipy.linalg").get_lapack_funcs("potrf", [a])
        return potrf(a.T, lower=True, overwrite_a=True, clean=False)[0]

    def widen(self, array: Array) -> Array:
        """Convert to float64."""
        return array.astype(np.float64)

    def normal(self, rows: int, columns: int, seed: int = 0) -> Array:
        """Draw standard normal float32 values here, from a fixed seed."""
        return self.xp.random.default_rng(seed).standard_normal((rows, columns), dtype=np.float32)

    def wait(self) -> None:
        """Return when all queued work is done."""

    def release(self) -> None:
        """Give cached memory back, so that one case does not crowd the next."""
        empty_cache()

    def time(self, call: Callable[[], Result], repeats: int) -> tuple[float, Result]:
        """Return the median time of `repeats` calls that follow a warm-up, and the last result."""
        if not self.on_gpu:
            time.sleep(SETTLE_SECONDS)
        seconds, result = self.time_once(call)
        # A call of a millisecond on a GPU needs several runs to settle, and the first may be far longer than the rest.
        warmed = 0.0
        while self.on_gpu and seconds < _LONG_CALL_SECONDS and warmed < _WARM_UP_SECONDS:
            seconds, result = self.time_once(call)
            warmed += seconds
        times = []
        for _ in range(repeats):
            seconds, result = self.time_once(call)
            times.append(seconds)
        return statistics.median(times), result

    def time_in_place(
        self, call: Callable[[], Result], restore: Callable[[], None], repeats: int
    ) -> tuple[float, Result]:
        """As `time` without the untimed call, for one that destroys its input. `restore` runs between the calls."""
        times = []
        for repeat in range(repeats):
            if repeat:
                restore()
            if not self.on_gpu:
                time.sleep(SETTLE_SECONDS)
            seconds, result = self.time_once(call)
            times.append(seconds)
        return statistics.median(times), result

    def time_once(self, call: Callable[[], Result]) -> tuple[float, Result]:
        """Return the time of one synchronised call, and its result."""
        self.wait()
        start = time.perf_counter()
        result = call()
        self.wait()
        return time.perf_counter() - start, result


class _TorchGpu(Processor):
    library = "torch"

    def __init__(self, torch: ModuleType, device: str) -> None:
        self.xp, self.device = torch, device

    def put(self, array: NDArray[Any]) -> Array:
        return self.xp.from_numpy(array).to(self.device)

    def get(self, array: Array) -> NDArray[Any]:
        # NumPy allocates, so that the memory is of the kind that a user's arrays have.
        host = np.empty(tuple(array.shape), f"float{8 * array.element_size()}")
        self.get_into(host, array)
        return host

    def get_into(self, host: NDArray[Any], array: Array) -> None:
        self.xp.from_numpy(host).copy_(array)

    def put_sparse(self, matrix: Any) -> Any:
        parts = map(self.put, (matrix.indptr, matrix.indices, matrix.data))
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", "Sparse")  # torch calls its CSR support a beta.
            return self.xp.sparse_csr_tensor(*parts, size=matrix.shape, device=self.device, check_invariants=False)

    def to_dense(self, matrix: Any) -> Array:
        return matrix.to_dense()

    def empty(self, shape: tuple[int, ...], dtype: str) -> Array:
        return self.xp.empty(shape, dtype=getattr(self.xp, dtype), device=self.device)

    def cholesky(self, a: Array) -> Array:
        # torch copies nothing if the output is the input and is in column-major order.
        columns, info = a.T, self.empty((), "int32")
        return self.xp.linalg.cholesky_ex(columns, out=(columns, info))[0]

    def widen(self, array: Array) -> Array:
        return array.double()

    def normal(self, rows: int, columns: int, seed: int = 0) -> Array:
        generator = self.xp.Generator(self.device).manual_seed(seed)
        return self.xp.randn(rows, columns, generator=generator, device=self.device, dtype=self.xp.float32)

    def wait(self) -> None:
        self.xp.cuda.synchronize(self.device)

    def release(self) -> None:
        super().release()
        self.xp.cuda.empty_cache()


class _CupyGpu(Processor):
    library = "CuPy"

    def __init__(self, cupy: ModuleType, device: str) -> None:
        self.xp, self.device = cupy, device
        cupy.cuda.Device(_gpu_index(device)).use()

    def put(self, array: NDArray[Any]) -> Array:
        return self.xp.asarray(array)

    def get(self, array: Array) -> NDArray[Any]:
        return np.asarray(array.get())

    def get_into(self, host: NDArray[Any], array: Array) -> None:
        self.xp.ascontiguousarray(array).get(out=host)

    def put_sparse(self, matrix: Any) -> Any:
        parts = tuple(map(self.put, (matrix.data, matrix.indices, matrix.indptr)))
        return importlib.import_module("cupyx.scipy.sparse").csr_matrix(parts, shape=matrix.shape)

    def cholesky(self, a: Array) -> Array:
        return self.xp.linalg.cholesky(a)

    def wait(self) -> None:
        self.xp.cuda.Device().synchronize()

    def release(self) -> None:
        super().release()
        self.xp.get_default_memory_pool().free_all_blocks()


def choose_processor(device: str) -> Processor:
    """Resolve a device, or several with commas between them. A benchmark is large, so "auto" prefers the GPU."""
    if device == "auto":
        device = default_device()
    first, *others = (name.strip() for name in device.split(","))
    processor = _holder(first)
    processor.workers = (processor.device, *others)
    return processor


def _holder(device: str) -> Processor:
    if device == "cpu" or (device == "auto" and not info().gpus):
        return Processor()
    device = "cuda:0" if device in ("auto", "cuda") else device
    found = info()
    if _gpu_index(device) >= len(found.gpus):
        raise RuntimeError(f'bench: there is no {device} ({found.gpu_status}). Pass device "cpu".')
    if (torch := installed("torch")) and torch.cuda.is_available():
        return _TorchGpu(torch, device)
    if cupy := installed("cupy"):
        return _CupyGpu(cupy, device)
    raise RuntimeError(
        "bench: GPU cases keep their data on the GPU through torch or CuPy, and neither is installed with GPU support. "
        'Install one, or pass device "cpu".'
    )


def _gpu_index(device: str) -> int:
    kind, _, index = device.partition(":")
    if kind != "cuda" or not index.isdecimal():
        raise ValueError(f'bench: device is "{device}"; it must be "auto", "cpu", "cuda" or "cuda:N".')
    return int(index)


def _cpu_name() -> str:
    lines = Path("/proc/cpuinfo").read_text().splitlines()
    return next((line.partition(":")[2].strip() for line in lines if line.startswith("model name")), platform.machine())

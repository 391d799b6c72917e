"""Where a benchmark's arrays live, and how a call on them is timed."""

import importlib
import os
import platform
import statistics
import time
from collections.abc import Callable
from pathlib import Path
from types import ModuleType
from typing import Any, TypeAlias, TypeVar

import numpy as np
from numpy.typing import NDArray

import headrace as hr

# A NumPy, torch or CuPy array. The benchmarks keep to operations that the three spell alike.
Array: TypeAlias = Any
Result = TypeVar("Result")

# After NumPy's last matrix product its BLAS threads spin for a tenth of a second, on the cores about to be timed.
SETTLE_SECONDS = 0.2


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

    @property
    def on_gpu(self) -> bool:
        """Whether the arrays are in a GPU's memory."""
        return self.device != "cpu"

    @property
    def hardware(self) -> str:
        """The name to print beside a time."""
        info = hr.info()
        if self.on_gpu:
            return str(info.gpus[_gpu_index(self.device)].name)
        return f"{_cpu_name()}, {info.threads} threads, {info.simd}"

    def put(self, array: NDArray[Any]) -> Array:
        """Move a host array here."""
        return array

    def get(self, array: Array) -> NDArray[Any]:
        """Move an array to ordinary, pageable host memory."""
        return np.asarray(array)

    def widen(self, array: Array) -> Array:
        """Convert to float64."""
        return array.astype(np.float64)

    def normal(self, rows: int, columns: int) -> Array:
        """Draw standard normal float32 values here, from a fixed seed."""
        return self.xp.random.default_rng(0).standard_normal((rows, columns), dtype=np.float32)

    def wait(self) -> None:
        """Return when all queued work is done."""

    def release(self) -> None:
        """Give cached memory back, so that one case does not crowd the next."""
        hr.empty_cache()

    def time(self, call: Callable[[], Result], repeats: int) -> tuple[float, Result]:
        """Return the median time of `repeats` calls that follow an untimed one, and the last result."""
        if not self.on_gpu:
            time.sleep(SETTLE_SECONDS)
        result = call()
        times = []
        for _ in range(repeats):
            self.wait()
            start = time.perf_counter()
            result = call()
            self.wait()
            times.append(time.perf_counter() - start)
        return statistics.median(times), result


class _TorchGpu(Processor):
    library = "torch"

    def __init__(self, torch: ModuleType, device: str) -> None:
        self.xp, self.device = torch, device

    def put(self, array: NDArray[Any]) -> Array:
        return self.xp.from_numpy(array).to(self.device)

    def get(self, array: Array) -> NDArray[Any]:
        # NumPy allocates, so that the memory is of the kind that a user's arrays have.
        host = np.empty(tuple(array.shape), f"float{8 * array.element_size()}")
        self.xp.from_numpy(host).copy_(array)
        return host

    def widen(self, array: Array) -> Array:
        return array.double()

    def normal(self, rows: int, columns: int) -> Array:
        generator = self.xp.Generator(self.device).manual_seed(0)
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

    def wait(self) -> None:
        self.xp.cuda.Device().synchronize()

    def release(self) -> None:
        super().release()
        self.xp.get_default_memory_pool().free_all_blocks()


def choose_processor(device: str) -> Processor:
    """Resolve a ``device=`` value. A benchmark is large, so "auto" means the GPU if there is one."""
    if device == "auto":
        device = os.environ.get("HEADRACE_DEVICE") or "auto"
    if device == "cpu" or (device == "auto" and not hr.info().gpus):
        return Processor()
    device = "cuda:0" if device in ("auto", "cuda") else device
    info = hr.info()
    if _gpu_index(device) >= len(info.gpus):
        raise RuntimeError(f'bench: there is no {device} ({info.gpu_status}). Pass device "cpu".')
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

"""The best rates of a processor, each measured once in a process, and the least times that follow from them."""

from __future__ import annotations

import ctypes
import functools
import math
import warnings
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass

import numpy as np

import headrace as hr
from headrace._processor import Array, Processor
from headrace.bench._threads import library_threads, shares

# Beyond every cache.
STREAMED_WORDS = {"gpu": 2**28, "cpu": 2**26, "thread": 2**24, "link": 2**26}
# Large enough for a product's full rate; on a CPU, for each thread.
PRODUCT_ORDER = {"gpu": 8192, "cpu": 1024}
_TRIALS = 5
_QUEUED_CALLS = 10

# What a multiprocessor of Hopper completes in a clock; earlier ones do no more.
_PER_CLOCK = {"instructions": 128, "float64 units": 64, "shared memory": 32, "exponentials": 16}
# Values of the driver's CUdevice_attribute.
_PEAK_KILOHERTZ, _MULTIPROCESSORS = 13, 16

_rates: dict[tuple[str, int, str], float] = {}


@dataclass(frozen=True, order=True)
class Floor:
    """A time that the algorithm cannot beat. Work that may overlap is combined by `max`, and stages by `+`."""

    seconds: float
    reason: str

    def __add__(self, other: Floor) -> Floor:
        return Floor(self.seconds + other.seconds, f"{max(self, other).reason}; then {min(self, other).reason}")


@dataclass(frozen=True)
class Ceilings:
    """Each method takes an amount of work, and a few words on how it was counted. `threads` is all by default."""

    processor: Processor
    threads: int | None = None

    def memory(self, moved: float, what: str) -> Floor:
        """For bytes read and written."""
        return self._floor("memory", "memory", moved, "B", what, self._bandwidth)

    def link(self, moved: float, what: str) -> Floor:
        """For bytes that go one way between the host and a GPU."""
        return self._floor("link", "link", moved, "B", what, self._link)

    def products(self, flops: float, dtype: str, what: str) -> Floor:
        """On a CPU this bounds other vector operations too: no core issues more than two for each multiply-add."""
        return self._floor("flops", dtype, flops, f"{dtype} flops", what, functools.partial(self._product, dtype))

    def units(self, count: float, unit: str, what: str) -> Floor:
        """For operations of one lane on a GPU, at its peak clock. `unit` is a key of `_PER_CLOCK`."""
        return self._floor(unit, unit, count, "operations", what, lambda: _PER_CLOCK[unit] * self._clocks())

    @property
    def _cores(self) -> int:
        return self.threads or hr.info().threads

    def _floor(self, limit: str, key: str, work: float, noun: str, what: str, measure: Callable[[], float]) -> Floor:
        known = self.processor.device, self._cores, key
        if known not in _rates:
            try:
                _rates[known] = measure()
            except Exception as error:  # A time is worth reporting without its floor, which is then zero.
                warnings.warn(f"bench: the ceiling of {key} could not be measured: {error!r}", stacklevel=1)
                _rates[known] = math.inf
        rate = _rates[known] * len(set(self.processor.workers))
        return Floor(work / rate, f"{limit}: {what}, at {rate:.3g} {noun}/s")

    def _least_seconds(self, call: Callable[[], object], calls: int = 1) -> float:
        def several() -> None:
            for _ in range(calls):
                call()

        return min(self.processor.time_once(several)[0] for _ in range(_TRIALS)) / calls

    def _bandwidth(self) -> float:
        if not self.processor.on_gpu:
            return self._host_bandwidth()
        source = self.processor.normal(STREAMED_WORDS["gpu"], 1).reshape(-1)
        target = self.processor.empty((len(source),), "float32")

        def copy() -> None:
            target[:] = source

        return 8 * len(source) / self._least_seconds(copy, _QUEUED_CALLS)

    def _host_bandwidth(self) -> float:
        """The best of copying, writing and reading, which differ twofold on one core."""
        words = max(STREAMED_WORDS["cpu"], STREAMED_WORDS["thread"] * self._cores)
        source, target, parts = np.empty(words, np.uint32), np.empty(words, np.uint32), shares(words, self._cores)
        passes: list[tuple[int, Callable[[slice], object]]] = [
            (4, lambda part: source[part].view(np.uint8).fill(1)),
            (4, lambda part: source[part].max()),
            (8, lambda part: np.copyto(target[part], source[part])),
        ]
        with ThreadPoolExecutor(self._cores) as pool:

            def seconds(work: Callable[[slice], object]) -> float:
                return self._least_seconds(lambda: list(pool.map(work, parts)))

            return max(size * words / seconds(work) for size, work in passes)

    def _link(self) -> float:
        host = hr.pinned_empty(STREAMED_WORDS["link"], np.float32)
        resident = self.processor.normal(len(host), 1).reshape(-1)
        down = self._least_seconds(lambda: self.processor.get_into(host, resident))
        return host.nbytes / min(down, self._least_seconds(lambda: self.processor.put(host)))

    def _product(self, dtype: str) -> float:
        processor = self.processor
        order = PRODUCT_ORDER["gpu"] if processor.on_gpu else 64 * round(PRODUCT_ORDER["cpu"] * self._cores**0.4 / 64)
        a, b, c = (processor.empty((order, order), dtype) for _ in range(3))
        a[...], b[...] = processor.normal(order, order), processor.normal(order, order, seed=1)

        def multiply() -> Array:
            return processor.xp.matmul(a, b.T, out=c)

        with library_threads(np, self._cores):
            return 2 * order**3 / self._least_seconds(multiply, 2)

    def _clocks(self) -> float:
        """In a second, over all multiprocessors."""
        driver, device = ctypes.CDLL("libcuda.so.1"), ctypes.c_int()
        kilohertz, count = ctypes.c_int(), ctypes.c_int()
        status = (
            driver.cuInit(0)
            or driver.cuDeviceGet(ctypes.byref(device), int(self.processor.device.partition(":")[2]))
            or driver.cuDeviceGetAttribute(ctypes.byref(kilohertz), _PEAK_KILOHERTZ, device)
            or driver.cuDeviceGetAttribute(ctypes.byref(count), _MULTIPROCESSORS, device)
        )
        if status or not kilohertz.value:
            raise RuntimeError(f"the driver gave no clock rate (status {status})")
        return 1e3 * kilohertz.value * count.value

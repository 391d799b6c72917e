"""The benchmark of what all solvers share: the cost of a call, the choice of a device, and the use of cores."""

import os
import statistics
import subprocess
import sys
import tempfile
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np

import headrace as hr
from headrace._processor import Array, Processor
from headrace.bench._cases import Cases, Conditions
from headrace.bench._measurement import Measurement
from headrace.bench._runtime_workloads import WORKLOADS, Call, Workload, tiny_calls

__all__ = ["run"]

_TINY_TURNS, _TINY_REPEATS = 101, 101
_SLOW_REPEATS, _SLOW_SECONDS = 3, 0.05
_THREADS = (1, 2, 4, 8, 16)
_IMPORTS = """
import time
start = time.perf_counter()
import numpy
middle = time.perf_counter()
import headrace
print(time.perf_counter() - start, middle - start)
"""


@dataclass(frozen=True, eq=False)
class _Figure:
    seconds: float
    values: Array

    def difference(self, other: "_Figure") -> float:
        """Not by `np.linalg.norm`, after which BLAS's threads would spin on the cores that are timed next."""
        return float(np.sqrt(np.sum((self.values - other.values) ** 2) / np.sum(other.values**2)))


def _figure(trial: Conditions, workload: Workload, call: Call, **config: Any) -> _Figure:
    with hr.config(memory=trial.memory, **config):
        values = np.array(workload.values(call()), float)
        times: list[float] = []
        while len(times) < (min(trial.repeats, _SLOW_REPEATS) if times and times[0] > _SLOW_SECONDS else trial.repeats):
            times.append(trial.processor.time_once(call)[0])
    return _Figure(statistics.median(times), values)


def _import_seconds(repeats: int) -> list[float]:
    """The whole, and NumPy's part. The first process writes the bytecode, in a folder that is sure to take it."""
    with tempfile.TemporaryDirectory() as cache:
        environment = os.environ | {"PYTHONDONTWRITEBYTECODE": "", "PYTHONPYCACHEPREFIX": cache}
        runs = [subprocess.check_output([sys.executable, "-c", _IMPORTS], env=environment) for _ in range(1 + repeats)]
    return [statistics.median(map(float, column)) for column in zip(*map(bytes.split, runs[1:]), strict=True)]


def _overhead(trial: Conditions) -> Iterator[Measurement]:
    cpu = Processor()
    with hr.config(device="cpu", memory=trial.memory):
        calls = tiny_calls()
        times: dict[str, list[list[float]]] = {name: [] for name in calls}
        for _ in range(max(trial.repeats, _TINY_TURNS)):  # In turns, so that all meet the same spells of noise.
            for name, call in calls.items():
                times[name].append([cpu.time_once(call)[0] for _ in range(_TINY_REPEATS)])
    for name, turns in times.items():
        note = f"{np.median(turns, axis=1).min() * 1e6:.1f} us in the quietest turn"
        yield Measurement("", name, cpu.hardware, float(np.median(turns)), None, "", note=note)
    seconds, numpy = _import_seconds(trial.repeats)
    yield Measurement("", "import headrace", cpu.hardware, seconds, None, "", note=f"NumPy's is {numpy * 1e3:.0f} ms")


def _auto(trial: Conditions, workload: Workload) -> Iterator[Measurement]:
    hardware = "; ".join(dict.fromkeys([trial.processor.hardware, Processor().hardware]))
    for size in workload.ladder:
        measure = partial(_figure, trial, workload, workload.prepare(size))
        named = {device: measure(device=device) for device in dict.fromkeys(["cpu", trial.processor.device])}
        auto, better = measure(device="auto"), min(named, key=lambda device: named[device].seconds)
        error = max(figure.difference(named["cpu"]) for figure in (auto, *named.values()))
        times = ", ".join(f"{device} {figure.seconds * 1e3:,.2f} ms" for device, figure in named.items())
        note = f"{times}; auto takes {auto.seconds / named[better].seconds:.2f} times the better"
        operation = f"{workload.name}, {size:,} {workload.unit}"
        other = f"headrace on {better}", named[better].seconds
        yield Measurement("", operation, hardware, auto.seconds, error, "difference", *other, note=note)


def _threads(trial: Conditions, workload: Workload) -> Iterator[Measurement]:
    measure = partial(_figure, trial, workload, workload.prepare(workload.threaded), device="cpu")
    name, alone = f"{workload.name}, {workload.threaded:,} {workload.unit}", measure(threads=1)
    row = Measurement("", f"{name}, 1 thread", trial.processor.hardware, alone.seconds, None, "")
    yield row
    row = replace(row, error_kind="difference", baseline="headrace, 1 thread", baseline_seconds=alone.seconds)
    for threads in _THREADS[1:]:
        if threads <= hr.info().threads:
            ours = measure(threads=threads)
            yield replace(
                row, operation=f"{name}, {threads} threads", seconds=ours.seconds, error=ours.difference(alone)
            )


def _each_workload(
    measure: Callable[[Conditions, Workload], Iterator[Measurement]], trial: Conditions
) -> Iterator[Measurement]:
    """A solver that fails does not keep the others from being measured."""
    failures: dict[str, Exception] = {}
    for workload in WORKLOADS:
        try:
            yield from measure(trial, workload)
        except Exception as error:
            failures[f"{workload.name}: {error!r}"] = error
    if failures:
        raise RuntimeError("; ".join(failures)) from next(iter(failures.values()))


CASES = Cases(
    "runtime",
    Conditions,
    {"auto": partial(_each_workload, _auto)},
    {"overhead": _overhead, "threads": partial(_each_workload, _threads)},
    ["overhead", "auto", "threads"],
)


def run(
    shapes: list[str] | None = None,
    *,
    device: str = "auto",
    memory: str | None = None,
    repeats: int = 5,
    baseline: bool = True,
) -> Iterator[Measurement]:
    """Time tiny calls, the choice of a device and the use of cores, on host arrays, yielding each measurement.

    An error is the relative difference from the result on the CPU, or on one thread.

    Parameters
    ----------
    shapes : list of str, optional
        The cases to run. By default all on a GPU, and all but ``auto`` on a CPU.

        - ``overhead``: a tiny CPU call of each solver, and ``import headrace`` in a new process with bytecode cached.
        - ``auto``: each solver at four sizes on "auto", against the better of the CPU and the device, both warm.
        - ``threads``: each solver on 1, 2, 4, 8 and 16 threads, as far as there are cores.
    device : str
        "auto" is the GPU if there is one, which needs torch or CuPy.
    memory : str, optional
        The budget of our calls.
    repeats : int
        Each time is the median of this many, after a warm-up. Tiny calls take at least 101 turns of 101, and calls
        of more than 50 ms at most three.
    baseline : bool
        Has no effect: these cases compare our own times.

    Examples
    --------
    >>> from headrace.bench import runtime
    >>> row = next(runtime.run(["overhead"]))
    >>> row.operation, row.seconds > 0
    ('mmv, 8 x 8', True)
    """
    return CASES.run(shapes, device, memory, repeats, baseline)

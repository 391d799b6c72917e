"""The benchmark of `headrace.period`: the time for each curve of a batch, beside array code or another package."""

import functools
import itertools
import math
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

import headrace as hr
from headrace._processor import SETTLE_SECONDS, Array
from headrace.bench import _period_baselines as baselines
from headrace.bench import _period_oracle as oracle
from headrace.bench._cases import Cases, Conditions
from headrace.bench._ceilings import Ceilings, Floor
from headrace.bench._measurement import Measurement, with_floor
from headrace.bench._period_baselines import Baseline, Frequencies
from headrace.bench._period_data import Batch, Workload
from headrace.bench._period_floor import search_floor
from headrace.bench._period_oracle import Curve, Vector

__all__ = ["run"]

_WORKLOADS = {
    "survey": Workload("survey", 4096, (100, 1000), 2000.0, 6000, 262_144),
    "tess": Workload("tess", 256, (18_000, 18_000), 27.4, 137, 49_152, cadence=2.0),
    "kepler": Workload("kepler", 16, (65_000, 65_000), 1460.0, 7300, 180_000, cadence=29.4244),
    "small": Workload("small", 10_000, (20, 100), 200.0, 600, 4096),
}

_PEAKS = 5
_STREAMED_BATCHES, _DISTINCT_BATCHES = 100, 4
_CPU_SHARE = 1024  # A CPU takes one curve for every so many that a GPU takes.
_NEIGHBOR_SHARE = 8
_SAMPLED_FREQUENCIES = 12
_FFT_BASELINE_CURVES, _DIRECT_BASELINE_CURVES = 32, 4
_BASELINE_PAIRS = {"cpu": 2**25, "gpu": 2**28}  # Of a point and a frequency, over all of a direct baseline's curves.


@dataclass(frozen=True)
class _Search:
    """`share` divides the batch of a slow one."""

    label: str
    function: str
    workloads: tuple[str, ...] = ("survey",)
    options: dict[str, Any] = field(default_factory=dict)
    share: int = 1
    has_baseline: bool = True


_SEARCHES = {
    "ls": _Search("LS", "lomb_scargle", ("survey", "tess", "kepler")),
    "ce": _Search("CE", "conditional_entropy", ("survey", "tess")),
    "pdm": _Search("step PDM", "pdm", ("survey", "tess"), {"kind": "binned_step"}),
    "bls": _Search("BLS", "bls", ("survey", "tess", "kepler")),
    "weighted-ce": _Search(
        "weighted CE", "conditional_entropy", options={"weighted": True}, share=8, has_baseline=False
    ),
    "tophat-pdm": _Search("tophat PDM", "pdm", options={"kind": "binless_tophat"}, share=32, has_baseline=False),
    "gauss-pdm": _Search("Gaussian PDM", "pdm", options={"kind": "binless_gauss"}, share=32, has_baseline=False),
    "linterp-pdm": _Search("linterp PDM", "pdm", options={"kind": "binned_linterp"}, share=4, has_baseline=False),
}
_FAMILIES = ("ls", "ce", "pdm", "bls")


@dataclass(frozen=True)
class _Figure:
    name: str
    seconds: float | None = None
    error: float | None = None
    floor: Floor | None = None


def _sample(count: int, size: int) -> list[int]:
    """The first, the last, and others at no common step."""
    inner = np.random.default_rng(0).integers(count, size=size - 2)
    return sorted({0, count - 1, *inner.tolist()})


def _error(search: _Search, curve: Curve, grid: Frequencies, values: Vector) -> float:
    """The largest, leaving out frequencies at which a point may rightly be in either of two phase bins."""
    exact = oracle.SEARCHES[search.function](curve, grid.frequency, **grid.limits, **search.options)
    errors = np.abs(values - exact)
    if search.options.get("objective") == "likelihood":
        errors /= oracle.centered(*curve[1:]).chi2 / 2
    if search.function == "conditional_entropy" or search.options.get("kind", "").startswith("binned"):
        later = curve[0] > curve[0].min()
        errors[[oracle.near_bin_edge(phase[later], 10).any() for phase in oracle.phases(curve[0], grid.frequency)]] = 0
    return float(errors.max(initial=0))


@dataclass(frozen=True, eq=False)
class _Trial(Conditions):
    """The measurements that cases are made of. They share data and figures."""

    batches: dict[tuple[Workload, int], Batch] = field(default_factory=dict)
    figures: dict[tuple[str, Workload, int], _Figure] = field(default_factory=dict)

    def batch(self, workload: Workload, share: int = 1) -> Batch:
        count = math.ceil(workload.curves / (1 if self.processor.on_gpu else _CPU_SHARE))
        if (workload, count) not in self.batches:
            self.batches[workload, count] = workload.draw(count)
        return self.batches[workload, count].first(math.ceil(count / share))

    def call(self, search: _Search, workload: Workload) -> Callable[..., Any]:
        function, grid = getattr(hr.period, search.function), workload.grid(search.function)
        return functools.partial(
            function, frequency=grid, device=self.processor.workers, memory=self.memory, **search.options
        )

    def on_host(self, array: Array) -> Vector:
        return array if isinstance(array, np.ndarray) else self.processor.get(array)

    def peaks(
        self, search: _Search, workload: Workload, batch: Batch, *, host: bool = False, threads: int | None = None
    ) -> _Figure:
        call, curves = self.call(search, workload), batch.curves() if host else batch.curves(self.processor.put)

        def best() -> Any:
            top = call(curves, peaks=_PEAKS)
            return top, top.period, top.value

        if self.processor.on_gpu:  # The host, which has half of a short call, is slow just after making the data.
            time.sleep(SETTLE_SECONDS)
        with hr.config(threads=threads):
            seconds, (top, _, _) = self.processor.time(best, self.repeats)
        name = f"{search.label}, {workload.name}, {len(batch):,} curve{'s' * (len(batch) > 1)}"
        ceilings = Ceilings(self.processor, threads)
        floor = search_floor(ceilings, search.label, len(batch.t) / len(batch), workload.frequencies)
        return _Figure(name, seconds / len(batch), self.peak_error(search, workload, batch, top), floor)

    def resident(self, search: _Search, workload: Workload, share: int = 1) -> _Figure:
        """`peaks` on data that is in place, measured once for all cases."""
        key = (search.label, workload, share * search.share)
        if key not in self.figures:
            self.figures[key] = self.peaks(search, workload, self.batch(workload, share * search.share))
        return self.figures[key]

    def peak_error(self, search: _Search, workload: Workload, batch: Batch, top: Any) -> float:
        """In the peaks of the first and the last curve, and in their spectra, which peaks alone would not show."""
        grid, call = Frequencies.of(workload.grid(search.function)), self.call(search, workload)
        index, value, errors = self.on_host(top.index).astype(np.int64), self.on_host(top.value), []
        for i in {0, len(batch) - 1}:
            sample = _sample(len(grid), _SAMPLED_FREQUENCIES)
            values = np.append(value[i], call(*batch[i]).power[sample])
            errors.append(_error(search, batch[i], grid[np.append(index[i], sample)], values))
        return float(np.max(errors))

    def spectrum_error(self, search: _Search, batch: Batch, grid: Frequencies, spectra: Any) -> float:
        sample = _sample(len(grid), _SAMPLED_FREQUENCIES)
        errors = [_error(search, batch[i], grid[sample], self.on_host(spectra[i])[sample]) for i in {0, len(batch) - 1}]
        return float(np.max(errors))

    def peer(self, search: _Search, workload: Workload, baseline: Baseline) -> _Figure | None:
        if not (self.baseline and search.has_baseline):
            return None
        batch = self.batch(workload).first(_DIRECT_BASELINE_CURVES if baseline.direct else _FFT_BASELINE_CURVES)
        whole = Frequencies.of(workload.grid(search.function))
        limit = _BASELINE_PAIRS["gpu" if self.processor.on_gpu else "cpu"]
        step = math.ceil(len(batch.t) * len(whole) / limit) if baseline.direct else 1
        grid = whole[step // 2 :: step]
        try:
            seconds, spectra = baseline.measure(self.processor, batch, grid, self.repeats)
        except ImportError as error:
            return _Figure(f"{baseline.name} is absent: {error}")
        if baseline.options:
            search, grid = replace(search, options=baseline.options), replace(grid, limits={})
        name = baseline.name + (f", scaled from 1/{step} of the grid" if step > 1 else "")
        return _Figure(
            name, seconds / len(batch) * len(whole) / len(grid), self.spectrum_error(search, batch, grid, spectra)
        )

    def own_baseline(self, search: _Search, workload: Workload, share: int = 1) -> _Figure | None:
        if not self.baseline:
            return None
        figure = self.resident(search, workload, share)
        return replace(figure, name=f"headrace, {figure.name}, {self.place}")

    def row(self, ours: _Figure, other: _Figure | None, place: str, note: str = "") -> Measurement:
        assert ours.seconds is not None and ours.error is not None
        operation = f"{ours.name}, {place}"
        row = Measurement("", operation, self.processor.hardware, ours.seconds, ours.error, "largest", per="curve")
        row = with_floor(replace(row, note=note), ours.floor)
        if other is None:
            return row
        return replace(row, baseline=other.name, baseline_seconds=other.seconds, baseline_error=other.error)


def _table(name: str, workloads: tuple[str, ...], trial: _Trial) -> Iterator[Measurement]:
    search = _SEARCHES[name]
    for workload in map(_WORKLOADS.__getitem__, workloads):
        ours = trial.resident(search, workload)
        other = trial.peer(search, workload, baselines.in_arrays(trial.processor, search.function))
        yield trial.row(ours, other, trial.place)


def _spectrum(trial: _Trial) -> Iterator[Measurement]:
    search = _SEARCHES["ls"]
    for workload in map(_WORKLOADS.__getitem__, search.workloads):
        batch, grid = trial.batch(workload), Frequencies.of(workload.grid(search.function))
        call = functools.partial(trial.call(search, workload), batch.curves(trial.processor.put))
        seconds, result = trial.processor.time(call, trial.repeats)
        error = trial.spectrum_error(search, batch, grid, result.power)
        ours = _Figure(f"{search.label}, {workload.name}, {len(batch):,} spectra", seconds / len(batch), error)
        ours = replace(ours, floor=search_floor(trial.ceilings, search.label, len(batch.t) / len(batch), len(grid)))
        yield trial.row(ours, trial.own_baseline(search, workload), trial.place)


def _host(trial: _Trial) -> Iterator[Measurement]:
    survey = _WORKLOADS["survey"]
    for search in map(_SEARCHES.__getitem__, _FAMILIES):
        batch = trial.batch(survey, 4 if search.function == "bls" else 1)
        ours = trial.peaks(search, survey, batch, host=True)
        yield trial.row(ours, trial.own_baseline(search, survey), "host to host")


def _latency(trial: _Trial) -> Iterator[Measurement]:
    survey = _WORKLOADS["survey"]
    typical = replace(survey, points=(390, 390))
    for search in map(_SEARCHES.__getitem__, _FAMILIES):
        ours = trial.peaks(search, typical, typical.draw(1), host=True)
        yield trial.row(ours, trial.own_baseline(search, survey), "host to host")


def _stream(trial: _Trial) -> Iterator[Measurement]:
    search, small = _SEARCHES["ls"], _WORKLOADS["small"]
    batches = [small.draw(len(trial.batch(small)), seed) for seed in range(_DISTINCT_BATCHES)]
    call = trial.call(search, small)

    def drain(count: int) -> tuple[Any, int]:
        source = (batch.curves() for batch in itertools.islice(itertools.cycle(batches), count))
        with hr.memory_usage() as usage:
            for top in call(source, peaks=_PEAKS):
                _ = top.period, top.value
        return top, usage.peak

    _, early_peak = drain(math.ceil(_STREAMED_BATCHES / 10))
    seconds, (top, peak) = trial.processor.time(lambda: drain(_STREAMED_BATCHES), trial.repeats)
    last = batches[(_STREAMED_BATCHES - 1) % len(batches)]
    count, error = _STREAMED_BATCHES * len(last), trial.peak_error(search, small, last, top)
    ours = _Figure(f"{search.label}, {small.name}, {count:,} curves", seconds / count, error)
    held = f"peak {peak / 1e6:.1f} MB ({early_peak / 1e6:.1f} MB for a tenth of them)"
    yield trial.row(ours, trial.own_baseline(search, small), "streamed from the host", held)


def _neighbors(trial: _Trial) -> Iterator[Measurement]:
    for search in map(_SEARCHES.__getitem__, _FAMILIES):
        for name, share in ("survey", _NEIGHBOR_SHARE), ("tess", 1):
            usual = _WORKLOADS[name]
            near = replace(
                usual,
                name=f"near {name}",
                curves=max(1, usual.curves // share - 1),
                points=(usual.points[0] - 1, usual.points[1] - 3),
                days=0.995 * usual.days,
                steps_per_cycle_per_day=usual.steps_per_cycle_per_day + 1,
                frequencies=usual.frequencies + 1,
            )
            yield trial.row(trial.resident(search, near), trial.own_baseline(search, usual, share), trial.place)


def _one_thread(name: str, workloads: tuple[str, ...], trial: _Trial) -> Iterator[Measurement]:
    search = _SEARCHES[name]
    for workload in map(_WORKLOADS.__getitem__, workloads):
        ours = trial.peaks(search, workload, trial.batch(workload), threads=1)
        yield trial.row(ours, trial.peer(search, workload, baselines.PACKAGES[search.function]), "1 thread")


_Case = Callable[[_Trial], Iterator[Measurement]]
_GPU_CASES: dict[str, _Case] = {
    **{name: functools.partial(_table, name, search.workloads) for name, search in _SEARCHES.items()},
    "spectrum": _spectrum,
    "host": _host,
    "latency": _latency,
    "stream": _stream,
    "neighbors": _neighbors,
}
_SINGLE_ROWS: dict[str, _Case] = {
    f"{name}-{workload}": functools.partial(_table, name, (workload,))
    for name in _FAMILIES
    for workload in _SEARCHES[name].workloads
}
_CPU_CASES: dict[str, _Case] = {
    f"cpu-{name}": functools.partial(_one_thread, name, ("survey", "tess")) for name in _FAMILIES
}
CASES = Cases("period", _Trial, _GPU_CASES | _SINGLE_ROWS, _CPU_CASES, list(_GPU_CASES))


def run(
    shapes: list[str] | None = None,
    *,
    device: str = "auto",
    memory: str | None = None,
    repeats: int = 5,
    baseline: bool = True,
) -> Iterator[Measurement]:
    """Time the five best peaks of every curve in a batch, in single precision, yielding each measurement.

    Times are for one curve. The error is the largest against a float64 oracle, over the peaks of the first and the last
    curve and a sample of their frequencies: in the share of the variance explained, or in nats for the entropy.

    ======== ====== =========== ========= =============== ===================
    workload curves points      days      even grid       box least squares
    ======== ====== =========== ========= =============== ===================
    survey   4096   100 to 1000 2000      262,144 to 44/d 329,415 frequencies
    tess     256    18,000      27.4      49,152 to 359/d 3,636
    kepler   16     65,000      1460      180,000 to 25/d 240,474
    small    10,000 20 to 100   200       4096 to 7/d
    ======== ====== =========== ========= =============== ===================

    Parameters
    ----------
    shapes : list of str, optional
        The cases to run. By default the last four on a CPU, and all the others on a GPU. A CPU takes a thousandth of
        each batch. A baseline takes the first few curves, gives whole spectra, and unless it is an FFT is timed on an
        even share of the grid and scaled.

        - ``ls``, ``ce``, ``pdm``, ``bls``: Lomb-Scargle, conditional entropy, phase dispersion with ten steps and box
          least squares, on data that is on the device, against the same search in torch or CuPy. A name such as
          ``ls-survey`` or ``bls-kepler`` runs one workload.
        - ``weighted-ce``, ``tophat-pdm``, ``gauss-pdm``, ``linterp-pdm``: the slower kinds, on part of the survey.
        - ``spectrum``: whole Lomb-Scargle spectra left on the device, against our own time for peaks.
        - ``host``: the survey from host arrays to host arrays, against our own time on the device.
        - ``latency``: one survey curve of 390 points from host to host, against our own time in a batch.
        - ``stream``: a million small curves from an iterator, with the peak of the working memory.
        - ``neighbors``: batches, curves and grids of slightly other sizes, against our own time on the usual ones.
        - ``cpu-ls``, ``cpu-ce``, ``cpu-pdm``, ``cpu-bls``: one thread, against nifty-ls in float64, periodfind's CPU
          backend (twice) and astropy, which tries durations of 1 to 4 hours with ``oversample=2``. A package that is
          absent is named in the row. ``periodfind_cpu`` has a wheel only for Python 3.9: install it and NumPy there,
          and name that interpreter in ``HEADRACE_PERIODFIND_PYTHON``.
    device : str
        "auto" is the GPU if there is one; several have commas between them. GPU cases need torch or CuPy.
    memory : str, optional
        The budget of our calls.
    repeats : int
        Each time is the median of this many calls, after a warm-up.
    baseline : bool
        Whether to time the baselines too.

    Examples
    --------
    >>> from headrace.bench import period
    >>> for row in period.run(["ls-survey"], device="cpu", repeats=1, baseline=False):
    ...     print(row.operation, row.error < 1e-4)
    LS, survey, 4 curves, host data True
    """
    return CASES.run(shapes, device, memory, repeats, baseline)

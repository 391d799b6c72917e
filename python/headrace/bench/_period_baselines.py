"""What a user could run in place of the period searches: array code on a GPU, and other packages on a CPU."""

import importlib
import json
import math
import os
import subprocess
import sys
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, TypeAlias

import numpy as np

from headrace._processor import Array, Processor
from headrace.bench import _period_oracle as oracle
from headrace.bench._period_data import Batch
from headrace.bench._period_oracle import Vector

Spectra: TypeAlias = Callable[[], Sequence[Array]]
Timed: TypeAlias = tuple[float, Sequence[Array]]

_BINS, _MAG_BINS = 10, 5
_BLOCK_PAIRS = 2**25  # Of a point and a frequency: enough to hide the launches.
_BLOCK_FREQUENCIES = 2**15
_SPREAD_CELLS = 6  # On each side of a point, which leaves an error of 1e-6.
_DURATIONS, _OVERSAMPLE = np.array([1, 2, 3, 4]) / 24, 2

# The only wheel of periodfind_cpu is for Python 3.9, so it is timed in an interpreter that this variable names.
PERIODFIND_PYTHON = "HEADRACE_PERIODFIND_PYTHON"
_PERIODFIND_SCRIPT = """
import json, statistics, sys, timeit
import numpy, periodfind_cpu

function, columns, periods, options, repeats = json.load(sys.stdin)
columns = [[numpy.float32(values) for values in column] for column in columns]
search, arguments = getattr(periodfind_cpu, function), (*columns, numpy.float32(periods), numpy.float32([0]), *options)
spectra = search(*arguments)[..., 0]
seconds = statistics.median(timeit.repeat(lambda: search(*arguments), repeat=repeats, number=1))
json.dump([seconds, spectra.tolist()], sys.stdout)
"""


@dataclass(frozen=True)
class Frequencies:
    """A grid written out, with the limits of the boxes' widths where it has them."""

    frequency: Vector
    limits: dict[str, Vector]

    @classmethod
    def of(cls, grid: Any) -> "Frequencies":
        """Expand a `Grid` or the result of `transit_grid`."""
        if hasattr(grid, "qmin"):
            return cls(grid.frequency, {"qmin": grid.qmin, "qmax": grid.qmax})
        return cls(np.asarray(grid), {})

    def __len__(self) -> int:
        return len(self.frequency)

    def __getitem__(self, index: Any) -> "Frequencies":
        return Frequencies(self.frequency[index], {name: q[index] for name, q in self.limits.items()})


@dataclass(frozen=True)
class Baseline:
    """Another way to the spectra of a batch.

    `measure` takes the number of repeats last, and raises ImportError if its package is absent. The cost of a `direct`
    one is in proportion to the frequencies. `options` tell the oracle what it computes, if that is not what we do.
    """

    name: str
    measure: Callable[[Processor, Batch, Frequencies, int], Timed]
    direct: bool = True
    options: dict[str, Any] = field(default_factory=dict)


def _timed(
    prepare: Callable[[Processor, Batch, Frequencies], Spectra],
) -> Callable[[Processor, Batch, Frequencies, int], Timed]:
    """Time the call that `prepare` returns, and so leave out uploads and whatever else it does first."""
    return lambda processor, batch, grid, repeats: processor.time(prepare(processor, batch, grid), repeats)


def _standardized(curve: oracle.Curve) -> tuple[Vector, Vector, Vector]:
    """Times from the first point, weights, and their products with values of mean 0 and variance 1."""
    t, y, dy = curve
    data = oracle.centered(y, dy)
    return t - t.min(), data.w, data.w * data.d / math.sqrt(data.variance)


def _integers(processor: Processor, x: Array) -> Array:
    return processor.xp.asarray(x, dtype=processor.xp.int64)


def _sums(processor: Processor, index: Array, weights: Array, size: int) -> Array:
    return processor.xp.bincount(index.ravel(), processor.xp.broadcast_to(weights, index.shape).ravel(), minlength=size)


@_timed
def _gridded_lomb_scargle(processor: Processor, batch: Batch, grid: Frequencies) -> Spectra:
    """Greengard and Lee's Gaussian gridding, with one batched FFT for each of the three sums."""
    xp, f = processor.xp, grid.frequency
    columns = zip(*map(_standardized, batch), strict=True)
    tau, w, wd = (processor.put(np.concatenate(column)) for column in columns)
    cells, middle, sharpness = 1 << (2 * len(f) - 1).bit_length(), len(f) // 2, 0.75 * np.pi / _SPREAD_CELLS
    row = processor.put(cells * np.repeat(np.arange(len(batch)), np.diff(batch.offsets))[:, None])
    reach, modes = processor.put(np.arange(1 - _SPREAD_CELLS, 1 + _SPREAD_CELLS)), np.arange(len(f)) - middle
    gain = np.exp((np.pi * modes / cells) ** 2 / sharpness) * math.sqrt(sharpness / np.pi)
    places, gains = processor.put(-modes % cells), processor.put(gain.astype(np.float32))
    step, center = float(f[-1] - f[0]) / (len(f) - 1), float(f[middle])

    def transform(strength: Array, times: Array) -> Array:
        x = (step * times % 1 * cells)[:, None]
        near = _integers(processor, x) + reach
        spread = (strength * xp.exp(2j * np.pi * center * times))[:, None] * xp.exp(-sharpness * (near - x) ** 2)
        real, imag = (_sums(processor, row + near % cells, a, len(batch) * cells) for a in (spread.real, spread.imag))
        gridded = xp.asarray(real + 1j * imag, dtype=xp.complex64).reshape(-1, cells)
        return xp.fft.fft(gridded)[:, places] * gains

    def spectra() -> Any:
        v, m, z = transform(wd, tau), transform(w, tau), transform(w, 2 * tau)
        trace, skew = 1 - abs(m) ** 2, z - m * m
        return 2 * (trace * abs(v) ** 2 - (skew.conj() * v * v).real) / (trace**2 - abs(skew) ** 2)

    return spectra


def _by_blocks(processor: Processor, points: list[list[Array]], count: int, statistic: Callable[..., Array]) -> Spectra:
    """Call `statistic` with a slice of the `count` frequencies and the arrays of one curve."""

    def spectrum(arrays: list[Array]) -> Array:
        step = min(_BLOCK_FREQUENCIES, max(1, _BLOCK_PAIRS // len(arrays[0])))
        return processor.xp.hstack([statistic(slice(k, k + step), *arrays) for k in range(0, count, step)])

    return lambda: [spectrum(arrays) for arrays in points]


def _resident(processor: Processor, batch: Batch) -> list[list[Array]]:
    return [[processor.put(a) for a in _standardized(curve)] for curve in batch]


def _cells(processor: Processor, f: Array, tau: Array, bins: Array, width: int) -> Array:
    """The place of each point in a table with a row of `width` for each frequency."""
    rows = _integers(processor, processor.xp.ones_like(f)).cumsum(0) - 1
    return _integers(processor, f[:, None] * tau % 1 * bins) + width * rows[:, None]


@_timed
def _histogram_entropy(processor: Processor, batch: Batch, grid: Frequencies) -> Spectra:
    xp, f = processor.xp, processor.put(grid.frequency)
    points = [
        [processor.put(t - t.min()), processor.put(oracle.bins_of((y - y.min()) / np.ptp(y), _MAG_BINS))]
        for t, y, _ in batch
    ]

    def entropy(block: slice, tau: Array, magnitude: Array) -> Array:
        index = _cells(processor, f[block], tau, _BINS, _BINS) * _MAG_BINS + magnitude
        n = xp.bincount(index.ravel(), minlength=len(index) * _BINS * _MAG_BINS).reshape(-1, _BINS, _MAG_BINS)
        n = processor.widen(n) + 1e-30
        return (n * xp.log(n.sum(2)[..., None] / (_MAG_BINS * n))).sum((1, 2)) / len(tau)

    return _by_blocks(processor, points, len(f), entropy)


@_timed
def _histogram_pdm(processor: Processor, batch: Batch, grid: Frequencies) -> Spectra:
    f = processor.put(grid.frequency)

    def power(block: slice, tau: Array, w: Array, wd: Array) -> Array:
        index = _cells(processor, f[block], tau, _BINS, _BINS)
        r, s = (_sums(processor, index, a, len(index) * _BINS).reshape(-1, _BINS) for a in (w, wd))
        return (s * s / (r + 1e-30)).sum(1)

    return _by_blocks(processor, _resident(processor, batch), len(f), power)


@_timed
def _histogram_bls(processor: Processor, batch: Batch, grid: Frequencies) -> Spectra:
    """The cells of a block's frequencies are padded to the longest row, so that it takes one set of launches."""
    xp, f = processor.xp, processor.put(grid.frequency)
    bins, parts = (np.floor(1 / grid.limits[name] + 1e-9).astype(np.int64)[:, None] for name in ("qmin", "qmax"))
    cells, widest = processor.put(2 * bins), processor.put(bins // parts)
    widths = list(oracle.rungs(1, int((bins // parts).max()), 0.3))
    integers = processor.put(np.arange(max(len(f), 2 * int(bins.max()))))

    def power(block: slice, tau: Array, w: Array, wd: Array) -> Array:
        n, longest = cells[block], 2 * int(bins[block].max())
        index, rows, columns = (
            _cells(processor, f[block], tau, n, longest),
            integers[: len(n), None],
            integers[:longest],
        )
        r, s = (_sums(processor, index, a, len(n) * longest).reshape(-1, longest).cumsum(1) for a in (w, wd))
        best = xp.zeros_like(r)
        for m in widths:
            end = (rows, (columns + 2 * m) % n)
            inside = (r[end] - r) % 1
            counts = (columns < n) & (m <= widest[block]) & (inside > 1e-9) & (inside < 1 - 1e-9)
            best = xp.maximum(best, counts * (s[end] - s) ** 2 / (inside * (1 - inside) + 1e-30))
        return xp.amax(best, 1)

    return _by_blocks(processor, _resident(processor, batch), len(f), power)


@_timed
def _nifty(_: Processor, batch: Batch, grid: Frequencies) -> Spectra:
    search, f = importlib.import_module("nifty_ls").lombscargle, grid.frequency
    options = {"fmin": f[0], "fmax": f[-1], "Nf": len(f), "backend": "finufft", "nthreads": 1}
    curves = [(t - t.min(), y, dy) for t, y, dy in batch]
    return lambda: [search(*curve, **options).power for curve in curves]


def _periodfind(
    function: str, columns: list[list[Vector]], grid: Frequencies, options: list[int], repeats: int
) -> Timed:
    request = json.dumps([function, columns, 1 / grid.frequency, options, repeats], default=np.ndarray.tolist)
    command = [os.environ.get(PERIODFIND_PYTHON) or sys.executable, "-I", "-c", _PERIODFIND_SCRIPT]
    environment = os.environ | {"RAYON_NUM_THREADS": "1"}
    try:
        done = subprocess.run(command, input=request, env=environment, capture_output=True, text=True, check=True)
    except (OSError, subprocess.CalledProcessError) as error:
        raise ImportError(f"set {PERIODFIND_PYTHON} to a Python that has periodfind_cpu") from error
    seconds, spectra = json.loads(done.stdout)
    return seconds, list(np.array(spectra))


def _periodfind_entropy(_: Processor, batch: Batch, grid: Frequencies, repeats: int) -> Timed:
    times, unit = [t - t.min() for t, _, _ in batch], [(y - y.min()) / np.ptp(y) * (1 - 1e-7) for _, y, _ in batch]
    return _periodfind("calc_ce_batched", [times, unit], grid, [_BINS, _MAG_BINS, 1, 1], repeats)


def _periodfind_pdm(_: Processor, batch: Batch, grid: Frequencies, repeats: int) -> Timed:
    """Its statistic is half the drop in chi^2, so the values are scaled to a chi^2 of 2."""
    times, weights, products = zip(*map(_standardized, batch), strict=True)
    values = [math.sqrt(2) * wd / w for w, wd in zip(weights, products, strict=True)]
    return _periodfind("calc_fpw_batched", [list(times), values, [w**-0.5 for w in weights]], grid, [_BINS], repeats)


@_timed
def _astropy_bls(_: Processor, batch: Batch, grid: Frequencies) -> Spectra:
    model, period = importlib.import_module("astropy.timeseries").BoxLeastSquares, 1 / grid.frequency
    return lambda: [model(*curve).power(period, _DURATIONS, oversample=_OVERSAMPLE).power for curve in batch]


_IN_ARRAYS = {
    "lomb_scargle": Baseline("gridding and FFT", _gridded_lomb_scargle, direct=False),
    "conditional_entropy": Baseline("histograms", _histogram_entropy),
    "pdm": Baseline("histograms", _histogram_pdm),
    "bls": Baseline("histograms", _histogram_bls),
}

_ASTROPY_BOXES = {"search": "duration", "duration": _DURATIONS, "oversample": _OVERSAMPLE}
PACKAGES = {
    "lomb_scargle": Baseline("nifty-ls", _nifty, direct=False),
    "conditional_entropy": Baseline("periodfind", _periodfind_entropy, options={"statistic": "discrete"}),
    "pdm": Baseline("periodfind FPW", _periodfind_pdm),
    "bls": Baseline("astropy", _astropy_bls, options=_ASTROPY_BOXES | {"objective": "likelihood", "sign": "dip"}),
}


def in_arrays(processor: Processor, search: str) -> Baseline:
    """A search written in the array library that holds the data."""
    return replace(_IN_ARRAYS[search], name=f"{processor.library} {_IN_ARRAYS[search].name}")

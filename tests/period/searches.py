"""Light curves made to test a search, the tolerances that it promises, and a plain way to pick peaks."""

import functools
import warnings

import numpy as np
import pytest

import headrace as hr
from headrace.bench import _period_oracle as oracle

LS, CE, PDM, BLS = SEARCHES = ("lomb_scargle", "conditional_entropy", "pdm", "bls")
DTYPES = {"single": np.float32, "double": np.float64}
PEAK_FIELDS = ("frequency", "period", "value", "index", "significance")
SOLUTION_FIELDS = ("q", "phi0", "depth", "depth_err", "duration", "transit_time")
JD = 2_458_000.5

# A search for each family of hot loops.
VARIANTS = {
    "ls-nufft": (LS, {"method": "nufft"}),
    "ls-direct": (LS, {"method": "direct"}),
    "ls-harmonics": (LS, {"nterms": 2}),
    "ce": (CE, {}),
    "ce-weighted": (CE, {"weighted": True}),
    "pdm-step": (PDM, {"kind": "binned_step"}),
    "pdm-linterp": (PDM, {}),
    "pdm-tophat": (PDM, {"kind": "binless_tophat"}),
    "pdm-gauss": (PDM, {"kind": "binless_gauss"}),
    "bls": (BLS, {"qmin": 0.04}),
}

each_search = pytest.mark.parametrize("search", SEARCHES)
each_precision = pytest.mark.parametrize("precision", DTYPES)
each_variant = pytest.mark.parametrize(("search", "options"), VARIANTS.values(), ids=VARIANTS)


def each_case(cases):
    return pytest.mark.parametrize("case", list(cases), ids=str)


def run(search, /, *data, **options):
    return getattr(hr.period, search)(*data, **options)


def even_grid(count, first=0.047, step=0.0023):
    """Every f0 + k df is exact, so a search and the oracle mean the same frequency however many cycles pass."""
    return hr.period.Grid(round(first * 2**38) / 2**38, round(step * 2**38) / 2**38, count)


def uneven_grid(count, low=0.05, high=5.0):
    return np.random.default_rng(count).uniform(low, high, count)


def star(n=120, seed=0, *, days=100.0, frequency=0.731, amplitude=0.3):
    """A noisy sawtooth."""
    rng = np.random.default_rng([seed, n])
    t, dy = np.sort(rng.uniform(0, days, n)), rng.uniform(0.02, 0.06, n)
    return JD + t, rng.normal(15 + amplitude * (t * frequency % 1), dy), dy


def planet(n=1500, *, period=2.5037, duration=0.2, first_transit=0.9, days=27.0):
    """Transits 1% deep."""
    rng = np.random.default_rng(n)
    t, dy = np.sort(np.append(0, rng.uniform(0, days, n - 1))), rng.uniform(0.001, 0.002, n)
    return JD + t, rng.normal(1 - 0.01 * ((t - first_transit + duration / 2) % period < duration), dy), dy


def stars(*lengths):
    return [star(n, seed, days=100 - 7 * (seed % 5), frequency=0.3 + 0.11 * seed) for seed, n in enumerate(lengths)]


def concatenated(curves, **options):
    offsets = np.cumsum([0, *(len(t) for t, _, _ in curves)])
    return hr.period.Curves(*map(np.concatenate, zip(*curves, strict=True)), offsets, **options)


def tolerance(search, precision, p):
    if precision == "double":
        return 1e-9 * np.maximum(1, np.abs(p))
    return {CE: 1e-5 * np.maximum(1, np.abs(p)), BLS: 1e-6 + 1e-4 * p}.get(search, np.full(np.shape(p), 1e-4))


def as_power(curve, frequency, values, options):
    """Undoes a normalization, an objective or a statistic: the tolerances are on the share of variance explained."""
    z, n, chi2 = np.asarray(values, float), len(curve[0]), oracle.centered(*curve[1:]).chi2
    match options.get("normalization") or options.get("objective") or options.get("statistic"):
        case "model":
            return z / (1 + z)
        case "log":
            return -np.expm1(-z)
        case "psd" | "likelihood":
            return 2 * z / chi2
        case "snr":
            return z * np.abs(z) / chi2
        case "delta_chi2":
            return z / chi2
        case "theta" | "aov" as statistic:
            phases = oracle.phases(curve[0], frequency, options.get("fdot", 0), options.get("t_ref"))
            filled = np.array([len(set(oracle.bins_of(phase, options.get("nbins", 10)))) for phase in phases])
            with np.errstate(all="ignore"):
                p = 1 - z * (n - filled) / (n - 1)
                if statistic == "aov":
                    p = z * (filled - 1) / (z * (filled - 1) + n - filled)
            return np.where((filled > 1) & (filled < n), p, z)
    return z


def misses(found, expected, allowed, label=""):
    """A line about the worst value, if any is out of tolerance."""
    excess = np.nan_to_num(np.abs(found - expected) / allowed, nan=np.inf)
    if (excess <= 1).all():
        return []
    k = excess.argmax()
    return [f"{label}: {(excess > 1).sum()} of {excess.size} miss; [{k}] is {found[k]:.12g} for {expected[k]:.12g}"]


def spectrum_faults(search, /, curve, frequency, values, precision="single", **options):
    """For a curve that was not made for its grid, and happens to keep clear of the edges."""
    found, expected = (
        as_power(curve, frequency, z, options) for z in (values, oracle.SEARCHES[search](curve, frequency, **options))
    )
    return misses(found, expected, tolerance(search, precision, expected), precision)


def assert_same_bits(result, expected, curves=...):
    """`curves` selects from the batch that `result` is for."""
    names = PEAK_FIELDS if hasattr(expected, "value") else ("power", "best_frequency")
    solved = [name for name in SOLUTION_FIELDS if getattr(expected, name, None) is not None]
    for name in (*names, *solved, "t_ref", "status"):
        np.testing.assert_array_equal(np.asarray(getattr(result, name))[curves], getattr(expected, name), name)


def picked(frequency, score, peaks, separation=0.0, mask=None):
    """The indices of the best peaks, padded with -1, and their significance."""
    score = np.asarray(score, float)
    unmasked = ~np.isnan(score) if mask is None else ~np.isnan(score) & ~mask
    order = np.argsort(frequency, kind="stable")
    padded = np.pad(np.where(unmasked, score, -np.inf)[order], 1, constant_values=-np.inf)
    candidates, taken = order[(padded[1:-1] > padded[:-2]) & (padded[1:-1] >= padded[2:])], []
    for k in candidates[np.argsort(-score[candidates], kind="stable")]:
        if len(taken) == peaks:
            break
        if (np.abs(frequency[k] - frequency[taken]) > separation).all():
            taken.append(k)
    significance = np.full(peaks, np.nan)
    if taken:
        significance[: len(taken)] = (score[taken] - score[unmasked].mean()) / score[unmasked].std()
    return np.array(taken + [-1] * (peaks - len(taken))), significance


def _distance(phase, edges):
    """To the nearest of these sorted phases."""
    around = np.concatenate([edges[-1:] - 1, edges, edges[:1] + 1])
    above = np.searchsorted(around, phase, side="right").clip(max=len(around) - 1)
    return np.minimum(around[above] - phase, phase - around[above - 1])


class Case:
    """A search of a curve that is made for it, and the oracle's answer at a sample of the frequencies.

    The curve has a signal at some of those, so that even a long one gives values far above the tolerance. None of its
    points is within the phase error of an edge there, so no value needs to be excused.

    `times` may be "sorted", "shuffled", "repeated" or "even", and `errors` "mild", "none", "dominant" (one point has a
    million times the weight), "wide" (weights span 1e8) or "ignored" (some are 1e30). `levels` ties the values.
    """

    SEAMS = (0, 31, 32, 1023, 1024, 2047, 2048, 32_767, 32_768, 65_535, 65_536)
    SIGNALS = 6

    def __init__(
        self, search, /, n=150, grid=None, *, days=100, times="sorted", errors="mild", levels=None, probes=24, **options
    ):
        self.search, self.n, self.days, self.times, self.errors, self.levels = search, n, days, times, errors, levels
        self.grid, self.options = even_grid(70) if grid is None else grid, options
        self.frequency = np.asarray(self.grid)
        count = len(self.frequency)
        wanted = [
            count - 1,
            *(k for k in self.SEAMS if k < count),
            *np.random.default_rng(1).permutation(count)[:probes],
        ]
        self.sample = np.sort(list(dict.fromkeys(wanted))[:probes])

    def __str__(self):
        form = "F" if isinstance(self.grid, hr.period.Grid) else "array"
        grid = f"{form}{len(self.frequency)}to{self.frequency[-1]:.3g}"
        words = [word for word in (self.times, self.errors, self.levels) if word not in ("sorted", "mild", None)]
        options = [name if np.ndim(value) else f"{name}={value}" for name, value in self.options.items()]
        return "-".join(map(str, [self.search, f"N{self.n}", grid, *words, *options]))

    @functools.cached_property
    def definition(self):
        """The options as the oracle takes them at the sampled frequencies."""
        return {
            name: value[self.sample] if name in ("qmin", "qmax") and np.ndim(value) else value
            for name, value in self.options.items()
            if name not in ("method", "solutions")
        }

    def _phases(self, t):
        t_ref = self.options.get("t_ref", JD)
        return oracle.phases(t, self.frequency[self.sample], self.options.get("fdot", 0), t_ref)

    @functools.cached_property
    def _edges(self):
        if self.search != BLS:
            bins = self.options.get("nbins", self.options.get("phase_bins", 10))
            return [np.arange(bins) / bins] * len(self.sample)
        family = {k: v for k, v in self.definition.items() if k not in ("objective", "sign", "fdot", "t_ref")}
        limits = np.broadcast_arrays(self.frequency[self.sample], family.pop("qmin", 0.01), family.pop("qmax", 0.5))
        return [
            np.unique(oracle.box_edges(None, f, qmin=low, qmax=high, **family) % 1)
            for f, low, high in zip(*limits, strict=True)
        ]

    def _in_doubt(self, t):
        """The points that may rightly fall on either side of an edge."""
        doubt, kind = np.zeros(len(t), bool), self.options.get("kind") or self.options.get("search")
        if kind == "binless_tophat":
            dphi = self.options.get("dphi", 0.05)
            for phase in self._phases(t):
                doubt |= _distance(phase, np.sort(np.append(phase - dphi, phase + dphi) % 1)) <= 2 * oracle.PHASE_ERROR
        elif self.search != LS and kind not in ("binless_gauss", "exact"):
            for phase, edges in zip(self._phases(t), self._edges, strict=True):
                doubt |= _distance(phase, edges) <= oracle.PHASE_ERROR
        return doubt & (t != self.options.get("t_ref", JD))

    def _draw_times(self, rng):
        if self.times == "even":
            t = JD + np.arange(self.n) * (self.days / self.n)
            assert not self._in_doubt(t).any()
            return t
        t = JD + np.append(
            0, rng.uniform(0, self.days, min(self.n // 3, 200) if self.times == "repeated" else self.n - 1)
        )
        while (doubt := self._in_doubt(t)).any():
            t[doubt] = JD + rng.uniform(0, self.days, doubt.sum())
        return np.sort(t) if self.times == "sorted" else rng.permutation(np.resize(t, self.n))

    @functools.cached_property
    def curve(self):
        rng = np.random.default_rng([self.n, len(self.frequency)])
        t, dy = self._draw_times(rng), rng.uniform(0.5, 1.5, self.n)
        signals = list(self._phases(t))[:: -max(1, len(self.sample) // self.SIGNALS)]
        y = rng.normal(15 + 2 * sum(((phase + rng.random()) % 1) ** 3 for phase in signals), 0.4 * dy)
        if self.levels:
            y = np.digitize(y, np.quantile(y, np.arange(1, self.levels) / self.levels)) ** 1.1
        if self.errors == "dominant":
            dy[self.n // 2] = 1e-3
        elif self.errors == "wide":
            dy = 10 ** rng.uniform(-2, 2, self.n)
        elif self.errors == "ignored":
            dy[::4] = 1e30
        return t, y, None if self.errors == "none" else dy

    def as_power(self, values):
        return as_power(self.curve, self.frequency[self.sample], values, self.options)

    @functools.cached_property
    def expected(self):
        """The values, and what float64 sums cannot help losing where Lomb-Scargle's equations are nearly singular."""
        arguments = self.curve, self.frequency[self.sample]
        if self.search != LS:
            return self.as_power(oracle.SEARCHES[self.search](*arguments, **self.definition)), 0
        values, eigenvalues = oracle.harmonic_fits(*arguments, **self.definition)
        assert (np.abs(eigenvalues / oracle.LEAST_EIGENVALUE - 1) > 0.01).all()
        return self.as_power(values), 1e-14 / np.where(eigenvalues > oracle.LEAST_EIGENVALUE, eigenvalues, 1).min(1)

    def run(self, **options):
        with warnings.catch_warnings():
            warnings.simplefilter("ignore", UserWarning)  # Many of the grids are too coarse for a real search.
            return run(self.search, *self.curve, frequency=self.grid, **self.options, **options)

    def faults(self, precisions=DTYPES, **options):
        (expected, rounding), faults = self.expected, []
        for precision in precisions:
            power = self.run(precision=precision, **options).power
            assert (power.shape, power.dtype) == (self.frequency.shape, DTYPES[precision])
            assert not np.isnan(power).any()
            allowed = np.maximum(tolerance(self.search, precision, expected), 1e-9 + rounding)
            faults += misses(self.as_power(power[self.sample]), expected, allowed, precision)
        return faults

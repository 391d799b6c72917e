"""The period searches as they are defined, one frequency at a time, in float64 or better.

Every search takes a curve, an array of frequencies and the options of its namesake in `headrace.period`.
"""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import ArrayLike, NDArray

Vector: TypeAlias = NDArray[np.float64]
Curve: TypeAlias = tuple[Vector, Vector, Vector | None]

#: In single precision a point within this many cycles of an edge may fall on either side.
PHASE_ERROR = 2.0**-22
#: Lomb-Scargle leaves out the directions of its normal equations that are weaker than this.
LEAST_EIGENVALUE = 1e-12

_erf = np.vectorize(math.erf, otypes=[float])


@dataclass(frozen=True)
class Centered:
    """Weights that sum to 1, values less their weighted mean, the variance of these, and the sum of 1 / dy^2."""

    w: Vector
    d: Vector
    variance: float
    total_weight: float

    @property
    def chi2(self) -> float:
        """The misfit of a constant."""
        return self.total_weight * self.variance


def centered(y: Vector, dy: Vector | None, *, subtract_mean: bool = True) -> Centered:
    """The second subtraction removes what rounding left of a large mean."""
    weights = np.ones(len(y)) if dy is None else np.asarray(dy, float) ** -2
    w, d = weights / weights.sum(), np.asarray(y, float)
    if subtract_mean:
        d = d - w @ d
        d = d - w @ d
    return Centered(w, d, float(w @ d**2), float(weights.sum()))


def phases(t: Vector, frequency: ArrayLike, fdot: float = 0.0, t_ref: float | None = None) -> Iterator[Vector]:
    """Yield the phases at each frequency. The product has 64 bits, so 2^28 cycles leave 36 for the fraction."""
    tau = (t - (t.min() if t_ref is None else t_ref)).astype(np.longdouble)
    chirp = fdot * tau * tau / 2
    for f in np.asarray(frequency, float):
        cycles = f * tau + chirp
        phase = (cycles - np.rint(cycles)).astype(float)
        yield np.minimum(phase + (phase < 0), np.nextafter(1, 0))


def bins_of(phase: Vector, bins: int) -> NDArray[np.int64]:
    """The bin of each phase."""
    return np.minimum((bins * phase).astype(np.int64), bins - 1)


def near_bin_edge(phase: Vector, bins: int) -> NDArray[np.bool_]:
    """The points that single precision may put in a neighbouring bin."""
    return np.asarray(np.abs(bins * phase - np.rint(bins * phase)) <= bins * PHASE_ERROR)


def harmonics(phase: Vector, nterms: int) -> Vector:
    """A column for each of sin, cos, sin 2, cos 2 and so on."""
    return np.column_stack([wave(2 * np.pi * h * phase) for h in range(1, nterms + 1) for wave in (np.sin, np.cos)])


def harmonic_fits(
    curve: Curve,
    frequency: ArrayLike,
    *,
    nterms: int = 1,
    fit_mean: bool = True,
    center_data: bool = True,
    window: bool = False,
    amplitude_prior: ArrayLike | None = None,
    normalization: str = "standard",
    fdot: float = 0.0,
    t_ref: float | None = None,
) -> tuple[Vector, Vector]:
    """Return Lomb-Scargle's power, and a row of eigenvalues of the normal equations for each frequency.

    These are never formed: the singular vectors of the weighted design matrix lose half as many digits.
    """
    t, y, dy = curve
    if window:
        y, fit_mean, center_data = np.ones(len(t)), False, False
    data = centered(y, dy, subtract_mean=fit_mean or center_data)
    root, ridge = np.sqrt(data.w), np.zeros((0, 2 * nterms))
    if amplitude_prior is not None:
        ridge = np.diag(np.repeat(1 / np.broadcast_to(amplitude_prior, nterms), 2))
    explained, eigenvalues = [], []
    for phase in phases(t, frequency, fdot, t_ref):
        design = harmonics(phase, nterms)
        if fit_mean:
            design -= data.w @ design
        basis, singular, _ = np.linalg.svd(np.vstack([root[:, None] * design, ridge]), full_matrices=False)
        projection = (root * data.d) @ basis[: len(t), singular**2 >= LEAST_EIGENVALUE]
        explained.append(projection @ projection)
        eigenvalues.append(singular**2)
    p = np.array(explained) / data.variance
    normalized: dict[str, Callable[[], Vector]] = {
        "standard": lambda: p,
        "model": lambda: p / (1 - p),
        "log": lambda: -np.log1p(-p),
        "psd": lambda: data.chi2 * p / 2,
    }
    return normalized[normalization](), np.array(eigenvalues)


def lomb_scargle(curve: Curve, frequency: ArrayLike, **options: Any) -> Vector:
    """The power of `harmonic_fits`."""
    return harmonic_fits(curve, frequency, **options)[0]


def _counted_masses(y: Vector, bins: int, overlap: int) -> tuple[Vector, Vector]:
    own = bins_of((y - y.min()) / np.ptp(y), bins)[:, None]
    m = np.arange(bins)
    return ((own - overlap <= m) & (m <= own)).astype(float), np.minimum(1 + overlap, bins - m) / bins


def _balanced_masses(y: Vector, bins: int) -> tuple[Vector, Vector]:
    order, masses, widths = np.argsort(y, kind="stable"), np.zeros((len(y), bins)), np.zeros(bins)
    for m in range(bins):
        members = order[m * len(y) // bins : (m + 1) * len(y) // bins]
        masses[members, m], widths[m] = 1, max(np.ptp(y[members]) / np.ptp(y), 1e-6)
    return masses, widths


def _gaussian_masses(y: Vector, dy: Vector, bins: int, overlap: int, cut: float, widen: bool) -> tuple[Vector, Vector]:
    margin = cut * np.median(dy) if widen else 0.0
    extent = np.ptp(y) + 2 * margin
    u, sigma = (y[:, None] - y.min() + margin) / extent, dy[:, None] / extent
    low, high = ((np.arange(bins) / bins - u) / sigma, ((np.arange(bins) + 1 + overlap) / bins - u) / sigma)
    masses = (_erf(high / math.sqrt(2)) - _erf(low / math.sqrt(2))) / 2
    return masses * ((high >= -cut) & (low <= cut)), np.full(bins, (1 + overlap) / bins)


def conditional_entropy(
    curve: Curve,
    frequency: ArrayLike,
    *,
    phase_bins: int = 10,
    mag_bins: int = 5,
    phase_overlap: int = 0,
    mag_overlap: int = 0,
    weighted: bool = False,
    widen: bool = False,
    max_sigma: float = 3.0,
    balanced: bool = False,
    statistic: str = "density",
    fdot: float = 0.0,
    t_ref: float | None = None,
) -> Vector:
    """Fill the table of phase against magnitude, and take its entropy or its log-probability."""
    t, y, dy = curve
    if weighted:
        assert dy is not None
        masses, widths = _gaussian_masses(y, dy, mag_bins, mag_overlap, max_sigma, widen)
    else:
        masses, widths = _balanced_masses(y, mag_bins) if balanced else _counted_masses(y, mag_bins, mag_overlap)
    values = []
    for phase in phases(t, frequency, fdot, t_ref):
        own = bins_of(phase, phase_bins)
        disjoint = np.column_stack([np.bincount(own, column, phase_bins) for column in masses.T])
        table = np.sum([np.roll(disjoint, -shift, axis=0) for shift in range(phase_overlap + 1)], axis=0)
        rows, total = table.sum(1), table.sum()
        if statistic == "log_prob":
            expected = np.outer(rows, table.sum(0)) / total
            n, e = table[expected > 0], expected[expected > 0]
            values.append((np.sum(n * np.log(e) - e) - math.fsum(map(math.lgamma, n + 1))) / (1 + phase_overlap))
        else:
            p, m = np.nonzero(table)
            width = widths[m] if statistic == "density" else 1.0
            values.append(table[p, m] @ np.log(width * rows[p] / table[p, m]) / total)
    return np.array(values)


def _binned_model(phase: Vector, data: Centered, nbins: int, *, interpolate: bool) -> Vector:
    own = bins_of(phase, nbins)
    r, s = np.bincount(own, data.w, nbins), np.bincount(own, data.w * data.d, nbins)
    means: Vector = np.divide(s, r, out=np.zeros(nbins), where=r > 0)
    if not interpolate:
        return means[own]
    return np.asarray(np.interp(phase, (np.arange(nbins) + 0.5) / nbins, means, period=1))


def _binless_model(phase: Vector, data: Centered, dphi: float, *, gauss: bool) -> Vector:
    distinct, which = np.unique(phase, return_inverse=True)
    delta = np.abs(distinct[:, None] - distinct)
    delta = np.minimum(delta, 1 - delta)
    window = np.exp(-0.5 * (delta / dphi) ** 2) if gauss else (delta < dphi).astype(float)
    means: Vector = (window @ np.bincount(which, data.w * data.d)) / (window @ np.bincount(which, data.w))
    return means[which]


def pdm(
    curve: Curve,
    frequency: ArrayLike,
    *,
    kind: str = "binned_linterp",
    nbins: int = 10,
    dphi: float = 0.05,
    statistic: str | None = None,
    fdot: float = 0.0,
    t_ref: float | None = None,
) -> Vector:
    """Evaluate the model at every point, and sum the squares of what it leaves."""
    t, y, dy = curve
    data, n, values = centered(y, dy), len(t), []
    for phase in phases(t, frequency, fdot, t_ref):
        if kind.startswith("binned"):
            model = _binned_model(phase, data, nbins, interpolate=kind == "binned_linterp")
        else:
            model = _binless_model(phase, data, dphi, gauss=kind == "binless_gauss")
        p = 1 - data.w @ (data.d - model) ** 2 / data.variance
        filled = np.count_nonzero(np.bincount(bins_of(phase, nbins)))
        if statistic == "theta":
            values.append((1 - p) * (n - 1) / (n - filled) if 1 < filled < n else 1.0)
        elif statistic == "aov":
            values.append(p / (1 - p) * (n - filled) / (filled - 1) if 1 < filled < n else 0.0)
        else:
            values.append(data.chi2 * p if statistic == "delta_chi2" else p)
    return np.array(values)


def _floor(x: float) -> int:
    return math.floor(x + 1e-9)


def rungs(first: int, last: int, dlogq: float) -> Iterator[int]:
    """Yield integers that grow by the share `dlogq`, and by at least 1."""
    while first <= last:
        yield first
        first += max(1, _floor(dlogq * first))


def _regular_boxes(cells: int, width: int) -> Vector:
    return np.array([np.arange(cells), np.arange(cells) + width]) / cells


def _runs(phase: Vector, qmin: float, qmax: float) -> Vector:
    distinct = np.unique(phase)
    edges = np.sort((distinct + np.append(distinct[1:], distinct[0] + 1)) / 2 % 1)
    start, end = np.meshgrid(edges, edges)
    end = end + (end <= start)
    return np.array([start, end])[:, (qmin <= end - start) & (end - start <= qmax)]


def box_edges(
    phase: Vector,
    f: float,
    *,
    search: str = "binned",
    qmin: float = 0.01,
    qmax: float = 0.5,
    dlogq: float | None = None,
    noverlap: int | None = None,
    q: ArrayLike = (),
    phi: ArrayLike = (),
    duration: ArrayLike = (),
    oversample: int = 10,
) -> Vector:
    """Return the phases at which a family's boxes start, and those at which they end, which pass 1 if they wrap."""
    if search == "binned":
        n, shifts = _floor(1 / qmin), noverlap or 2
        widths = rungs(1, n // _floor(1 / qmax), 0.3 if dlogq is None else dlogq)
        return np.hstack([_regular_boxes(n * shifts, m * shifts) for m in widths])
    if search == "ladder":
        counts = rungs(_floor(1 / qmax), math.ceil(1 / qmin - 1e-9), 0.2 if dlogq is None else dlogq)
        return np.hstack([_regular_boxes(n * (noverlap or 3), noverlap or 3) for n in counts])
    if search == "custom":
        starts = np.asarray(phi, float) % 1
        return np.hstack([[starts, starts + width] for width in np.asarray(q, float)])
    if search == "duration":
        durations = np.atleast_1d(np.asarray(duration, float))
        step = durations.min() / oversample
        steps = np.arange(math.ceil(1 / f / step))
        return np.hstack([np.array([steps, steps + math.floor(d / step + 0.5)]) * step * f for d in durations])
    return _runs(phase, qmin, qmax)


@dataclass(frozen=True)
class Boxes:
    """Every box that counts at one frequency. Two hold the same points if they agree in `first` and `count`."""

    phi0: Vector
    q: Vector
    first: NDArray[np.int64]
    count: NDArray[np.int64]
    depth: Vector
    depth_err: Vector
    objective: Vector


def _score_boxes(phase: Vector, data: Centered, edges: Vector, objective: str, sign: str) -> Boxes:
    order, n = np.argsort(phase), len(phase)
    first = np.searchsorted(phase[order], edges[0])
    last = np.searchsorted(phase[order], edges[1] % 1) + n * (edges[1] >= 1)
    # Running sums over two cycles give the inside and the outside of a box, neither as 1 less the other.
    w, wd = (np.append(0, np.tile(a[order], 2).cumsum(dtype=np.longdouble)) for a in (data.w, data.w * data.d))
    divides = (w[last] > w[first]) & (w[first + n] > w[last])
    first, last, (start, end) = first[divides], last[divides], edges[:, divides]
    inside, outside = (w[last] - w[first]).astype(float), (w[first + n] - w[last]).astype(float)
    depth = ((wd[first + n] - wd[last]) / outside - (wd[last] - wd[first]) / inside).astype(float)
    depth_err = (data.total_weight * inside * outside) ** -0.5
    value = {
        "power": inside * outside * depth**2 / data.variance,
        "snr": np.abs(depth) / depth_err,
        "likelihood": data.total_weight * inside * depth**2 / 2,
    }[objective]
    kept = {"both": np.isfinite(depth), "dip": depth > 0, "bump": depth < 0}[sign]
    return Boxes(*(a[kept] for a in (start, end - start, first % n, last - first, depth, depth_err, value)))


def boxes(
    curve: Curve,
    frequency: ArrayLike,
    *,
    objective: str = "power",
    sign: str = "both",
    qmin: ArrayLike = 0.01,
    qmax: ArrayLike = 0.5,
    fdot: float = 0.0,
    t_ref: float | None = None,
    **family: Any,
) -> Iterator[Boxes]:
    """Yield the boxes of each frequency."""
    t, y, dy = curve
    data, grid = centered(y, dy), np.broadcast_arrays(frequency, qmin, qmax)
    for phase, f, low, high in zip(phases(t, frequency, fdot, t_ref), *grid, strict=True):
        yield _score_boxes(phase, data, box_edges(phase, f, qmin=low, qmax=high, **family), objective, sign)


def bls(curve: Curve, frequency: ArrayLike, **options: Any) -> Vector:
    """The largest objective of `boxes`."""
    return np.array([found.objective.max(initial=0.0) for found in boxes(curve, frequency, **options)])


SEARCHES: dict[str, Callable[..., Vector]] = {
    "lomb_scargle": lomb_scargle,
    "conditional_entropy": conditional_entropy,
    "pdm": pdm,
    "bls": bls,
}

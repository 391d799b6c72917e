"""The four searches."""

from __future__ import annotations

import warnings
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, Literal, Unpack

from headrace import _arrays, _core, _values
from headrace._arrays import AnyArray
from headrace._errors import named
from headrace.period._batch import Batch, gather, gather_item, is_stream
from headrace.period._grids import TransitGrid
from headrace.period._numbers import DAYS, Floats, maybe, vector
from headrace.period._request import Common, Request
from headrace.period._results import Peaks, Periodogram


def _answer(
    request: Request, gathered: Callable[..., Batch], curves: tuple[Any, ...], out: AnyArray, stacklevel: int
) -> Periodogram | Peaks:
    try:
        batch, target = gathered(*curves), None if out is None else _arrays.writable("out", out)
    except ValueError as error:
        raise named(f"period.{request.name}", error) from None
    outcome, spectra = request.run(batch, target)
    for message in outcome.warnings:
        warnings.warn(message, UserWarning, stacklevel=stacklevel)
    batch.keep()
    if request.gives_peaks:
        return Peaks(request, batch, outcome)
    return Periodogram(request, batch, outcome, spectra, out)


def _search(request: Request, t: Any, y: Any, dy: Any, out: AnyArray) -> Any:
    if y is not None or not is_stream(t):
        return _answer(request, gather, (t, y, dy), out, 4)
    if dy is not None or out is not None:
        raise ValueError(f"period.{request.name}: dy and out do not apply to an iterator of batches.")
    return (_answer(request, gather_item, (item,), None, 3) for item in t)


def _listed(name: str, value: Any, unit: str | None = None) -> Floats | None:
    if value is None:
        return None
    if len(values := vector(name, value, unit)) == 0:
        raise ValueError(f"{name} is empty; give at least one number.")
    return values


def _numbers(name: str, value: Any, unit: str | None = None) -> list[float]:
    values = _listed(name, value, unit)
    return [] if values is None else values.tolist()


def lomb_scargle(
    t: Any,
    y: AnyArray = None,
    dy: AnyArray = None,
    *,
    nterms: int = 1,
    fit_mean: bool = True,
    center_data: bool = True,
    window: bool = False,
    amplitude_prior: float | Sequence[float] | None = None,
    normalization: Literal["standard", "model", "log", "psd"] = "standard",
    method: Literal["auto", "direct", "nufft"] = "auto",
    **common: Unpack[Common],
) -> Any:
    """The share of the variance that a sinusoid explains, at each frequency.

    Parameters
    ----------
    t, y, dy
        One curve; or a matrix `y` with a curve in each row. `t` alone may be a batch (`Curves`, or a list of
        ``(t, y, dy)``) or an iterator of batches, which gives an iterator of results.
    nterms
        Harmonics, up to 32.
    fit_mean, center_data, normalization
        As in astropy.
    window
        Give the spectral window of the sampling; `y` is ignored.
    amplitude_prior
        s, or one for each harmonic: adds ``1 / s**2`` to normal equations whose weights sum to 1. For a Gaussian prior
        of standard deviation sigma, in units of y, s is ``sigma * sqrt(sum(dy**-2))``.
    method
        Both keep the same tolerance. "nufft" needs an even grid.

    Other Parameters
    ----------------
    frequency, period
        A vector in any order or a `Grid`, or one for each curve. Frequencies are in cycles, not radians.
    minimum_frequency, maximum_frequency
        Of the default grid, which with `peaks` is each curve's own.
    fdot
        The frequency's rate of change. A vector adds an axis to the results.
    t_ref
        The time of phase zero, or one for each curve. Default: the curve's first time.
    precision
        "single" gives float32, within 1e-4; "double" gives float64, within 1e-9.
    peaks
        Return so many `Peaks`, up to 10,000, and keep no spectrum.
    separation
        A peak this near in frequency to a better one is passed over. Default: one over the span of the times.
    mask
        Where no peak is taken: booleans, or a list of ``(low, high)`` frequencies.
    nan_policy
        "omit" drops rows that are NaN, infinite or masked, and counts them.
    errors
        "flag" gives a bad curve NaN and a `Status`, and searches the rest.
    device, memory
        As in `headrace.config`.
    out
        An array in C order for the power.

    Returns
    -------
    Periodogram or Peaks

    Examples
    --------
    >>> import numpy as np, headrace as hr
    >>> t = np.random.default_rng(0).uniform(0, 100, 200)
    >>> y = np.sin(2 * np.pi * np.outer([0.25, 0.4], t))
    >>> hr.period.lomb_scargle(t, y, frequency=hr.period.Grid(0.002, 0.002, 1000), peaks=1).period.round(3)
    array([[4. ],
           [2.5]])
    """
    try:
        scale = _values.position("normalization", normalization, ("standard", "model", "log", "psd"))
        options = partial(
            _core.LombScargleOptions,
            _values.integer("nterms", nterms),
            _values.flag("fit_mean", fit_mean),
            _values.flag("center_data", center_data),
            _values.flag("window", window),
            _numbers("amplitude_prior", amplitude_prior),
            scale,
            _values.position("method", method, ("auto", "direct", "nufft")),
        )
        is_plain = nterms == 1 and fit_mean and not window and amplitude_prior is None
        request = Request(
            "lomb_scargle", options, "Lomb-Scargle power", common, normalization=scale if is_plain else None
        )
    except ValueError as error:
        raise named("period.lomb_scargle", error) from None
    return _search(request, t, y, dy, common.get("out"))


def bls(
    t: Any,
    y: AnyArray = None,
    dy: AnyArray = None,
    *,
    search: Literal["binned", "ladder", "custom", "exact", "duration"] = "binned",
    objective: Literal["power", "snr", "likelihood"] = "power",
    sign: Literal["both", "dip", "bump"] = "both",
    qmin: AnyArray = None,
    qmax: AnyArray = None,
    dlogq: float | None = None,
    noverlap: int | None = None,
    q: AnyArray = None,
    phi: AnyArray = None,
    duration: AnyArray = None,
    oversample: int | None = None,
    solutions: bool = False,
    approximate: bool = False,
    **common: Unpack[Common],
) -> Any:
    """Box least squares: the best fit of two levels, at each frequency. For transits and eclipses.

    The default grid is `transit_grid`, or `autoperiod` for the duration search. See `lomb_scargle` for the rest.

    Parameters
    ----------
    search
        The family of boxes. "binned": multiples of `qmin` up to `qmax`. "ladder": one over a whole number. "custom":
        every pair of `q` and `phi`. "exact": every run of the folded points. "duration": astropy's.
    objective
        The share of the variance explained, the depth over its uncertainty, or astropy's likelihood.
    sign
        A transit is a "dip" in flux and a "bump" in magnitudes.
    qmin, qmax
        Widths in phase: numbers, or one for each frequency. Default: a `transit_grid`'s, or else 0.01 and 0.5.
    dlogq, noverlap
        The growth from one width to the next, and the starts within the narrowest. Default: 0.3 and 2 for "binned",
        0.2 and 3 for "ladder". A negative `dlogq` tries every width.
    duration, oversample
        In units of t, and the starts within the shortest (default 10).
    solutions
        Keep the best box at each frequency. Peaks always have theirs.
    approximate
        Must be False: every search here is exact.

    Examples
    --------
    >>> import numpy as np, headrace as hr
    >>> t = np.linspace(0, 27, 3000)
    >>> top = hr.period.bls(t, 1 - 0.01 * ((t - 1) % 3.3 < 0.12), sign="dip", peaks=1)
    >>> top.period.round(1), top.depth.round(2)
    (array([3.3]), array([0.01]))
    """
    try:
        if _values.flag("approximate", approximate):
            raise ValueError("approximate=True is not offered; leave it out for the exact search.")
        grid = common.get("frequency")
        if search in ("binned", "ladder", "exact"):
            if isinstance(grid, list | tuple) and any(isinstance(own, TransitGrid) for own in grid):
                raise ValueError("frequency is a list of transit grids; give one, or leave it out with peaks.")
            if isinstance(grid, TransitGrid):
                if qmin is not None or qmax is not None:
                    raise ValueError("a transit grid sets qmin and qmax; to change them, give its .frequency.")
                qmin, qmax = grid.qmin, grid.qmax
        options = partial(
            _core.BlsOptions,
            _values.position("search", search, ("binned", "ladder", "custom", "exact", "duration")),
            _values.position("objective", objective, ("power", "snr", "likelihood")),
            _values.position("sign", sign, ("both", "dip", "bump")),
            _listed("qmin", qmin),
            _listed("qmax", qmax),
            maybe("dlogq", dlogq),
            _values.optional_integer("noverlap", noverlap),
            _numbers("q", q),
            _numbers("phi", phi),
            _numbers("duration", duration, DAYS),
            _values.optional_integer("oversample", oversample),
            _values.flag("solutions", solutions),
        )
        request = Request("bls", options, f"Box {objective}", common)
    except ValueError as error:
        raise named("period.bls", error) from None
    return _search(request, t, y, dy, common.get("out"))


def conditional_entropy(
    t: Any,
    y: AnyArray = None,
    dy: AnyArray = None,
    *,
    phase_bins: int = 10,
    mag_bins: int = 5,
    phase_overlap: int = 0,
    mag_overlap: int = 0,
    weighted: bool = False,
    widen: bool = False,
    max_sigma: float | None = None,
    balanced: bool = False,
    statistic: Literal["density", "discrete", "log_prob"] = "density",
    **common: Unpack[Common],
) -> Any:
    """The entropy of the value given the phase. Lower is better. See `lomb_scargle` for the common options.

    Parameters
    ----------
    phase_bins, mag_bins, phase_overlap, mag_overlap
        The table, and how many further bins a point also counts in.
    weighted
        Spread each point over the magnitude bins as a Gaussian of width `dy`, cut at `max_sigma` (default 3).
    widen
        With `weighted`: move the range's ends outward by `max_sigma` median uncertainties.
    balanced
        Give the magnitude bins equal numbers of points.
    statistic
        "density" is cuvarbase's, "discrete" is that of Graham et al. (2013), and "log_prob" is the Poisson
        log-probability of the table if value and phase were independent.

    Examples
    --------
    >>> import numpy as np, headrace as hr
    >>> t = np.random.default_rng(0).uniform(0, 100, 200)
    >>> round(hr.period.conditional_entropy(t, t / 0.7 % 1, mask=[(0.98, 1.02)]).best_period, 2)
    0.7
    """
    try:
        options = partial(
            _core.EntropyOptions,
            _values.integer("phase_bins", phase_bins),
            _values.integer("mag_bins", mag_bins),
            _values.integer("phase_overlap", phase_overlap),
            _values.integer("mag_overlap", mag_overlap),
            _values.flag("weighted", weighted),
            _values.flag("widen", widen),
            maybe("max_sigma", max_sigma),
            _values.flag("balanced", balanced),
            _values.position("statistic", statistic, ("density", "discrete", "log_prob")),
        )
        label = "Log probability" if statistic == "log_prob" else "Conditional entropy"
        request = Request("conditional_entropy", options, label, common, lower_is_better=True)
    except ValueError as error:
        raise named("period.conditional_entropy", error) from None
    return _search(request, t, y, dy, common.get("out"))


def pdm(
    t: Any,
    y: AnyArray = None,
    dy: AnyArray = None,
    *,
    kind: Literal["binned_linterp", "binned_step", "binless_tophat", "binless_gauss"] = "binned_linterp",
    nbins: int | None = None,
    dphi: float | None = None,
    statistic: Literal["power", "theta", "aov", "delta_chi2"] = "power",
    **common: Unpack[Common],
) -> Any:
    """Phase dispersion minimisation: the share of the variance that the smoothed, folded curve explains.

    See `lomb_scargle` for the common options.

    Parameters
    ----------
    kind
        The smoother: lines between the means of `nbins` bins (default 10), steps at those means, or a running mean
        whose half-width or standard deviation is `dphi` (default 0.05).
    statistic
        For the binned kinds, also Stellingwerf's theta (lower is better), the ANOVA F, or the fall in chi-square.

    Examples
    --------
    >>> import numpy as np, headrace as hr
    >>> t = np.random.default_rng(0).uniform(0, 100, 200)
    >>> round(hr.period.pdm(t, t / 0.7 % 1, kind="binned_step", statistic="theta").best_period, 2)
    0.7
    """
    try:
        options = partial(
            _core.PdmOptions,
            _values.position("kind", kind, ("binned_linterp", "binned_step", "binless_tophat", "binless_gauss")),
            _values.optional_integer("nbins", nbins),
            maybe("dphi", dphi),
            _values.position("statistic", statistic, ("power", "theta", "aov", "delta_chi2")),
        )
        request = Request("pdm", options, f"PDM {statistic}", common, lower_is_better=statistic == "theta")
    except ValueError as error:
        raise named("period.pdm", error) from None
    return _search(request, t, y, dy, common.get("out"))

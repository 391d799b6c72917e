"""Grids of frequencies: how they are made, and every form in which a search takes them."""

import numpy as np
import pytest
from searches import (
    BLS,
    JD,
    LS,
    PEAK_FIELDS,
    each_search,
    even_grid,
    run,
    spectrum_faults,
    star,
    stars,
    uneven_grid,
)

import headrace as hr
from support import assert_none

T = JD + np.random.default_rng(0).permutation(np.linspace(0, 50, 400))


def test_a_grid_expands_to_its_frequencies():
    grid = hr.period.Grid(0.5, 0.25, 4)
    assert (grid.f0, grid.df, grid.n) == (0.5, 0.25, 4)
    np.testing.assert_array_equal(np.asarray(grid), [0.5, 0.75, 1, 1.25], strict=True)


def test_autofrequency():
    grid = hr.period.autofrequency(T)
    assert (grid.f0, grid.df, grid.n) == pytest.approx((0.002, 0.004, 5001), abs=1e-15, rel=2e-4)
    grid = hr.period.autofrequency(T, samples_per_peak=2, minimum_frequency=1, maximum_frequency=2.004)
    assert (grid.f0, grid.df, grid.n) == pytest.approx((1, 0.01, 101))


@pytest.mark.parametrize(
    "options",
    [{}, {"samples_per_peak": 3.3, "nyquist_factor": 2}, {"minimum_frequency": 0.3, "maximum_frequency": 7.7}],
)
def test_autofrequency_agrees_with_astropy(options):
    t, y, _ = star(77)
    expected = pytest.importorskip("astropy.timeseries").LombScargle(t, y).autofrequency(**options)
    np.testing.assert_allclose(np.asarray(hr.period.autofrequency(t, **options)), expected, rtol=1e-12)


@pytest.mark.parametrize("options", [{}, {"frequency_factor": 7.5, "minimum_n_transit": 5}])
def test_autoperiod_agrees_with_astropy(options):
    t, y, _ = star(77, days=20)
    expected = pytest.importorskip("astropy.timeseries").BoxLeastSquares(t, y).autoperiod([0.3, 0.1], **options)
    np.testing.assert_allclose(1 / np.asarray(hr.period.autoperiod(t, [0.3, 0.1], **options)), expected, rtol=1e-9)


def test_autoperiod_is_not_stored():
    grid = hr.period.autoperiod([0, 1, 1e4], 0.01)
    assert (grid.f0, grid.df, grid.n) == pytest.approx((50, -1e-10, 5e11), rel=1e-5, abs=0)


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"rho": 0.2, "samples_per_peak": 1, "qmin_fac": 0.3, "qmax_fac": 3, "min_obs_per_transit": 20},
        {"qmax_fac": 0.8},
        {"minimum_frequency": 0.3, "maximum_frequency": 12.0},
    ],
    ids=str,
)
def test_transit_grid(options):
    given = {"rho": 1, "samples_per_peak": 2, "qmin_fac": 0.5, "qmax_fac": 2, "min_obs_per_transit": 5} | options
    grid, surface = hr.period.transit_grid(T, **options), 8.6307 * given["rho"] ** 0.5
    f, q = grid.frequency, np.arcsin(np.minimum(1, (grid.frequency / surface) ** (2 / 3))) / np.pi
    shares = np.minimum(0.5, [given["min_obs_per_transit"] / len(T), 0.5 / given["qmax_fac"]])
    lowest, highest = surface * np.sin(np.pi * shares) ** 1.5
    assert f[0] == pytest.approx(given.get("minimum_frequency", max(2 / 50, lowest)), rel=1e-12)
    assert f[-2] < given.get("maximum_frequency", highest) <= f[-1]
    np.testing.assert_allclose(np.diff(f), given["qmin_fac"] * q[:-1] / (given["samples_per_peak"] * 50), rtol=1e-9)
    np.testing.assert_allclose(grid.qmin, given["qmin_fac"] * q, rtol=1e-9)
    np.testing.assert_allclose(grid.qmax, np.minimum(0.5, given["qmax_fac"] * q), rtol=1e-9)


@pytest.mark.parametrize(
    "form", [list, tuple, lambda values: np.array(values, ">f8")], ids=["list", "tuple", "swapped"]
)
def test_a_transit_grid_of_ones_own(form):
    curve, frequency, qmin, qmax = star(), [0.5, 0.6], [0.05, 0.06], [0.2, 0.1]
    found = hr.period.bls(*curve, frequency=hr.period.TransitGrid(form(frequency), form(qmin), form(qmax)))
    np.testing.assert_array_equal(found.power, hr.period.bls(*curve, frequency=frequency, qmin=qmin, qmax=qmax).power)


@each_search
def test_periods_and_lists_name_a_grid_too(main_device, search):
    curve, periods = star(), [3.7, 0.41, 1.368, 11.3]
    result = run(search, *curve, period=periods, device=main_device)
    np.testing.assert_allclose(result.period, periods, rtol=1e-15)
    np.testing.assert_allclose(result.frequency, 1 / np.array(periods), rtol=1e-15)
    assert (result.best_period, result.best_frequency) == pytest.approx((1.368, 1 / 1.368))
    assert_none(spectrum_faults(search, curve, 1 / np.array(periods), result.power))


@each_search
@pytest.mark.parametrize("limits", [{}, {"minimum_frequency": 0.5, "maximum_frequency": 0.9}], ids=["whole", "bounded"])
def test_the_default_grid(main_device, search, limits):
    curve = star(60, days=12)
    grid = (hr.period.transit_grid if search == BLS else hr.period.autofrequency)(curve[0], **limits)
    result = run(search, *curve, device=main_device, **limits)
    np.testing.assert_array_equal(np.asarray(result.frequency), grid.frequency if search == BLS else np.asarray(grid))
    np.testing.assert_array_equal(result.power, run(search, *curve, frequency=grid, device=main_device).power)


def test_the_default_grid_of_absolute_durations():
    curve, options = star(60, days=8), {"search": "duration", "duration": [0.2, 0.3]}
    expected = np.asarray(hr.period.autoperiod(curve[0], options["duration"]))
    np.testing.assert_array_equal(np.asarray(hr.period.bls(*curve, **options).frequency), expected)


@each_search
def test_each_curve_of_a_batch_gets_its_own_default_grid(main_device, search):
    curves = [star(40, days=9), star(90, days=14), star(25, days=5)]
    together = run(search, curves, peaks=3, device=main_device)
    for i, curve in enumerate(curves):
        alone = run(search, *curve, peaks=3, device=main_device)
        for name in PEAK_FIELDS:
            np.testing.assert_array_equal(getattr(together, name)[i], getattr(alone, name), name)
    with pytest.raises(ValueError, match="frequency"):
        run(search, curves, device=main_device)


@each_search
@pytest.mark.parametrize("form", ["rows", "arrays", "grids"])
def test_a_grid_for_each_curve(main_device, search, form):
    curves = stars(40, 90, 25)
    grids = [even_grid(33, first) if form == "grids" else first + uneven_grid(33) for first in (0.1, 0.7, 2.3)]
    result = run(search, curves, frequency=np.array(grids) if form == "rows" else grids, device=main_device)
    np.testing.assert_array_equal(np.asarray(result.frequency), np.array(grids))
    for curve, grid, power in zip(curves, grids, result.power, strict=True):
        assert_none(spectrum_faults(search, curve, np.asarray(grid), power))


@each_search
def test_grids_of_unequal_lengths_need_peaks(main_device, search):
    curves, grids = stars(40, 90, 25), [even_grid(1100), uneven_grid(1), uneven_grid(70)]
    together = run(search, curves, frequency=grids, peaks=2, device=main_device)
    for i, (curve, grid) in enumerate(zip(curves, grids, strict=True)):
        alone = run(search, *curve, frequency=grid, peaks=2, device=main_device)
        for name in PEAK_FIELDS:
            np.testing.assert_array_equal(getattr(together, name)[i], getattr(alone, name), name)
    with pytest.raises(ValueError, match="peaks"):
        run(search, curves, frequency=grids, device=main_device)
    with pytest.raises(ValueError, match="frequency"):
        run(search, curves, frequency=grids[:2], peaks=2, device=main_device)


@each_search
@pytest.mark.parametrize("place", [1, 1500, 2998])
def test_one_frequency_out_of_step_makes_a_grid_uneven(main_device, search, place):
    curve, frequency = star(frequency=np.asarray(even_grid(3000))[place]), np.array(even_grid(3000))
    frequency[place] += 1e-3
    near = slice(place - 1, place + 2)
    power = run(search, *curve, frequency=frequency, device=main_device).power
    assert_none(spectrum_faults(search, curve, frequency[near], power[near]))


def test_double_precision_sees_a_smaller_departure(main_device):
    curve, frequency = star(), np.array(even_grid(3000))
    frequency[296] += 1e-9  # On the flank of the peak, and even as far as single precision can tell.
    power = hr.period.lomb_scargle(*curve, frequency=frequency, precision="double", device=main_device).power
    assert_none(spectrum_faults(LS, curve, frequency[290:300], power[290:300], "double"))

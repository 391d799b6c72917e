"""Mistakes that other period searches are known to make."""

import numpy as np
import pytest
from searches import (
    BLS,
    CE,
    JD,
    LS,
    SEARCHES,
    Case,
    assert_same_bits,
    each_case,
    each_precision,
    each_search,
    even_grid,
    oracle,
    planet,
    run,
    spectrum_faults,
    star,
    stars,
)

import headrace as hr
from support import assert_none

GRID = even_grid(40, 0.7)


@each_precision
def test_the_largest_value_is_in_the_top_magnitude_bin(device, precision):
    t, y, _ = star(203)
    lowered, settings = y.copy(), {"frequency": GRID, "precision": precision, "device": device}
    second = np.argsort(y)[-2]
    lowered[second] = y.max() - 1e-9
    y[second] = y.max()
    power = hr.period.conditional_entropy(t, y, **settings).power
    np.testing.assert_array_equal(power, hr.period.conditional_entropy(t, lowered, **settings).power)
    assert_none(spectrum_faults(CE, (t, y, None), np.asarray(GRID), power, precision))


def test_the_cut_of_weighted_entropy_is_symmetric(device):
    (t, y, dy), settings = star(203), {"frequency": GRID, "weighted": True, "precision": "double", "device": device}
    power = hr.period.conditional_entropy(t, y, dy, **settings).power
    np.testing.assert_allclose(hr.period.conditional_entropy(t, -y, dy, **settings).power, power, rtol=0, atol=2e-9)
    assert 0 < np.abs(hr.period.conditional_entropy(t, y, dy, max_sigma=1e3, **settings).power - power).max() < 5e-3


def test_balanced_bins_apply_in_every_kind_of_call_and_stay_finite_with_ties(main_device):
    t, y, _ = star(203)
    curve, settings = (t, np.round(4 * y), None), {"frequency": GRID, "balanced": True, "device": main_device}
    expected = oracle.conditional_entropy(curve, np.asarray(GRID), balanced=True)
    assert np.isfinite(expected).all()
    for result in run(CE, *curve, **settings), run(CE, [curve], **settings), next(run(CE, iter([[curve]]), **settings)):
        np.testing.assert_allclose(result.power.ravel(), expected, rtol=1e-5)
    assert run(CE, *curve, peaks=1, **settings).value[0] == pytest.approx(expected.min(), rel=1e-5)


@each_search
def test_a_result_is_complete_and_its_own(main_device, search):
    curves, settings = stars(50, 50, 50, 50, 50, 50, 50, 50), {"frequency": GRID, "device": main_device}
    kept = [(result, result.power.copy()) for result in run(search, ([curve] for curve in curves), **settings)]
    for curve, (result, on_arrival) in zip(curves, kept, strict=True):
        np.testing.assert_array_equal(result.power, on_arrival)
        assert_same_bits(result, run(search, *curve, **settings), 0)


@each_case(Case(search, 414, even_grid(2100, 42, 1 / 6000), days=2000) for search in SEARCHES)
def test_julian_dates_lose_nothing_at_the_top_of_a_surveys_grid(device, case):
    assert_none(case.faults(device=device))


@each_case(Case(LS, 300, even_grid(10_000, 20, 0.001), days=300, method=method) for method in ("auto", "nufft"))
def test_a_band_far_from_zero(device, case):
    assert_none(case.faults(device=device))


@each_case([Case(LS, 300, np.geomspace(0.05, 20, 5000))])
def test_a_grid_that_is_not_even(device, case):
    assert_none(case.faults(device=device))


def test_a_singular_fit_is_not_marked_by_a_negative_power(device):
    t, y = np.arange(40.0), star(40)[1]
    power = hr.period.lomb_scargle(t, y, frequency=[0, 1, 2, 0.5], device=device).power
    np.testing.assert_allclose(power, [0, 0, 0, np.corrcoef(y, t % 2)[0, 1] ** 2], atol=1e-6)


def test_dy_is_an_uncertainty_and_not_a_weight(main_device):
    (t, y, dy), settings = star(), {"frequency": GRID, "device": main_device}
    y[::2], dy[::2] = 0, 1e9
    expected = hr.period.lomb_scargle(t[1::2], y[1::2], dy[1::2], **settings).power
    np.testing.assert_allclose(hr.period.lomb_scargle(t, y, dy, **settings).power, expected, atol=2e-4)


def test_strong_signals_differ_in_significance():
    weaker, stronger = (hr.period.lomb_scargle(*star(n), frequency=GRID).log10_fap() for n in (3000, 6000))
    assert -np.inf < stronger < weaker < -308


@each_case([Case(BLS, 70_000, even_grid(62_000, 0.05, 1e-6), qmin=0.2, probes=10)])
def test_more_pairs_of_a_point_and_a_frequency_than_32_bits_count(main_device, case):
    assert case.n * len(case.frequency) > 2**32
    assert_none(case.faults(device=main_device))


def test_boxes_do_not_vary_from_run_to_run_or_with_memory(device):
    curves, settings = stars(3000, 40, 400), {"frequency": even_grid(300), "solutions": True, "device": device}
    expected = hr.period.bls(curves, **settings)
    for memory in None, "8MB", None:
        assert_same_bits(hr.period.bls(curves, memory=memory, **settings), expected)
        hr.empty_cache()


@each_precision
def test_a_box_with_all_the_weight_does_not_pass_one(device, precision):
    t, y, dy = star(60)
    dy[20], frequency = 1e-5, np.geomspace(1e-4, 1, 40)
    power = hr.period.bls(t, y, dy, frequency=frequency, precision=precision, device=device).power
    assert power.min() >= 0 and power.max() <= 1
    assert_none(spectrum_faults(BLS, (t, y, dy), frequency, power, precision))
    two_levels = hr.period.bls(t, t > t[29], frequency=frequency, search="exact", precision=precision, device=device)
    assert 0.9999 < two_levels.power.max() <= 1


def test_a_series_that_starts_in_mid_transit(device):
    t, y, dy = planet(first_transit=0)
    options = {"search": "duration", "duration": [0.05, 0.2], "objective": "snr", "sign": "dip", "solutions": True}
    result = hr.period.bls(t, y, dy, period=[2.5037], device=device, **options)
    depth, error = hr.period.box_stats(t, y, dy, period=2.5037, duration=0.2, transit_time=JD).depth
    assert result.power[0] > 0.98 * depth / error
    assert result.phi0[0] + result.q[0] > 1.03


def test_the_false_alarm_probability_of_a_short_run_in_julian_dates():
    t, y, dy = star(50, days=0.05, frequency=90, amplitude=0.1)
    found, expected = (hr.period.lomb_scargle(a, y, dy).false_alarm_probability(0.4) for a in (t, t - JD))
    assert 0 < expected < 1 and found == pytest.approx(expected, rel=1e-9)


def test_one_nan_does_not_ruin_a_search_for_boxes(main_device):
    (t, y, dy), settings = planet(300), {"frequency": even_grid(50, 0.35), "sign": "dip", "device": main_device}
    y[100] = np.nan
    with pytest.raises(ValueError, match=r"y\[100\]"):
        hr.period.bls(t, y, dy, **settings)
    result = hr.period.bls(t, y, dy, nan_policy="omit", **settings)
    assert np.isfinite(result.power).all() and result.best_period == pytest.approx(2.5037, abs=0.02)

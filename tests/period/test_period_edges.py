"""Legal input at the edges: extreme units, very clean signals, ties, and results that travel."""

import pickle

import numpy as np
import pytest

import headrace as hr
from headrace import cli

period = hr.period
RNG = np.random.default_rng(0)
T = np.sort(RNG.uniform(0, 50, 120))
SINE = np.sin(2 * np.pi * T / 3)
NOISE = RNG.normal(size=120)
Y = SINE + 0.1 * NOISE
GRID = period.Grid(1 / 300, 1 / 300, 600)


@pytest.mark.parametrize("unit", [1e-26, 1e20])
@pytest.mark.parametrize(
    ("search", "options"),
    [
        (period.lomb_scargle, {"normalization": "psd"}),
        (period.bls, {"objective": "likelihood"}),
        (period.pdm, {"statistic": "delta_chi2"}),
    ],
)
def test_a_statistic_beyond_float32_is_refused(main_device, search, options, unit):
    options = options | {"frequency": GRID, "device": main_device}
    with pytest.raises(ValueError, match=r"chi-square of .* beyond the range of float32"):
        search(T, Y * unit, **options)
    assert search(T, Y * unit, errors="flag", **options).status == period.Status.OUT_OF_RANGE
    expected = search(T, Y, **options).best_period
    assert search(T, Y * unit, precision="double", **options).best_period == expected
    assert search(T, Y * unit, 0.1 * unit, **options).best_period == expected


@pytest.mark.parametrize("method", ["direct", "nufft"])
def test_a_very_clean_signal_keeps_its_distance_from_one(device, method):
    options = {"frequency": GRID, "normalization": "model", "peaks": 2, "method": method, "device": device}
    single, double = (
        period.lomb_scargle(T, SINE + 5e-4 * NOISE, precision=kind, **options) for kind in ("single", "double")
    )
    assert single.value[0] == pytest.approx(double.value[0], rel=1e-5)
    assert single.log10_fap()[0] == pytest.approx(double.log10_fap()[0], rel=1e-5)
    assert np.isfinite(single.significance).all()


def test_of_equal_values_on_a_shuffled_grid_the_lowest_frequency_is_best(main_device):
    frequency = np.random.default_rng(1).permutation(np.arange(1, 3000)) + 0.01
    result = period.bls([0, 1, 2, 3], [0, 1, 0, 0], frequency=frequency, qmin=0.005, device=main_device)
    assert np.ptp(result.power) == 0
    assert result.best_frequency == 1.01


@pytest.mark.parametrize("mask", [None, [(5, 9)]])
def test_a_flat_spectrum_has_no_significance(mask):
    assert np.isnan(period.find_peaks(np.arange(3000), np.full(3000, 0.1), peaks=1, mask=mask).significance[0])


def test_refine_takes_what_a_search_in_float32_took():
    y, dy = np.r_[99.999, 1 + 1e-4 * Y[1:]], np.r_[99.999, np.full(119, 1e-4)]
    top = period.bls(T, y, dy, frequency=GRID, peaks=1)
    refined = period.refine(top, T, y, dy)
    assert refined.value[0] >= top.value[0]
    assert refined.period[0] == pytest.approx(3, abs=0.05)


@pytest.mark.parametrize("unit", [1e-170, 1e170])
def test_box_stats_in_any_unit(unit):
    transit = {"period": 3, "duration": 1, "transit_time": 2.25}
    plain, scaled = (period.box_stats(T, Y * scale, np.full(120, 0.1 * scale), **transit) for scale in (1, unit))
    np.testing.assert_allclose(np.array(scaled.depth) / unit, plain.depth, rtol=1e-12)
    np.testing.assert_allclose(scaled.per_transit_log_likelihood, plain.per_transit_log_likelihood, rtol=1e-10)


def test_results_pickle():
    spectrum, top = period.lomb_scargle(T, Y), period.bls([(T, Y)] * 2, frequency=GRID, peaks=2)
    spectrum_copy, top_copy = pickle.loads(pickle.dumps((spectrum, top)))
    np.testing.assert_array_equal(spectrum_copy.frequency, spectrum.frequency)
    assert spectrum_copy.log10_fap() == spectrum.log10_fap()
    np.testing.assert_array_equal(spectrum_copy.fit(1 / 3).coefficients, spectrum.fit(1 / 3).coefficients)
    np.testing.assert_array_equal(top_copy.t_ref, top.t_ref)
    np.testing.assert_array_equal(*(period.refine(peaks, [(T, Y)] * 2).depth for peaks in (top_copy, top)))


def test_one_uncertainty_serves_all_points():
    one, each = (period.lomb_scargle(T, Y, dy, normalization="psd").power for dy in (0.1, np.full(120, 0.1)))
    np.testing.assert_array_equal(one, each)


def test_a_list_of_quantities():
    units = pytest.importorskip("astropy.units")
    np.testing.assert_allclose(period.pdm(T, Y, period=[72 * units.hour, 1 * units.day]).period, [3, 1])


def test_a_maximum_just_below_the_default_minimum_gives_no_grid():
    with pytest.raises(ValueError, match="empty"):
        period.autofrequency([0, 2000], maximum_frequency=1e-5)


def test_a_default_grid_with_too_many_cells_flags_its_curve():
    top = period.bls([(T, Y)], minimum_frequency=1e-300, maximum_frequency=1, peaks=1, errors="flag")
    assert top.status[0] == period.Status.BAD_GRID


@pytest.mark.parametrize(("rows", "status", "words"), [(120, 0, "periods above 2.46"), (15, 2, "periods end at 0.144")])
def test_the_command_says_where_a_sparse_curve_ends_the_transit_grid(tmp_path, capsys, rows, status, words):
    np.savetxt(tmp_path / "star.dat", np.c_[T, Y][:rows])
    assert cli.main(["period", str(tmp_path / "star.dat"), "--method", "bls", "-o", str(tmp_path / "p.csv")]) == status
    assert words in capsys.readouterr().err

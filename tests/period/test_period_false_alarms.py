"""False-alarm probabilities, in closed form and by bootstrap."""

import math

import numpy as np
import pytest
from searches import CE, each_search, even_grid, oracle, run, star, stars

import headrace as hr

METHODS = ("single", "naive", "davies", "baluev")
LEVELS = {"standard": [0.1, 0.2, 0.6], "model": [0.1, 0.3, 2.0], "log": [0.1, 0.3, 1.0], "psd": [5.0, 12.0, 90.0]}
GRID = even_grid(400)


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize("normalization", LEVELS)
def test_closed_forms_agree_with_astropy(normalization, method):
    (t, y, dy), z, probability = star(), LEVELS[normalization], [0.3, 1e-3]
    theirs = pytest.importorskip("astropy.timeseries").LombScargle(t - t[0], y, dy, normalization=normalization)
    ours = hr.period.lomb_scargle(t, y, dy, normalization=normalization)
    expected = theirs.false_alarm_probability(np.array(z), method=method)
    np.testing.assert_allclose(ours.false_alarm_probability(z, method=method), expected, rtol=1e-9)
    expected = theirs.false_alarm_level(np.array(probability), method=method)
    np.testing.assert_allclose(ours.false_alarm_level(probability, method=method), expected, rtol=1e-8)


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize("normalization", LEVELS)
def test_levels_invert_probabilities(normalization, method):
    result = hr.period.lomb_scargle(*star(), frequency=GRID, normalization=normalization)
    probability = np.array([[0.5, 1e-2], [1e-9, 1e-100]])
    level = result.false_alarm_level(probability, method=method)
    assert (level.shape, level.dtype) == ((2, 2), np.float64) and (np.diff(level.ravel()) > 0).all()
    np.testing.assert_allclose(result.false_alarm_probability(level, method=method), probability, rtol=1e-6)


def test_the_default_is_baluevs_at_the_highest_peak_up_to_the_largest_frequency(main_device):
    curve, frequency = star(40), np.asarray(GRID)
    result = hr.period.lomb_scargle(*curve, frequency=np.roll(frequency, 7), device=main_device)
    other = hr.period.lomb_scargle(*curve, frequency=frequency[-1:], device=main_device)
    expected = other.false_alarm_probability(result.power.max(), method="baluev")
    assert np.shape(expected) == () and 0 < expected < 1e-3
    assert result.false_alarm_probability() == pytest.approx(expected, rel=1e-12, abs=0)
    assert result.log10_fap() == pytest.approx(math.log10(expected), rel=1e-12)


@pytest.mark.parametrize("method", METHODS)
def test_logarithms_go_where_probabilities_cannot(method):
    (t, y, dy), z, n = star(5000), 0.9, 5000
    w, fmax = oracle.centered(y, dy).w, np.asarray(GRID)[-1]
    bandwidth = fmax * math.sqrt(4 * math.pi * np.cov(t - t[0], aweights=w, ddof=0))
    crossings = math.exp(math.lgamma((n - 1) / 2) - math.lgamma((n - 2) / 2)) * bandwidth * math.sqrt(z / (1 - z))
    trials = {"single": 1, "naive": fmax * np.ptp(t)}.get(method, 1 + crossings)
    found = hr.period.lomb_scargle(t, y, dy, frequency=GRID).log10_fap(z, method=method)
    assert found == pytest.approx((n - 3) / 2 * math.log10(1 - z) + math.log10(trials), abs=1e-8)


def test_the_ends_of_the_range():
    result = hr.period.lomb_scargle(*star(), frequency=GRID)
    for method in METHODS:
        assert result.false_alarm_probability([0, 1], method=method).tolist() == [1, 0]


def test_each_curve_of_a_batch_has_its_own(main_device):
    curves, settings = stars(20, 45, 30), {"frequency": GRID, "device": main_device}
    expected = [hr.period.lomb_scargle(*curve, **settings).log10_fap() for curve in curves]
    np.testing.assert_allclose(hr.period.lomb_scargle(curves, **settings).log10_fap(), expected, rtol=1e-12)


@pytest.mark.parametrize("options", [{"nterms": 2}, {"fit_mean": False}, {"amplitude_prior": 1.0}, {"window": True}])
def test_closed_forms_are_refused_where_they_do_not_hold(options):
    result = hr.period.lomb_scargle(*star(), frequency=GRID, **options)
    for method in (result.false_alarm_probability, result.log10_fap, result.false_alarm_level):
        with pytest.raises(ValueError, match="bootstrap"):
            method(0.1)


def test_bad_arguments_are_refused():
    result = hr.period.lomb_scargle(*star(), frequency=GRID)
    with pytest.raises(ValueError, match="method"):
        result.false_alarm_probability(method="nope")
    with pytest.raises(ValueError, match="probability"):
        result.false_alarm_level(-0.1)
    with pytest.raises(ValueError, match="n_bootstraps"):
        result.false_alarm_probability(method="bootstrap", n_bootstraps=0)
    with pytest.raises(ValueError, match="bootstrap"):
        hr.period.pdm(*star(), frequency=GRID).false_alarm_probability(0.5, method="baluev")


@each_search
def test_the_bootstrap(main_device, search):
    (t, y, dy), draws = star(60), 400
    settings = {"frequency": even_grid(100, 0.6), "device": main_device}
    result, rows = run(search, t, y, dy, **settings), np.random.default_rng(5).integers(60, size=(draws, 60))
    spectra = run(search, t, y[rows], dy[rows], **settings).power
    shares = np.array([0.1, 0.5, 0.9])
    z = np.quantile(spectra.min(1), shares) if search == CE else np.quantile(spectra.max(1), 1 - shares)

    def bootstrap(z, seed):
        return result.false_alarm_probability(z, method="bootstrap", n_bootstraps=draws, random_state=seed)

    found = bootstrap(z, 1)
    assert (np.abs(found - shares) < 4 * np.sqrt(2 * shares * (1 - shares) / draws)).all()
    np.testing.assert_allclose(found * draws, np.round(found * draws), atol=1e-9)
    assert np.array_equal(bootstrap(z, 1), found) and not np.array_equal(bootstrap(z, 2), found)
    assert bootstrap(None, 1) == 0


def test_the_bootstrap_survives_draws_of_one_value():
    result = hr.period.pdm([0.0, 1.1, 2.7], [1.0, 2.0, 4.0], frequency=even_grid(9, 0.1, 0.05), kind="binned_step")
    assert 0.75 < result.false_alarm_probability(1e-3, method="bootstrap", random_state=0) <= 1

"""Lomb-Scargle's options and hard cases, the fitted model and the bare transform."""

import numpy as np
import pytest
from searches import JD, LS, Case, each_case, each_precision, even_grid, oracle, star, stars, uneven_grid

import headrace as hr
from support import assert_none

METHODS = ("direct", "nufft")
OPTIONS = [
    *({"normalization": name} for name in ("model", "log", "psd")),
    {"fit_mean": False},
    {"fit_mean": False, "center_data": False},
    {"center_data": False},
    {"fit_mean": False, "nterms": 3},
    {"window": True},
    {"amplitude_prior": 0.7},
    {"amplitude_prior": [3.0, 1.0, 0.5], "nterms": 3},
    {"amplitude_prior": 2.0, "nterms": 2, "fit_mean": False, "fdot": 1e-3},
]


@each_case(Case(LS, grid=even_grid(1100), nterms=h, method=method) for h in range(1, 9) for method in METHODS)
def test_harmonics(device, case):
    assert_none(case.faults(device=device))


@each_case(Case(LS, method=method, **options) for options in OPTIONS for method in METHODS)
def test_options(device, case):
    assert_none(case.faults(device=device))


@each_case(
    Case(LS, n, even_grid(count), nterms=h, probes=8, method="nufft", times="shuffled")
    for n, count, h in [(600, 33_000, 1), (3000, 33_000, 3), (18_000, 70_000, 1), (70_000, 2049, 2)]
)
def test_long_curves_on_long_grids(main_device, case):
    assert_none(case.faults(device=main_device))


@each_case(Case(LS, 2 * h + 2, nterms=h, method=method) for h in (2, 3, 8) for method in METHODS)
def test_the_fewest_points(device, case):
    assert_none(case.faults(device=device))


@each_case(
    Case(LS, 64, even_grid(129, 0, 1 / 64), days=64, times="even", errors=errors, probes=129, nterms=h, method=method)
    for h, errors in [(1, "none"), (1, "mild"), (2, "none"), (4, "mild")]
    for method in METHODS
)
def test_the_aliases_of_an_even_cadence(device, case):
    assert_none(case.faults(device=device))


@each_case(
    Case(LS, 64, even_grid(41, center - 2e-4, 1e-5), days=64, times="even", probes=41, method=method)
    for center in (0.5, 1, 7)
    for method in METHODS
)
def test_frequencies_close_to_an_alias(device, case):
    assert_none(case.faults(device=device))


@each_case(
    Case(LS, grid=even_grid(60, 0, 2e-4), probes=60, nterms=h, method=method) for h in (1, 2, 3) for method in METHODS
)
def test_periods_longer_than_the_curve(device, case):
    assert_none(case.faults(device=device))


@each_case(Case(LS, errors=errors, nterms=4, method=method) for errors in ("dominant", "wide") for method in METHODS)
def test_harmonics_with_uneven_weights(device, case):
    assert_none(case.faults(device=device))


@each_precision
@pytest.mark.parametrize("method", METHODS)
def test_the_power_of_a_pure_sinusoid_does_not_pass_one(device, precision, method):
    t, grid = star()[0], even_grid(300)
    y = np.sin(2 * np.pi * np.asarray(grid)[:, None] * (t - JD) + 1)
    settings = {"frequency": grid, "method": method, "precision": precision, "device": device}
    power = hr.period.lomb_scargle(t, y, **settings).power
    assert power.min() >= 0 and power.max() <= 1
    assert power.diagonal().min() >= 1 - (1e-4 if precision == "single" else 1e-9)
    assert not np.isnan(hr.period.lomb_scargle(t, y, normalization="log", **settings).power).any()


def test_the_window_takes_constant_values(main_device):
    (t, _, dy), frequency = star(), uneven_grid(20)
    power = hr.period.lomb_scargle(
        t, np.full(len(t), 7), dy, frequency=frequency, window=True, device=main_device
    ).power
    np.testing.assert_allclose(power, oracle.lomb_scargle((t, t, dy), frequency, window=True), atol=1e-4)


@pytest.mark.parametrize("nterms", [1, 3])
@pytest.mark.parametrize("normalization", ["standard", "model", "log", "psd"])
def test_the_default_call_agrees_with_astropy(nterms, normalization):
    timeseries, (t, y, dy) = pytest.importorskip("astropy.timeseries"), star(40)
    theirs = timeseries.LombScargle(t - t[0], y, dy, nterms=nterms, normalization=normalization)
    ours = hr.period.lomb_scargle(t, y, dy, nterms=nterms, normalization=normalization, precision="double")
    frequency, power = theirs.autopower(method="chi2")
    np.testing.assert_allclose(np.asarray(ours.frequency), frequency, rtol=1e-12)
    np.testing.assert_allclose(ours.power[10:], power[10:], rtol=1e-8)  # Below these its equations are near singular.
    assert ours.best_period == pytest.approx(1 / frequency[power.argmax()])


@pytest.mark.parametrize(
    "options",
    [{}, {"nterms": 4}, {"t_ref": JD - 3.3}, {"fdot": 2e-4}, {"fit_mean": False}, {"amplitude_prior": 2.0}],
    ids=str,
)
def test_the_fit_is_the_least_squares_model(main_device, options):
    (t, y, dy), f, later = star(), 0.731, JD + np.linspace(-20, 130, 50)
    fit = hr.period.lomb_scargle(t, y, dy, frequency=[f], device=main_device, **options).fit(f)

    def design(times):
        (phase,) = oracle.phases(times, [f], options.get("fdot", 0), options.get("t_ref", t[0]))
        return np.column_stack([np.ones(len(times)), oracle.harmonics(phase, options.get("nterms", 1))])

    data, a = oracle.centered(y, dy), design(t)
    penalty = np.full(a.shape[1], options.get("amplitude_prior", np.inf) ** -2)
    penalty[0] = 0 if options.get("fit_mean", True) else 1e30
    expected = np.linalg.solve((a.T * data.w) @ a + np.diag(penalty), (a.T * data.w) @ data.d)
    expected[0] += data.w @ y
    assert fit.coefficients.dtype == np.float64
    np.testing.assert_allclose(fit.coefficients, expected, rtol=0, atol=1e-9)
    np.testing.assert_allclose(fit.predict(later), design(later) @ expected, rtol=0, atol=1e-9)


@pytest.mark.parametrize("peaks", [None, 3])
def test_both_results_know_their_best_period_and_fit_and_draw_it(peaks):
    t = np.linspace(0, 10, 80) ** 1.5
    curves = np.array([7 + 2 * np.sin(2 * np.pi * f * t) for f in (0.25, 0.5)])
    result = hr.period.lomb_scargle(t, curves, frequency=np.arange(1, 200) / 200, peaks=peaks)
    np.testing.assert_allclose([result.best_period, result.best_frequency], [[4, 2], [0.25, 0.5]], rtol=1e-4)
    result.best_frequency[1] *= 24  # What the caller has been given is the caller's to change.
    np.testing.assert_allclose(result.fit(curve=1).predict(t), curves[1], atol=1e-2)
    assert result.plot(curve=0).axes[-1].get_xlabel().startswith(f"Phase at period {result.best_period[0]:.8g}")


def test_without_a_peak_there_is_nothing_to_fit_or_fold():
    top = hr.period.lomb_scargle(*star(), frequency=even_grid(50), mask=[(0, 1e3)], peaks=1)
    with pytest.raises(ValueError, match="has no peak; give the frequency"):
        top.fit()
    with pytest.raises(ValueError, match="has no peak of a steady"):
        top.plot()
    with pytest.raises(ValueError, match="has no peak of a steady"):
        hr.period.lomb_scargle(*star(), frequency=even_grid(50), fdot=1e-4, peaks=1).plot()
    with pytest.raises(ValueError, match="no light curve to fold"):
        hr.period.find_peaks([1, 2, 3], [0, 1, 0], peaks=1).plot()


def test_the_fit_of_one_curve_in_a_batch(main_device):
    curves, settings = stars(30, 50, 40), {"frequency": even_grid(5), "device": main_device}
    batch, alone = hr.period.lomb_scargle(curves, **settings), hr.period.lomb_scargle(*curves[1], **settings)
    np.testing.assert_array_equal(batch.fit(0.41, curve=1).coefficients, alone.fit(0.41).coefficients)
    with pytest.raises(ValueError, match="curve"):
        batch.fit(0.41)


@pytest.mark.parametrize("eps", [1e-3, None, 1e-10])
@pytest.mark.parametrize(
    ("n", "count", "first", "step"),
    [
        (1, 5, 0.1, 0.1),
        (50, 1, 3.0, 0.1),
        (300, 2049, -1.0, 0.002),
        (3000, 1025, 40.0, 0.37),
        (600, 33_000, 0.0, 0.002),
    ],
)
def test_nufft(device, eps, n, count, first, step):
    rng, grid = np.random.default_rng(n), even_grid(count, first, step)
    t, sample = JD + rng.uniform(0, 100, n), np.append(rng.integers(count, size=20), [0, count - 1])
    for c, t_ref in (rng.normal(size=n), None), (rng.normal(size=(n, 2)) @ [1, 1j], JD + 30.1):
        found = hr.period.nufft(t, c, grid, t_ref=t_ref, device=device, **({"eps": eps} if eps else {}))
        exact = [c @ np.exp(2j * np.pi * phase) for phase in oracle.phases(t, np.asarray(grid)[sample], 0, t_ref)]
        assert (found.shape, found.dtype) == ((count,), np.complex128)
        assert np.abs(found[sample] - exact).max() <= (eps or 1e-6) * np.abs(c).sum()

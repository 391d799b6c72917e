"""The stored cases, whose values come from astropy, SciPy, LAPACK and other programs. They check the oracle too."""

import json

import numpy as np
import pytest
from searches import BLS, DTYPES, LS, as_power, each_precision, each_search, misses, oracle, run, tolerance

import headrace as hr
from support import assert_none

HARD = ("high_band", "low", "even", "unsorted_uneven_grid", "one_heavy_point", "big_offset", "four_points")

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")  # Some of the grids are coarse.


@pytest.fixture
def load(data_dir):
    return lambda name: dict(np.load(data_dir / "period" / f"{name}.npz", allow_pickle=False))


def curve_of(stored, prefix=""):
    return tuple(stored[prefix + name] for name in ("t", "y", "dy"))


def listed_cases(stored):
    for name, case in json.loads(str(stored["cases"])).items():
        options = case["options"]
        if options.pop("keplerian", False):
            q = np.arcsin((stored["frequency"] / 8.6307) ** (2 / 3)) / np.pi
            options |= {"qmin": q / 2, "qmax": np.minimum(2 * q, 0.5)}
        yield name, (stored["t"], stored["y"], options.pop("dy", stored["dy"])), options


def faults_of(search, precision, found, expected, edge, name):
    """In single precision a point may cross an edge: where `edge` says so, or else at one frequency in a hundred."""
    allowed = tolerance(search, precision, expected)
    if precision == "single" and edge is not None:
        allowed[edge < 1e-6] = np.inf
    elif precision == "single" and search != LS:
        allowed[np.argsort(np.abs(found - expected) / allowed)[-(len(found) // 100) :]] = np.inf
    return misses(found, expected, allowed, name)


@each_search
@each_precision
def test_listed_cases(device, load, search, precision):
    stored, faults = load(search), []
    frequency = stored["frequency"]
    for name, curve, options in listed_cases(stored):
        for method in [{"method": name} for name in ("auto", "direct")] if search == LS else [{}]:
            result = run(search, *curve, frequency=frequency, precision=precision, device=device, **options, **method)
            assert (result.power.dtype, result.t_ref) == (DTYPES[precision], stored["t"].min())
            found, expected = (as_power(curve, frequency, z, options) for z in (result.power, stored[name]))
            faults += faults_of(search, precision, found, expected, stored.get(f"{name}__edge"), f"{name} {method}")
    assert_none(faults)


@each_search
def test_the_oracle_on_the_listed_cases(load, search):
    stored = load(search)
    for name, curve, options in listed_cases(stored):
        thinned = {key: value[::9] if isinstance(value, np.ndarray) else value for key, value in options.items()}
        found = oracle.SEARCHES[search](curve, stored["frequency"][::9], **thinned)
        np.testing.assert_allclose(found, stored[name][::9], rtol=1e-10, atol=1e-10, err_msg=name)


@each_precision
def test_listed_cases_by_nufft(device, load, precision):
    stored, faults = load(LS), []
    frequency = stored["frequency"]
    for name, curve, options in listed_cases(stored):
        power = run(
            LS, *curve, frequency=frequency, method="nufft", precision=precision, device=device, **options
        ).power
        found, expected = (as_power(curve, frequency, z, options) for z in (power, stored[name]))
        faults += faults_of(LS, precision, found, expected, None, name)
    assert_none(faults)


@each_precision
@pytest.mark.parametrize("name", HARD)
def test_hard_lomb_scargle(device, load, name, precision):
    stored, faults = load("lomb_scargle_hard"), []
    frequency, expected, least = (stored[f"{name}_{part}"] for part in ("frequency", "power", "lambda_min"))
    allowed = 1e-4 if precision == "single" else 1e-9 + 1e-14 / np.where(least > 1e-12, least, np.inf)
    for method in ("auto", "direct") if "uneven" in name else ("auto", "direct", "nufft"):
        options = {"frequency": frequency, "method": method, "precision": precision, "device": device}
        faults += misses(run(LS, *curve_of(stored, f"{name}_"), **options).power, expected, allowed, method)
    assert_none(faults)


@each_search
@each_precision
def test_ragged_batch(device, load, search, precision):
    stored = load("ragged")
    curves = hr.period.Curves(*curve_of(stored), stored["offsets"])
    power = run(search, curves, frequency=stored["frequency"], precision=precision, device=device).power
    assert power.shape == stored[search].shape
    edge = None if search in (LS, BLS) else stored["edge"].ravel()
    assert_none(faults_of(search, precision, power.ravel(), stored[search].ravel(), edge, search))


@each_precision
def test_depths(device, load, precision):
    stored = load(BLS)
    settings = {"frequency": stored["frequency"], "solutions": True, "precision": precision, "device": device}
    rtol, excused = (1e-4, 3) if precision == "single" else (1e-9, 0)
    for name, curve, options in listed_cases(stored):
        if f"{name}__depth" in stored:
            result, signed = run(BLS, *curve, **settings, **options), np.asarray if "sign" in options else np.abs
            agree = np.isclose(signed(result.depth), signed(stored[f"{name}__depth"]), rtol=rtol, atol=0)
            agree &= np.isclose(result.depth_err, stored[f"{name}__depth_err"], rtol=rtol, atol=0)
            assert np.count_nonzero(~agree) <= excused, name


def test_durations_equal_astropy_away_from_the_wrap(main_device, load):
    stored = load(BLS)
    for name, curve, options in listed_cases(stored):
        if name.startswith("duration"):
            power = run(
                BLS, *curve, frequency=stored["frequency"], precision="double", device=main_device, **options
            ).power
            equal = stored[f"{name}__equals_astropy"]
            np.testing.assert_allclose(power[equal], stored[f"{name}__astropy_power"][equal], rtol=1e-9)


@each_precision
def test_a_series_that_starts_in_transit(device, load, precision):
    stored = load("bls_wrap")
    options = {"search": "duration", "duration": stored["duration"], "objective": "snr", "sign": "dip"}
    settings = {"period": stored["period"][None], "solutions": True, "precision": precision, "device": device}
    result = hr.period.bls(*curve_of(stored), **options, **settings)
    expected = pytest.approx(
        [stored["snr"].item(), stored["depth"].item()], rel=5e-5 if precision == "single" else 1e-9
    )
    assert [result.power[0], result.depth[0]] == expected


def test_box_stats(load):
    stored = load(BLS)
    period, duration, transit_time = stored["stats_period_duration_time"]
    stats = hr.period.box_stats(*curve_of(stored), period=period, duration=duration, transit_time=transit_time)
    np.testing.assert_allclose(stats.transit_times, stored["stats_transit_times"], rtol=0, atol=1e-8)
    for key in stored.keys() - {"stats_period_duration_time"}:
        if key.startswith("stats_"):
            found = getattr(stats, key.removeprefix("stats_"))
            np.testing.assert_allclose(found, stored[key], rtol=1e-9, atol=1e-9, err_msg=key)


def test_nufft_and_fit(main_device, load):
    stored = load(LS)
    (t, y, dy), f = curve_of(stored), stored["frequency"]
    grid = hr.period.Grid(f[0], (f[-1] - f[0]) / (len(f) - 1), len(f))
    assert np.abs(hr.period.nufft(t, y, grid, device=main_device) - stored["nufft"]).max() <= 1e-6 * np.abs(y).sum()
    fit = hr.period.lomb_scargle(t, y, dy, frequency=grid, nterms=3, device=main_device).fit(stored["fit_frequency"])
    np.testing.assert_allclose(fit.coefficients, stored["fit_nterms3"], rtol=1e-9, atol=1e-9)


@pytest.mark.parametrize("normalization", ["standard", "model", "log", "psd"])
@pytest.mark.parametrize("method", ["single", "naive", "davies", "baluev"])
def test_false_alarms(load, normalization, method):
    stored = load("fap_grids_peaks")
    result = hr.period.lomb_scargle(*curve_of(stored), frequency=[1.0, stored["fmax"]], normalization=normalization)
    z, fap, level = (
        stored[key] for key in (f"z_{normalization}", *(f"{a}_{normalization}_{method}" for a in ("fap", "level")))
    )
    np.testing.assert_allclose(result.false_alarm_probability(z, method=method), fap, rtol=1e-9)
    np.testing.assert_allclose(result.log10_fap(z, method=method), np.log10(fap), rtol=0, atol=1e-9)
    np.testing.assert_allclose(result.false_alarm_level(stored["probability"], method=method), level, rtol=1e-8)


def test_grids(load):
    stored = load("fap_grids_peaks")
    grid = hr.period.autofrequency(stored["t"])
    np.testing.assert_allclose([grid.f0, grid.df, grid.n], stored["auto_first_step_count"], rtol=1e-12)
    f = hr.period.transit_grid(stored["transit_t"]).frequency
    np.testing.assert_allclose([f[0], f[-1], len(f)], stored["transit_first_last_count"], rtol=1e-9)
    np.testing.assert_allclose(f[::100], stored["transit_every_100th"], rtol=1e-9)
    f = np.asarray(hr.period.autoperiod(stored["transit_t"], [0.1, 0.2]))
    np.testing.assert_allclose([1 / f[0], 1 / f[-1], len(f)], stored["autoperiod_first_last_count"], rtol=1e-9)


def test_peaks(load):
    stored = load("fap_grids_peaks")
    for separation, index in zip(stored["peak_separation"], stored["peak_index"], strict=True):
        top = hr.period.find_peaks(stored["peak_frequency"], stored["peak_score"], peaks=4, separation=separation)
        np.testing.assert_array_equal(top.index, index)
        assert top.significance[0] == pytest.approx(stored["peak_significance"], rel=1e-9)

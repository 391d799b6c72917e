"""Bad arguments are refused by name, and a bad curve gets a status and spoils no other."""

import warnings

import numpy as np
import pytest
from searches import (
    BLS,
    CE,
    JD,
    LS,
    PDM,
    SEARCHES,
    assert_same_bits,
    each_precision,
    each_search,
    even_grid,
    misses,
    oracle,
    run,
    star,
    stars,
    tolerance,
)

import headrace as hr
from support import assert_none, run_python

GRID = even_grid(9)


def spoiled(curve, column, value, rows=(7, 11)):
    columns = dict(zip(("t", "y", "dy"), (a.copy() for a in curve), strict=True))
    if value is np.ma.masked:
        columns[column] = np.ma.array(columns[column])
    columns[column][rows if isinstance(rows, slice) else list(rows)] = value
    return tuple(columns.values())


BAD_VALUES = [
    *((column, value) for column in ("t", "y", "dy") for value in (np.nan, np.inf, np.ma.masked)),
    ("y", -np.inf),
]
BAD_CURVES = {
    "nan": (spoiled(star(20), "y", np.nan), r"y\[7\]"),
    "zero-error": (spoiled(star(20), "dy", 0), r"dy\[7\]"),
    "negative-error": (spoiled(star(20), "dy", -1), r"dy\[7\]"),
    "one-time": (spoiled(star(20), "t", JD, slice(None)), r"\bt\b|time"),
    "constant": (spoiled(star(20), "y", 0.1, slice(None)), r"\by\b"),
    "two-points": (star(2), r"\b2\b"),
    "empty": (star(0), r"\b0\b|no points"),
}

COMMON = {
    "frequency": [[], [0.1, -0.1], [0.1, np.nan], [np.inf], np.ones((2, 2, 2)), "high"],
    "fdot": [np.nan, [0, np.inf], [], np.zeros((2, 2))],
    "t_ref": [np.nan, np.inf],
    "precision": ["half"],
    "peaks": [0, -1, 2.5],
    "mask": [[True, False], [(2.0, 1.0)], [(1.0, 2.0, 3.0)], [(np.nan, 1.0)]],
    "nan_policy": ["propagate"],
    "errors": ["ignore"],
}
REFUSALS = [
    (LS, "nterms", [0, -1, 1.5], {}),
    (LS, "normalization", ["nope"], {}),
    (LS, "method", ["fast"], {}),
    (LS, "method", ["nufft"], {"frequency": [0.1, 0.2, 0.31]}),
    (LS, "amplitude_prior", [0.0, -1.0, np.nan, [1.0, 2.0, 3.0]], {"nterms": 2}),
    (LS, "separation", [-1.0, np.nan], {"peaks": 2}),
    (LS, "separation", [0.1], {}),
    (LS, "out", [np.zeros(2, np.float32)], {"peaks": 2}),
    (LS, "period", [[1.0]], {}),
    (LS, "period", [[], [0.0], [-1.0], [np.nan]], {"frequency": None}),
    (LS, "minimum_frequency", [0.1], {}),
    (LS, "minimum_frequency", [-1.0, np.nan, 3.0], {"frequency": None, "maximum_frequency": 2.0}),
    (CE, "frequency", [[0.0, 0.1]], {}),
    (CE, "phase_bins", [1, 0, -3, 2.5], {}),
    (CE, "mag_bins", [1, 0], {}),
    (CE, "phase_overlap", [10, -1], {}),
    (CE, "mag_overlap", [5, -1], {}),
    (CE, "mag_overlap", [1], {"balanced": True}),
    (CE, "statistic", ["nope"], {}),
    (CE, "weighted", [True], {"balanced": True}),
    (CE, "weighted", [True], {"statistic": "log_prob"}),
    (CE, "max_sigma", [0.0, -1.0, np.nan], {"weighted": True}),
    (CE, "max_sigma", [2.0], {}),
    (CE, "widen", [True], {}),
    (PDM, "frequency", [[0.0, 0.1]], {}),
    (PDM, "kind", ["nope"], {}),
    (PDM, "nbins", [1, 0, 2.5], {}),
    (PDM, "nbins", [12], {"kind": "binless_gauss"}),
    (PDM, "dphi", [0.0, -0.1, 0.51, np.nan], {"kind": "binless_tophat"}),
    (PDM, "dphi", [0.1], {}),
    (PDM, "statistic", ["nope"], {}),
    (PDM, "statistic", ["theta", "aov", "delta_chi2"], {"kind": "binless_gauss"}),
    (BLS, "frequency", [[0.0, 0.1]], {}),
    (BLS, "search", ["nope"], {}),
    (BLS, "objective", ["nope"], {}),
    (BLS, "sign", ["nope"], {}),
    (BLS, "qmin", [0.0, -0.1, 0.6, np.nan, [0.01, 0.02], [0.01] * 8 + [0.0]], {}),
    (BLS, "qmax", [1.0, 0.005, np.nan], {}),
    (BLS, "noverlap", [0, -1], {}),
    (BLS, "noverlap", [4], {"search": "exact"}),
    (BLS, "dlogq", [np.nan], {}),
    (BLS, "q", [[0.1]], {}),
    (BLS, "q", [None, [], [0.0], [1.0], [np.nan]], {"search": "custom", "phi": [0.1]}),
    (BLS, "phi", [None, [], [np.nan]], {"search": "custom", "q": [0.1]}),
    (BLS, "qmin", [0.02], {"search": "custom", "q": [0.1], "phi": [0.1]}),
    (BLS, "duration", [[0.1]], {}),
    (BLS, "duration", [None, [], [0.0], [np.nan], [0.1, 16.0]], {"search": "duration"}),
    (BLS, "oversample", [0], {"search": "duration", "duration": [0.1]}),
    (BLS, "oversample", [5], {}),
    (BLS, "approximate", [True], {}),
]


def unrefused(search, name, values, options):
    faults = []
    for value in values:
        try:
            run(search, *star(20), **{"frequency": GRID} | options | {name: value})
            faults.append(f"{name}={value!r} is accepted")
        except ValueError as error:
            faults += [] if name in str(error) else [f"{name}={value!r} is not named by: {error}"]
    return faults


@each_search
@pytest.mark.parametrize("name", COMMON)
def test_options_of_every_search(search, name):
    assert_none(unrefused(search, name, COMMON[name], {}))


@pytest.mark.parametrize(
    ("function", "name", "values", "options"), REFUSALS, ids=["-".join([*row[:2], *row[3]]) for row in REFUSALS]
)
def test_options_of_one_search(function, name, values, options):
    assert_none(unrefused(function, name, values, options))


@pytest.mark.parametrize("grid", [(0.1, 0.1, 0), (0.1, 0.1, -1), (-0.1, 0.1, 5), (0.3, -0.1, 5), (0.1, np.nan, 5)])
def test_bad_even_grids(grid):
    with pytest.raises(ValueError, match=r"frequency|Grid"):
        hr.period.lomb_scargle(*star(20), frequency=hr.period.Grid(*grid))


def test_the_first_bad_frequency_is_named():
    with pytest.raises(ValueError, match=r"frequency\[2\]"):
        hr.period.pdm(*star(20), frequency=[0.1, 0.2, -1, np.nan])


@each_search
def test_shapes(search):
    t, y, dy = star(20)
    for data, name in [
        ((t, y[1:]), "y"),
        ((t, y, dy[1:]), "dy"),
        ((t[1:], np.tile(y, (2, 1))), "y"),
        ((t, 1j * y), "y"),
    ]:
        with pytest.raises(ValueError, match=rf"\b{name}\b"):
            run(search, *data, frequency=GRID)
    with pytest.raises(ValueError, match=r"\by\b.*curve 1\b|curve 1\b.*\by\b"):
        run(search, [(t, y, dy), (t, y[1:], dy), (t[1:], y, dy)], frequency=GRID)


@pytest.mark.parametrize(
    "offsets", [[1, 10, 20], [0, 10, 19], [0, 10, 21], [0, 12, 8, 20], [0, -5, 20], [0, 9.5, 20], []]
)
@pytest.mark.parametrize("errors", ["raise", "flag"])
def test_offsets(main_device, offsets, errors):
    with pytest.raises(ValueError, match="offsets"):
        hr.period.pdm(hr.period.Curves(*star(20), offsets), frequency=GRID, errors=errors, device=main_device)


@each_search
@pytest.mark.parametrize(("column", "value"), BAD_VALUES, ids=str)
def test_missing_values_are_refused_or_omitted(main_device, search, column, value):
    curves, settings = stars(30, 25, 40), {"frequency": GRID, "device": main_device}
    with pytest.raises(ValueError, match=rf"{search}: {column}\[7\].*curve 2\b"):
        run(search, [*curves[:2], spoiled(curves[2], column, value)], **settings)
    result = run(search, [curves[0], spoiled(curves[1], column, value, (0, 7, 24))], nan_policy="omit", **settings)
    assert result.n_dropped.tolist() == [0, 3]
    assert_same_bits(result, run(search, *(np.delete(a, (0, 7, 24)) for a in curves[1]), **settings), 1)


def test_omitting_excuses_neither_a_bad_error_nor_too_few_points(main_device):
    settings = {"frequency": GRID, "nan_policy": "omit", "device": main_device}
    with pytest.raises(ValueError, match=r"dy\[7\]"):
        hr.period.pdm(*spoiled(spoiled(star(20), "dy", 0), "y", np.nan, [2]), **settings)
    with pytest.raises(ValueError, match="points"):
        hr.period.pdm(*spoiled(star(20), "y", np.nan, slice(2, None)), **settings)


@each_search
@pytest.mark.parametrize(("curve", "words"), BAD_CURVES.values(), ids=BAD_CURVES)
def test_the_first_bad_curve_is_named(main_device, search, curve, words):
    with pytest.raises(ValueError, match=words) as caught:
        run(search, [*stars(30, 25, 9), curve, star(900), star(1)], frequency=GRID, device=main_device)
    caught.match(r"curve 3\b")


@each_search
@pytest.mark.parametrize("output", [{}, {"peaks": 2}], ids=["spectra", "peaks"])
def test_flagged_curves_spoil_no_other(main_device, search, output):
    good, bad = stars(*range(20, 20 + len(BAD_CURVES))), [curve for curve, _ in BAD_CURVES.values()]
    settings = {"frequency": GRID, "errors": "flag", "device": main_device, **output}
    result = run(search, [curve for pair in zip(bad, good, strict=True) for curve in pair], **settings)
    assert_same_bits(result, run(search, good, **settings), slice(1, None, 2))
    codes = [hr.period.Status(code) for code in result.status[::2]]
    assert 0 not in codes and len(set(codes)) >= 5 and not result.status[1::2].any()
    assert np.isnan((result.value if output else result.power)[::2]).all()
    assert (result.index[::2] == -1).all() if output else np.isnan(result.best_period[::2]).all()


@each_search
def test_a_flagged_curve_needs_no_default_grid(main_device, search):
    curves, settings = (
        [star(20, days=9), *(curve for curve, _ in BAD_CURVES.values())],
        {"peaks": 1, "device": main_device},
    )
    result = run(search, curves, errors="flag", **settings)
    assert_same_bits(result, run(search, *curves[0], **settings), 0)
    assert result.status[1:].all()


@pytest.mark.parametrize(
    ("search", "options", "least"),
    [(LS, {}, 4), (LS, {"nterms": 3}, 8), (CE, {}, 3), (CE, {"balanced": True}, 5), (PDM, {}, 3), (BLS, {}, 3)],
)
def test_the_fewest_points(search, options, least):
    result = run(search, stars(least - 1, least), frequency=GRID, errors="flag", **options)
    assert [code != 0 for code in result.status] == [True, False]


def test_weighted_entropy_needs_errors():
    with pytest.raises(ValueError, match="dy"):
        hr.period.conditional_entropy(*star(20)[:2], frequency=GRID, weighted=True)


def best_box(curve, f):
    """By sums over each box's own points, which no range of weights can upset."""
    data, (phase,) = oracle.centered(*curve[1:]), oracle.phases(curve[0], [f])
    start, end = oracle.box_edges(phase, f, qmin=0.1)[..., None]
    inside = ((start <= phase) & (phase < end)) | (phase + 1 < end)
    inside = inside[inside.any(1) & ~inside.all(1)]
    (r, s), (r_out, s_out) = ((part @ data.w, part @ (data.w * data.d)) for part in (inside, ~inside))
    return np.max(r * r_out * (s / r - s_out / r_out) ** 2) / data.variance


@each_precision
@pytest.mark.parametrize(
    ("search", "options"), [(BLS, {"qmin": 0.1}), (PDM, {"kind": "binless_tophat"}), (PDM, {"kind": "binless_gauss"})]
)
def test_weights_too_uneven_are_refused_and_never_answered_wrongly(device, precision, search, options):
    ratios, frequency = 10.0 ** np.arange(6, 26, 2), np.asarray(GRID)
    curves = [spoiled(star(40), "dy", 0.04 / ratio**0.5, [7]) for ratio in ratios]
    result = run(search, curves, frequency=GRID, errors="flag", precision=precision, device=device, **options)
    assert not result.status[ratios <= 1e8].any()
    assert np.isnan(result.power[result.status != 0]).all()
    for i in np.flatnonzero(result.status == 0):
        if search == BLS:
            expected = np.array([best_box(curves[i], f) for f in frequency])
        else:
            expected = oracle.pdm(curves[i], frequency, **options)
        assert_none(misses(result.power[i], expected, tolerance(search, precision, expected), f"{ratios[i]:g}"))


@each_search
def test_warnings(main_device, search):
    t, y, dy = star(20)
    with pytest.warns(UserWarning, match="float32"):
        run(search, (t - 2_400_000).astype(np.float32), y, dy, frequency=even_grid(9, 3.0), device=main_device)
    for coarse in even_grid(9, step=0.02), np.asarray(even_grid(9, step=0.02)):
        with pytest.warns(UserWarning, match="df|step"):
            run(search, t, y, dy, frequency=coarse, device=main_device)
    with warnings.catch_warnings():
        warnings.simplefilter("error")
        run(search, (t - 2_400_000).astype(np.float32), y, dy, frequency=even_grid(9, 2.0, 0.009), device=main_device)


@each_search
def test_an_output_too_large_for_memory(main_device, search):
    t, y, _ = star(5)
    with pytest.raises(MemoryError, match=r"\d.*(B|bytes).*peaks="):
        run(search, t, np.tile(y, (2**18, 1)), frequency=hr.period.Grid(0.1, 1e-6, 2**22), device=main_device)


def test_a_transform_too_large_for_memory_is_not_told_to_ask_for_peaks():
    with pytest.raises(MemoryError, match="use a shorter grid"):
        hr.period.nufft([0.0, 1.0], [1.0, 2.0], hr.period.Grid(0.1, 1e-20, 2**40))


def test_a_spectrum_too_long_for_memory_is_refused_before_its_grid_is_walked():
    script = """
        import sys
        import headrace as hr

        for search in sys.argv[1:]:
            try:
                getattr(hr.period, search)([0, 1, 3, 7], [3, 1, 4, 1], frequency=hr.period.Grid(0.1, 1e-12, 2**40))
            except MemoryError:
                print(search)
    """
    assert run_python(script, *SEARCHES, timeout=10, HEADRACE_DEVICE="cpu").split() == list(SEARCHES)


def test_the_helpers_refuse_bad_input():
    t, y, _ = star(20)
    for name, call in [
        (r"\bt\b", lambda: hr.period.autofrequency([1.0, 1.0])),
        (r"t\[1\]", lambda: hr.period.autofrequency([1.0, np.nan, 3.0])),
        ("samples_per_peak", lambda: hr.period.autofrequency(t, samples_per_peak=0)),
        ("duration", lambda: hr.period.autoperiod(t, [0.1, -0.1])),
        ("minimum_n_transit", lambda: hr.period.autoperiod(t, 0.1, minimum_n_transit=1)),
        ("rho", lambda: hr.period.transit_grid(t, rho=0)),
        ("qmin_fac", lambda: hr.period.transit_grid(t, qmin_fac=0)),
        ("period", lambda: hr.period.fold(t, 0.0)),
        ("score", lambda: hr.period.find_peaks(t, y[1:], peaks=1)),
        ("peaks", lambda: hr.period.find_peaks(t, y, peaks=0)),
        (r"\bc\b", lambda: hr.period.nufft(t, y[1:], GRID)),
        ("eps", lambda: hr.period.nufft(t, y, GRID, eps=0)),
        ("df is inf", lambda: hr.period.nufft(t, y, hr.period.Grid(0.1, np.inf, 3))),
        (r"\[0\] is inf; frequencies must be finite\.", lambda: hr.period.nufft(t, y, hr.period.Grid(np.inf, 1, 3))),
        ("f0 is beyond the range", lambda: hr.period.Grid(10**400, 1, 3)),
        (r"frequency has shape \(2, 2\)", lambda: hr.period.TransitGrid(np.ones((2, 2)), 0.05, 0.2)),
    ]:
        with pytest.raises(ValueError, match=name):
            call()

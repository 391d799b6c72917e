"""Peaks are those that a plain loop picks from the whole spectrum, which is never stored to find them."""

import tracemalloc

import numpy as np
import pytest
from searches import (
    BLS,
    CE,
    DTYPES,
    LS,
    PDM,
    PEAK_FIELDS,
    SOLUTION_FIELDS,
    each_precision,
    each_search,
    each_variant,
    even_grid,
    picked,
    run,
    star,
    stars,
    uneven_grid,
)

import headrace as hr
from support import least_budget

GRIDS = {
    "one": even_grid(1),
    "two": even_grid(2),
    "even": even_grid(5000),
    "descending": even_grid(2049, 5.0, -0.0023),
    "unsorted": uneven_grid(2049),
    "repeats": np.repeat(uneven_grid(300), 2),
}
INTERVALS = [(0.7, 0.76), (0.0, 0.1), (0.72, 1.5), (4.0, np.inf)]
CHEAP = {BLS: {"qmin": 0.25, "noverlap": 1}, PDM: {"kind": "binned_step"}}


def excluded(frequency, mask):
    if isinstance(mask, list):
        return np.any([(low <= frequency) & (frequency <= high) for low, high in mask], axis=0)
    return mask


def check(search, curve, grid, peaks, *, separation=None, mask=None, memory=None, **options):
    solutions, frequency = {"solutions": True} if search == BLS else {}, np.asarray(grid)
    whole = run(search, *curve, frequency=grid, **solutions, **options)
    choice = {"mask": mask, "memory": memory} | ({} if separation is None else {"separation": separation})
    top = run(search, *curve, frequency=grid, peaks=peaks, **choice, **options)
    score = -whole.power if search == CE or options.get("statistic") == "theta" else whole.power
    separation = 1 / np.ptp(curve[0]) if separation is None else separation
    with np.errstate(invalid="ignore"):
        index, significance = picked(frequency, score, peaks, separation, excluded(frequency, mask))
    np.testing.assert_array_equal(top.index, index)
    spectra = {"frequency": frequency, "period": 1 / frequency, "value": whole.power}
    for name, values in (spectra | {name: getattr(whole, name) for name in SOLUTION_FIELDS if solutions}).items():
        np.testing.assert_array_equal(getattr(top, name), np.where(index < 0, np.nan, values[index]), name)
    if len(frequency) > 1:
        np.testing.assert_allclose(top.significance, significance, rtol=1e-4 if score.dtype == np.float32 else 1e-9)
    assert (top.t_ref, top.status, top.n_dropped) == (curve[0].min(), 0, 0)
    return top


@each_variant
@each_precision
def test_every_kind_of_search(device, search, options, precision):
    top = check(search, star(50), even_grid(2100), 5, precision=precision, device=device, **options)
    assert top.value.dtype == DTYPES[precision] and top.frequency.dtype == np.float64


@each_search
@pytest.mark.parametrize("grid", GRIDS.values(), ids=GRIDS)
def test_every_kind_of_grid(main_device, search, grid):
    check(search, star(50), grid, 6, device=main_device)


@each_search
@pytest.mark.parametrize(("peaks", "separation"), [(1, None), (40, 0), (700, 0), (5000, None), (8, 0.9), (3, 100)])
def test_counts_and_separations(main_device, search, peaks, separation):
    check(search, star(50), even_grid(5000), peaks, separation=separation, device=main_device)


@each_search
@pytest.mark.parametrize("grid", ["even", "descending", "unsorted"])
def test_masks(main_device, search, grid):
    count = len(np.asarray(GRIDS[grid]))
    scattered = np.random.default_rng(0).random(count) < 0.4
    for mask in INTERVALS, scattered, np.ones(count, bool):
        check(search, star(50), GRIDS[grid], 6, mask=mask, device=main_device)


@pytest.mark.parametrize(
    ("search", "options"),
    [
        (LS, {"normalization": "psd"}),
        (LS, {"normalization": "log"}),
        (CE, {"statistic": "log_prob"}),
        (PDM, {"statistic": "theta"}),
        (PDM, {"statistic": "aov"}),
        (BLS, {"objective": "likelihood", "sign": "dip", "search": "ladder"}),
        (BLS, {"objective": "snr", "search": "exact"}),
        (BLS, {"search": "duration", "duration": [0.1, 0.2], "oversample": 2}),
    ],
    ids=str,
)
def test_every_statistic(main_device, search, options):
    def call(**more):
        return run(search, *star(30), frequency=even_grid(1100), device=main_device, **options, **more)

    whole, top = call(), call(peaks=4, separation=0)
    lower = search == CE or options.get("statistic") == "theta"
    index, significance = picked(np.asarray(even_grid(1100)), -whole.power if lower else whole.power, 4)
    np.testing.assert_array_equal(top.index, index)
    np.testing.assert_array_equal(top.value, whole.power[index])
    np.testing.assert_allclose(top.significance, significance, rtol=1e-4)


@pytest.mark.parametrize("search", [CE, PDM, BLS])
def test_plateaus_and_ties(device, search):
    """Four points give few values, each over long stretches of a fine grid."""
    check(search, star(4), even_grid(9000, step=2e-5), 12, separation=0, device=device, **CHEAP.get(search, {}))


@each_search
def test_one_broad_peak_that_hides_thousands_of_candidates(main_device, search):
    curve, grid = star(50, days=3), even_grid(40_000, step=1e-4)
    mask = np.arange(grid.n) % 3 == 0
    check(search, curve, grid, 5, mask=mask, device=main_device, **CHEAP.get(search, {}))


@each_search
@pytest.mark.parametrize("grid", [even_grid(70_000), uneven_grid(20_000)], ids=["even", "unsorted"])
def test_the_least_budget(main_device, search, grid):
    curve, options = star(30), {"device": main_device, "mask": INTERVALS[:2], **CHEAP.get(search, {})}
    least = least_budget(lambda memory: run(search, *curve, frequency=grid, peaks=7, memory=memory, **options))
    check(search, curve, grid, 7, memory=least, **options)


@each_search
def test_a_very_long_grid_is_stored_neither_as_frequencies_nor_as_a_spectrum(main_device, search):
    grid = even_grid(2**23 if main_device == "cpu" else 2**27, step=2**-14)
    tracemalloc.start()
    try:
        with hr.memory_usage() as usage:
            top = run(search, *star(24), frequency=grid, peaks=3, device=main_device, **CHEAP.get(search, {}))
        on_host = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert 0 < usage.peak < 4 * grid.n and on_host < grid.n
    again = run(search, *star(24), frequency=top.frequency, device=main_device, **CHEAP.get(search, {}))
    np.testing.assert_allclose(top.value, again.power, atol=2e-4)


@each_search
def test_peaks_of_a_spectrum_that_is_larger_than_the_budget(main_device, search):
    check(search, star(24), even_grid(2**20 + 1), 5, memory="3MB", device=main_device, **CHEAP.get(search, {}))


@each_search
def test_the_default_separation_is_each_curves_own(main_device, search):
    curves, settings = [star(50, days=3), star(50, days=100)], {"frequency": even_grid(3000), "device": main_device}
    top = run(search, curves, peaks=9, **settings)
    for i, curve in enumerate(curves):
        np.testing.assert_array_equal(top.index[i], check(search, curve, even_grid(3000), 9, device=main_device).index)


@each_search
def test_without_peaks_a_mask_moves_only_the_best_frequency(main_device, search):
    curves, settings = stars(60, 80), {"frequency": even_grid(900), "device": main_device}
    plain, masked = run(search, curves, **settings), run(search, curves, mask=[(0.1, 0.9)], **settings)
    np.testing.assert_array_equal(masked.power, plain.power)
    best = run(search, curves, mask=[(0.1, 0.9)], peaks=1, **settings).frequency[:, 0]
    assert np.array_equal(masked.best_frequency, best) and (best != plain.best_frequency).all()


@pytest.mark.parametrize(
    ("score", "options", "expected"),
    [
        ([3, 1, 2, 1, 4], {}, [4, 0, 2]),
        ([1, 2, 2, 2, 1], {}, [1, -1, -1]),
        ([5, 0, 5, 0, 5], {}, [0, 2, 4]),
        ([1, 1, 1, 1, 1], {}, [0, -1, -1]),
        ([1, 2, 2, 3, 0], {}, [3, 1, -1]),
        ([3, 1, 2, 1, 4], {"separation": 2}, [4, 0, -1]),
        ([3, 1, 2, 1, 4], {"separation": 1.999}, [4, 0, 2]),
        ([1, 2, 3, 4, 5], {"mask": [(2, 3)]}, [4, 0, -1]),
        ([1, 2, 3, 4, 5], {"mask": [False, False, True, False, False]}, [4, 1, -1]),
        ([1, 2, np.nan, 4, 5], {}, [4, 1, -1]),
        ([np.nan] * 5, {}, [-1, -1, -1]),
    ],
    ids=str,
)
def test_the_rules_of_find_peaks(score, options, expected):
    top = hr.period.find_peaks([1.0, 2, 3, 4, 5], score, peaks=3, **options)
    assert top.index.tolist() == expected
    for name in set(PEAK_FIELDS) - {"index", "significance"}:
        assert np.isnan(getattr(top, name)).tolist() == [k < 0 for k in expected]


@pytest.mark.parametrize("grid", ["even", "descending", "unsorted"])
def test_find_peaks_on_noise(grid, dtype):
    frequency, rng = np.asarray(GRIDS[grid]), np.random.default_rng(0)
    score, mask = (1000 + rng.integers(50, size=len(frequency))).astype(dtype), rng.random(len(frequency)) < 0.1
    score[::17] = np.nan
    top = hr.period.find_peaks(GRIDS[grid], score, peaks=60, separation=0.031, mask=mask)
    index, significance = picked(frequency, score, 60, 0.031, mask)
    np.testing.assert_array_equal(top.index, index)
    np.testing.assert_array_equal(top.value, score[index])
    np.testing.assert_allclose(top.significance, significance, rtol=1e-6)

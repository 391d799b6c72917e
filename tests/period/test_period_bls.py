"""Box least squares: its families of boxes, and the box that it reports."""

import functools

import numpy as np
import pytest
from searches import (
    BLS,
    DTYPES,
    JD,
    SOLUTION_FIELDS,
    Case,
    each_case,
    each_precision,
    even_grid,
    oracle,
    planet,
    star,
    tolerance,
    uneven_grid,
)

import headrace as hr
from support import assert_none

FAMILIES = {
    "binned": {},
    "ladder": {"qmin": 0.03},
    "custom": {"q": [0.3, 0.031, 0.113, 0.87], "phi": np.linspace(0.003, 0.99, 31)[::-1]},
    "exact": {"qmax": 0.3},
    "duration": {"duration": [0.31, 0.12, 0.2], "oversample": 3},
}


@functools.cache
def boxes_of(case):
    return list(oracle.boxes(case.curve, case.frequency[case.sample], **case.definition))


def check_solution(solution, boxes, f, t_ref, precision):
    """Returns the oracle's objective for the reported box. One nearly as good as the best may stand for it."""
    q, phi0, depth, depth_err, duration, transit_time = map(float, solution)
    distance = np.abs(boxes.q - q) + np.abs((boxes.phi0 - phi0 + 0.5) % 1 - 0.5)
    box, rtol = distance.argmin(), 1e-4 if precision == "single" else 1e-9
    assert distance[box] < 1e-6 and 0 <= phi0 < 1, "not a box of the family"
    alike = np.flatnonzero((boxes.first == boxes.first[box]) & (boxes.count == boxes.count[box]))
    assert box == min(alike, key=lambda i: (round(boxes.q[i], 12), boxes.phi0[i])), "not the first of equal boxes"
    assert depth == pytest.approx(boxes.depth[box], rel=rtol, abs=rtol * boxes.depth_err[box])
    assert depth_err == pytest.approx(boxes.depth_err[box], rel=rtol)
    assert duration == pytest.approx(boxes.q[box] / f, rel=1e-6, abs=1e-6 / f)
    cycles = (transit_time - t_ref) * f
    assert abs((cycles - boxes.phi0[box] - boxes.q[box] / 2 + 0.5) % 1 - 0.5) < 1e-6 and -1e-6 < cycles < 1 + 1e-6
    return boxes.objective[box]


def check(case, device):
    assert_none(case.faults(device=device))
    assert_none(case.faults(device=device, solutions=True))
    for precision in DTYPES:
        result, reported = case.run(solutions=True, precision=precision, device=device), []
        for k, boxes in zip(case.sample, boxes_of(case), strict=True):
            solution = [getattr(result, name)[k] for name in SOLUTION_FIELDS]
            if len(boxes.q):
                reported.append(check_solution(solution, boxes, case.frequency[k], result.t_ref, precision))
            else:
                assert result.power[k] == 0 and np.isnan(solution).all()
                reported.append(0)
        best = case.expected[0]
        assert (best - case.as_power(reported) <= 2 * tolerance(BLS, precision, best)).all(), precision


@each_case(
    Case(BLS, 60, even_grid(35, 0.21, 0.007), search=family, sign=sign, objective=objective, probes=6, **options)
    for family, options in FAMILIES.items()
    for sign in ("both", "dip", "bump")
    for objective in ("power", "snr", "likelihood")
)
def test_families_signs_and_objectives(device, case):
    check(case, device)


@each_case(
    Case(BLS, n, even_grid(35, 0.21, 0.007), search=family, probes=6, **options, **extra)
    for family, options in FAMILIES.items()
    for n, extra in [
        (3, {}),
        (9, {"sign": "dip"}),
        (90, {"times": "repeated"}),
        (90, {"errors": "wide"}),
        (90, {"errors": "dominant", "objective": "likelihood"}),
        (90, {"fdot": 1e-3, "t_ref": JD + 40.3}),
        (450 if family == "exact" else 5000, {"times": "shuffled"}),
    ]
)
def test_families_on_awkward_curves(device, case):
    check(case, device)


@each_case(
    Case(BLS, n, even_grid(9), search=family, qmin=qmin, qmax=min(0.5, 30 * qmin), probes=2 if qmin < 1e-3 else 6)
    for family in ("binned", "ladder")
    for qmin in (0.3, 0.06, 0.004, 3e-4, 2e-5)
    for n in (50, 3000)
)
def test_narrow_and_wide_boxes(main_device, case):
    check(case, main_device)


@each_case(
    Case(BLS, probes=6, search=family, **options)
    for family in ("binned", "ladder")
    for options in [
        {"noverlap": 1},
        {"noverlap": 7, "qmin": 0.03},
        {"dlogq": -1.0, "qmin": 0.03},
        {"dlogq": 1.5},
        {"qmin": 0.1, "qmax": 0.1},
        {"qmin": 0.07, "qmax": 0.9},
        {"qmin": np.geomspace(0.002, 0.2, 70), "qmax": np.geomspace(0.01, 0.5, 70)},
        {"qmin": np.random.default_rng(0).uniform(0.003, 0.2, 70)},
    ]
)
def test_spacings(device, case):
    check(case, device)


@each_case(
    Case(BLS, n, grid, days=27, probes=6, **options)
    for n, grid, options in [
        (18_000, even_grid(40, 0.08, 0.01), {}),
        (18_000, even_grid(40, 0.003, 0.002), {"objective": "likelihood", "sign": "dip"}),
        (18_000, even_grid(40, 0.08, 0.01), {"times": "shuffled", "errors": "wide"}),
        (18_000, even_grid(40, 0.08, 0.01), {"times": "repeated"}),
        (18_000, even_grid(40, 0.08, 0.01), {"t_ref": JD + 11.1}),
        (18_000, even_grid(40, 0.08, 0.01), {"t_ref": 0.1}),
        (18_000, even_grid(40, 0.08, 0.01), {"fdot": -0.02}),
        (18_000, even_grid(40, 0.08, 0.01), {"search": "ladder", "qmin": 0.03}),
        (18_000, even_grid(40, 0.08, 0.01), {"search": "duration", "duration": [0.1, 0.3]}),
        (3000, np.geomspace(0.05, 50, 24), {"qmin": 0.03}),
        (3000, uneven_grid(24, 0.05, 8), {"qmin": 0.03, "errors": "ignored"}),
    ]
)
def test_curves_with_more_points_than_cells_in_all_their_cycles(device, case):
    check(case, device)


@each_precision
@pytest.mark.parametrize(
    "options",
    [
        {"search": "custom", "q": [0.1], "phi": [0.5]},
        {"search": "custom", "q": [0.5], "phi": [0.9]},
        {"search": "exact", "qmin": 0.9999, "qmax": 0.99999},
        {"qmin": 0.25},
    ],
    ids=["no-point", "every-point", "no-run", "none-or-all"],
)
def test_with_no_box_left(device, precision, options):
    t, y, dy = star(5)
    result = hr.period.bls(t, y, dy, frequency=[1e-3], solutions=True, precision=precision, device=device, **options)
    assert result.power[0] == 0
    assert np.isnan([getattr(result, name)[0] for name in SOLUTION_FIELDS]).all()


def test_a_transit_is_found_on_the_default_grids(main_device):
    t, y, dy = planet()
    for options in {}, {"search": "duration", "duration": [0.1, 0.2]}:
        limits = {"minimum_frequency": 0.2, "maximum_frequency": 1.0}
        top = hr.period.bls(t, y, dy, sign="dip", peaks=1, device=main_device, **limits, **options)
        assert top.period[0] == pytest.approx(2.5037, abs=0.005)
        assert top.transit_time[0] == pytest.approx(JD + 0.9, abs=0.04)
        assert (top.duration[0], top.depth[0]) == pytest.approx((0.2, 0.01), rel=0.25)


def test_a_transit_grid_sets_the_widths(main_device):
    curve = planet(200)
    grid = hr.period.transit_grid(curve[0], minimum_frequency=0.2, maximum_frequency=0.6)
    spelled = hr.period.bls(*curve, frequency=grid.frequency, qmin=grid.qmin, qmax=grid.qmax, device=main_device)
    np.testing.assert_array_equal(hr.period.bls(*curve, frequency=grid, device=main_device).power, spelled.power)


@pytest.mark.parametrize("objective", ["likelihood", "snr"])
def test_durations_agree_with_astropy(objective):
    timeseries, (t, y, dy) = pytest.importorskip("astropy.timeseries"), planet()
    period, durations = np.linspace(2.49, 2.52, 7) + 1e-5 * np.pi, [0.1, 0.2]
    theirs = timeseries.BoxLeastSquares(t, y, dy).power(period, durations, objective=objective)
    options = {"search": "duration", "duration": durations, "objective": objective, "sign": "dip"}
    ours = hr.period.bls(t, y, dy, period=period, solutions=True, precision="double", **options)
    for name in ("power", "depth", "depth_err", "duration"):
        np.testing.assert_allclose(getattr(ours, name), theirs[name], rtol=1e-8, err_msg=name)
    np.testing.assert_allclose(ours.transit_time, theirs.transit_time, rtol=0, atol=1e-8)

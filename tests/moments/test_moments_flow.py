"""Free transport against the oracle, on grids of one to three dimensions."""

import functools
import math
import pickle

import numpy as np
import pytest
from cells import CHYQMOM4, CHYQMOM9, CHYQMOM27, HYQMOM2, HYQMOM3, assert_same_bits, each, each_factored
from reference import assert_within

import headrace as hr
from headrace.bench import _moments_data as data
from headrace.bench import _moments_flow_oracle as oracle
from headrace.moments import ClippingWarning

pytestmark = pytest.mark.filterwarnings("error")

TOLERANCE = {np.float32: 2e-5, np.float64: 1e-11}
each_scheme = pytest.mark.parametrize("scheme", ["euler", "ssprk2", "ssprk3"])
BOUNDARIES = ("periodic", "outflow", "inflow-outflow", "outflow-inflow", "inflow-inflow")
GRIDS = [(HYQMOM3, (37,)), (CHYQMOM27, (37,)), (CHYQMOM9, (7, 11)), (CHYQMOM27, (5, 4, 6))]


def each_grid(*grids):
    return pytest.mark.parametrize(("closure", "shape"), grids, ids=lambda part: str(part).replace(" ", ""))


def grid(closure, shape, damaged=False):
    """Float32 values, so that one oracle serves both precisions."""
    cells = (closure.damaged if damaged else closure.cells)(math.prod(shape), np.float32)
    return cells.reshape(-1, *shape).astype(float)


def ends(closure, kinds):
    """A boundary from its name, or a list of them from names with spaces between."""
    if " " in kinds:
        return [ends(closure, kind) for kind in kinds.split()]
    states = closure.cells(2, np.float32, seed=5).astype(float).T
    return (
        tuple(m if kind == "inflow" else kind for kind, m in zip(kinds.split("-"), states, strict=True))
        if "-" in kinds
        else kinds
    )


def settings(closure, shape, boundary="periodic", **options):
    return {"dx": [1.0, 0.8, 1.3][: len(shape)], "boundary": ends(closure, boundary), **options}


@functools.cache
def expected_run(closure, shape, damaged, **options):
    return oracle.flow(grid(closure, shape, damaged), **settings(closure, shape, **options))


@functools.cache
def expected_rate(closure, shape, **options):
    return oracle.flow_rhs(grid(closure, shape), **settings(closure, shape, **options))


def assert_close(found, expected, dtype, moment_axis=1):
    """Against the largest value of each moment."""
    others = tuple(axis for axis in range(expected.ndim) if axis != moment_axis)
    assert found.dtype == dtype
    assert_within(found, expected, TOLERANCE[dtype] * np.maximum(abs(expected).max(axis=others, keepdims=True), 1))


def check_run(device, closure, shape, dtype=np.float64, damaged=False, **options):
    m, expected = grid(closure, shape, damaged).astype(dtype), expected_run(closure, shape, damaged, **options)
    run = hr.moments.flow(m, device=device, **settings(closure, shape, **options))
    assert run.steps == expected.steps
    assert run.dt == pytest.approx(expected.dt, rel=TOLERANCE[dtype])
    assert run.clipped == pytest.approx(expected.clipped, abs=TOLERANCE[dtype])
    assert_close(run.moments, expected.moments, dtype)
    return run


def check_rate(device, closure, shape, dtype=np.float64, **options):
    found = hr.moments.flow_rhs(
        grid(closure, shape).astype(dtype), device=device, **settings(closure, shape, **options)
    )
    assert_close(found, expected_rate(closure, shape, **options), dtype, moment_axis=0)


@each_factored
@each_scheme
def test_every_closure_and_scheme(device, dtype, closure, scheme):
    for dims in range(1, closure.dims + 1):
        shape = {1: (67,), 2: (9, 7), 3: (5, 4, 3)}[dims]
        check_rate(device, closure, shape, dtype)
        check_run(device, closure, shape, dtype, scheme=scheme, dt=0.08, times=(0.24,))


@each_grid(*GRIDS)
@each_scheme
@pytest.mark.parametrize("boundary", BOUNDARIES[1:])
def test_boundaries(device, closure, shape, scheme, boundary):
    check_rate(device, closure, shape, boundary=boundary)
    check_run(device, closure, shape, scheme=scheme, boundary=boundary, dt=0.08, times=(0.16,))


@pytest.mark.parametrize("boundary", ["periodic inflow-outflow outflow", "outflow-inflow periodic inflow-inflow"])
def test_a_boundary_for_each_axis(device, dtype, boundary):
    check_rate(device, CHYQMOM27, (5, 4, 6), dtype, boundary=boundary)
    check_run(device, CHYQMOM27, (5, 4, 6), dtype, boundary=boundary, dt=0.08, times=(0.16,))


@each_scheme
@pytest.mark.parametrize("boundary", ["periodic", "inflow-outflow"])
def test_lines_of_any_length(device, dtype, scheme, boundary):
    for n in 1, 2, 3, 4, 7, 16, 29, 31, 32, 33, 61, 127, 251, 256, 257, 1031, 4099:
        check_rate(device, HYQMOM3, (n,), dtype, boundary=boundary)
        check_run(device, HYQMOM3, (n,), dtype, scheme=scheme, boundary=boundary, dt=0.08, times=(0.16,))


@each_grid(
    *(
        (CHYQMOM27, shape)
        for shape in [(1,), (2053,), (1, 1, 1), (2, 1, 3), (3, 67), (521, 1, 2), (2, 521, 1), (1, 2, 521)]
    ),
    *((CHYQMOM4, shape) for shape in [(1, 1), (1, 9), (9, 1), (2, 2), (3001, 3), (3, 3001), (131, 67)]),
    (CHYQMOM9, (33, 35)),
    (CHYQMOM27, (9, 10, 11)),
)
@pytest.mark.parametrize("boundary", ["periodic", "outflow-inflow"])
def test_grids_of_any_shape(device, dtype, closure, shape, boundary):
    check_rate(device, closure, shape, dtype, boundary=boundary)
    check_run(device, closure, shape, dtype, boundary=boundary, dt=0.08, times=(0.16,))


@each_grid(*GRIDS, (HYQMOM2, (1031,)), (CHYQMOM4, (67, 5)))
@each_scheme
@pytest.mark.parametrize("cfl", [0.4, 0.15])
def test_steps_that_follow_the_fastest_node(device, dtype, closure, shape, scheme, cfl):
    run = check_run(device, closure, shape, dtype, scheme=scheme, cfl=cfl, times=(0.2 * cfl, 0.9 * cfl))
    assert run.steps > 2


@each_grid(*GRIDS)
def test_a_speed_limit(device, dtype, closure, shape):
    """It sets the step and holds back the faster nodes, without a warning."""
    run = check_run(device, closure, shape, dtype, speed_limit=1.5, times=(0.5,))
    assert run.clipped > 0.01 and run.dt == pytest.approx(0.4 * (0.8 if len(shape) > 1 else 1) / 1.5)


@each_grid(*GRIDS[:3])
@each_scheme
@pytest.mark.parametrize("project", [True, False])
def test_repairs_and_projection(device, closure, shape, scheme, project):
    options = {"scheme": scheme, "dt": 0.02, "times": (0.04,), "max_skewness": 0.7, "speed_limit": 20}
    run = check_run(device, closure, shape, damaged=True, project=project, **options)
    assert abs(run.moments - expected_run(closure, shape, True, project=not project, **options).moments).max() > 0.1


@each_grid(*GRIDS)
def test_too_long_a_step_is_clipped_with_a_warning(main_device, closure, shape):
    with pytest.warns(ClippingWarning) as caught:
        run = check_run(main_device, closure, shape, dt=0.6, times=(1.2,))
    assert len(caught) == 1 and caught[0].filename == __file__
    assert run.clipped > 0.01 and (run.moments[:, 0] > 0).all()


@each_grid(*GRIDS)
@pytest.mark.parametrize("step", [{"dt": 0.05}, {}], ids=["fixed", "cfl"])
def test_output_times(main_device, closure, shape, step):
    times = (0, 0, 0.02, 0.13, 0.13, 0.2)
    run = check_run(main_device, closure, shape, times=times, **step)
    assert run.times.tolist() == list(times)
    np.testing.assert_array_equal(run.moments[[0, 1, 3]], [grid(closure, shape)] * 2 + [run.moments[4]])


@pytest.mark.parametrize(("end", "steps"), [(0, 0), (0.3, 3), (0.3 + 1e-12, 3), (0.3 + 1e-8, 4), (100.0, 1000)])
def test_a_remainder_of_rounding_takes_no_step(main_device, dtype, end, steps):
    assert hr.moments.flow(HYQMOM2.cells(5, dtype), dx=1.0, dt=0.1, times=[end], device=main_device).steps == steps


@pytest.mark.parametrize("step", [{"dt": 0.05}, {}], ids=["fixed", "cfl"])
def test_max_steps(main_device, step):
    run = check_run(main_device, CHYQMOM9, (7, 11), times=(0.01, 5, 6), max_steps=4, **step)
    assert run.steps == 4 and run.times[0] == 0.01 < run.times[1] == run.times[2] < 1
    assert not step or run.times[1] == pytest.approx(0.16)


@each(HYQMOM3, CHYQMOM27)
def test_a_grid_at_rest_jumps_to_the_end(main_device, closure):
    m = np.zeros((closure.count, 40))
    m[0, 10:20] = 2
    run = hr.moments.flow(m, dx=1e-6, times=[1.0, 1e6], device=main_device)
    assert run.steps <= 2 and run.clipped == 0 and run.times.tolist() == [1.0, 1e6]
    np.testing.assert_array_equal(run.moments, [m, m])


@pytest.mark.parametrize("step", [{"dt": 0.05}, {}], ids=["fixed", "cfl"])
def test_an_inflow_fills_an_empty_grid(device, step):
    options = {"dx": 1.0, "times": [0.5], "boundary": ends(CHYQMOM9, "inflow-inflow"), "speed_limit": 5, **step}
    run, expected = (
        hr.moments.flow(np.zeros((10, 300)), device=device, **options),
        oracle.flow(np.zeros((10, 300)), **options),
    )
    assert run.steps == expected.steps and run.moments[0, 0].sum() > 0.1
    assert_close(run.moments, expected.moments, np.float64)


@functools.cache
def islands(shape, scheme):
    """Occupied stretches that end on and beside the edges of tiles, with the oracle's answer."""
    m, axis = grid(CHYQMOM9, shape), int(np.argmax(shape))
    keep = np.isin(np.arange(shape[axis]), [0, 255, 256, 511, 770, 1024, *range(1400, 1410)])
    m *= keep if axis == len(shape) - 1 else keep[:, None]
    options = {"dx": 1.0, "dt": 0.1, "times": [0.3], "scheme": scheme, "speed_limit": 5}
    return m, options, oracle.flow(m, **options).moments


@pytest.mark.parametrize("shape", [(2053,), (1500, 2), (2, 1500)], ids=str)
@each_scheme
def test_islands_in_a_vacuum(device, shape, scheme):
    m, options, expected = islands(shape, scheme)
    found = hr.moments.flow(m, device=device, **options).moments
    assert_within(found, expected, 1e-9 * abs(expected).max())
    np.testing.assert_array_equal(found[0, 0] == 0, expected[0, 0] == 0)


@each_scheme
def test_a_vacuum_sends_nothing_and_keeps_its_moments(device, dtype, scheme):
    m = CHYQMOM9.cells(700, dtype)
    m[:, 20:680] *= 1e-3
    options = {"dx": 1.0, "min_mass": 0.01, "device": device}
    assert not hr.moments.flow_rhs(m, **options)[:, 21:679].any()
    run = hr.moments.flow(m, dt=0.05, times=[0.1], scheme=scheme, **options)
    np.testing.assert_allclose(run.moments[0][:, 30:670], m[:, 30:670], rtol=4 * np.finfo(dtype).eps)


def test_the_default_vacuum_follows_the_largest_density(main_device):
    m = HYQMOM3.cells(1) / HYQMOM3.cells(1)[0] * np.array([0, 0.9e-14, 0, 0, 1.1e-14, 0, 0, 1]) * 1e6
    rate = hr.moments.flow_rhs(m, dx=1.0, device=main_device)
    assert rate[0, 1] == 0 > rate[0, 4]
    assert hr.moments.flow_rhs(m, dx=1.0, boundary=(10 * m[:, -1], "outflow"), device=main_device)[0, 4] == 0


@each_grid(*GRIDS)
@each_scheme
def test_a_periodic_grid_conserves_the_moments_up_to_order_two(device, dtype, closure, shape, scheme):
    m, low = grid(closure, shape).astype(dtype), closure.exponents.sum(axis=1) <= 2
    run = hr.moments.flow(m, dx=1.0, times=[3.0], scheme=scheme, device=device)
    before, after = (state[low].reshape(low.sum(), -1).mean(axis=1, dtype=float) for state in (m, run.moments[0]))
    assert run.steps > 15
    assert_within(after, before, run.steps * len(shape) * 4 * np.finfo(dtype).eps)


def test_two_beams_cross_at_right_angles(device):
    """Each goes on as if it were alone."""
    beams = np.zeros((2, 24, 24))
    beams[0, 2:8, 9:15], beams[1, 9:15, 2:8] = 1, 0.5
    cold = [data.gaussian_cells(10, velocity, np.zeros(2))[:, None, None] for velocity in np.eye(2)]
    run = hr.moments.flow(cold[0] * beams[0] + cold[1] * beams[1], dx=1.0, dt=0.4, times=[8.0], device=device)
    for axis in [0, 1] * 20:
        first = 0.6 * beams[axis] + 0.4 * np.roll(beams[axis], 1, axis)
        beams[axis] = (beams[axis] + 0.6 * first + 0.4 * np.roll(first, 1, axis)) / 2
    assert (beams[0] * beams[1]).max() > 0.1
    assert_within(run.moments[0], cold[0] * beams[0] + cold[1] * beams[1], 1e-9)


@each_grid((CHYQMOM27, (1,)), (CHYQMOM27, (4,)), (HYQMOM3, (1031,)), (CHYQMOM9, (3, 40)), (CHYQMOM27, (13, 4, 5)))
@each_scheme
@pytest.mark.parametrize("boundary", ["periodic", "inflow-outflow"])
def test_several_devices_give_the_bits_of_one(main_device, dtype, closure, shape, scheme, boundary):
    m, name = grid(closure, shape).astype(dtype), "cuda:0" if main_device == "cuda" else "cpu"
    for count, step in (2, {}), (3, {"dt": 0.05}), (5, {"speed_limit": 2}):
        options = settings(closure, shape, boundary, times=[0.1, 0.3], scheme=scheme, **step)
        run, expected = (hr.moments.flow(m, device=devices, **options) for devices in ([name] * count, name))
        assert_same_bits(run, expected)
        assert run.clipped == pytest.approx(expected.clipped, rel=TOLERANCE[dtype])
    options = settings(closure, shape, boundary)
    rate, expected = (hr.moments.flow_rhs(m, device=devices, **options) for devices in ([name] * 2, name))
    np.testing.assert_array_equal(rate, expected)


@pytest.mark.parametrize("shape", [(1501,), (20_011,), (530_003,), (37, 41), (150, 131)], ids=str)
def test_any_number_of_threads_gives_the_same_bits(shape):
    runs = []
    for threads in 1, 3, 16:
        with hr.config(device="cpu", threads=threads):
            runs.append(hr.moments.flow(grid(CHYQMOM9, shape), dx=1.0, times=[0.2]))
        assert_same_bits(runs[-1], runs[0])


def test_invalid_cells(main_device):
    m, options = HYQMOM3.cells(300), {"dx": 1.0, "device": main_device}
    expected = hr.moments.flow_rhs(m, **options)
    m[2, 123] = np.nan
    for call in hr.moments.flow_rhs, functools.partial(hr.moments.flow, times=[0.1]):
        with pytest.raises(ValueError, match=r"\b123\b"):
            call(m, **options)
    found, far = hr.moments.flow_rhs(m, errors="flag", **options), abs(np.arange(300) - 123) > 1
    assert np.isnan(found[:, 123]).all()
    np.testing.assert_array_equal(found[:, far], expected[:, far])


def test_a_grid_without_cells(main_device):
    assert hr.moments.flow_rhs(np.empty((10, 0)), dx=1.0, device=main_device).shape == (10, 0)
    assert hr.moments.flow(np.empty((10, 3, 0)), dx=1.0, times=[1.0], device=main_device).moments.shape == (1, 10, 3, 0)


def test_a_result_has_a_short_repr_and_can_be_pickled():
    run = hr.moments.flow(HYQMOM3.cells(2000), dx=1.0, times=[0.1], device="cpu")
    assert repr(run).startswith("Flow(") and len(repr(run)) < 400
    assert_same_bits(pickle.loads(pickle.dumps(run)), run)


@pytest.mark.parametrize("dims", [1, 2, 3])
@pytest.mark.parametrize(("n", "width", "filled"), [(7, None, 0), (67, None, 8), (67, 5, 5), (10, 5, 5)])
def test_the_jets(dtype, dims, n, width, filled):
    m = hr.moments.crossing_jets(n, dims, width=width, dtype=dtype)
    assert (m.shape, m.dtype) == (({1: 5, 2: 10, 3: 16}[dims], n), dtype)
    assert m[0].tolist() == [1] * filled + [0] * (n - 2 * filled) + [0.5] * filled
    np.testing.assert_allclose(m[1], [0.01] * filled + [0] * (n - 2 * filled) + [0.5] * filled, rtol=1e-7)

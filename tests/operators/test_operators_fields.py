"""The divergence-free reconstruction, alone and behind a model."""

import pickle

import numpy as np
import pytest
from dense_stencils import (
    default_size,
    divergence,
    grid,
    nearest,
    polynomial_count,
    polynomial_rank,
    polynomials,
    reconstruct,
    scattered,
    vortices,
    worst,
)
from scipy.interpolate import BarycentricInterpolator, CubicSpline
from surrogates import HELD, DivergenceFree, KernelOperator, assert_same, flows, unlike_queries

import headrace as hr

each_dimension = pytest.mark.parametrize("d", [2, 3])
each_kernel = pytest.mark.parametrize("kernel", ["phs", "multiscale"])


def inner(count, d):
    return 0.2 + 0.6 * scattered(count, d, seed=1)


@each_dimension
@each_kernel
@pytest.mark.parametrize("degree", range(1, 8))
def test_degrees(device, d, kernel, degree):
    nodes, points, options = scattered(500, d), inner(3, d), {"degree": degree, "kernel": kernel}
    field, values = DivergenceFree(nodes, **options, device=device).at(points), vortices(nodes)
    assert_same(field.indices, nearest(nodes, points, default_size(d, degree)))
    assert (field.rank == polynomial_count(d, degree)).all() and field.n_polynomials == polynomial_count(d, degree)
    assert worst(field(values), reconstruct(nodes, values, points, field.indices, **options)) <= 1e-9
    assert divergence(field.jacobian(values)) <= 1e-9
    basis, expected = (np.moveaxis(polynomials(2 * at - 1, degree), -1, 0) for at in (nodes, points))
    assert worst(field(basis), expected) <= 1e-9


@each_dimension
@each_kernel
@pytest.mark.parametrize("degree", [2, 5, 7])
def test_jacobians_against_finite_differences(main_device, d, kernel, degree):
    """Of noise, so that the kernel has as much to do as the polynomials."""
    nodes, points, step = scattered(400, d), inner(2, d), 1e-4
    values = np.random.default_rng(0).standard_normal(nodes.shape)
    geometry = DivergenceFree(nodes, degree=degree, kernel=kernel, device=main_device)
    field = geometry.at(points)
    moved = points + np.multiply.outer([1, -1, 2, -2], step * np.eye(d))[:, :, None]
    found = geometry.at(moved.reshape(-1, d), indices=np.tile(field.indices, (4 * d, 1)))(values).reshape(moved.shape)
    slopes = np.einsum("s,skpi->pik", [8, -8, -1, 1], found) / (12 * step)
    assert worst(field.jacobian(values), slopes) <= 1e-5
    assert divergence(field.jacobian(values)) <= 1e-9


@each_dimension
@pytest.mark.parametrize("center", ["point", "nearest"])
def test_nodes_get_their_own_samples(device, d, center):
    nodes = scattered(70, d)
    values, points = vortices(nodes), np.vstack([nodes[::-3], inner(2, d)])
    geometry = DivergenceFree(nodes, center=center, device=device)
    field = geometry.at(points)
    assert_same(field(values)[:-2], values[::-3])
    ahead, behind = (geometry.at(points + step, indices=field.indices) for step in (1e-10, -1e-10))
    assert worst(field(values), ahead(values)) <= 1e-7
    # The cubic kernel has a kink at a node, where the Jacobian is the mean of those on opposite sides.
    assert worst(field.jacobian(values), (ahead.jacobian(values) + behind.jacobian(values)) / 2) <= 1e-6


@pytest.mark.parametrize("count", [0, 1, 31, 33, 257])
def test_numbers_of_points(device, count):
    nodes, points = scattered(300, 2), scattered(count, 2, seed=2) * 1.1 - 0.05
    field, values = DivergenceFree(nodes, degree=2, device=device).at(points), vortices(nodes)
    assert (field.indices.shape, field.rank.shape) == ((count, 11), (count,))
    assert (field(values).shape, field.jacobian(values).shape) == ((count, 2), (count, 2, 2))
    if count:
        assert worst(field(values), reconstruct(nodes, values, points, nearest(nodes, points, 11), degree=2)) <= 1e-9


@each_dimension
def test_repeated_nodes_count_once(main_device, d):
    nodes, points = scattered(100, d), inner(9, d)
    repeated, original = np.vstack([nodes, np.nextafter(nodes[::3], 2), nodes[::2]]), np.r_[:100, :100:3, :100:2]
    values = vortices(nodes)[original]
    field, plain = (DivergenceFree(given, device=main_device).at(points) for given in (repeated, nodes))
    assert_same(original[field.indices], plain.indices)
    assert field.indices.max() < len(repeated) - 50
    assert worst(field(values), plain(values[:100])) <= 1e-9


@pytest.mark.parametrize("period", [(1, 1), (None, 1), (1, None, 1), (1, 1, 1)], ids=str)
@each_kernel
def test_periodic_axes(device, period, kernel):
    d, wraps = len(period), np.array([length is not None for length in period])
    nodes, points = scattered(600, d), np.vstack([0.03 * scattered(3, d), 1 - 0.03 * scattered(2, d)])
    options, values = {"period": period, "kernel": kernel}, vortices(nodes)
    indices = nearest(nodes, points, default_size(d, 4), period)
    expected = reconstruct(nodes, values, points, indices, **options)
    turns = np.random.default_rng(0).integers(-3, 4, nodes.shape) * wraps
    for given, at in (nodes, points), (nodes + turns, points - 5 * wraps):
        field = DivergenceFree(given, **options, device=device).at(at)
        assert_same(field.indices, indices)
        assert worst(field(values), expected) <= 1e-9
        assert divergence(field.jacobian(values)) <= 1e-9


def test_periodic_end_points_count_once(main_device, dtype):
    length, points = 2 * np.pi, scattered(200, 2)
    errors = []
    for nodes in grid(33, 2), grid(32, 2, endpoint=False):
        geometry = DivergenceFree((length * nodes).astype(dtype), period=(length, length), device=main_device)
        errors.append(worst(geometry.at(length * points)(vortices(nodes)), vortices(points)))
    assert errors[0] <= 2 * errors[1] <= 2e-3


def test_ties_go_to_the_lower_index(main_device):
    nodes = np.random.default_rng(0).permutation(grid(17, 2))
    points = np.array([[8.5, 8.5], [3, 4.5], [0, 0], [16, 7]]) / 16
    assert_same(DivergenceFree(nodes, device=main_device).at(points).indices, nearest(nodes, points, 21))


@pytest.mark.parametrize(("d", "side", "count", "error"), [(2, 32, 120, 3e-3), (3, 20, 24, 3e-2)])
@each_kernel
def test_grids_lose_rank_but_not_the_guarantees(device, d, side, count, error, kernel):
    nodes, points = grid(side, d), scattered(count, d)
    geometry, values = DivergenceFree(nodes, kernel=kernel, device=device), vortices(nodes)
    field = geometry.at(points)
    assert field.rank.tolist() == [polynomial_rank(nodes[stencil], 4) for stencil in field.indices]
    assert field.n_rank_deficient == (field.rank < polynomial_count(d, 4)).sum() > 0
    assert divergence(field.jacobian(values)) <= 1e-9
    assert worst(field(values), vortices(points)) <= error
    stencils = field.indices[field.rank < field.n_polynomials]
    beside = geometry.at(nodes[stencils[:, 5]] + 1e-11, indices=stencils)
    assert worst(beside(values), values[stencils[:, 5]]) <= 1e-8


def test_nodes_on_a_line_are_still_interpolated(main_device):
    nodes = np.linspace(0, 1, 40)[:, None] * [1, 0.5]
    points, values = nodes[5:30:4] + 1e-11, vortices(nodes)
    field = DivergenceFree(nodes, device=main_device).at(points)
    assert field.n_rank_deficient == len(points)
    assert worst(field(values), values[5:30:4]) <= 1e-8 and divergence(field.jacobian(values)) <= 1e-9


@each_dimension
@pytest.mark.parametrize("periodic", [False, True])
def test_the_nearest_nodes_stencil(device, d, periodic):
    nodes, period = scattered(400, d), (1,) * d if periodic else None
    points = np.vstack([scattered(6, d), nodes[7] + 1e-3 * scattered(37, d), np.zeros((1, d))])
    geometry = DivergenceFree(nodes, degree=2, center="nearest", period=period, device=device)
    field, values = geometry.at(points), vortices(nodes)
    indices = nearest(nodes, nodes[nearest(nodes, points, 1, period)[:, 0]], default_size(d, 2), period)
    assert_same(np.sort(field.indices), np.sort(indices))
    assert worst(field(values), reconstruct(nodes, values, points, indices, degree=2, period=period)) <= 1e-9
    assert worst(field.jacobian(values), geometry.at(points, indices=indices).jacobian(values)) <= 1e-7


@pytest.mark.parametrize("kind", [np.int64, np.int32, np.uint8])
def test_given_stencils_keep_to_one_side_of_a_wall(main_device, kind):
    nodes, points = scattered(250, 2), inner(5, 2) * [0, 1] + [0.499, 0]
    left, values = np.flatnonzero(nodes[:, 0] < 0.5), vortices(nodes) * np.sign(0.5 - nodes[:, :1])
    indices = left[nearest(nodes[left], points, 26)][:, ::-1]
    field = DivergenceFree(nodes, device=main_device).at(points, indices=indices.astype(kind))
    assert worst(field(values), reconstruct(nodes, values, points, indices)) <= 1e-9


@pytest.mark.parametrize(("d", "count", "size"), [(2, 120, 120), (3, 80, 80), (3, 400, 211), (2, 17, None)])
@each_kernel
def test_large_and_global_stencils(device, d, count, size, kernel):
    nodes, points = scattered(count, d), inner(3, d)
    field, values = DivergenceFree(nodes, stencil_size=size, kernel=kernel, device=device).at(points), vortices(nodes)
    indices = nearest(nodes, points, size or count)
    assert_same(field.indices, indices)
    assert worst(field(values), reconstruct(nodes, values, points, indices, kernel=kernel)) <= 1e-9
    assert divergence(field.jacobian(values)) <= 1e-9


@pytest.mark.parametrize("size", [2, 5, 10])
def test_stencils_with_no_more_values_than_polynomials(device, size):
    nodes = scattered(60, 2)
    field, values = DivergenceFree(nodes, stencil_size=size, device=device).at(nodes[:9] + 1e-12), vortices(nodes)
    assert (field.rank == 2 * size).all()
    assert worst(field(values), values[:9]) <= 1e-8 and divergence(field.jacobian(values)) <= 1e-9


@pytest.mark.parametrize(("scale", "shift"), [(2.0**-200, 0), (2.0**200, 0), (1, 1024)])
def test_units_and_origin_change_nothing(main_device, scale, shift):
    nodes, points = ((at + 1024) - 1024 for at in (scattered(200, 2), inner(9, 2)))
    plain, values = DivergenceFree(nodes, device=main_device).at(points), vortices(nodes)
    field = DivergenceFree(nodes * scale + shift, device=main_device).at(points * scale + shift)
    assert worst(field(values), plain(values)) <= 1e-9
    assert worst(field.jacobian(values) * scale, plain.jacobian(values)) <= 1e-7


@pytest.mark.parametrize("batch", [(), (0,), (1,), (7,), (33,), (2, 3, 5)], ids=str)
@each_dimension
def test_batch_axes_and_types(device, dtype, d, batch):
    nodes, points = scattered(90, d).astype(dtype), inner(5, d).astype(dtype)
    values = np.random.default_rng(0).standard_normal((*batch, 90, d)).astype(dtype)
    field = DivergenceFree(nodes, degree=2, device=device).at(points)
    wide = DivergenceFree(nodes.astype(float), degree=2, device=device).at(points.astype(float))
    for apply, single, axes in (field, wide, (5, d)), (field.jacobian, wide.jacobian, (5, d, d)):
        expected = np.reshape([single(one.astype(float)) for one in values.reshape(-1, 90, d)], (*batch, *axes))
        np.testing.assert_allclose(apply(np.asfortranarray(values)), expected, rtol=0, atol=1e-11, strict=True)


@pytest.mark.parametrize(
    "times", [[0, 1], [0.7, 0.8, 0.9, 1], [1, 0.2, 0.5], [0, 0.1, 0.4, 0.6, 1], [1, 0, 0.3, 0.9, 0.6]]
)
@pytest.mark.parametrize("interpolation", [None, "polynomial", "spline"])
def test_times(main_device, times, interpolation):
    nodes, points, order = scattered(60, 2), inner(5, 2), np.argsort(times)
    values = np.random.default_rng(0).standard_normal((3, 60, len(times), 2))
    field = DivergenceFree(nodes, times=times, time_interpolation=interpolation, device=main_device).at(points)
    still = DivergenceFree(nodes, device=main_device).at(points)
    if (interpolation or ("spline" if len(times) > 4 else "polynomial")) == "spline":
        weights = CubicSpline(np.sort(times), np.eye(len(times))[order], bc_type="natural")
    else:
        weights = BarycentricInterpolator(times, np.eye(len(times)))
    for apply, single in (field, still), (field.jacobian, still.jacobian):
        snapshots = np.stack([single(values[:, :, k]) for k in range(len(times))], axis=2)
        assert worst(apply(values), snapshots) <= 1e-13
        for time in 0.85, times[0], times[-1]:
            assert worst(apply(values, time=time), np.tensordot(weights(time), snapshots, (0, 2))) <= 1e-12


def test_a_field_can_be_pickled():
    nodes, points = scattered(80, 2), scattered(5, 2)
    geometry = DivergenceFree(nodes, degree=3, stencil_size=19, kernel="multiscale", period=(None, 1), center="nearest")
    again = pickle.loads(pickle.dumps(geometry))
    assert again.options == geometry.options
    assert_same(again.at(points)(vortices(nodes)), geometry.at(points)(vortices(nodes)))


ROUNDINGS = {
    "float32": lambda nodes: nodes.astype(np.float32),
    "five decimals": lambda nodes: nodes.round(5),
    "ten decimals": lambda nodes: nodes.round(10),
    "an offset": lambda nodes: nodes + 1e4 - 1e4,
}


@pytest.mark.filterwarnings("error")
@each_dimension
@pytest.mark.parametrize("center", ["point", "nearest"])
@pytest.mark.parametrize("rounding", ROUNDINGS)
def test_a_grid_that_is_blurred_by_rounding_is_as_good_as_the_grid(main_device, d, center, rounding):
    turn = np.linalg.qr(np.random.default_rng(0).standard_normal((d, d)))[0]
    nodes, points = grid(32 if d == 2 else 12, d) @ turn, scattered(300 if d == 2 else 40, d) @ turn

    def misses(nodes):
        field = DivergenceFree(nodes, center=center, device=main_device).at(points)
        values = vortices(nodes.astype(float))
        return np.abs(field(values) - vortices(points)).max(), np.abs(field.jacobian(values)).max()

    assert np.all(np.less(misses(ROUNDINGS[rounding](nodes)), 10 * np.array(misses(nodes))))


def test_points_that_magnify_errors_are_flagged(main_device):
    nodes, points = scattered(300, 2), [[0.5, 0.5], [9, 9], [0.4, 0.6]]
    with pytest.warns(UserWarning, match=r"1 of the points, first at points\[1\]"):
        assert DivergenceFree(nodes, device=main_device).at(points).sensitive.tolist() == [1]
    X = np.linspace(1, 2, 9)
    model = KernelOperator(**HELD, device=main_device).fit(X, np.multiply.outer(X, vortices(nodes)), nodes=nodes)
    with pytest.warns(UserWarning, match=r"points\[1\]"):
        model.predict(X, points=points)


def test_a_seam_that_nearly_closes_does_not_magnify_noise(main_device):
    field = DivergenceFree(grid(32, 2), period=(1 + 1e-7, 1 - 1e-7), device=main_device).at(scattered(500, 2))
    assert np.abs(field(np.random.default_rng(0).uniform(-1, 1, (32 * 32, 2)))).max() < 10


@pytest.mark.parametrize("duplicate", ["pickle", "file"])
def test_float32_end_points_still_count_once_in_a_copy(tmp_path, duplicate):
    unit, length = grid(17, 2), 2 * np.pi
    geometry = DivergenceFree((length * unit).astype(np.float32), period=(length, length))
    if duplicate == "pickle":
        again = pickle.loads(pickle.dumps(geometry))
    else:
        X = np.linspace(1, 2, 9)
        KernelOperator(**HELD).fit(X, np.multiply.outer(X, vortices(unit)), nodes=geometry).save(tmp_path / "model")
        again = hr.load(tmp_path / "model").field_
    points = length * scattered(50, 2)
    assert_same(again.at(points).indices, geometry.at(points).indices)


@unlike_queries
@each_dimension
@pytest.mark.parametrize("times", [None, [0.7, 0.8, 1]], ids=str)
@pytest.mark.parametrize("options", [{}, {"evaluation": "lagrange"}, {"output_tol": 1e-12}], ids=str)
def test_a_model_predicts_between_its_nodes(main_device, tmp_path, d, times, options):
    (nodes, case), points = flows(d, times), inner(6, d)
    geometry = {"nodes": nodes, "period": (1, None, 1)[:d], "times": times}
    model = KernelOperator(**HELD, **options, shape="fixed", device=main_device).fit(case.X, case.Y, **geometry)
    field, at_nodes = DivergenceFree(**geometry, device="cpu").at(points), case.dense().predict(case.Xq, case.Y)
    model.save(tmp_path / "model")
    for each in model, hr.load(tmp_path / "model").set_params(device=main_device), pickle.loads(pickle.dumps(model)):
        assert worst(each.predict(case.Xq, points=points), field(at_nodes)) <= 1e-9
        assert each.predict(case.Xq[:0], points=points).shape == field(at_nodes[:0]).shape
        assert each.predict(case.Xq, points=points[:0]).shape == at_nodes[:, :0].shape
        assert divergence(each.field_.at(points).jacobian(each.predict(case.Xq))) <= 1e-9
        if times:
            assert worst(each.predict(case.Xq, points=points, time=0.85), field(at_nodes, time=0.85)) <= 1e-9
            assert worst(each.predict(case.Xq, time=0.8), at_nodes[:, :, 1]) <= 1e-9

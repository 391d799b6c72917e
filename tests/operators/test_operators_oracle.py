"""Models at given parameters, held to the dense oracle at awkward sizes."""

import numpy as np
import pytest
from dense_operator import Dense, count_factor, mean_error
from surrogates import (
    EVALUATIONS,
    HELD,
    ORDERINGS,
    KernelOperator,
    Runs,
    assert_close,
    assert_same,
    parameters_of,
    runs,
    unlike_queries,
)

pytestmark = unlike_queries

each_mean = pytest.mark.parametrize("mean", ["none", "affine"])


def check(case, device, **options):
    dense = case.dense(**options)
    weights = dense.weights(case.Xq)
    expected = np.tensordot(weights, case.Y, 1)
    for evaluation in EVALUATIONS:
        model = case.fit(device, evaluation=evaluation, **options)
        assert model.rank_ == dense.rank
        assert_close(model.singular_values_, dense.singular_values, 1e-10)
        assert_close(model.radius_, dense.radius, 1e-9)
        found, info = model.predict(case.Xq, return_info=True)
        assert_close(found, expected, 1e-9)
        assert_close(model.weights(case.Xq), weights, 1e-13 / min(dense.nugget, 1))
        if dense.kernel == "wendland":
            assert (model.n_z_, model.has_residual_) == (dense.n_z, dense.has_residual)
            assert model.kernel_nnz_ == dense.support().sum()
            assert_close(model.delta_, dense.delta, 1e-10)
            np.testing.assert_allclose(info.gate, dense.gate(case.Xq), rtol=0, atol=1e-10)
            assert_same(info.neighbors, dense.neighbors(case.Xq))


@each_mean
@pytest.mark.parametrize("rank", [1, 4])
@pytest.mark.parametrize("count", [3, 4, 63, 64, 65, 129, 331])
def test_numbers_of_runs(device, count, rank, mean):
    check(runs(count, rank), device, mean=mean, density=0.3 if count > 4 else 0.8)


@pytest.mark.parametrize("queries", [0, 1, 7, 9, 127, 129, 1100])
@pytest.mark.parametrize("rank", [1, 5])
def test_numbers_of_queries(device, rank, queries):
    check(runs(150, rank, 9, queries), device)


@pytest.mark.parametrize("values", [1, 5, 33, 129, 300])
@each_mean
def test_numbers_of_values(device, mean, values):
    check(runs(193, 2, values), device, mean=mean)


@pytest.mark.parametrize("rank", [1, 2, 3, 4, 16, 17, 33, 140])
def test_ranks(device, rank):
    scales = {1: [0.0], 2: [0.3, -0.3]}.get(rank, [0.3, -0.5, 0.2])
    check(runs(200, rank), device, log_scales=scales, residual_ratio=1.7)


OPTIONS = [
    {"mean_dimension": 1},
    {"mean_dimension": 31},
    {"mean_dimension": 33},
    {"mean_dimension": 70},
    {"mean_dimension": 1000},
    {"principal_dimension": 1},
    {"principal_dimension": 2},
    {"scaling": "none"},
    {"density": 0.02},
    {"density": 0.99},
    {"density": None, "radius": 1e-9},
    {"density": None, "radius": 1e3, "nugget": 1e-2},
    {"nugget": 100.0},
    {"kernel": "matern", "density": None, "radius": 0.7},
    {"kernel": "matern", "density": None, "radius": 2, "mean": "none"},
]


@pytest.mark.parametrize("options", OPTIONS, ids=str)
def test_options(device, options):
    check(runs(161, 75), device, **options)


def test_the_mean_leaves_two_runs_free(device):
    check(runs(40, 60), device, mean_dimension=100)


def test_a_narrow_band(device):
    check(runs(1531, 1, 35, 129), device, density=0.02)


def test_a_dense_matrix_with_many_values(device):
    check(runs(1500, 2, 3001, 100), device, density=0.9, nugget=1e-3)


def test_clusters_that_do_not_reach_each_other(device):
    rng = np.random.default_rng(0)
    X = rng.uniform(size=(330, 2)) + 9 * rng.integers(0, 3, (330, 2))
    check(Runs(X[:300], np.sin(X[:300]), X[300:], None), device, density=0.08)


def test_inputs_with_many_columns(device):
    case = runs(70, 5)
    mix = np.random.default_rng(0).standard_normal((10, 4099))
    check(Runs(case.X @ mix, case.Y, case.Xq @ mix, None), device)


def test_repeated_inputs_are_averaged(device):
    case = runs(65)
    X, Y = np.tile(case.X, (2, 1)), np.vstack([case.Y + 1, case.Y - 1])
    check(Runs(X, Y, case.Xq, None), device, nugget=1e-3)
    twice = KernelOperator(radius=2, nugget=2e-3, shape="fixed", device=device).fit(X, Y)
    assert_close(twice.predict(case.Xq), case.fit(device, radius=2, density=None, nugget=1e-3).predict(case.Xq), 1e-9)


def test_queries_that_leave_the_subspace(device):
    case = runs(130, 2)
    away = np.geomspace(1e-3, 1, 20)[:, None] * case.X.std(0) * np.random.default_rng(0).standard_normal(7)
    moved = Runs(case.X, case.Y, case.Xq + away, None)
    gate = moved.dense().gate(moved.Xq)
    assert (gate.min(), gate.max()) == (0, 1) and ((gate > 0.01) & (gate < 0.99)).any()
    check(moved, device)


def test_the_support_is_open(main_device):
    X = np.arange(-4.0, 5)
    model = KernelOperator(radius=2, nugget=1e-6, scaling="none", device=main_device).fit(X, X**2)
    assert model.kernel_nnz_ == 9 + 2 * 8
    assert model.predict([0.0, 6, -5.5], return_info=True)[1].neighbors.tolist() == [3, 0, 1]


@pytest.mark.parametrize("shape", [(), (12,), (6, 2), (2, 3, 2), (2, 1, 3, 2)], ids=str)
def test_the_error_and_the_axes_of_outputs(main_device, shape):
    plain = runs(70, 2, int(np.prod(shape)))
    case = Runs(plain.X, plain.Y.reshape(-1, *shape), plain.Xq, plain.Yq.reshape(-1, *shape).copy())
    case.Yq[3] = 0
    model, expected = case.fit(main_device), case.dense().predict(case.Xq, case.Y)
    assert_close(model.predict(case.Xq), expected, 1e-9)
    assert_close(model.error(*case.validation), mean_error(expected, case.Yq), 1e-9)
    assert_close(model.validation_objective(case.Y, *case.validation)[0], mean_error(expected, case.Yq), 1e-9)


@each_mean
@pytest.mark.parametrize(
    ("count", "rank", "shape"),
    [(5, 1, (3,)), (64, 1, (1,)), (65, 2, (3, 4, 2)), (129, 3, (200,)), (140, 6, (33,)), (70, 40, (5,))],
    ids=str,
)
def test_gradients_against_finite_differences(device, count, rank, shape, mean):
    plain = runs(count, rank, int(np.prod(shape)))
    case = Runs(plain.X, plain.Y.reshape(-1, *shape), plain.Xq, plain.Yq.reshape(-1, *shape))
    options = {"mean": mean, "mean_dimension": 35}
    dense = case.dense(density=0.4, **options)
    theta = np.array([np.log(1.1 * dense.radius), -6, *[0.4, -0.7][: dense.n_z - 1], *[0.3][: int(dense.has_residual)]])
    dense.set_theta(theta)
    given = {name: getattr(dense, name) for name in ("radius", "nugget", "log_scales", "residual_ratio")}
    model = case.fit(device, density=None, **given, **options)
    for (value, gradient), figure in (
        (model.objective(case.Y), lambda: dense.objective(case.Y)),
        (model.objective(case.Y, density_penalty=2.5), lambda: dense.objective(case.Y, 2.5)),
        (
            model.validation_objective(case.Y, *case.validation),
            lambda: mean_error(dense.predict(case.Xq, case.Y), case.Yq),
        ),
    ):
        assert_close(value, figure(), 1e-9)
        assert_close(gradient, dense.gradient(figure, theta), 1e-6)


@pytest.mark.parametrize("rank", [1, 2, 3, 8])
def test_orderings_and_shuffles_change_nothing(device, rank):
    case, options = runs(450, rank), {"density": 0.05, "nugget": 1e-6}
    first = case.fit(device, **options)
    expected, weights = first.predict(case.Xq), first.weights(case.Xq)
    assert_close(expected, case.dense(**options).predict(case.Xq, case.Y), 1e-9)
    slopes = first.objective(case.Y)[1], first.validation_objective(case.Y, *case.validation)[1]
    for ordering in ORDERINGS:
        for evaluation in EVALUATIONS:
            model = case.fit(device, ordering=ordering, evaluation=evaluation, **options)
            assert_close(model.predict(case.Xq), expected, 1e-8)
            assert_close(model.weights(case.Xq), weights, 1e-8)
        assert_close(model.objective(case.Y)[1], slopes[0], 1e-7)
        assert_close(model.validation_objective(case.Y, *case.validation)[1], slopes[1], 1e-6)
    order = np.random.default_rng(0).permutation(450)
    shuffled = Runs(case.X[order], case.Y[order], None, None).fit(device, **options)
    assert_close(shuffled.predict(case.Xq), expected, 1e-8)
    assert_close(shuffled.weights(case.Xq), weights[:, order], 1e-8)


@pytest.mark.parametrize("evaluation", EVALUATIONS)
@pytest.mark.parametrize(
    ("count", "rank", "density"), [(257, 1, 0.03), (1024, 1, 0.2), (1601, 1, 0.01), (1501, 4, 0.002)]
)
def test_a_long_band_which_a_gpu_splits(main_device, count, rank, density, evaluation):
    case, options = runs(count, rank), {"density": density, "nugget": 1e-3}
    split, whole = (
        case.fit(main_device, ordering=name, evaluation=evaluation, **options) for name in ("auto", "sorted")
    )
    assert_close(split.predict(case.Xq), Dense(case.X, **parameters_of(split)).predict(case.Xq, case.Y), 1e-9)
    assert_close(split.weights(case.Xq), whole.weights(case.Xq), 1e-9)


@pytest.mark.parametrize("rank", [1, 2, 3])
def test_entries_of_the_factor(main_device, rank):
    case = runs(260, rank)
    dense, counts = case.dense(density=0.05), {}
    support, order = dense.support(), dense.z[:, 0].argsort()
    for ordering in ORDERINGS:
        model = case.fit(main_device, density=0.05, ordering=ordering)
        counts[ordering] = model.factor_nnz_
        assert model.factor_nnz_ == counts[model.ordering_]
    assert counts["input"] == count_factor(support)
    assert counts["sorted"] in [count_factor(support[np.ix_(way, way)]) for way in (order, order[::-1])]
    assert counts["fewest"] == min(counts["sorted"], counts["amd"], counts["dissection"]) == counts["band"]
    assert max(counts["amd"], counts["dissection"]) < counts["input"]
    unfilled = (support.sum() + 260) // 2
    assert counts["band"] == unfilled if rank == 1 else counts["band"] > unfilled


@pytest.mark.parametrize("factor", [1e-120, 1e120])
def test_units_change_nothing(main_device, factor):
    case = runs(70, 4)
    plain, scaled = case.fit(main_device), Runs(case.X * factor, case.Y / factor, None, None).fit(main_device)
    assert_close(scaled.predict(case.Xq * factor) * factor, plain.predict(case.Xq), 1e-9)
    assert_close(scaled.error(case.Xq * factor, case.Yq / factor), plain.error(*case.validation), 1e-9)
    assert_close(scaled.objective(case.Y / factor)[1], plain.objective(case.Y)[1], 1e-7)


def test_a_steep_spectrum_keeps_its_rank(device):
    rng = np.random.default_rng(0)
    X = (rng.standard_normal((150, 45)) * np.geomspace(1, 1e-8, 45)) @ np.linalg.qr(rng.normal(size=(90, 45)))[0].T
    for rank_tol in 1e-10, 1e-4:
        model = KernelOperator(**HELD, shape="fixed", rank_tol=rank_tol, device=device).fit(X, X[:, 0])
        expected = Dense(X, **HELD, rank_tol=rank_tol).singular_values
        np.testing.assert_allclose(model.singular_values_, expected, rtol=0, atol=1e-10 * expected[0])


def test_a_refit_at_the_fitted_parameters_is_the_same_model(main_device):
    case = runs(90, 5, noise=1e-3)
    model = case.select(main_device)
    assert_close(case.dense(**parameters_of(model)).predict(case.Xq, case.Y), model.predict(case.Xq), 1e-8)
    again = case.fit(main_device, density=None, **parameters_of(model))
    assert_close(again.predict(case.Xq), model.predict(case.Xq), 1e-8)

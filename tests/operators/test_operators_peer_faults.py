"""The faults of the published code, each of which the library must not share."""

import warnings

import numpy as np
import pytest
from dense_operator import wendland
from dense_stencils import grid, scattered, vortices
from scipy.spatial.distance import cdist
from surrogates import HELD, DivergenceFree, KernelOperator, Runs, assert_close, assert_same, changed, runs

import headrace as hr


@pytest.mark.filterwarnings("error")
def test_a_column_that_is_constant_to_rounding(main_device):
    case, constant = runs(150, 1), np.full(150, 14.62)
    constant[::7] = np.nextafter(14.62, 15)
    model = Runs(np.column_stack([case.X, constant]), case.Y, None, None).fit(main_device)
    found = model.predict(np.column_stack([case.Xq, np.full(20, np.float32(14.62))]))
    assert model.rank_ == 1
    assert_close(found, case.dense().predict(case.Xq, case.Y), 1e-9)


@pytest.mark.filterwarnings("error")
def test_a_tiny_column_is_data(main_device):
    X = scattered(200, 2) * [1, 1e-15]
    model = Runs(X, np.sin(3e15 * X[:, 1]), None, None).fit(main_device)
    assert model.rank_ == 2
    assert_close(model.predict([[0.5, 0.4e-15]]), [np.sin(1.2)], 1e-2)


@pytest.mark.filterwarnings("error")
def test_float32_inputs_keep_their_rank(main_device):
    speed = np.linspace(1, 2, 250)
    X, Y = np.outer(speed, np.cos(np.arange(200))), np.sin(3 * speed)
    narrow, wide = (Runs(X.astype(kind), Y, None, None).fit(main_device) for kind in (np.float32, float))
    assert (narrow.rank_, narrow.factor_nnz_) == (1, (narrow.kernel_nnz_ + 250) // 2)
    assert_close(narrow.predict(X.astype(np.float32)), wide.predict(X), 1e-5)


@pytest.mark.parametrize("mean", ["none", "affine"])
def test_unlike_queries_are_flagged_with_one_warning(main_device, mean):
    case = runs(130, 1, 7, 1100)
    Xq, model = case.Xq.copy(), case.fit(main_device, mean=mean)
    Xq[[3, 900], 0] += 5 * case.X[:, 0].std()
    Xq[1099] += 40 * (case.X[0] - case.X.mean(0)) / abs(case.dense().z[0])
    for call in model.predict, model.weights, lambda X: model.error(X, case.Yq):
        with pytest.warns(UserWarning, match=r"3 of 1100 .* X\[3\]") as caught:
            call(Xq)
        assert [warning.filename for warning in caught] == [__file__]
        with warnings.catch_warnings(action="error"):
            call(case.Xq)
    with pytest.warns(UserWarning, match="gate"):
        found, info = model.predict(Xq, return_info=True)
    assert np.flatnonzero(info.gate < 1).tolist() == [3, 900] and np.flatnonzero(info.neighbors == 0).tolist() == [1099]
    assert_close(found[[3, 900, 1099]], case.dense(mean=mean).predict(Xq[[3, 900, 1099]], case.Y), 1e-9)
    with pytest.warns(UserWarning, match="no neighbor"):
        model.predict(Xq[-1:])


def test_the_period_is_never_guessed(main_device):
    nodes, points = grid(64, 2, endpoint=False), 1 - scattered(60, 2) * [1 / 64, 1]
    field = DivergenceFree(nodes, period=(1, 1), device=main_device).at(points)
    assert abs(field(vortices(nodes)) - vortices(points)).max() <= 3e-5
    assert nodes[DivergenceFree(nodes, device=main_device).at(points).indices][..., 0].min() > 0.8
    with pytest.raises(ValueError, match="period"):
        DivergenceFree(nodes, period=True)


def test_the_nugget_ranges_widely(main_device):
    clean, noisy = (runs(150, 1, noise=noise).select(main_device).nugget_ for noise in (0, 0.3))
    assert clean < 1e-8 and noisy > 1e-2


@pytest.mark.parametrize("rank", [2, 4, 9])
def test_training_the_shape_cannot_end_worse(main_device, rank):
    fixed, trained = (runs(90, rank, noise=1e-2).select(main_device, shape=shape) for shape in ("fixed", "trainable"))
    assert trained.validation_error_ <= 1.01 * fixed.validation_error_


def test_the_kernel_is_definite_in_many_dimensions(main_device):
    X = np.vstack([np.zeros(200), np.eye(200), -np.eye(200)])
    assert np.linalg.eigvalsh(wendland(cdist(X, X) / 2))[0] < -0.1
    options = {"radius": 2, "nugget": 1e-10, "scaling": "none", "shape": "fixed", "mean": "none"}
    model = KernelOperator(**options, device=main_device).fit(X, np.arange(401.0))
    assert_close(model.predict(X), np.arange(401.0), 1e-6)
    with pytest.raises(ValueError, match="principal_dimension"):
        KernelOperator(principal_dimension=200).fit(X, X)


def test_no_stencil_is_solved_at_the_nodes(main_device):
    """These nodes lie in pairs so close that a solve fails."""
    nodes = np.vstack([scattered(200, 2), scattered(200, 2) + 1e-12])
    geometry, values = DivergenceFree(nodes, kernel="multiscale", device=main_device), vortices(nodes)
    assert_same(geometry.at(nodes)(values), values)
    with pytest.raises(np.linalg.LinAlgError, match=r"points\[\d+\]"):
        geometry.at(nodes + 0.01)(values)


def test_the_model_keeps_no_copy_of_the_inputs(main_device, tmp_path):
    speed = np.linspace(1, 2, 500)
    X = np.outer(speed, np.cos(np.arange(2000)))
    KernelOperator(**HELD, device=main_device).fit(X, speed**2).save(tmp_path / "model")
    assert (tmp_path / "model").stat().st_size < X.nbytes / 50
    assert_close(hr.load(tmp_path / "model").set_params(device="cpu").predict(X), speed**2, 1e-3)


@pytest.mark.parametrize("evaluation", ["coefficients", "lagrange"])
def test_one_wild_query_does_not_spoil_the_others(device, evaluation):
    case = runs()
    model = case.fit(device, evaluation=evaluation)
    with pytest.warns(UserWarning, match=r"X\[4\]"):
        found = model.predict(changed(case.Xq, 4, 1e100))
    assert np.isfinite(found).all()
    assert_close(np.delete(found, 4, 0), np.delete(model.predict(case.Xq), 4, 0), 1e-11)

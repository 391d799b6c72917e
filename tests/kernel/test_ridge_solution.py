"""The fitted model is the minimiser that a direct float64 solve finds, by whichever route it is reached."""

import dataclasses
import functools

import numpy as np
import pytest

import headrace as hr
from oracle import DEFINITE_KERNELS, DISTANCE_KERNELS, Formula, relative_error
from support import PRECONDITIONERS, PREDICTION, Regression, must_converge, normal, regression, smooth_targets

pytestmark = [must_converge, pytest.mark.parametrize("preconditioner", PRECONDITIONERS)]


@pytest.mark.parametrize("store_kernel", [False, True], ids=["recomputed", "stored"])
@pytest.mark.parametrize("name", DEFINITE_KERNELS)
def test_every_kernel_with_weights_and_several_targets(device, dtype, name, preconditioner, store_kernel):
    case = regression(name, t=2, weighted=True)
    model = case.fit(dtype, preconditioner=preconditioner, store_kernel=store_kernel, device=device)
    assert (model.converged_, model.preconditioner_) == (True, preconditioner)
    assert case.error(model, dtype) <= PREDICTION[dtype]


@pytest.mark.parametrize("store_kernel", [False, True], ids=["recomputed", "stored"])
@pytest.mark.parametrize(
    ("n", "m", "d", "t"),
    [
        (1, 1, 1, None),
        (97, 1, 3, None),
        (65, 65, 4, 1),
        (1031, 129, 15, 5),
        (769, 193, 31, 17),
        (521, 63, 127, 49),
        (643, 257, 300, 3),
        (401, 47, 62, 145),
        (2053, 1031, 28, None),
    ],
)
def test_awkward_sizes(main_device, dtype, n, m, d, t, preconditioner, store_kernel):
    case = regression("gaussian", n, m, d, t)
    model = case.fit(dtype, preconditioner=preconditioner, store_kernel=store_kernel, device=main_device)
    assert case.error(model, dtype) <= PREDICTION[dtype]


@functools.cache
def islands(name, share, sigma_rank):
    """A share of the rows, centres among them, lies on two islands hundreds of sigmas from the rest."""
    points = normal(1, 1000, 4)
    y = smooth_targets(points)
    moved = np.random.default_rng(0).random(len(points)) < share
    points[moved] += np.where(np.arange(len(points)) % 2, 400, -400)[moved, None].astype(np.float32)
    sigma = [1.6, np.linspace(1, 2, 4), 2 * np.eye(4) + 0.5][sigma_rank]
    return Regression(Formula(name, sigma), points[:800], y[:800], points[800:], m=90)


@pytest.mark.parametrize("store_kernel", [False, True], ids=["recomputed", "stored"])
@pytest.mark.parametrize("share", [0.1, 1.0], ids=["few-far", "all-far"])
@pytest.mark.parametrize("name", DISTANCE_KERNELS)
def test_far_centers(main_device, dtype, name, share, preconditioner, store_kernel):
    case = islands(name, share, 0)
    model = case.fit(dtype, preconditioner=preconditioner, store_kernel=store_kernel, device=main_device)
    assert case.error(model, dtype) <= PREDICTION[dtype]


@pytest.mark.parametrize("share", [0.0, 0.1], ids=["none-far", "few-far"])
@pytest.mark.parametrize("sigma_rank", [1, 2], ids=["per-feature", "matrix"])
def test_anisotropic_sigma(main_device, dtype, sigma_rank, share, preconditioner):
    case = islands("gaussian", share, sigma_rank)
    assert case.error(case.fit(dtype, preconditioner=preconditioner, device=main_device), dtype) <= PREDICTION[dtype]


def test_centers_that_are_not_training_rows(main_device, dtype, preconditioner):
    """Rows of weight zero are centres to the oracle, and play no other part."""
    case = regression()
    case = dataclasses.replace(case, weight=(np.arange(len(case.X)) >= case.m).astype(float))
    model = case.model(dtype, centers=case.X[: case.m], preconditioner=preconditioner, device=main_device)
    model.fit(case.X[case.m :].astype(dtype), case.y[case.m :])
    assert case.error(model, dtype) <= PREDICTION[dtype]


def test_repeated_centers(main_device, dtype, preconditioner):
    case = regression()
    rows = np.r_[0:30, 0:30, 30 : len(case.X)]
    doubled = dataclasses.replace(case, X=case.X[rows], y=case.y[rows], m=60, weight=(np.arange(len(rows)) >= 30) * 1.0)
    model = case.fit(dtype, centers=rows[:60], preconditioner=preconditioner, device=main_device)
    assert doubled.error(model, dtype) <= PREDICTION[dtype]


def test_the_jitter_is_part_of_the_model(main_device, dtype, preconditioner):
    plain = regression("polynomial", penalty=1e-2)
    case = dataclasses.replace(plain, jitter=0.05)
    assert relative_error(case.expected, plain.expected) > 0.01
    assert case.error(case.fit(dtype, preconditioner=preconditioner, device=main_device), dtype) <= PREDICTION[dtype]


def test_a_weight_of_two_is_a_repeated_row(main_device, dtype, preconditioner):
    case = regression()
    counts = 1 + np.arange(len(case.X)) % 2
    options = {"centers": case.X[: case.m], "preconditioner": preconditioner, "device": main_device}
    weighted = dataclasses.replace(case, weight=counts).fit(dtype, **options)
    repeated = dataclasses.replace(case, X=case.X.repeat(counts, 0), y=case.y.repeat(counts)).fit(dtype, **options)
    X_test = case.X_test.astype(dtype)
    assert relative_error(weighted.predict(X_test), repeated.predict(X_test)) <= PREDICTION[dtype]


@pytest.mark.parametrize("scale", [2.0**-70, 2.0**70])
def test_only_the_ratios_of_weights_matter(main_device, dtype, preconditioner, scale):
    case = regression(weighted=True)
    scaled = dataclasses.replace(case, weight=case.weight * scale)
    assert case.error(scaled.fit(dtype, preconditioner=preconditioner, device=main_device), dtype) <= PREDICTION[dtype]


def test_the_intercept_is_the_weighted_mean(main_device, dtype, preconditioner):
    case = regression(t=2, weighted=True)
    y = case.y + np.float32([50, -3])
    mean = np.average(y.astype(float), axis=0, weights=case.weight)
    options = {"fit_intercept": True, "preconditioner": preconditioner, "device": main_device}
    model = dataclasses.replace(case, y=y).fit(dtype, **options)
    np.testing.assert_allclose(model.intercept_, mean, rtol=4 * np.finfo(dtype).eps + 1e-13)
    centred = dataclasses.replace(case, y=y - mean)
    assert relative_error(model.predict(case.X_test.astype(dtype)) - mean, centred.expected) <= PREDICTION[dtype]


@pytest.mark.parametrize("t", [4, 7])
def test_each_target_converges_on_its_own_scale(main_device, dtype, preconditioner, t):
    case = regression(t=t)
    scales = np.resize(np.float32([1, 2.0**-60, 0, 2.0**60]), t)
    model = dataclasses.replace(case, y=case.y * scales).fit(dtype, preconditioner=preconditioner, device=main_device)
    predicted = model.predict(case.X_test.astype(dtype))
    assert not predicted[:, scales == 0].any()
    for column in np.flatnonzero(scales):
        assert relative_error(predicted[:, column] / scales[column], case.expected[:, column]) <= PREDICTION[dtype]


def test_zero_targets_take_no_step(main_device, preconditioner):
    X = normal(1, 300, 3)
    model = hr.kernel.KernelRidge(centers=20, preconditioner=preconditioner, device=main_device).fit(X, np.zeros(300))
    assert (model.converged_, model.n_iter_) == (True, 0)
    assert not model.coef_.any()

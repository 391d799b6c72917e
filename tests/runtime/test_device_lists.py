"""A list of devices shares the rows and the budget, and gives the answer of one device."""

import dataclasses
import functools

import numpy as np
import pytest
from scipy.special import expit

import headrace as hr
from oracle import KERNELS, Formula, relative_error, wide
from support import (
    PRECONDITIONERS,
    PREDICTION,
    PRODUCTS,
    RELATIVE,
    SOLVER_TOL,
    assert_none,
    kernel_of,
    least_budget,
    must_converge,
    normal,
    random_products,
    regression,
)

pytestmark = must_converge


@pytest.fixture(params=["twice", "thrice", "cpu-first-or-seven"])
def devices(request, main_device):
    # Beside a GPU, a CPU's share is tiny. Without one, seven workers outnumber the small cases' rows.
    last = ["cpu", main_device] if main_device == "cuda" else ("cpu",) * 7
    return {"twice": [main_device] * 2, "thrice": [main_device] * 3}.get(request.param, last)


def within_the_least_budget(call):
    least = least_budget(call)
    with pytest.raises(MemoryError, match=f"at least {least} bytes"):
        call(least - 1)
    with hr.memory_usage() as usage:
        result = call(least)
    assert 0 < usage.peak <= least
    return result


@pytest.mark.parametrize("name", KERNELS)
def test_products_on_uneven_shares(devices, dtype, name):
    assert_none(random_products(name, 263, 137, 9, 3).faults(dtype, device=devices))


@pytest.mark.parametrize("shape", [(1, 1, 5, 1), (1, 70, 3, 2), (2, 70, 3, 2), (4, 2, 3, 1), (259, 1, 31, 1)], ids=str)
def test_products_with_fewer_points_than_workers(devices, dtype, shape):
    assert_none(random_products("gaussian", *shape).faults(dtype, device=devices))


def test_products_without_rows_or_centers(devices, dtype):
    kernel, some, none = hr.kernel.Gaussian(1.0), np.ones((5, 3), dtype), np.ones((0, 3), dtype)
    for X, Z in [(none, some), (some, none)]:
        assert kernel(X, Z, device=devices).shape == (len(X), len(Z))
        assert kernel.mmv(X, Z, Z[:, 0], device=devices).tolist() == [0] * len(X)
        assert kernel.dmmv(X, Z, Z[:, 0], device=devices).tolist() == [0] * len(Z)
        assert kernel.mmv_grad(X, Z, X[:, 0], Z[:, 0], device=devices).grad_z.tolist() == [[0] * 3] * len(Z)
    assert kernel.diag(none, none, device=devices).shape == (0,)


@pytest.mark.parametrize("order", ["C", "F"])
def test_a_shared_matrix_is_exactly_symmetric(devices, dtype, order):
    X, out = normal(1, 419, 14).astype(dtype), np.full((419, 419), np.nan, dtype, order=order)
    assert hr.kernel.Gaussian(3.0)(X, X, out=out, device=devices) is out
    np.testing.assert_array_equal(out, out.T)
    assert relative_error(out, Formula("gaussian", 3.0)(X, X)) <= RELATIVE[dtype]


@pytest.mark.parametrize("product", ["matrix", "mmv", "dmmv", "dmmv of w"])
def test_products_share_one_budget(devices, dtype, product):
    case = random_products("matern52", 1031, 1153, 130, 2)
    operands = case.operands(dtype)
    result = within_the_least_budget(lambda memory: case.apply(product, operands, device=devices, memory=memory))
    assert case.fault(product, result, dtype) is None


def test_products_repeat_bit_for_bit(devices, dtype):
    case = random_products("gaussian", 1031, 257, 28, 3)
    operands = case.operands(dtype)
    for product in PRODUCTS:
        assert len({case.apply(product, operands, device=devices).tobytes() for _ in range(4)}) == 1, product


@pytest.mark.parametrize("n", [1, 2, 263])
def test_gradients(devices, dtype, n):
    sigma = np.array([1.5, 2.0, 3.0])
    X, Z, w, v = (normal(i, *shape).astype(dtype) for i, shape in enumerate([(n, 3), (37, 3), (n, 2), (37, 2)]))
    terms = (wide(w) @ wide(v).T * Formula("gaussian", sigma)(X, Z))[..., None]
    scaled = (wide(X)[:, None] - wide(Z)) / sigma

    def call(memory):
        return hr.kernel.Gaussian(sigma).mmv_grad(X, Z, w, v, device=devices, memory=memory)

    for gradient in (call(None), within_the_least_budget(call)):
        assert relative_error(gradient.grad_log_sigma, (terms * scaled**2).sum((0, 1))) <= RELATIVE[dtype]
        assert relative_error(gradient.grad_z, (terms * scaled / sigma).sum(0)) <= RELATIVE[dtype]
    assert call(None).grad_z.tobytes() == call(None).grad_z.tobytes()


@pytest.mark.parametrize("preconditioner", PRECONDITIONERS)
@pytest.mark.parametrize("store_kernel", [False, True], ids=["recomputed", "stored"])
def test_ridge_fits(devices, dtype, preconditioner, store_kernel):
    case = regression(n=907, t=2, weighted=True)
    options = {"preconditioner": preconditioner, "store_kernel": store_kernel, "device": devices}
    model = case.fit(dtype, **options)
    assert case.error(model, dtype) <= PREDICTION[dtype]
    np.testing.assert_array_equal(case.fit(dtype, **options).coef_, model.coef_)
    model = within_the_least_budget(lambda memory: case.fit(dtype, memory=memory, **options))
    assert case.error(model, dtype) <= PREDICTION[dtype]


@pytest.mark.parametrize("preconditioner", PRECONDITIONERS)
@pytest.mark.parametrize("n", [1, 2, 4])
def test_fits_and_predictions_with_fewer_rows_than_workers(devices, dtype, preconditioner, n):
    case = regression(n=n, m=min(n, 2))
    model = case.fit(dtype, preconditioner=preconditioner, device=devices)
    assert case.error(model, dtype) <= PREDICTION[dtype]
    assert relative_error(model.predict(case.X_test[:n].astype(dtype)), case.expected[:n]) <= PREDICTION[dtype]


@pytest.mark.parametrize("preconditioner", PRECONDITIONERS)
def test_a_share_whose_weights_are_all_zero(devices, dtype, preconditioner):
    case = dataclasses.replace(regression(), weight=1.0 * (np.arange(900) < 250))
    assert case.error(case.fit(dtype, preconditioner=preconditioner, device=devices), dtype) <= PREDICTION[dtype]


def test_a_seed_draws_the_same_centers_as_on_one_device(devices):
    case = regression(weighted=True)
    models = [case.fit(np.float64, centers=50, fit_intercept=True, device=device) for device in ("cpu", devices)]
    np.testing.assert_array_equal(*(model.centers_ for model in models))
    assert relative_error(*(model.predict(wide(case.X_test)) for model in models)) <= PREDICTION[np.float64]


@pytest.mark.parametrize("preconditioner", PRECONDITIONERS)
@pytest.mark.parametrize("weighted", [False, True], ids=["plain", "weighted"])
def test_logistic_fits(devices, dtype, data_dir, preconditioner, weighted):
    case = np.load(data_dir / "kernel" / "fit.npz")
    X, X_test, key = case["X"].astype(dtype), case["X_test"].astype(dtype), "logit_weighted" if weighted else "logit"
    model = hr.kernel.KernelLogistic(
        kernel_of(Formula("gaussian", case["sigma"])),
        penalty=float(case["penalty"]),
        jitter=float(case["jitter"]),
        centers=np.arange(int(case["m"])),
        tol=SOLVER_TOL[dtype],
        preconditioner=preconditioner,
        random_state=0,
        device=devices,
    )

    def fit():
        return model.fit(X, case["labels"], sample_weight=case["sample_weight"] if weighted else None).coef_.copy()

    np.testing.assert_array_equal(fit(), fit())
    tolerance = 1e-3 if dtype == np.float32 else 1e-6
    assert relative_error(model.decision_function(X_test), case[key]) <= tolerance
    assert relative_error(model.predict_proba(X_test)[:, 1], expit(case[key])) <= tolerance
    assert model.objective_ == pytest.approx(case[f"{key}_objective"], rel=tolerance)


@pytest.mark.parametrize("kind", ["function", "precomputed"])
def test_kernels_that_the_user_supplies(devices, dtype, kind):
    case = regression(t=2, weighted=True)
    X, X_test = (case.formula(X, case.X[: case.m]) if kind == "precomputed" else X for X in (case.X, case.X_test))
    model = case.model(dtype, device=devices).set_params(kernel=kind if kind == "precomputed" else case.formula)
    model.fit(X.astype(dtype), case.y, sample_weight=case.weight)
    assert relative_error(model.predict(X_test.astype(dtype)), case.expected) <= PREDICTION[dtype]


@pytest.mark.parametrize("rows", [[262], [140, 262], [5, 140, 262]], ids=["last", "two", "three"])
def test_the_first_bad_row_of_a_product_is_named_among_all_rows(devices, rows):
    case = random_products("gaussian", 263, 137, 9, 3)
    for argument, products in [("X", ["matrix", "mmv", "dmmv"]), ("w", ["dmmv"])]:
        operands = case.operands(np.float32)
        operands[argument][rows, 2] = np.nan
        place = rf"{argument}\[{rows[0]}, 2\]"
        for product in products:
            with pytest.raises(ValueError, match=place):
                case.apply(product, operands, device=devices)
        with pytest.raises(ValueError, match=place):
            case.kernel.mmv_grad(*(operands[key] for key in "XZwv"), device=devices)
        if argument == "X":
            with pytest.raises(ValueError, match=place):
                case.kernel.diag(operands["X"], case.X, device=devices)


def test_an_overflow_in_the_last_share_is_named_among_all_rows(devices):
    X, Z, kernel = normal(1, 263, 4), np.ones((37, 4), np.float32), hr.kernel.Polynomial(degree=3)
    X[261] = 1e15
    for call in (kernel.matrix, functools.partial(kernel.mmv, v=Z[:, 0]), functools.partial(kernel.dmmv, v=Z[:, 0])):
        with pytest.raises(ValueError, match=r"\b261\b"):
            call(X, Z, device=devices)


@pytest.mark.parametrize("estimator", [hr.kernel.KernelRidge, hr.kernel.KernelLogistic])
@pytest.mark.parametrize("preconditioner", PRECONDITIONERS)
def test_a_bad_row_of_a_fit_is_named_among_all_rows(devices, estimator, preconditioner):
    case = regression()
    X, y = case.X.copy(), 1.0 * (case.y > 0)
    X[898, 4] = np.nan
    model = estimator(kernel_of(case.formula), penalty=1e-3, centers=np.arange(30), preconditioner=preconditioner)
    with pytest.raises(ValueError, match=r"X\[898, 4\]"):
        model.set_params(device=devices).fit(X, y)
    with pytest.raises(ValueError, match=r"X\[898, 4\]"):
        model.fit(case.X, y).predict(X)

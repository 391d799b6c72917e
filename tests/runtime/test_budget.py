"""``memory=`` bounds the pool's peak, the least budget named is enough, and neither changes the answer."""

import functools

import numpy as np
import pytest

import headrace as hr
from oracle import Formula, relative_error
from support import (
    ABSOLUTE,
    PRECONDITIONERS,
    PREDICTION,
    RELATIVE,
    Products,
    least_budget,
    must_converge,
    normal,
    random_products,
    regression,
)

pytestmark = must_converge


def within(budget, call):
    with hr.memory_usage() as usage:
        result = call(budget)
    assert 0 < usage.peak <= budget
    return result


@functools.cache
def partly_far():
    X, Z = normal(1, 1543, 6), normal(2, 769, 6)
    X[::5] += 100
    Z[::5] += 100
    return Products(Formula("laplacian", 2 * np.eye(6) + 0.5), X, Z, 2)


PRODUCT_CASES = {
    "plain": lambda: random_products("gaussian", 3001, 2053, 28, 1),
    "many-targets": lambda: random_products("polynomial", 4099, 257, 90, 17),
    "many-features": lambda: random_products("matern52", 1031, 1153, 130, 2),
    "far-and-whitened": partly_far,
}


@pytest.mark.parametrize("product", ["matrix", "mmv", "dmmv", "dmmv of w"])
@pytest.mark.parametrize("shape", PRODUCT_CASES)
def test_products_from_the_least_budget_upwards(device, dtype, shape, product):
    case = PRODUCT_CASES[shape]()
    operands, tolerance = case.operands(dtype), ABSOLUTE if shape == "far-and-whitened" else RELATIVE

    def call(memory):
        return case.apply(product, operands, device=device, memory=memory)

    least = least_budget(call)
    with pytest.raises(MemoryError, match=f"at least {least} bytes"):
        call(least - 1)
    for budget in (least, 3 * least + 1):
        assert case.fault(product, within(budget, call), dtype, tolerance) is None


def test_diag_under_the_least_budget(main_device, dtype):
    case = random_products("gaussian", 3001, 2053, 28, 1)
    X, Z = (np.tile(points[:300], (20, 1)).astype(dtype) for points in (case.X, case.Z))

    def call(memory):
        return case.kernel.diag(X, Z, device=main_device, memory=memory)

    # Pair by pair on the host, it may need no working memory at all.
    try:
        call(budget := 1)
    except MemoryError:
        budget = least_budget(call)
    with hr.memory_usage() as usage:
        result = call(budget)
    assert usage.peak <= budget < X.nbytes
    assert relative_error(result, np.tile(case.expected["diag"], 20)) <= RELATIVE[dtype]


@pytest.mark.parametrize("product", ["matrix", "mmv", "dmmv"])
@pytest.mark.parametrize("shape", [(67, 50021, 62, 2), (50021, 67, 62, 2)], ids=["centers", "rows"])
def test_operands_larger_than_the_budget(device, dtype, shape, product):
    case = random_products("gaussian", *shape)
    operands = case.operands(dtype)
    budget = max(operands["X"].nbytes, operands["Z"].nbytes) // 3
    result = within(budget, lambda memory: case.apply(product, operands, device=device, memory=memory))
    assert case.fault(product, result, dtype) is None


def test_a_symmetric_matrix_stays_so_when_it_is_cut_up(device, dtype):
    X, formula = normal(1, 1031, 14).astype(dtype), Formula("gaussian", 3.0)

    def call(memory):
        return hr.kernel.Gaussian(3.0)(X, X, device=device, memory=memory)

    K = within(least_budget(call), call)
    np.testing.assert_array_equal(K, K.T)
    assert relative_error(K, formula(X, X)) <= RELATIVE[dtype]


@pytest.mark.parametrize("store_kernel", ["auto", True])
@pytest.mark.parametrize("preconditioner", PRECONDITIONERS)
@pytest.mark.parametrize("t", [None, 5])
def test_fits_under_the_least_budget(device, dtype, t, preconditioner, store_kernel):
    case = regression(n=2053, m=129, t=t, weighted=True)
    options = {"preconditioner": preconditioner, "store_kernel": store_kernel, "device": device}

    def call(memory):
        return case.fit(dtype, memory=memory, **options)

    least = least_budget(call)
    with pytest.raises(MemoryError, match=f"at least {least} bytes"):
        call(least - 1)
    model = within(least, call)
    assert model.preconditioner_ == preconditioner
    assert case.error(model, dtype) <= PREDICTION[dtype]
    with hr.memory_usage() as usage:
        model.predict(case.X.astype(dtype))
    assert usage.peak <= least


@pytest.mark.parametrize("preconditioner", PRECONDITIONERS)
def test_the_least_budget_gives_the_same_answer_within_tol(main_device, dtype, preconditioner):
    case = regression(n=2053, m=129, weighted=True)

    def predictions(memory):
        model = case.fit(dtype, tol=1e-3, preconditioner=preconditioner, device=main_device, memory=memory)
        return model.predict(case.X_test.astype(dtype))

    assert relative_error(predictions(least_budget(predictions)), predictions(None)) <= 1e-3


def test_the_default_preconditioner_keeps_to_the_budget(main_device, dtype):
    case = regression(n=2053, m=257)

    def call(memory):
        return case.fit(dtype, device=main_device, memory=memory)

    least = least_budget(call)
    for budget in (least, 2 * least):
        assert case.error(within(budget, call), dtype) <= PREDICTION[dtype]


@pytest.mark.parametrize("preconditioner", PRECONDITIONERS)
def test_the_least_budget_does_not_grow_with_the_rows(main_device, preconditioner):
    def least(n):
        X = np.resize(normal(1, 1000, 4), (n, 4))
        model = hr.kernel.KernelRidge(centers=np.arange(100), preconditioner=preconditioner, device=main_device)
        return least_budget(lambda memory: model.set_params(memory=memory).fit(X, X[:, 0]))

    assert least(1_000_000) == least(100_000)


def test_the_kernel_is_stored_only_if_that_is_allowed_and_fits(main_device):
    case = regression(n=20011, m=200, d=130, penalty=1e-2)
    stored_bytes = 4 * 20011 * 200

    def peak(store_kernel, memory=None):
        with hr.memory_usage() as usage:
            model = case.fit(np.float32, store_kernel=store_kernel, device=main_device, memory=memory)
        assert case.error(model, np.float32) <= PREDICTION[np.float32]
        return usage.peak

    assert peak(True) >= stored_bytes
    least = least_budget(lambda memory: peak(False, memory))
    assert peak("auto", least + stored_bytes // 2) <= least + stored_bytes // 2


def test_too_small_a_budget_is_refused_before_any_work(main_device):
    case, seen = regression(), []

    def call(memory):
        return case.fit(np.float32, callback=lambda *step: seen.append(step), device=main_device, memory=memory)

    least = least_budget(call)
    with hr.config(progress=lambda *report: seen.append(report)), pytest.raises(MemoryError):
        call(least - 1)
    assert seen == []


def test_usage_counts_each_block_apart_and_the_cache_can_be_emptied(main_device):
    small, large = regression(), regression(n=2053, m=1031, d=28)
    with hr.memory_usage() as outer:
        with hr.memory_usage() as first:
            large.fit(np.float32, device=main_device)
        with hr.memory_usage() as second:
            small.fit(np.float32, device=main_device)
    assert outer.peak == first.peak > second.peak > 0
    assert first.peak >= 4 * 1031**2 / 2
    with hr.memory_usage() as emptied:
        hr.empty_cache()
    assert (emptied.peak, emptied.held) == (0, 0)


def test_a_failed_call_gives_its_memory_back(main_device):
    def fail(step, coef, residual):
        raise KeyError(step)

    with pytest.raises(KeyError):
        regression().fit(np.float32, callback=fail, device=main_device)
    with hr.memory_usage() as usage:
        hr.empty_cache()
    assert (usage.peak, usage.held) == (0, 0)

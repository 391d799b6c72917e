"""Every operation, and random chains of them, against dense differentiation."""

import itertools

import numpy as np
import pytest
import scipy.sparse
import scipy.special
from formulas import FORMS, KEYS, OPERATIONS, RANDOM, UNARY, X, Y, random_step
from jets import assert_close, assert_matches, check, jets, objects

import headrace as hr


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize("number", range(len(OPERATIONS)))
def test_operations(here, form, number):
    check(lambda x, y: OPERATIONS[number](FORMS[form](x, y)), X, Y)


@pytest.mark.parametrize("form", FORMS)
def test_subscripts_and_assignments(here, form):
    dual, expected = FORMS[form](*hr.ad.variables(X, Y, order=2)), FORMS[form](*jets(X, Y))
    for key in KEYS:
        assert_matches(dual[key], expected[key])
        for new in (lambda a, key=key: np.flip(a[key]) * 2), (lambda a: a[0, 1, 2] * a[2, 1, 0]), (lambda a: 7.0):
            own, other = dual.copy(), expected.copy()
            own[key], other[key] = new(dual), new(expected)
            assert_matches(own, other)


@pytest.mark.parametrize("seed", range(150))
def test_random_expressions(here, seed):
    random = np.random.default_rng(seed)
    arrays = [random.uniform(-1, 1, random.integers(1, 5, random.integers(4))) for _ in range(2)]
    duals, expected = list(hr.ad.variables(*arrays, order=1 + seed % 2)), jets(*arrays)
    for _ in range(12):
        i, j = random.integers(max(len(duals) - 3, 0), len(duals)), random.integers(len(duals))
        step = random_step(random, duals[i].shape)
        result = step(duals[i], duals[j])
        duals.append(result.simplify() if random.random() < 0.1 else result)
        expected.append(objects(step(expected[i], expected[j])))
    for dual, oracle in zip(duals, expected, strict=True):  # Afterwards, so that none has changed another.
        assert_matches(dual, oracle)


@pytest.mark.parametrize("name", [*UNARY.split(), "abs", "square", "reciprocal", "negative", "erf"])
def test_functions_against_differences(everywhere, dtype, name):
    f = scipy.special.erf if name == "erf" else getattr(np, name)
    x, h = (np.linspace(0.2, 0.8, 1031) + (name == "arccosh")).astype(dtype), 1e-4
    y, wide = f(hr.ad.variable(x, order=2)), x.astype(np.float64)
    assert y.dtype == y.value.dtype == y.coef.dtype == dtype
    np.testing.assert_allclose(y.value, f(wide), rtol=4 * np.finfo(dtype).eps)
    assert_close(y.gradient(), (f(wide + h) - f(wide - h)) / (2 * h), 1e-6)
    assert_close(y.hessian().diagonal(), (f(wide + h) - 2 * f(wide) + f(wide - h)) / h**2, 2e-6)


@pytest.mark.filterwarnings("ignore::RuntimeWarning")
@pytest.mark.parametrize(
    "name", [*UNARY.split(), "sign", "floor", "ceil", "trunc", "rint", "isnan", "isinf", "isfinite"]
)
def test_values_at_the_edges_are_numpys(everywhere, dtype, name):
    limits = np.finfo(dtype)
    x = np.array(
        [0, 0.5, 1, 1.5, 2.5, 88.9, 709.7, 710.2, 1e22, limits.max, limits.smallest_subnormal, np.inf, np.nan], dtype
    )
    found, expected = (getattr(np, name)(a) for a in (hr.ad.variable(np.r_[x, -x]), np.r_[x, -x]))
    found = getattr(found, "value", found)
    assert found.dtype == expected.dtype
    np.testing.assert_allclose(found, expected, rtol=8 * limits.eps, atol=4 * limits.smallest_subnormal)


def test_plain_results(here):
    values = np.array([[2, np.nan, -0.0, 0, 2, -np.inf] * 15, [1, 3, 3, 0, -0.0, 1] * 15])
    x = hr.ad.variable(values)
    for f, axis in itertools.product((np.argmin, np.argmax), (None, 0, 1)):
        np.testing.assert_array_equal(f(x, axis), f(values, axis))
    for axis in None, 0, 1:
        np.testing.assert_array_equal(np.argsort(x, axis), np.argsort(values, axis, kind="stable"))
    for f in np.less, np.less_equal, np.greater, np.greater_equal, np.equal, np.not_equal:
        np.testing.assert_array_equal(f(x, x[1]), f(values, values[1]), strict=True)
        np.testing.assert_array_equal(f(values[1], x), f(values[1], values), strict=True)


def test_norms_and_long_products(here):
    x, expected = hr.ad.variable(X - 1, order=2), jets(X - 1)[0]
    assert_matches(np.linalg.norm(x), (expected**2).sum() ** 0.5)
    for p in 1, 2, 3.5:
        assert_matches(np.linalg.norm(x, p, axis=1), (abs(expected) ** p).sum(1) ** (1 / p))
    assert_matches(np.linalg.norm(x, np.inf, axis=0), abs(expected).max(0))
    check(np.prod, np.r_[X.ravel(), Y, Y[:2]])
    assert np.prod(hr.ad.variable([2.0, 0, 3])).gradient().tolist() == [0, 6, 0]


@pytest.mark.parametrize("shape", [(5,), (5, 2, 3)])
def test_sparse_products(here, shape):
    A = scipy.sparse.random_array((7, 5), density=0.4, rng=1, format="coo")
    values = RANDOM.random(shape)
    expected = np.tensordot(A.toarray(), jets(values)[0] ** 3, 1)
    assert_matches(hr.ad.matmul(A, hr.ad.variable(values, order=2) ** 3), expected)
    assert_close(hr.ad.matmul(A, values), np.tensordot(A.toarray(), values, 1))


def test_scatter_add(here):
    target, expected = RANDOM.integers(1, 8, X.shape), np.zeros(9, object)
    np.add.at(expected, target, jets(X)[0] ** 2)
    assert_matches(hr.ad.scatter_add(hr.ad.variable(X, order=2) ** 2, target, 9), expected)


def test_compose(here):
    x, y = hr.ad.variables(X, Y, order=2)
    own = hr.ad.compose(X**2 * Y, [2 * X * Y, X**2], [x, y], second=[[2 * Y, 2 * X], [2 * X, 0]])
    a, b = jets(X, Y)
    assert_matches(own, a**2 * b)


def test_many_axes_and_long_lists(here):
    values = RANDOM.random((2, 3, 2, 3, 2, 2, 2, 2))
    x = hr.ad.variable(values)
    assert_close((x.T.reshape(values.shape) * x).sum(()).value, values.T.reshape(values.shape) * values)
    values = RANDOM.random(100_003)
    x = hr.ad.variable(values)
    total = np.sum(np.sort(x) * np.arange(len(values)) + x[0])
    expected = np.argsort(np.argsort(values)).astype(float)
    expected[0] += len(values)
    assert_close(total.gradient(), expected)
    assert_close(total.value, values @ expected)

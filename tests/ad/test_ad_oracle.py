"""Every operation, and random chains of them, against dense differentiation."""

import itertools

import numpy as np
import pytest
import scipy.sparse
import scipy.special
from jets import assert_close, assert_matches, check, jets, objects

import headrace as hr

RANDOM = np.random.default_rng(0)
X, Y = RANDOM.uniform(0.5, 1.5, (3, 4, 5)), RANDOM.uniform(0.5, 1.5, 5)
MASK = RANDOM.random((3, 4, 5)) < 0.5
S = np.s_

# Slots with ramps, slots with stored indices, rows of any length, and both kinds together.
FORMS = {
    "ramps": lambda x, y: x * y,
    "gathered": lambda x, y: np.sin(x[[2, 0, 0]]) * x,
    "summed": lambda x, y: (x[..., None] * x.ravel()[:19]).sum(-1),
    "mixed": lambda x, y: x * np.sum(x[0] * y),
}
KEYS = [
    *(1, S[-1, 2], S[1, 2, 3], S[::-1], S[:, 1:3, ::2], S[..., 4:0:-3], S[None, 1, ..., None], S[5:], S[-9:9], ()),
    *(
        [2, 2, 0],
        S[:, [0, -1]],
        S[[0, 1], :, [2, 3]],
        S[1, :, [2, 3]],
        S[:, [[0], [1]], [2, 3, 4]],
        S[[0], ..., 1, [2]],
    ),
    *(
        MASK,
        MASK[:, :, 0],
        S[:, MASK[0]],
        S[MASK[:, 0, 0], 1],
        S[..., [], :],
        True,
        S[:, False],
        S[[1, 2], None, [0, 1]],
    ),
]
OPERATIONS = [
    *(
        lambda a, f=f, axis=axis: f(a, axis=axis, keepdims=axis == 1)
        for f in (np.sum, np.mean, np.min, np.max)
        for axis in (None, 1, -1, (0, 2), ())
    ),
    lambda a: np.prod(a / 9, axis=1),
    lambda a: np.cumsum(a, axis=1),
    lambda a: a[0].cumsum(),
    lambda a: np.diff(a, 2, axis=1),
    lambda a: np.diff(a, 5, axis=0),
    lambda a: np.sort(a, axis=1),
    lambda a: np.sort(np.concatenate([a, -a[0:1]]), axis=None),
    lambda a: a.T.reshape(2, -1),
    lambda a: a[:, ::2].ravel(),
    lambda a: np.transpose(a, (1, 2, 0)),
    lambda a: np.moveaxis(a, (0, -1), (1, 0)),
    lambda a: a.swapaxes(0, -1),
    lambda a: np.squeeze(np.expand_dims(a[:1], (0, -1))),
    lambda a: np.broadcast_to(a[:, :1], (2, 3, 4, 5)),
    lambda a: np.flip(a, (0, 2)),
    lambda a: np.roll(a, (1, -7), (0, 2)) - np.roll(a, 3),
    lambda a: np.pad(a, ((1, 0), (0, 2), (1, 1)), constant_values=((1, 2), (3, 4), (5, 6))),
    *(lambda a, m=m: np.pad(a[:, :2, :1], (4, 3), mode=m) for m in ("edge", "wrap", "reflect", "symmetric")),
    lambda a: np.take_along_axis(a, MASK[:, :2].astype(int) - 2, axis=1),
    lambda a: np.take(a, [[0, 3]], axis=-1),
    lambda a: np.concatenate([a, X, a[:, :1] ** 2, a[:, :0]], axis=1),
    lambda a: np.stack([a[0], X[0], a[1] * a[2]], axis=-1),
    lambda a: np.hstack([a[0, 0], a[1, 1, 1], 2.0]),
    lambda a: np.vstack([a[0], a[1, 1]]),
    lambda a: np.where(MASK[0, 0], a, a[0] ** 2),
    lambda a: np.where(MASK, 2.0, a) + np.where(MASK, a, a * a),
    lambda a: np.clip(a / 3, 0.3, X),
    lambda a: a @ X[0].T + X[0, :, :4] @ a[0, :, 0],
    lambda a: a[0, 0] @ a.swapaxes(1, 2),
    lambda a: np.dot(a[0, 0], a[1, 1]),
    lambda a: np.add.reduce(a) / np.maximum.reduce(a),
]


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


def random_step(random, shape):
    """A function of two arrays, of which the first has this shape."""
    ndim, kind = len(shape), random.integers(13)
    axis, mask = int(random.integers(-ndim, ndim)) if ndim else None, random.random(shape) < 0.5
    noise, choice = random.uniform(0.5, 2, shape), random.integers(4)

    def fitted(b):
        return b.ravel()[np.arange(mask.size) * (1 + choice) % b.size].reshape(shape) if b.shape != shape else b

    if kind < 4 or ndim == 0:
        return [
            lambda a, b: a * fitted(b) - noise,
            lambda a, b: np.sin(a) / (2 + np.tanh(fitted(b))),
            lambda a, b: np.where(mask, np.sqrt(1 + a * a), fitted(b) * 0.5),
            lambda a, b: np.maximum(a, fitted(b) + 1e-3 * noise) + b.mean(),
        ][choice]
    places = random.integers(shape[axis], size=3)
    return [
        lambda a, b: a.sum(axis) / 3,
        lambda a, b: np.max(a + 1e-3 * noise, axis),
        lambda a, b: np.roll(a, choice, axis) - a,
        lambda a, b: np.pad(a, (choice % 2, 1))[(slice(1, None),) * ndim] + 1,
        lambda a, b: np.stack([a, fitted(b)], axis) if mask.size < 40 else np.flip(a, axis),
        lambda a, b: np.take(a, places, axis).T,
        lambda a, b: np.cumsum(a, axis) / 4,
        lambda a, b: np.concatenate([a.ravel()[:20], b.ravel().sum(keepdims=True) / 9]),
        lambda a, b: a[..., None] * b.ravel()[:2] if ndim < 4 else a[0],
    ][kind - 4]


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


UNARY = "sqrt cbrt exp expm1 log log1p sin cos tan sinh cosh tanh arcsin arccos arctan arcsinh arccosh arctanh"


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

"""Faults of other packages, and the promises that keep us from them."""

import mmap

import numpy as np
import pytest
from jets import check

import headrace as hr

pytestmark = pytest.mark.usefixtures("here")
NO_RESERVE = 0x4000  # Linux's MAP_NORESERVE.
X = np.array([[0.3, -0.2], [0.5, 0.7]])


def derivatives(f, x):
    y = f(hr.ad.variable(x, order=2))
    return y.gradient()[0], y.hessian().toarray()[0, 0]


def test_simplify_leaves_its_source():
    x = hr.ad.variable([1.0, 2.0])
    assert (0 * x).simplify().coef.shape == (2, 0)
    assert x.index.tolist() == [[0], [1]]


def test_assignment_leaves_other_arrays():
    x = hr.ad.variable([1.0, 2.0])
    y = x + 1
    earlier = y[:1]
    y[:1] = 2 * y[:1]
    y += x
    assert x.to_dense().tolist() == [[1, 0], [0, 1]] and y.to_dense().tolist() == [[3, 0], [0, 2]]
    assert earlier.value.tolist() == [2] and earlier.to_dense().tolist() == [[1, 0]]


def test_buffers_are_not_shared():
    values, factor, places = np.ones(3), np.full(3, 2.0), np.array([2, 1, 0])
    y = (hr.ad.variable(values) * factor)[places]
    values[:], factor[:], places[:] = 9, 9, 0
    y.value[:], y.coef[:], y.to_csr().data[:] = 7, 7, 7
    assert y.value.tolist() == [2, 2, 2] and (y.to_dense() == 2 * np.eye(3)[::-1]).all()


def test_axes_masks_and_ranks():
    check(lambda x: np.sum(x**2, axis=-2), X)
    check(lambda x: np.where([True, False], x, -x), X)
    check(lambda x: x.min(axis=-1) * x.prod(axis=1) + abs(x) / x[0], X)
    x = hr.ad.variable([0.6, 2.0])
    np.testing.assert_allclose((np.arccos(x[0]) + np.arccosh(x[1])).gradient(), [-1.25, 3**-0.5])
    np.testing.assert_allclose((x[1] ** x[0]).gradient(), [2**0.6 * np.log(2), 0.6 * 2**-0.4])


def test_nan_propagates_and_ties_take_the_second():
    x, y = hr.ad.variables([np.nan, 1, 2], [0, 1, np.nan])
    for f in np.maximum, np.minimum:
        assert np.isnan(f(x, y).value).tolist() == [True, False, True]
        assert f(x, y).to_csr().indices.tolist() == [0, 4, 5]
    assert np.max(hr.ad.variable([1.0, 3, 3])).gradient().tolist() == [0, 1, 0]
    assert np.min(hr.ad.variable([1.0, np.nan, np.nan])).gradient().tolist() == [0, 1, 0]


@pytest.mark.parametrize("spread", [lambda x: x, lambda x: np.broadcast_to(x, 32).mean()], ids=["slots", "sums"])
def test_dead_branches_do_not_poison(spread):
    assert derivatives(lambda x: np.sqrt(np.maximum(spread(x), 0)), -1.0) == (0, 0)
    assert derivatives(lambda x: np.where(x > 0, np.sqrt(spread(x)), 0), -1.0) == (0, 0)
    assert derivatives(lambda x: spread(x) * 0 * np.inf, 1.0) == (0, 0)
    assert np.isnan(derivatives(lambda x: np.sqrt(spread(x)) * 0, -1.0)).all()


@pytest.mark.parametrize("kind", [float, lambda p: np.array([p])], ids=["number", "array"])
def test_powers_at_zero(kind):
    assert [derivatives(lambda x, p=p: x ** kind(p), 0.0) for p in (0, 1, 2, 3)] == [(0, 0), (1, 0), (0, 2), (0, 0)]
    assert derivatives(lambda x: x ** kind(1.875), 0.0)[0] == 0
    assert derivatives(lambda x: kind(0) ** x, 2.0) == (0, 0)
    assert derivatives(lambda x: np.hypot(x, kind(0)), 0.0) == (0, 0)


def test_tanh_far_out():
    assert derivatives(np.tanh, 20.0)[0] == pytest.approx(1.699e-17, rel=1e-3, abs=0)


def test_scales_that_overflow_apart(dtype):
    large = 1e30 if dtype is np.float32 else 1e300
    x = hr.ad.variable(np.ones(2, dtype)) * np.full(2, 1 / large, dtype)
    for _ in range(10):
        x = x * large**0.2
    np.testing.assert_allclose(x.gradient(), large, rtol=1e-5)


def test_the_jacobian_has_a_column_for_each_unknown():
    assert hr.ad.variable(np.ones(3))[:2].to_csr().shape == (2, 3)


@pytest.mark.parametrize(
    "step",
    [lambda x: x * x, lambda x: x * x[[1, 2, 0]], lambda x: x * x.sum() / 3, lambda x: np.cumsum(x) / [1, 2, 3] * x],
)
@pytest.mark.parametrize("order", [1, 2])
def test_widths_do_not_run_away(step, order):
    x = hr.ad.variable(np.ones(3), order=order)
    for _ in range(20):
        x = step(x)
    assert x.coef.shape[-1] <= 100
    assert x.jvp(np.ones(3)).tolist() == pytest.approx([2**20] * 3)


def test_one_long_row_widens_no_other():
    u = hr.ad.variable(np.ones(300_000))  # Rows as wide as the last would take a terabyte.
    system = np.concatenate([np.diff(u), u.sum(keepdims=True)])
    assert (2 * np.sin(system)).simplify().to_csr().nnz == 3 * len(u) - 2
    is_first = np.arange(len(u)) == 0
    for chosen in np.where(is_first, u.sum(), u), np.where(~is_first, u, u.sum()), np.minimum(u.mean(), u + is_first):
        assert chosen.to_csr().nnz == 2 * len(u) - 1


@pytest.mark.parametrize("side", [5, 90])
def test_a_singular_system_is_an_error(side):
    u = hr.ad.variable(np.random.default_rng(0).random((side, side)))
    with pytest.raises(np.linalg.LinAlgError, match="singular"):  # It has solutions, and no pivot is exactly zero.
        (hr.ad.diff2(u, np.eye(2, dtype=int), 0.3, fill=None).sum(axis=0)).solve()


def test_indices_beyond_32_bits():
    x = hr.ad.variable([1.0, 2.0], start=2**33)
    matrix = (x * x[::-1]).to_csr()
    assert x.index.dtype == np.int64 and matrix.shape == (2, 2**33 + 2)
    assert (matrix.indices - 2**33).tolist() == [0, 1, 0, 1] and matrix.data.tolist() == [2, 1, 2, 1]


def test_more_than_2_to_the_31_entries(here):
    """The rows lie in a mapping of untouched zeros, so that they take no memory."""
    rows, width = 2**27 + 3, 16
    coef, index = (np.frombuffer(mmap.mmap(-1, 4 * rows * width, mmap.MAP_PRIVATE | NO_RESERVE), kind) for kind in "fi")
    coef[-3:], index[-3:] = (1, 2, 3), (5, 4, 5)
    sums, places, count = hr.ad.simplify(coef.reshape(rows, width), index.reshape(rows, width), width=2)
    assert (sums[-1].tolist(), places[-1].tolist(), count.sum()) == ([2, 4], [4, 5], 2)


def test_promotion():
    x = hr.ad.variable(np.ones(2, np.float32))
    for other in (
        2,
        2.0,
        True,
        np.float32(2),
        np.float64(2),
        np.int64(2),
        np.ones(2, np.int16),
        [1, 2],
        np.ones(2, bool),
    ):
        expected = np.float32 if type(other) in (int, float, bool) else np.result_type(np.float32, np.asarray(other))
        assert (x * other).dtype == (other + x).coef.dtype == np.where([True, False], x, other).dtype == expected
    x *= np.ones(2)
    assert x.dtype == np.float32 and hr.ad.variable([1, 2]).dtype == np.float64

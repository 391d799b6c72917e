"""`simplify` on bare arrays, bit for bit against a loop."""

import numpy as np
import pytest
import scipy.sparse
from merges import assert_same, assert_same_bits, by_loop

import headrace as hr

OPTIONS = [{}, {"drop_zeros": False}, {"atol": 0}, {"atol": 0.1, "rtol": 0.2}]


def rows_of(seed, rows, width, dtype, index_type=np.int32, distinct=None, step=37):
    """Sums whose order matters, with zeros, cancellations, NaN and infinity among them."""
    random = np.random.default_rng([seed, rows, width])
    coef = random.standard_normal((rows, width)) * 10.0 ** random.integers(-4, 2, (rows, width))
    special = random.choice([0, -0.0, 1, -1, np.nan, np.inf], coef.shape, p=[0.3, 0.1, 0.29, 0.29, 0.01, 0.01])
    coef = np.where(random.random(coef.shape) < 0.3 * (np.arange(rows)[:, None] % 2), special, coef)
    index = random.integers(0, distinct or max(width // 2, 1), coef.shape) * step + np.arange(rows)[:, None]
    return coef.astype(dtype), index.astype(index_type)


@pytest.mark.parametrize("index_type", [np.int32, np.int64])
@pytest.mark.parametrize(
    "width", [1, 2, 3, 7, 8, 9, 12, 16, 17, 24, 31, 32, 33, 48, 64, 65, 100, 129, 256, 384, 511, 513, 641, 1024]
)
def test_every_width(everywhere, dtype, index_type, width):
    given = rows_of(0, 67 if width < 100 else 19, width, dtype, index_type)
    before = [array.copy() for array in given]
    for options in OPTIONS:
        assert_same_bits(hr.ad.simplify(*given, **options), by_loop(*given, **options))
    assert_same(given, before)


@pytest.mark.parametrize("distinct", [1, 2, 3, 11])
@pytest.mark.parametrize("width", [40, 90, 200, 1024])
def test_runs_that_fill_whole_lanes(everywhere, dtype, width, distinct):
    given = rows_of(1, 10, width, dtype, distinct=distinct)
    assert_same_bits(hr.ad.simplify(*given), by_loop(*given))


@pytest.mark.parametrize("width", [5, 32, 700, 1100])
@pytest.mark.parametrize(
    ("index_type", "bits"), [(np.int32, 21), (np.int32, 26), (np.int32, 31), (np.int64, 45), (np.int64, 63)]
)
def test_indices_that_lie_far_apart(everywhere, dtype, width, index_type, bits):
    coef, index = rows_of(2, 35, width, dtype, index_type, distinct=4, step=(2**bits - 40) // 3)
    index[0, :2] = 0, 2**bits - 1
    for options in OPTIONS:
        assert_same_bits(hr.ad.simplify(coef, index, **options), by_loop(coef, index, **options))


@pytest.mark.parametrize("width", [1025, 2048, 4096, 4097, 8192, 8193, 8224, 16384, 20011])
def test_long_rows(everywhere, dtype, width):
    coef, index = rows_of(3, 3, width, dtype)
    coef[0], index[0] = np.arange(width) % 7, 5  # One long run, whose sum is exact.
    for options in OPTIONS:
        assert_same(hr.ad.simplify(coef, index, **options), by_loop(coef, index, **options))


@pytest.mark.parametrize("outlier", [None, 1, 17_001])
@pytest.mark.parametrize(("width", "distinct"), [(16, 3), (16, 1000), (96, 90)])
@pytest.mark.parametrize("memory", [None, "300KB"])
def test_the_width_is_right_whatever_the_sample_saw(here, width, distinct, outlier, memory):
    random = np.random.default_rng(4)
    coef, index = (
        random.integers(1, 9, (20_011, width)).astype(np.float32),
        random.integers(0, distinct, (20_011, width)),
    )
    if outlier:
        index[outlier] = np.arange(width)
    with hr.memory_usage() as usage:
        sums, places, count = hr.ad.simplify(coef, index, memory=memory)
    assert memory is None or usage.peak <= 300_000
    expected = scipy.sparse.csr_array((coef.ravel(), index.ravel(), np.arange(len(coef) + 1) * width), copy=True)
    expected.sum_duplicates()
    kept = np.arange(sums.shape[1]) < count[:, None]
    assert sums.shape[1] == count.max() and not sums[~kept].any() and not places[~kept].any()
    assert_same((sums[kept], places[kept]), (expected.data, expected.indices.astype(np.int64)))


@pytest.mark.parametrize("width", [1100, 4000])
def test_long_rows_that_the_sample_missed(here, width):
    coef, index = np.ones((300, width)), np.zeros((300, width), np.int32)
    index[299, :3] = 9, 8, 9
    sums, places, count = hr.ad.simplify(coef, index)
    assert sums.tolist() == [[width, 0, 0]] * 299 + [[width - 3, 1, 2]]
    assert places[-1].tolist() == [0, 8, 9] and count.sum() == 302


@pytest.mark.parametrize("shape", [(0,), (5,), (0, 4), (3, 0), (2, 0, 3), (2, 3, 4, 5)])
def test_shapes(here, shape):
    coef, index = np.ones(shape), np.arange(np.prod(shape)).reshape(shape) % 3
    assert_same(hr.ad.simplify(coef, index), by_loop(coef, index))


def test_strides_threads_and_workers(here):
    coef, index = rows_of(5, 3001, 24, np.float64)
    views = coef[::-1, ::2], np.asfortranarray(index[:, :12])
    expected = by_loop(*views)
    for settings in {"threads": 1}, {"threads": 3}, {"device": [here, here]}, {"device": [here, "cpu"]}:
        with hr.config(**settings):
            assert_same_bits(hr.ad.simplify(*views), expected)


def test_a_promised_width(here):
    coef, index = rows_of(6, 40, 12, np.float32)
    sums, places, count = by_loop(coef, index)
    for width in 6, 9, 12, 40:
        more = ((0, 0), (0, width - sums.shape[1]))
        assert_same(hr.ad.simplify(coef, index, width=width), (np.pad(sums, more), np.pad(places, more), count))
    for width in 0, 5:
        with pytest.raises(ValueError, match=f"keeps 6 entries, but width is {width}"):
            hr.ad.simplify(coef, index, width=width)


def test_true_is_the_usual_tolerance(here, dtype):
    usual = 1e-6 if dtype is np.float32 else 1e-15
    coef = np.array([usual, 2 * usual, 4], dtype)
    assert hr.ad.simplify(coef, [0, 1, 2], atol=True)[1].tolist() == [1, 2]
    assert hr.ad.simplify(coef, [0, 1, 2], rtol=True)[1].tolist() == [2]


@pytest.mark.parametrize("width", [3, 64, 5000])
def test_a_negative_index_is_named(everywhere, width):
    coef, index = rows_of(7, 20, width, np.float32)
    index[18, 2], coef[18, 2] = -1, 0
    with pytest.raises(ValueError, match=r"index\[18, 2\] is -1"):
        hr.ad.simplify(coef, index)


@pytest.mark.parametrize("width", [3, 20, 50, 1500])
@pytest.mark.parametrize("options", OPTIONS)
def test_the_method_gives_the_same_layout(here, width, options):
    coef, index = rows_of(8, 9, width, np.float64)
    array = hr.ad.array(np.arange(9.0), coef, index)
    merged = array.simplify(**options)
    assert_same((merged.coef, merged.index), by_loop(coef, index, **options)[:2])
    assert_same((array.coef, array.index, merged.value), (coef, index, np.arange(9.0)))


def test_results_that_are_kept_are_not_reused(here):
    index = np.zeros((50_000, 2), np.int32)
    kept = [hr.ad.simplify(np.full(index.shape, k), index)[0][1:] for k in (1.0, 2.0, 3.0)]
    hr.empty_cache()
    assert [np.unique(sums).tolist() for sums in kept] == [[2], [4], [6]]

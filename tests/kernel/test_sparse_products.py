"""Products of CSR points equal those of the same points as dense arrays."""

import functools

import numpy as np
import pytest
from scipy import sparse

import headrace as hr
from oracle import DISTANCE_KERNELS, KERNELS, Formula, relative_error, typical
from support import ABSOLUTE, PRODUCTS, RELATIVE, Products, assert_none, kernel_of, least_budget, normal

both_roots = pytest.mark.parametrize("name", ["gaussian", "laplacian"])
one_of_each_kind = pytest.mark.parametrize("name", ["gaussian", "laplacian", "polynomial"])


def thinned(seed, n, d, share):
    """Each entry is kept with probability ``share``, which may vary by row or by column."""
    return normal(seed, n, d) * (np.random.default_rng([seed, n]).random((n, d)) < share)


def csr(dense, index=np.int32):
    matrix = sparse.csr_array(dense)
    matrix.indices, matrix.indptr = matrix.indices.astype(index), matrix.indptr.astype(index)
    return matrix


def untidy(dense, shuffle=True, index=np.int32):
    """Every entry as two terms that add to it exactly, and some explicit zeros."""
    rng = np.random.default_rng(0)
    rows, columns = np.nonzero((dense != 0) | (rng.random(dense.shape) < 0.02))
    values = dense[rows, columns]
    rows, columns, values = np.tile(rows, 2), np.tile(columns, 2), np.r_[2 * values, -values]
    order = np.lexsort((rng.random(len(rows)) if shuffle else columns, rows))
    indptr = np.searchsorted(rows[order], np.arange(len(dense) + 1)).astype(index)
    return sparse.csr_array((values[order], columns[order].astype(index), indptr), shape=dense.shape)


def faults(case, dtype, rows=csr, centers=csr, tolerance=RELATIVE, **options):
    """As `Products.faults`, after a conversion of X and Z."""
    dense, pairs, lines = case.operands(dtype), len(case.expected["diag"]), []
    whole = dense | {"X": rows(dense["X"]), "Z": centers(dense["Z"])}
    for product in case.expected:
        if product == "diag":  # SciPy's slicing may tidy the rows.
            result = case.kernel.diag(rows(dense["X"][:pairs]), centers(dense["Z"][:pairs]), **options)
        else:
            result = case.apply(product, whole, **options)
        if fault := case.fault(product, result, dtype, tolerance):
            lines.append(f"{case.X.shape} {case.Z.shape} {case.v.shape}: {product} {fault}")
    return lines


@functools.cache
def zipf(name, n=131, m=67, t=2, d=60):
    """A few common features and many rare ones, as in text. Some rows are empty, the first and last among them."""
    X, Z = (thinned(seed, count, d, 1 / np.arange(1, d + 1)) for seed, count in ((1, n), (2, m)))
    X[::10] = Z[5::10] = 0
    return Products(typical(name, 5), X, Z, t)


@pytest.mark.parametrize("name", KERNELS)
def test_reference_case(data_dir, device, dtype, name):
    with np.load(data_dir / "kernel" / "sparse.npz") as case:
        X = sparse.csr_array((case["data"].astype(dtype), case["indices"], case["indptr"]), shape=tuple(case["shape"]))
        Z, v, tolerance = X[: case["m"].item()], case["v"].astype(dtype), max(1e-10, RELATIVE[dtype])
        k = kernel_of(Formula(name, *(case[key].item() for key in ("sigma", "gamma", "beta", "degree"))))
        assert relative_error(k.mmv(X, Z, v, device=device), case[f"mmv_{name}"]) <= tolerance
        assert relative_error(k.dmmv(X, Z, v, device=device), case[f"dmmv_{name}"]) <= tolerance


@pytest.mark.parametrize("name", KERNELS)
def test_every_kernel(device, dtype, name):
    assert_none(faults(zipf(name), dtype, device=device))


LAYOUTS = {
    "dense": np.asarray,
    "int32": csr,
    "int64": functools.partial(csr, index=np.int64),
    "repeats": functools.partial(untidy, shuffle=False),
    "unsorted": untidy,
    "unsorted64": functools.partial(untidy, index=np.int64),
}


@one_of_each_kind
@pytest.mark.parametrize("rows", LAYOUTS)
def test_every_pair_of_layouts(main_device, dtype, name, rows):
    for centers in LAYOUTS.values():
        assert_none(faults(zipf(name), dtype, LAYOUTS[rows], centers, device=main_device))


@pytest.mark.parametrize("form", ["csr_matrix", "csc_array", "coo_array", "lil_array", "dok_array", "bsr_array"])
def test_other_formats(main_device, form):
    convert = getattr(sparse, form)
    assert_none(faults(zipf("gaussian"), np.float32, convert, convert, device=main_device))


def test_x_sets_the_precision_and_integers_become_float64(main_device):
    X, formula = np.rint(2 * zipf("gaussian").X), typical("gaussian", 20)
    for rows, centers, dtype in [("i4", "f4", np.float64), ("f4", "f8", np.float32), ("f8", "i8", np.float64)]:
        K = kernel_of(formula)(csr(X.astype(rows)), csr(X[:30].astype(centers)), device=main_device)
        assert K.dtype == dtype
        assert relative_error(K, formula(X, X[:30])) <= RELATIVE[dtype]


@one_of_each_kind
def test_matrices_without_entries(device, dtype, name):
    case = zipf(name)
    for X, Z in [(0 * case.X, case.Z), (case.X, 0 * case.Z), (0 * case.X, 0 * case.Z)]:
        assert_none(faults(Products(case.formula, X, Z), dtype, device=device))


def test_no_rows(main_device):
    k, some, ones = hr.kernel.Gaussian(1.0), csr(np.eye(4)), np.ones(4)
    none, options = some[:0], {"device": main_device}
    assert (k(none, some, **options).shape, k(some, none, **options).shape) == ((0, 4), (4, 0))
    assert k.diag(none, none, **options).shape == k.mmv(none, some, ones, **options).shape == (0,)
    assert k.dmmv(some, none, w=ones, **options).shape == (0,)
    np.testing.assert_array_equal(k.dmmv(none, some, ones, **options), np.zeros(4), strict=True)
    np.testing.assert_array_equal(k.mmv(some, none, ones[:0], **options), np.zeros(4), strict=True)


@pytest.mark.parametrize("name", DISTANCE_KERNELS)
def test_a_sigma_for_each_feature(device, dtype, name):
    units, case = np.exp(4 * normal(9, 60)), zipf(name)
    case = Products(Formula(name, 2.0 * units.astype(float)), case.X * units, case.Z * units)
    assert_none(faults(case, dtype, device=device) + faults(case, dtype, untidy, np.asarray, device=device))


@one_of_each_kind
def test_a_width_beyond_32_bits(device, dtype, name):
    def spread(dense):
        """Columns that differ in their high bits alone, the last of them at the edge."""
        matrix = csr(dense, np.int64)
        columns = 2**40 - 1 - (59 - matrix.indices) * 2**32
        return sparse.csr_array((matrix.data, columns, matrix.indptr), shape=(len(dense), 2**40))

    assert_none(faults(zipf(name), dtype, spread, spread, device=device))


@pytest.mark.parametrize("m", [1, 7, 511, 512, 513, 1023, 1024, 1025, 2047, 2048, 2049, 4100])
def test_counts_of_centers_around_a_strip(device, dtype, m):
    assert_none(faults(zipf("gaussian", 41, m, 1), dtype, device=device))


@pytest.mark.parametrize(("n", "t"), [(1, 1), (2, 3), (33, 4), (257, 5), (70, 17), (70, 130), (5003, 1)])
def test_counts_of_rows_and_targets(device, dtype, n, t):
    assert_none(faults(zipf("matern32", n, 531, t), dtype, device=device))


@functools.cache
def long_rows(name, longest):
    """A third of the features are in every centre, a third near the share that makes a list dense, the rest rare."""
    X = normal(1, 24, 700) * (np.arange(700) < np.linspace(0, longest, 24)[:, None])
    Z = thinned(2, 530, 700, np.resize([1, 1 / 8, 1 / 50], 700))
    return Products(typical(name, 300), X, Z)


@one_of_each_kind
@pytest.mark.parametrize("longest", [255, 256, 257, 700])
def test_long_rows_with_many_common_features(device, dtype, name, longest):
    assert_none(faults(long_rows(name, longest), dtype, device=device))


@pytest.mark.parametrize("common", [127, 128, 129, 256])
def test_rows_of_nothing_but_common_features(device, dtype, common):
    case = Products(typical("gaussian", common), normal(1, 19, common), normal(2, 515, common))
    assert_none(faults(case, dtype, device=device))


@pytest.mark.parametrize("name", DISTANCE_KERNELS)
@pytest.mark.parametrize("size", [0.1, 1, 30])
def test_equal_and_nearly_equal_rows(device, dtype, name, size):
    Z = size * thinned(2, 66, 80, 0.3)
    X = Z * (1 + np.resize([0, 1e-7, 1e-5, 1e-3, 1e-2, 1e-1], (66, 1)) * normal(1, 66, 80))
    X[::4, 0] += 1e-3
    assert_none(faults(Products(Formula(name, 2.0), X, Z), dtype, tolerance=ABSOLUTE, device=device))


@both_roots
@pytest.mark.parametrize("constant", [3, 10, 100, 1e4, 1e30])
def test_a_large_constant_column(device, dtype, name, constant):
    case = zipf(name)
    X, Z = case.X.copy(), case.Z.copy()
    X[:, 30] = Z[:, 30] = constant
    assert_none(faults(Products(case.formula, X, Z), dtype, device=device))


@both_roots
@pytest.mark.parametrize("scale", [1e-30, 1e30])
def test_huge_and_tiny_units(device, dtype, name, scale):
    case = zipf(name)
    assert_none(faults(Products(Formula(name, 2 * scale), scale * case.X, scale * case.Z), dtype, device=device))


@pytest.mark.parametrize("name", DISTANCE_KERNELS)
def test_entries_whose_squares_overflow(device, dtype, name):
    X, k = zipf(name).X.astype(dtype), kernel_of(Formula(name, 2.0))
    X[3, 7] = X[4, 7] = X[5, 8] = 1e10
    expected = Formula(name, 2.0)(X, X[:20])
    X[X == 1e10] = np.finfo(dtype).max / 4
    assert relative_error(k(csr(X), csr(X[:20]), device=device), expected) <= RELATIVE[dtype]


@one_of_each_kind
@pytest.mark.parametrize("layout", ["int32", "unsorted"])
def test_a_matrix_is_symmetric_and_inputs_are_left_alone(device, dtype, name, layout):
    case = zipf(name)
    X, before = (LAYOUTS[layout](case.X.astype(dtype)) for _ in range(2))
    K = case.kernel(X, X, out=np.empty((131, 131), dtype, order="F"), device=device)
    np.testing.assert_array_equal(K, K.T)
    assert relative_error(K, case.formula(case.X, case.X)) <= RELATIVE[dtype]
    np.testing.assert_array_equal(*(case.kernel.dmmv(X, X, case.w, device=device) for _ in range(2)))
    for part in ("data", "indices", "indptr"):
        np.testing.assert_array_equal(getattr(X, part), getattr(before, part), strict=True)


@functools.cache
def uneven():
    X, Z = thinned(1, 900, 1500, 0.002), thinned(2, 90, 1500, 0.002)
    X[[0, 450, 451, 452, 899]], Z[[17, 18]] = normal(3, 5, 1500) / 30, normal(4, 2, 1500) / 30
    return Products(typical("gaussian", 4), X, Z, 2)


@pytest.mark.parametrize("layout", ["int32", "unsorted64"])
@pytest.mark.parametrize("product", ["matrix", "mmv", "dmmv"])
def test_very_uneven_rows_under_the_least_budget(main_device, dtype, product, layout):
    case = uneven()
    operands = case.operands(dtype)
    operands |= {key: LAYOUTS[layout](operands[key]) for key in "XZ"}
    least = least_budget(lambda memory: case.apply(product, operands, device=main_device, memory=memory))
    for budget in (least, 2 * least):
        with hr.memory_usage() as usage:
            result = case.apply(product, operands, device=main_device, memory=budget)
        assert 0 < usage.peak <= budget
        assert case.fault(product, result, dtype) is None


def test_a_device_listed_three_times(main_device):
    case = uneven()
    operands = case.operands(np.float32) | {"X": untidy(case.X), "Z": csr(case.Z)}
    for product in PRODUCTS:
        assert case.fault(product, case.apply(product, operands, device=[main_device] * 3), np.float32) is None

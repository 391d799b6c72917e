"""Fits on CSR points, broken CSR matrices, and those of torch and CuPy."""

import functools
import pickle

import numpy as np
import pytest
from scipy import sparse
from scipy.spatial.distance import pdist

import headrace as hr
from headrace.kernel import Gaussian, KernelLogistic, KernelRidge, KernelRidgeClassifier
from oracle import DEFINITE_KERNELS, Formula, relative_error, typical
from support import (
    PRECONDITIONERS,
    PREDICTION,
    SOLVER_TOL,
    Products,
    Regression,
    least_budget,
    must_converge,
    normal,
    smooth_targets,
    uneven_weights,
)

pytestmark = must_converge

POINTS = normal(1, 680, 40) * (np.random.default_rng(0).random((680, 40)) < 1 / np.arange(1, 41) ** 0.8)
POINTS[::25] = 0
X, X_TEST, Y = POINTS[:600], POINTS[600:], smooth_targets(2 * POINTS[:600], 2)
every_preconditioner = pytest.mark.parametrize("preconditioner", PRECONDITIONERS)


@functools.cache
def problem(name="gaussian"):
    return Regression(typical(name, 8), X, Y, X_TEST, 50, uneven_weights(600), penalty=1e-3)


def untidy(dense):
    """Each row backwards and halved, twice over."""
    columns = [np.tile(np.flatnonzero(row)[::-1], 2) for row in dense]
    data = np.concatenate([row[where] / 2 for row, where in zip(dense, columns, strict=True)])
    indptr = np.cumsum([0, *map(len, columns)], dtype=np.int32)
    return sparse.csr_array((data, np.concatenate(columns).astype(np.int32), indptr), shape=dense.shape)


def fit(case, dtype, layout=sparse.csr_array, **options):
    return case.model(dtype, **options).fit(layout(case.X.astype(dtype)), case.y, sample_weight=case.weight)


def assert_right(case, model, dtype):
    for layout in (sparse.csr_array, untidy, np.asarray):
        predicted = model.predict(layout(case.X_test.astype(dtype)))
        assert predicted.dtype == dtype
        assert relative_error(predicted, case.expected) <= PREDICTION[dtype]


@every_preconditioner
def test_reference_case(data_dir, device, dtype, preconditioner):
    with np.load(data_dir / "kernel" / "sparse.npz") as case:
        parts = case["data"].astype(dtype), case["indices"], case["indptr"]
        rows = sparse.csr_array(parts, shape=tuple(case["shape"]))
        options = {key: case[key].item() for key in ("penalty", "jitter")}
        options |= {"tol": SOLVER_TOL[dtype], "preconditioner": preconditioner, "random_state": 0, "device": device}
        model = KernelRidge(Gaussian(case["sigma"].item()), centers=np.arange(case["m"]), **options)
        assert relative_error(model.fit(rows, case["y"]).predict(rows), case["pred_gaussian"]) <= PREDICTION[dtype]


@every_preconditioner
@pytest.mark.parametrize("name", DEFINITE_KERNELS)
def test_every_kernel(main_device, dtype, name, preconditioner):
    assert_right(problem(name), fit(problem(name), dtype, preconditioner=preconditioner, device=main_device), dtype)


@every_preconditioner
@pytest.mark.parametrize("store_kernel", [False, True])
def test_unsorted_rows_with_the_kernel_stored_or_not(device, dtype, store_kernel, preconditioner):
    model = fit(problem(), dtype, untidy, store_kernel=store_kernel, preconditioner=preconditioner, device=device)
    assert_right(problem(), model, dtype)
    np.testing.assert_array_equal(model.centers_.toarray(), X[:50].astype(dtype), strict=True)


@pytest.mark.parametrize("rows", [np.asarray, sparse.csc_matrix])
@pytest.mark.parametrize("centers", [np.asarray, untidy, sparse.coo_array])
def test_given_centers_need_not_be_stored_as_the_rows_are(main_device, dtype, rows, centers):
    assert_right(problem(), fit(problem(), dtype, rows, centers=centers(X[:50]), device=main_device), dtype)


@every_preconditioner
@pytest.mark.parametrize("layout", [sparse.csr_array, untidy])
def test_uneven_rows_under_the_least_budget(main_device, layout, preconditioner):
    wide = np.pad(POINTS, [(0, 0), (0, 900)])
    wide[[7, 300, 301, 599], 40:] = normal(2, 4, 900) / 30
    case = Regression(typical("laplacian", 8), wide[:600], Y, wide[600:], 50, penalty=1e-3)
    options = {"preconditioner": preconditioner, "device": main_device}
    least = least_budget(lambda memory: fit(case, np.float32, layout, memory=memory, **options))
    with hr.memory_usage() as usage:
        model = fit(case, np.float32, layout, memory=least, **options)
    assert 0 < usage.peak <= least
    assert_right(case, model, np.float32)


def test_the_least_budget_holds_for_any_draw_and_auto_sigma(main_device):
    rows = POINTS[:200].copy()
    rows[::9] = normal(2, 23, rows.shape[1])

    def fit_within(memory, seed=0):
        return KernelRidge(centers=10, random_state=seed, device=main_device, memory=memory).fit(untidy(rows), Y[:200])

    least = least_budget(fit_within)
    assert all(fit_within(least, seed).converged_ for seed in range(6))


def test_drawn_centers_and_auto_sigma_are_those_of_dense_rows(main_device):
    options = {"centers": 60, "random_state": 3, "device": main_device}
    centers, model = KernelRidge(**options).fit(X, Y).centers_, KernelRidge(**options).fit(untidy(X), Y)
    np.testing.assert_array_equal(model.centers_.toarray(), centers)
    distances = pdist(centers)
    assert model.kernel_.sigma == pytest.approx(np.median(distances[distances > 0]), rel=1e-6)


def test_rows_without_entries_predict_the_mean(main_device):
    empty = sparse.csr_array((600, 40))
    model = KernelRidge(centers=20, penalty=1e-12, tol=1e-8, device=main_device).fit(empty, Y)
    assert relative_error(model.predict(empty[:1])[0], Y.astype(float).mean(0)) <= 1e-7
    assert model.predict(empty[:0]).shape == (0, 2)


@pytest.mark.parametrize("estimator", [KernelRidge, KernelRidgeClassifier, KernelLogistic])
def test_very_wide_models_survive_files_and_pickles(main_device, dtype, estimator, tmp_path):
    narrow, y = sparse.csr_array(X.astype(dtype)), (Y[:, 0] > 0).astype(int)
    rows = sparse.csr_array((narrow.data, narrow.indices.astype(np.int64) << 34, narrow.indptr), shape=(600, 2**40))
    method, options = "predict" if estimator is KernelRidge else "decision_function", {"tol": SOLVER_TOL[dtype]}
    model = estimator(centers=30, penalty=1e-3, random_state=0, device=main_device, **options)
    expected = getattr(model.fit(X.astype(dtype), y), method)(X.astype(dtype))
    found = getattr(model.fit(rows, y), method)(rows)
    assert relative_error(found, expected) <= PREDICTION[dtype]
    model.save(tmp_path / "model")
    for twin in (hr.load(tmp_path / "model").set_params(device=main_device), pickle.loads(pickle.dumps(model))):
        assert twin.centers_.shape == (30, 2**40)
        np.testing.assert_array_equal(getattr(twin, method)(rows), found, strict=True)


def test_given_sparse_centers_come_back_from_a_file(main_device, tmp_path):
    fit(problem(), np.float64, centers=untidy(X[:50]), device=main_device).save(tmp_path / "model")
    loaded = hr.load(tmp_path / "model").set_params(device=main_device)
    np.testing.assert_array_equal(loaded.centers.toarray(), X[:50])
    assert_right(problem(), loaded.fit(untidy(X.astype(float)), Y, sample_weight=problem().weight), np.float64)


TIDY = sparse.csr_array(X)
ENTRY = int(TIDY.indptr[58]) - 1  # The last of row 57.
DAMAGE = {
    "falling pointer": ("indptr", 58, 0, r"\.indptr\[58\]"),
    "negative pointer": ("indptr", 0, -1, r"\.indptr\[0\]"),
    "pointer past the end": ("indptr", 600, TIDY.nnz + 1, r"\.indptr\[600\]"),
    "huge inner pointer": ("indptr", 58, 2**31 - 1, r"\.indptr\[58\]"),
    "index at the width": ("indices", ENTRY, 40, r"\.indices.* row 57"),
    "huge index": ("indices", ENTRY, 2**31 - 1, r"\.indices.* row 57"),
    "negative index": ("indices", ENTRY, -1, r"\.indices.* row 57"),
    "NaN": ("data", ENTRY, np.nan, rf"\[57, {TIDY.indices[ENTRY]}\] is NaN"),
    "infinity": ("data", ENTRY, -np.inf, rf"\[57, {TIDY.indices[ENTRY]}\] is infinite"),
}


def assert_refused(broken, sound, message, device):
    ones, model = np.ones(600, np.float32), KernelRidge(centers=np.arange(20), device=device)
    for k in (Gaussian(2.0), hr.kernel.Sigmoid()):  # Both take an infinity to a finite value.
        for product, terms in [(k.matrix, []), (k.diag, []), (k.mmv, [ones]), (k.dmmv, [ones])]:
            with pytest.raises(ValueError, match="X" + message):
                product(broken, sound, *terms, device=device)
            with pytest.raises(ValueError, match="Z" + message):
                product(sound, broken, *terms, device=device)
    with pytest.raises(ValueError, match="X" + message):
        model.fit(broken, Y)
    model.fit(sound, Y)
    with pytest.raises(ValueError, match="X" + message):
        model.predict(broken)
    with pytest.raises(ValueError, match="centers" + message):
        model.set_params(centers=broken).fit(sound, Y)


@pytest.mark.parametrize("index", [np.int32, np.int64])
@pytest.mark.parametrize("damage", DAMAGE)
def test_broken_matrices_are_refused(main_device, damage, index):
    part, place, value, message = DAMAGE[damage]
    broken = TIDY.copy()
    broken.indices, broken.indptr = broken.indices.astype(index), broken.indptr.astype(index)
    getattr(broken, part)[place] = value
    assert_refused(broken, TIDY, message, main_device)


@pytest.mark.parametrize("part", ["data", "indices", "indptr"])
def test_a_short_array_is_refused(main_device, part):
    broken = TIDY.copy()
    setattr(broken, part, getattr(broken, part)[:-1])
    assert_refused(broken, TIDY, r"\.indptr", main_device)


def test_a_nan_in_an_unsorted_row_is_named_by_its_column(main_device):
    spoiled = X.copy()
    spoiled[57, 13] = np.nan
    assert_refused(untidy(spoiled), TIDY, r"\[57, 13\] is NaN", main_device)


def test_settings_that_do_not_suit_the_rows(main_device):
    with pytest.raises(ValueError, match="sigma is a matrix"):
        Gaussian(np.eye(40))(TIDY, TIDY, device=main_device)
    with pytest.raises(ValueError, match="sigma has shape"):
        Gaussian(np.ones(39))(TIDY, TIDY, device=main_device)
    with pytest.raises(ValueError, match="39 features"):
        Gaussian(1.0)(TIDY, TIDY[:, :39], device=main_device)
    with pytest.raises(ValueError, match="negative number has no power"):
        hr.kernel.Polynomial(degree=1.5).mmv(TIDY, TIDY, Y, device=main_device)
    with pytest.raises(ValueError, match="overflows"):
        hr.kernel.Polynomial()(TIDY * np.float32(1e10), TIDY * np.float32(1e10), device=main_device)


def on_gpu(library, matrix):
    """The same three arrays, unchecked and unsorted."""
    module = pytest.importorskip(library)
    if library == "torch":
        if not module.cuda.is_available():
            pytest.skip("this torch has no GPU support")
        parts = (module.tensor(part, device="cuda") for part in (matrix.indptr, matrix.indices, matrix.data))
        return module.sparse_csr_tensor(*parts, size=matrix.shape, device="cuda", check_invariants=False)
    # Sound arrays go through the constructor, which may check them, and are then overwritten.
    sound = np.zeros_like(matrix.data), np.zeros_like(matrix.indices), np.r_[0, [len(matrix.data)] * matrix.shape[0]]
    result = pytest.importorskip("cupyx.scipy.sparse").csr_matrix(tuple(map(module.asarray, sound)), shape=matrix.shape)
    result.data, result.indices, result.indptr = map(module.asarray, (matrix.data, matrix.indices, matrix.indptr))
    return result


def from_gpu(library, array):
    assert type(array).__module__.partition(".")[0] == library
    assert library == "cupy" or array.is_cuda
    return array.get() if library == "cupy" else array.cpu().numpy()


@pytest.mark.filterwarnings("ignore:Sparse CSR tensor support")
@pytest.mark.parametrize("library", ["torch", "cupy"])
class TestMatricesOnTheGpu:
    @pytest.mark.parametrize("layout", [sparse.csr_array, untidy])
    def test_products(self, main_gpu, dtype, library, layout):
        case = Products(Formula("laplacian", np.linspace(1, 3, 40)), X, POINTS[130:], 2)
        dense = case.operands(dtype)
        rows, centers = (on_gpu(library, layout(dense[key])) for key in "XZ")
        for Z in (centers, layout(dense["Z"]), dense["Z"]):
            for product in ("matrix", "mmv", "dmmv"):
                result = case.apply(product, dense | {"X": rows, "Z": Z}, device=main_gpu)
                assert case.fault(product, from_gpu(library, result), dtype) is None
        result = case.kernel.diag(*(on_gpu(library, layout(dense[key][:300])) for key in "XZ"), device=main_gpu)
        assert case.fault("diag", from_gpu(library, result), dtype) is None

    @every_preconditioner
    @pytest.mark.parametrize("layout", [sparse.csr_array, untidy])
    def test_fits(self, main_gpu, library, layout, preconditioner):
        case, options = problem(), {"preconditioner": preconditioner, "device": main_gpu}
        model = fit(case, np.float32, lambda dense: on_gpu(library, layout(dense)), **options)
        assert_right(case, model, np.float32)
        predicted = from_gpu(library, model.predict(on_gpu(library, layout(X_TEST))))
        assert relative_error(predicted, case.expected) <= PREDICTION[np.float32]

    @pytest.mark.parametrize("damage", DAMAGE)
    def test_broken_ones_are_refused(self, main_gpu, library, damage):
        part, place, value, message = DAMAGE[damage]
        broken = TIDY.copy()
        getattr(broken, part)[place] = value
        assert_refused(on_gpu(library, broken), on_gpu(library, TIDY), message, main_gpu)

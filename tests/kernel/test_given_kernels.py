"""Kernels that the user computes: a function of two blocks of points, or K itself."""

import pickle

import numpy as np
import pytest
from scipy import sparse

import headrace as hr
from headrace.kernel import KernelLogistic, KernelRidge, KernelRidgeClassifier
from oracle import relative_error, ridge
from support import PRECONDITIONERS, PREDICTION, SOLVER_TOL, kernel_of, least_budget, must_converge, regression

pytestmark = must_converge

CASE = regression(t=2, weighted=True)
X, Y, X_TEST, FORMULA = CASE.X, CASE.y, CASE.X_test, CASE.formula
every_preconditioner = pytest.mark.parametrize("preconditioner", PRECONDITIONERS)


def with_kernel(kernel, dtype=np.float32, **options):
    return CASE.model(dtype, **options).set_params(kernel=kernel)


def fit(kernel, rows=X, dtype=np.float32, **options):
    return with_kernel(kernel, dtype, **options).fit(rows, Y, sample_weight=CASE.weight)


def error(model, rows=X_TEST):
    return relative_error(model.predict(rows), CASE.expected)


@every_preconditioner
@pytest.mark.parametrize("store_kernel", [False, True])
def test_a_function_gets_rows_and_centers_in_the_type_of_x(main_device, dtype, store_kernel, preconditioner):
    seen = []

    def function(rows, centers):
        seen.extend((type(points), points.dtype.type, points.shape[1]) for points in (rows, centers))
        return FORMULA(rows, centers)

    options = {"store_kernel": store_kernel, "preconditioner": preconditioner, "device": main_device}
    model = fit(function, X.astype(dtype), dtype, **options)
    assert error(model, X_TEST.astype(dtype)) <= PREDICTION[dtype]
    assert set(seen) == {(np.ndarray, dtype, 6)}
    assert model.kernel_ is function


@pytest.mark.parametrize(
    "form",
    [np.asfortranarray, np.float32, np.ndarray.tolist, sparse.csr_array, lambda K: K[::-1, ::-1].copy()[::-1, ::-1]],
    ids=["fortran", "float32", "list", "sparse", "reversed"],
)
def test_a_block_may_come_in_any_form(main_device, form):
    model = fit(lambda rows, centers: form(FORMULA(rows, centers)), device=main_device)
    assert error(model) <= PREDICTION[np.float32]


def test_a_function_may_reuse_its_result_and_keep_its_arguments(main_device):
    buffer, kept = np.empty((len(X), CASE.m)), []

    def function(rows, centers):
        kept.extend((points, points.copy()) for points in (rows, centers))
        block = buffer[: len(rows), : len(centers)]
        block[:] = FORMULA(rows, centers)
        return block

    assert error(fit(function, X.copy(), device=main_device), X_TEST.copy()) <= PREDICTION[np.float32]
    fit(FORMULA, X[::-1].copy(), device=main_device)  # Takes over whatever memory the first fit freed.
    for points, copy in kept:
        np.testing.assert_array_equal(points, copy)


def test_a_function_cannot_change_x(main_device):
    def function(rows, centers):
        rows *= 2

    with pytest.raises(ValueError, match="read-only"):
        fit(function, X.copy(), device=main_device)


@pytest.mark.parametrize("kind", [ZeroDivisionError, KeyboardInterrupt, MemoryError, ValueError])
@pytest.mark.parametrize("copies", [1, 2])
def test_exceptions_pass_unchanged(main_device, kind, copies):
    raised, calls = kind("mine"), []

    def function(rows, centers):
        calls.append(None)
        if len(calls) > allowed:
            raise raised
        return FORMULA(rows, centers)

    allowed = np.inf
    model = fit(function, store_kernel=False, device=[main_device] * copies)
    for allowed in (0, 1, len(calls) // 2):  # noqa: B007 (the function reads it)
        calls.clear()
        with pytest.raises(kind) as caught:
            model.fit(X, -Y)
        assert caught.value is raised
    with pytest.raises(kind) as caught:
        model.predict(X)
    assert caught.value is raised
    allowed = np.inf
    assert error(model) <= PREDICTION[np.float32]


@pytest.mark.parametrize(
    "spoil",
    [np.transpose, np.ravel, np.sum, lambda K: K[1:], lambda K: K[None], lambda K: None, lambda K: 1j * K],
    ids=["transposed", "flat", "scalar", "short", "three axes", "none", "complex"],
)
def test_a_wrong_block_is_refused(main_device, spoil):
    with pytest.raises(ValueError, match="kernel function"):
        fit(lambda rows, centers: spoil(FORMULA(rows, centers)), device=main_device)


@every_preconditioner
@pytest.mark.parametrize("value", [np.nan, np.inf])
def test_a_value_that_is_not_finite_is_named(main_device, value, preconditioner):
    def function(rows, centers):
        return np.where(np.outer(rows[:, 0] == X[500, 0], centers[:, 0] == X[7, 0]), value, FORMULA(rows, centers))

    with pytest.raises(ValueError, match=r"kernel function returned .* X\[500\] and centers\[7\]"):
        fit(function, preconditioner=preconditioner, device=main_device)


def test_a_nan_in_x_is_refused_though_the_function_hides_it(main_device):
    spoiled = X.copy()
    spoiled[500, 2] = np.nan
    with pytest.raises(ValueError, match=r"X\[500, 2\]"):
        fit(lambda rows, centers: FORMULA(np.nan_to_num(rows), centers), spoiled, device=main_device)


@every_preconditioner
def test_a_function_that_is_not_positive_definite(main_device, preconditioner):
    with pytest.raises(np.linalg.LinAlgError):
        fit(lambda rows, centers: -FORMULA(rows, centers), preconditioner=preconditioner, device=main_device)


@every_preconditioner
@pytest.mark.parametrize("kind", [sparse.csr_array, sparse.csr_matrix])
def test_sparse_rows_reach_the_function_as_they_are(main_device, kind, preconditioner):
    def function(rows, centers):
        assert type(rows) is type(centers) is kind
        return FORMULA(rows.toarray(), centers.toarray())

    options = {"preconditioner": preconditioner, "store_kernel": False, "device": main_device}
    budget = 2 * least_budget(lambda memory: fit(function, kind(X), memory=memory, **options))
    assert error(fit(function, kind(X), memory=budget, **options), kind(X_TEST)) <= PREDICTION[np.float32]


def test_a_function_may_call_the_library(main_device):
    kernel = kernel_of(FORMULA)
    model = fit(lambda rows, centers: kernel(rows, centers, device=main_device), device=main_device)
    assert error(model) <= PREDICTION[np.float32]


def test_a_function_is_pickled_but_not_saved(main_device, tmp_path):
    model = fit(FORMULA, device=main_device)
    np.testing.assert_array_equal(pickle.loads(pickle.dumps(model)).predict(X_TEST), model.predict(X_TEST))
    with pytest.raises(ValueError, match="pickle"):
        model.save(tmp_path / "model")
    assert not list(tmp_path.iterdir())


@every_preconditioner
@pytest.mark.parametrize("kernel", [FORMULA, "precomputed"], ids=["function", "precomputed"])
def test_the_least_budget(main_device, kernel, preconditioner):
    rows, test = (FORMULA(each, X[: CASE.m]) if kernel == "precomputed" else each.astype(float) for each in (X, X_TEST))
    options = {"preconditioner": preconditioner, "device": main_device}
    least = least_budget(lambda memory: fit(kernel, rows, np.float64, memory=memory, **options))
    with hr.memory_usage() as usage:
        model = fit(kernel, rows, np.float64, memory=least, **options)
    assert 0 < usage.peak <= least
    assert error(model, test) <= PREDICTION[np.float64]


@pytest.mark.parametrize("estimator", [KernelRidgeClassifier, KernelLogistic])
def test_classifiers_give_what_the_built_in_kernel_gives(main_device, estimator):
    rows, centers, labels = X.astype(float), np.arange(5, 900, 20), np.digitize(Y[:, 0], [0, 0.7])
    model = estimator(kernel_of(FORMULA), centers=centers, penalty=1e-4, tol=1e-10, device=main_device)
    expected = model.fit(rows, labels).decision_function(rows)
    for kernel, given in [(FORMULA, rows), ("precomputed", FORMULA(X, X[centers]))]:
        found = model.set_params(kernel=kernel).fit(given, labels).decision_function(given)
        assert relative_error(found, expected) <= 1e-7


@every_preconditioner
@pytest.mark.parametrize("order", "CF")
def test_precomputed_columns_of_any_rows(main_device, dtype, order, preconditioner, tmp_path):
    centers = np.r_[np.arange(899, 0, -17), 899]
    K, K_test = (FORMULA(rows, X[centers]).astype(dtype, order=order) for rows in (X, X_TEST))
    model = fit("precomputed", K, dtype, centers=centers, preconditioner=preconditioner, device=main_device)
    coef = ridge(FORMULA, X, Y, X[centers], penalty=CASE.penalty, jitter=CASE.jitter, weight=CASE.weight)
    assert relative_error(model.predict(K_test), FORMULA(X_TEST, X[centers]) @ coef) <= PREDICTION[dtype]
    np.testing.assert_array_equal(K, FORMULA(X, X[centers]).astype(dtype))
    model.save(tmp_path / "model")
    for twin in (hr.load(tmp_path / "model").set_params(device=main_device), pickle.loads(pickle.dumps(model))):
        assert twin.kernel == twin.kernel_ == "precomputed"
        np.testing.assert_array_equal(twin.predict(K_test), model.predict(K_test), strict=True)


def test_cross_validation_of_a_square_kernel_is_scikit_learns(main_device):
    selection, theirs = pytest.importorskip("sklearn.model_selection"), pytest.importorskip("sklearn.kernel_ridge")
    models = (
        KernelRidge("precomputed", penalty=1e-3, tol=SOLVER_TOL[np.float64], device=main_device),
        theirs.KernelRidge(kernel="precomputed", alpha=1e-3 * 200),
    )
    K = FORMULA(X[:300], X[:300])
    assert relative_error(*(selection.cross_val_predict(model, K, Y[:300], cv=3) for model in models)) <= 1e-7


def test_bad_precomputed_input(main_device):
    K = FORMULA(X, X[: CASE.m]).astype(np.float32)
    for centers in (None, 70, np.arange(69), np.arange(70) + 831, K[:70]):
        with pytest.raises(ValueError, match="centers"):
            fit("precomputed", K, centers=centers, device=main_device)
    with pytest.raises(ValueError, match="sparse"):
        fit("precomputed", sparse.csr_array(K), device=main_device)
    model = fit("precomputed", K, device=main_device)
    with pytest.raises(ValueError, match="69"):
        model.predict(K[:, :69])
    for row in (500, 5):
        K[row, 3] = np.nan
        for call in (model.predict, lambda K: model.fit(K, Y)):
            with pytest.raises(ValueError, match=rf"X\[{row}, 3\]"):
                call(K)


@every_preconditioner
@pytest.mark.parametrize("library", ["torch", "cupy"])
def test_given_kernels_on_gpu_arrays(main_gpu, dtype, library, preconditioner):
    xp = pytest.importorskip(library)
    if library == "torch" and not xp.cuda.is_available():
        pytest.skip("this torch has no GPU support")

    def put(array):
        return xp.tensor(array.astype(dtype), device="cuda") if library == "torch" else xp.asarray(array.astype(dtype))

    points, test = put(X), put(X_TEST)

    def function(rows, centers):
        for each in (rows, centers):
            assert (type(each), each.device, each.dtype) == (type(points), points.device, points.dtype)
        differences = rows[:, None, :] - centers[None, :, :]
        return xp.exp((differences * differences).sum(2) * (-0.5 / FORMULA.sigma**2))

    stored = [function(rows, points[: CASE.m]) for rows in (points, test)]
    for kernel, rows, new in [(function, points, test), ("precomputed", *stored)]:
        predicted = fit(kernel, rows, dtype, preconditioner=preconditioner, device=main_gpu).predict(new)
        assert (type(predicted), predicted.device) == (type(points), points.device)
        predicted = predicted.cpu().numpy() if library == "torch" else predicted.get()
        assert relative_error(predicted, CASE.expected) <= PREDICTION[dtype]

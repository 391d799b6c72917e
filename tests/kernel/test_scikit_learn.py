"""The estimators keep scikit-learn's rules."""

import pickle

import numpy as np
import pytest

from headrace.kernel import Gaussian, KernelRidge, KernelRidgeClassifier, Laplacian
from oracle import relative_error
from support import normal, smooth_targets

pytest.importorskip("sklearn", minversion="1.6")

from sklearn import kernel_ridge
from sklearn.base import clone, is_classifier, is_regressor
from sklearn.model_selection import GridSearchCV, cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import check_estimator

X = normal(1, 300, 3).astype(float)
Y = smooth_targets(X).astype(float)
every_estimator = pytest.mark.parametrize("estimator", [KernelRidge, KernelRidgeClassifier])


def failed_checks(model):
    results = check_estimator(model, on_fail=None, on_skip=None)
    assert sum(result["status"] == "passed" for result in results) > 40
    return {result["check_name"]: repr(result["exception"]) for result in results if result["status"] == "failed"}


@every_estimator
@pytest.mark.filterwarnings("ignore:.*does not inherit from")
def test_check_estimator_with_default_settings(estimator):
    failed = failed_checks(estimator(device="cpu"))
    # Repeated rows are repeated centres, which move the median distance that sets sigma. The next test fixes sigma.
    failed.pop("check_sample_weight_equivalence_on_dense_data", None)
    failed.pop("check_sample_weight_equivalence_on_sparse_data", None)
    assert failed == {}


@every_estimator
@pytest.mark.filterwarnings("ignore:.*does not inherit from")
def test_check_estimator_without_exceptions(estimator):
    """The checks bring data of spreads from 1 to 20, which this sigma suits, and compare fits to 1e-7."""
    assert failed_checks(estimator(Gaussian(10.0), penalty=1e-4, tol=1e-8, device="cpu")) == {}


def test_kinds():
    assert (is_regressor(KernelRidge()), is_classifier(KernelRidge())) == (True, False)
    assert (is_regressor(KernelRidgeClassifier()), is_classifier(KernelRidgeClassifier())) == (False, True)


def test_all_rows_as_centers_is_scikit_learns_kernel_ridge(main_device):
    weight = 1.0 + np.arange(len(X)) % 3
    ours = KernelRidge(Gaussian(0.7), penalty=1e-3, centers=len(X), tol=1e-10, device=main_device)
    theirs = kernel_ridge.KernelRidge(alpha=1e-3 * weight.sum(), kernel="rbf", gamma=1 / (2 * 0.7**2))
    predictions = [model.fit(X, Y, sample_weight=weight).predict(X + 0.1) for model in (ours, theirs)]
    assert relative_error(*predictions) <= 1e-7


def test_nested_parameters_and_clones():
    model = KernelRidge(Laplacian(2.0), centers=20, device="cpu").fit(X, Y)
    twin = clone(model).set_params(kernel__sigma=5.0)
    assert (model.get_params()["kernel__sigma"], twin.get_params()["kernel__sigma"]) == (2.0, 5.0)
    assert not hasattr(twin, "coef_")
    assert twin.fit(X, Y).kernel_.sigma == 5.0
    with pytest.raises(ValueError, match="colour"):
        model.set_params(colour=1)


def test_the_default_kernel_has_a_sigma_of_its_own():
    assert KernelRidge(centers=20, device="cpu").set_params(kernel__sigma=5.0).fit(X, Y).kernel_.sigma == 5.0
    assert KernelRidge(centers=20, device="cpu").fit(X, Y).kernel_.sigma != 5.0


def test_settings_changed_after_a_fit_wait_for_the_next():
    model = KernelRidge(Gaussian(2.0), centers=20, device="cpu").fit(X, Y)
    before = model.predict(X)
    np.testing.assert_array_equal(model.set_params(kernel__sigma=5.0).predict(X), before)


def test_pipeline(main_device):
    pipeline = make_pipeline(StandardScaler(), KernelRidgeClassifier(centers=60, random_state=0, device=main_device))
    labels = np.where(np.linalg.norm(X, axis=1) > 1.5, "outer", "inner")
    assert cross_val_score(pipeline, X * [1, 1e3, 1e-3], labels, cv=3, error_score="raise").min() > 0.85


def test_grid_search(main_device):
    model = KernelRidge(Gaussian(1.0), centers=60, random_state=0, device=main_device)
    grid = {"kernelridge__kernel__sigma": [0.05, 2.0], "kernelridge__penalty": [1e-4, 10.0]}
    search = GridSearchCV(make_pipeline(StandardScaler(), model), grid, cv=3, error_score="raise").fit(X, Y)
    assert search.best_params_ == {"kernelridge__kernel__sigma": 2.0, "kernelridge__penalty": 1e-4}
    assert search.best_score_ > 0.8


@every_estimator
def test_pickling(main_device, dtype, estimator):
    model = estimator(Laplacian([1.0, 2.0, 3.0]), centers=30, fit_intercept=True, random_state=0, device=main_device)
    rows, y = X.astype(dtype), Y if estimator is KernelRidge else np.where(Y > 0, "up", "down")
    unfitted = pickle.loads(pickle.dumps(model))
    fitted = pickle.loads(pickle.dumps(model.fit(rows, y)))
    np.testing.assert_array_equal(fitted.predict(rows), model.predict(rows), strict=True)
    np.testing.assert_array_equal(unfitted.fit(rows, y).coef_, model.coef_)

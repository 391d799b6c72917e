"""A list of penalties gives the separate fits, stacked in the list's order."""

import dataclasses
import pickle

import numpy as np
import pytest
from scipy import sparse

import headrace as hr
from headrace.kernel import Gaussian, KernelLogistic, KernelRidge, KernelRidgeClassifier
from oracle import relative_error
from support import PRECONDITIONERS, PREDICTION, least_budget, must_converge, normal, regression

pytestmark = must_converge

PENALTIES = [1e-3, 10.0, 1e-6, 1e-3, 1e-4]  # Out of order, with a repeat.
X, Y = regression().X.astype(float), regression().y
every_preconditioner = pytest.mark.parametrize("preconditioner", PRECONDITIONERS)


def assert_right(case, model, dtype, layout=np.asarray):
    predicted = model.predict(layout(case.X_test.astype(dtype)))
    assert predicted.dtype == dtype
    for penalty, each in zip(model.penalty, predicted, strict=True):
        assert relative_error(each, dataclasses.replace(case, penalty=penalty).expected) <= PREDICTION[dtype]


@every_preconditioner
@pytest.mark.parametrize("t", [None, 1, 3])
def test_each_entry_is_the_direct_solution(main_device, dtype, t, preconditioner):
    case = regression(t=t, weighted=True)
    model = case.fit(dtype, penalty=PENALTIES, preconditioner=preconditioner, device=main_device)
    assert model.coef_.shape == (5, case.m, *case.y.shape[1:])
    assert model.converged_
    assert_right(case, model, dtype)


@pytest.mark.parametrize("penalty", [[1e-3], (1e-3, 1), np.array([1, 1e-3]), np.array([2, 1])], ids=str)
def test_any_sequence_is_a_path(main_device, penalty):
    assert_right(regression(), regression().fit(np.float64, penalty=penalty, device=main_device), np.float64)


def test_sparse_rows_and_a_kernel_function(main_device):
    case = regression(t=3)
    model = case.model(np.float64, penalty=PENALTIES, device=main_device)
    assert_right(case, model.fit(sparse.csr_array(X), case.y), np.float64, sparse.csr_array)
    assert_right(case, model.set_params(kernel=case.formula).fit(X, case.y), np.float64)


@every_preconditioner
def test_the_least_budget(main_device, preconditioner):
    case, options = regression(t=3), {"penalty": PENALTIES, "preconditioner": preconditioner, "device": main_device}
    least = least_budget(lambda memory: case.fit(np.float32, memory=memory, **options))
    with hr.memory_usage() as usage:
        model = case.fit(np.float32, memory=least, **options)
    assert 0 < usage.peak <= least
    assert_right(case, model, np.float32)


ESTIMATORS = {
    "one target": (KernelRidge, Y + 5, ["predict"]),
    "two targets": (KernelRidge, np.c_[Y + 5, Y**2], ["predict"]),
    "two classes": (KernelRidgeClassifier, Y > 0, ["decision_function"]),
    "three classes": (KernelRidgeClassifier, np.digitize(Y, [0, 0.7]), ["decision_function"]),
    "two logistic classes": (KernelLogistic, np.where(Y > 0, "up", "down"), ["decision_function", "predict_proba"]),
    "three logistic classes": (KernelLogistic, np.digitize(Y, [0, 0.7]), ["decision_function", "predict_proba"]),
}


def fit(kind, penalty, device, **options):
    estimator, y, _ = ESTIMATORS[kind]
    settings = {"centers": 40, "tol": 1e-10, "max_iter": 300, "fit_intercept": True, "random_state": 0}
    return estimator(Gaussian(2.0), penalty=penalty, device=device, **(settings | options)).fit(X, y)


@pytest.mark.parametrize("kind", ESTIMATORS)
def test_a_path_equals_separate_fits(main_device, kind):
    estimator, y, methods = ESTIMATORS[kind]
    path = fit(kind, PENALTIES, main_device)
    for place, penalty in enumerate(PENALTIES):
        alone = fit(kind, penalty, main_device)
        for method in methods:
            assert relative_error(getattr(path, method)(X)[place], getattr(alone, method)(X)) <= 1e-7
        assert path.score(X, y)[place] == pytest.approx(alone.score(X, y))
        np.testing.assert_array_equal(path.intercept_, alone.intercept_, strict=True)
        if estimator is not KernelRidge:
            np.testing.assert_array_equal(path.predict(X)[place], alone.predict(X), strict=True)
        if estimator is KernelLogistic:
            assert relative_error(path.objective_[place], alone.objective_) <= 1e-9
    assert path.predict(X[:0]).shape == (5, 0, *y.shape[1:])


@pytest.mark.parametrize("kind", ESTIMATORS)
@pytest.mark.parametrize("penalties", [[1e-3], [1e-3, 1.0]], ids=str)
def test_files_and_pickles(main_device, kind, penalties, tmp_path):
    model, method = fit(kind, penalties, main_device), ESTIMATORS[kind][2][-1]
    model.save(tmp_path / "model")
    for twin in (hr.load(tmp_path / "model").set_params(device=main_device), pickle.loads(pickle.dumps(model))):
        assert twin.penalty == penalties
        np.testing.assert_array_equal(getattr(twin, method)(X), getattr(model, method)(X), strict=True)


@pytest.mark.parametrize("kind", ["two targets", "three logistic classes"])
def test_warm_starts_between_paths_of_any_length(main_device, kind):
    _, y, methods = ESTIMATORS[kind]
    model = fit(kind, 1e-2, main_device, warm_start=True)
    for penalty in (PENALTIES, [1e-5, 1.0], [1.0, 1e-5], 1e-3):
        models = model.set_params(penalty=penalty).fit(X, y), fit(kind, penalty, main_device)
        assert relative_error(*(getattr(each, methods[0])(X) for each in models)) <= 1e-7


@pytest.mark.parametrize("kind", ["one target", "two logistic classes"])
@pytest.mark.parametrize("penalties", [[1e-8, 100.0], [100.0, 1e-8]], ids=str)
def test_one_entry_that_stops_short_is_not_silent(main_device, kind, penalties):
    options = {"tol": 1e-3, "max_iter": 3, "preconditioner": "centers"}
    assert fit(kind, [100.0], main_device, **options).converged_
    with pytest.warns(hr.ConvergenceWarning):
        model = fit(kind, penalties, main_device, **options)
    assert not model.converged_
    assert model.residual_ > 1e-3


@pytest.mark.parametrize("kind", ["one target", "three logistic classes"])
def test_a_path_that_the_callback_stops_has_not_converged(main_device, kind):
    model = fit(kind, PENALTIES, main_device, callback=lambda step, coef, residual: True)
    assert not model.converged_
    assert np.isfinite(model.coef_).all()


@pytest.mark.parametrize("second", [0, -1, np.nan, np.inf, "1", None, [1]], ids=repr)
def test_a_bad_entry_is_named(second):
    with pytest.raises(ValueError, match=r"penalty\[1\]"):
        fit("one target", [1.0, second], "cpu")


def test_an_empty_list_is_refused():
    with pytest.raises(ValueError, match="empty"):
        fit("one target", [], "cpu")


def test_a_path_makes_one_sketch_only_if_the_budget_has_room_to_keep_it(main_device):
    rows, m = normal(1, 3000, 4).astype(float), 1100

    def sketches(memory):
        reports = []
        options = {"centers": m, "preconditioner": "sketch", "device": main_device, "memory": memory}
        with hr.config(progress=lambda *report: reports.append(report)):
            KernelRidge(penalty=[1e-4, 1e-3], **options).fit(rows, rows[:, 0])
        return sum(stage == "sketch" and done == total for stage, done, total in reports)

    # One square and its factors' inverted blocks take 1.5 squares on a CPU and 2.9 on a GPU.
    assert sketches("1GB") == 1
    assert sketches(8 * m**2 * (2.5 if main_device == "cpu" else 4.5)) == 2

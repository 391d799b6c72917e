"""Logistic fits reach the minimiser that a dense Newton iteration finds, or say that they did not."""

import functools
import pickle
import warnings

import numpy as np
import pytest
from scipy.linalg import cholesky, solve, solve_triangular
from scipy.special import expit, log_expit, softmax

import headrace as hr
from headrace.kernel import Gaussian, KernelLogistic
from oracle import DEFINITE_KERNELS, Formula, absolute_error, relative_error, typical
from support import PRECONDITIONERS, SOLVER_TOL, kernel_of, least_budget, must_converge, normal, uneven_weights

pytestmark = must_converge

LOGIT = {np.float32: 1e-3, np.float64: 1e-6}
X, X_TEST, M, FORMULA = normal(1, 700, 4), normal(2, 60, 4), 50, typical("gaussian", 4)
SCORE = np.sin(2 * X[:, 0]) + X[:, 1] + 0.5 * normal(3, 700)
TWO, THREE = SCORE > 0.5, np.digitize(SCORE, [-0.5, 1])
every_preconditioner = pytest.mark.parametrize("preconditioner", PRECONDITIONERS)


def newton(positive, formula=FORMULA, *, penalty=1e-4, weight=None, offset=0.0, schedule=None):
    """f on the test rows and J, by exact steps on Nystrom features: to the end, or one at each of ``schedule``."""
    Kmm, y = formula(X[:M], X[:M]), np.where(positive, 1.0, -1.0)
    lower = cholesky(Kmm + 1e-6 * np.trace(Kmm) * np.eye(M), lower=True)
    F, F_test = (solve_triangular(lower, formula(X[:M], rows), lower=True).T for rows in (X, X_TEST))
    p = np.full(len(X), 1 / len(X)) if weight is None else weight / weight.sum(dtype=float)

    def objective(beta, penalty):
        return -p @ log_expit(y * (F @ beta + offset)) + penalty / 2 * beta @ beta

    beta = np.zeros(M)
    for each in schedule or [penalty] * 200:
        f = F @ beta + offset
        descent = F.T @ (p * y * expit(-y * f)) - each * beta
        step = solve((F.T * p * expit(f) * expit(-f)) @ F + each * np.eye(M), descent, assume_a="pos")
        while objective(beta + step, each) > objective(beta, each) * (1 + 1e-12):
            step /= 2
        beta += step
        if not schedule and np.linalg.norm(step) <= 1e-11 * np.linalg.norm(beta):
            break
    else:
        assert schedule, "the oracle did not converge"
    return F_test @ beta + offset, objective(beta, each)


def logistic(dtype, device, formula=FORMULA, **options):
    settings = {"penalty": 1e-4, "jitter": 1e-6, "centers": np.arange(M), "tol": SOLVER_TOL[dtype], "random_state": 0}
    return KernelLogistic(kernel_of(formula), device=device, **(settings | options))


def assert_right(model, dtype, expected):
    assert relative_error(model.decision_function(X_TEST.astype(dtype)), expected[0]) <= LOGIT[dtype]
    assert relative_error(model.objective_, expected[1]) <= LOGIT[dtype]
    assert model.converged_


@every_preconditioner
@pytest.mark.parametrize("key", ["logit", "logit_weighted"])
def test_reference_cases(data_dir, device, dtype, key, preconditioner):
    with np.load(data_dir / "kernel" / "fit.npz") as case:
        options = {"penalty": case["penalty"].item(), "centers": np.arange(case["m"]), "preconditioner": preconditioner}
        model = logistic(dtype, device, Formula("gaussian", case["sigma"].item()), **options)
        model.fit(case["X"].astype(dtype), case["labels"], case["sample_weight"] if key != "logit" else None)
        assert relative_error(model.decision_function(case["X_test"].astype(dtype)), case[key]) <= LOGIT[dtype]
        assert model.objective_ == pytest.approx(case[f"{key}_objective"].item(), rel=LOGIT[dtype])


@every_preconditioner
@pytest.mark.parametrize("dense", [False, True], ids=["sparse", "dense"])
def test_heart_scale(data_dir, device, dtype, dense, preconditioner):
    rows, y = pytest.importorskip("sklearn.datasets").load_svmlight_file(data_dir / "kernel" / "heart_scale.txt")
    rows = (rows.toarray() if dense else rows).astype(np.float32).astype(dtype)
    options = {"penalty": 1e-3, "centers": np.arange(60), "preconditioner": preconditioner}
    model = logistic(dtype, device, Formula("gaussian", 3.0), **options).fit(rows[:200], y[:200])
    with np.load(data_dir / "kernel" / "real.npz") as case:
        assert relative_error(model.decision_function(rows[200:]), case["heart_logit"]) <= LOGIT[dtype]
        assert model.score(rows[200:], y[200:]) == pytest.approx(case["heart_accuracy"].item())


@every_preconditioner
@pytest.mark.parametrize("name", DEFINITE_KERNELS)
def test_every_kernel(main_device, dtype, name, preconditioner):
    model = logistic(dtype, main_device, typical(name, 4), preconditioner=preconditioner).fit(X.astype(dtype), TWO)
    assert_right(model, dtype, newton(TWO, typical(name, 4)))
    f, proba = model.decision_function(X.astype(dtype)), model.predict_proba(X.astype(dtype))
    np.testing.assert_allclose(proba, expit(np.c_[-f, f]), rtol=100 * np.finfo(dtype).eps, strict=True)
    np.testing.assert_array_equal(model.predict(X.astype(dtype)), f > 0, strict=True)


@every_preconditioner
def test_three_classes_are_each_fitted_against_the_rest(main_device, dtype, preconditioner):
    names = np.array(["ash", "beech", "cedar"])
    model = logistic(dtype, main_device, preconditioner=preconditioner).fit(X.astype(dtype), names[THREE])
    f, J = map(np.array, zip(*(newton(code == THREE) for code in range(3)), strict=True))
    assert_right(model, dtype, (f.T, J))
    assert relative_error(model.predict_proba(X_TEST.astype(dtype)), (expit(f) / expit(f).sum(0)).T) <= LOGIT[dtype]
    np.testing.assert_array_equal(model.predict(X_TEST.astype(dtype)), names[f.argmax(0)])


@every_preconditioner
@pytest.mark.parametrize("class_weight", [{0: 0.1}, {0: 3, 1: 300}, "balanced"], ids=str)
def test_class_weights_multiply_sample_weights(main_device, dtype, class_weight, preconditioner):
    y, weight = TWO.astype(int), uneven_weights(700)
    factors = 1 / np.bincount(y, weight) if class_weight == "balanced" else np.array([*class_weight.values(), 1])
    model = logistic(dtype, main_device, class_weight=class_weight, preconditioner=preconditioner)
    assert_right(model.fit(X.astype(dtype), y, weight), dtype, newton(TWO, weight=weight * factors[y]))


@pytest.mark.parametrize("penalty", [1e-4, 1e3])
def test_the_intercept_is_the_weighted_log_odds(main_device, dtype, penalty):
    rare, weight = SCORE > 2, uneven_weights(700).astype(float)
    odds = np.log(weight[rare].sum() / weight[~rare].sum())
    model = logistic(dtype, main_device, fit_intercept=True, penalty=penalty).fit(X.astype(dtype), rare, weight)
    assert model.intercept_ == pytest.approx(odds, rel=1e-6)
    assert_right(model, dtype, newton(rare, penalty=penalty, weight=weight, offset=odds))


HARD = {
    "separable": (X[:, 0] > 0, typical("gaussian", 4), 1e-9),
    "separable by a cubic": (X[:, 0] > 0, typical("polynomial", 4), 1e-8),
    "one positive": (np.arange(700) == 333, typical("gaussian", 4), 1e-7),
    "narrow": (TWO, Formula("laplacian", 0.1), 1e-8),
    "wide": (TWO, Formula("gaussian", 30.0), 1e-9),
}


@every_preconditioner
@pytest.mark.parametrize("case", HARD)
def test_hard_problems(main_device, case, preconditioner):
    y, formula, penalty = HARD[case]
    model = logistic(np.float64, main_device, formula, penalty=penalty, tol=1e-8, preconditioner=preconditioner)
    assert_right(model.fit(X.astype(float), y), np.float64, newton(y, formula, penalty=penalty))


@every_preconditioner
@pytest.mark.parametrize("case", HARD)
def test_the_default_tol_leaves_little_to_gain_on_hard_problems(main_device, dtype, case, preconditioner):
    """The residual squared is about the share of the first value of J, log 2, that remains to be gained."""
    y, formula, penalty = HARD[case]
    model = logistic(dtype, main_device, formula, penalty=penalty, tol=1e-3, preconditioner=preconditioner)
    assert abs(model.fit(X.astype(dtype), y).objective_ - newton(y, formula, penalty=penalty)[1]) <= 2e-5


@pytest.mark.parametrize("classes", [2, 3])
def test_huge_scores_give_probabilities(main_device, dtype, classes):
    """Falkon's cross-entropy has a NaN gradient at f = 100."""
    y = np.digitize(X[:, 0], [0, 1][: classes - 1])
    model = logistic(dtype, main_device, Formula("polynomial", beta=1, degree=2), tol=1e-3).fit(X.astype(dtype), y)
    far = 100 * X_TEST.astype(dtype)
    f = model.decision_function(far).astype(float)
    assert np.abs(f).max() > 1000
    assert absolute_error(model.predict_proba(far), softmax(log_expit(np.c_[-f, f] if classes == 2 else f), 1)) <= 1e-5


def test_a_warm_start(main_device, dtype):
    model = logistic(dtype, main_device, warm_start=True).fit(X.astype(dtype), TWO)
    cold = model.n_iter_
    assert model.fit(X.astype(dtype), TWO).n_iter_ <= 1 < cold
    assert_right(model.set_params(penalty=1e-7).fit(X.astype(dtype), TWO), dtype, newton(TWO, penalty=1e-7))
    assert_right(model.set_params(penalty=1e-2).fit(X.astype(dtype), ~TWO), dtype, newton(~TWO, penalty=1e-2))


@every_preconditioner
def test_a_schedule_takes_one_newton_step_for_each_entry(main_device, preconditioner):
    penalties = [1e-1, 1e-2, 1e-3, 1e-3]
    options = {"penalty_list": penalties, "preconditioner": preconditioner}
    model = logistic(np.float64, main_device, iter_list=[60] * 4, **options).fit(X.astype(float), TWO)
    f, J = newton(TWO, schedule=penalties)
    assert relative_error(model.decision_function(X_TEST.astype(float)), f) <= 1e-6
    assert (model.n_iter_, model.objective_) == (4, pytest.approx(J))
    assert model.set_params(iter_list=[1] * 4).fit(X.astype(float), TWO).objective_ > J * (1 + 1e-5)


@pytest.mark.parametrize(
    ("penalties", "steps"), [([1], None), (None, [1]), ([1], [1, 1]), ([], []), ([0], [1]), ([np.nan], [1]), ([1], [0])]
)
def test_bad_schedules(penalties, steps):
    with pytest.raises(ValueError, match=r"penalty_list|iter_list"):
        logistic(np.float32, "cpu", penalty_list=penalties, iter_list=steps).fit(X, TWO)


@pytest.mark.parametrize(("options", "reason"), [({"max_iter": 2}, "max_iter"), ({"tol": 1e-30}, "stalled")])
@pytest.mark.parametrize("y", [TWO, THREE], ids=["two", "three"])
def test_stopping_short_is_not_silent(main_device, y, options, reason):
    with pytest.warns(hr.ConvergenceWarning, match=reason):
        model = logistic(np.float32, main_device, **options).fit(X, y)
    assert not model.converged_
    assert model.residual_ > model.tol


def test_tol_zero_and_the_callback_set_the_number_of_steps(main_device):
    assert logistic(np.float32, main_device, tol=0, max_iter=15).fit(X, TWO).n_iter_ == 15
    model = logistic(np.float32, main_device, callback=lambda step, coef, residual: step == 2).fit(X, TWO)
    assert (model.n_iter_, model.converged_) == (2, False)


def test_one_class_is_refused_but_a_class_may_have_no_weight(main_device):
    model = logistic(np.float32, main_device, fit_intercept=True)
    with pytest.raises(ValueError, match="one class"):
        model.fit(X, np.ones(700))
    assert absolute_error(model.fit(X, TWO, TWO * 1.0).predict_proba(X_TEST), np.tile([0, 1], (60, 1))) <= 1e-6


@every_preconditioner
@pytest.mark.parametrize("copies", [1, 3])
def test_the_least_budget(main_device, dtype, copies, preconditioner):
    weight = uneven_weights(700)
    make = functools.partial(logistic, dtype, [main_device] * copies, preconditioner=preconditioner)
    least = least_budget(lambda memory: make(memory=memory).fit(X.astype(dtype), TWO, weight))
    with hr.memory_usage() as usage:
        model = make(memory=least).fit(X.astype(dtype), TWO, weight)
    assert 0 < usage.peak <= least
    assert_right(model.set_params(memory=None), dtype, newton(TWO, weight=weight))


@pytest.mark.parametrize("schedule", [{}, {"penalty_list": [1e-2, 1e-3], "iter_list": [3, 5]}], ids=["tol", "schedule"])
def test_files_and_pickles(main_device, dtype, schedule, tmp_path):
    rows, y = X.astype(dtype), np.array(["a", "b", "c"])[THREE]
    model = logistic(dtype, main_device, class_weight={"b": 2.0}, fit_intercept=True, **schedule).fit(rows, y)
    model.save(tmp_path / "model")
    for twin in (hr.load(tmp_path / "model").set_params(device=main_device), pickle.loads(pickle.dumps(model))):
        np.testing.assert_array_equal(twin.predict_proba(rows), model.predict_proba(rows), strict=True)
        np.testing.assert_array_equal(twin.predict(rows), model.predict(rows))
        np.testing.assert_array_equal(twin.objective_, model.objective_)
        np.testing.assert_array_equal(twin.fit(rows, y).coef_, model.coef_)


def test_check_estimator():
    pytest.importorskip("sklearn", minversion="1.6")
    from sklearn.utils.estimator_checks import check_estimator

    model = KernelLogistic(Gaussian(10.0), penalty=1e-4, tol=1e-8, device="cpu")
    with warnings.catch_warnings(action="ignore"):  # The checks need this tol, and some of their data stall near it.
        results = check_estimator(model, on_fail=None, on_skip=None)
    assert sum(result["status"] == "passed" for result in results) > 40
    assert {each["check_name"]: repr(each["exception"]) for each in results if each["status"] == "failed"} == {}

"""The objectives and their gradients against dense definitions, and the search that follows them."""

import dataclasses
import pickle
import warnings

import numpy as np
import pytest
from scipy import sparse
from scipy.optimize import minimize

import headrace as hr
from headrace.kernel import Gaussian, KernelLogistic, KernelRidge, KernelRidgeClassifier, evaluate, tune
from oracle import DEFINITE_KERNELS, DOT_KERNELS, Formula, relative_error, ridge, typical
from support import kernel_of, least_budget, must_converge, normal, smooth_targets

pytestmark = must_converge

CLOSED_FORMS = ["loocv", "gcv", "creg", "nystrom_creg", "sgpr"]
X, CENTERS, JITTER = normal(1, 120, 3).astype(float), normal(2, 13, 3).astype(float), 1e-4
Y = smooth_targets(X, 3).astype(float)
FORMULA = Formula("gaussian", np.array([1.0, 1.5, 2.0]))
closed_forms = pytest.mark.parametrize("objective", CLOSED_FORMS)
every_objective = pytest.mark.parametrize("objective", [*CLOSED_FORMS, "holdout"])


def model_of(formula=FORMULA, estimator=KernelRidge, **options):
    return estimator(kernel_of(formula), **({"penalty": 1e-3, "centers": CENTERS, "jitter": JITTER} | options))


def definition(objective, formula, penalty, centers, y):
    """Through the n x n hat matrix. Errors are averaged over the targets, and the other objectives added."""
    K, Kmm, n, y = formula(X, centers), formula(centers, centers), len(X), y.reshape(len(X), -1)
    v, t = n * penalty, y.shape[1]
    Q = K @ np.linalg.solve(Kmm + JITTER * np.trace(Kmm) * np.eye(len(Kmm)), K.T)
    hat = np.linalg.solve(Q + v * np.eye(n), Q)
    e, dof, gap = y - hat @ y, np.trace(hat), np.trace(formula(X, X) - Q)
    fit = np.sum(y * e)
    return {
        "loocv": np.mean((e / (1 - hat.diagonal()[:, None])) ** 2),
        "gcv": np.mean(e**2) / (1 - dof / n) ** 2,
        "creg": fit + t * dof,
        "nystrom_creg": fit + t * dof + gap * fit / (n * v),
        "sgpr": (t * np.linalg.slogdet(Q + v * np.eye(n))[1] + (fit + t * gap) / v) / 2,
    }[objective]


def assert_matches(result, function, formula=FORMULA, centers=CENTERS):
    """The value of ``function(formula, penalty, centers)``, and its slope along one direction for each setting."""
    assert result.value == pytest.approx(function(formula, 1e-3, centers), rel=1e-8)

    def assert_slope(found, moved, step=1e-4):
        assert found == pytest.approx((moved(step) - moved(-step)) / (2 * step), rel=1e-5, abs=1e-7 * abs(result.value))

    assert_slope(result.grad_log_penalty, lambda h: function(formula, 1e-3 * np.exp(h), centers))
    move = normal(5, *centers.shape).astype(float)
    assert_slope(np.sum(result.grad_centers * move), lambda h: function(formula, 1e-3, centers + h * move), 1e-5)
    if formula.name in DOT_KERNELS:
        assert result.grad_log_sigma is None
        return
    rates = np.array([1, -2, 0.5]) if np.ndim(formula.sigma) else 1
    assert np.shape(result.grad_log_sigma) == np.shape(rates)
    assert_slope(
        np.sum(result.grad_log_sigma * rates),
        lambda h: function(dataclasses.replace(formula, sigma=formula.sigma * np.exp(h * rates)), 1e-3, centers),
    )


def assert_same(result, expected, tolerance=1e-9):
    for field in dataclasses.fields(result):
        assert relative_error(getattr(result, field.name), getattr(expected, field.name)) <= tolerance


@closed_forms
def test_reference_case(data_dir, device, dtype, objective):
    with np.load(data_dir / "kernel" / "objectives.npz") as case:
        options = {"penalty": case["penalty"].item(), "jitter": case["delta"].item() / 25, "device": device}
        model = KernelRidge(Gaussian(case["sigma"]), centers=case["centers"], **options)
        result = evaluate(model, case["X"].astype(dtype), case["y"], objective=objective)
        expected = (case[objective + suffix] for suffix in ("", "_dlogsigma", "_dlogpenalty", "_dcenters"))
        assert_same(result, type(result)(*expected), 1e-6)


@closed_forms
@pytest.mark.parametrize("name", DEFINITE_KERNELS)
def test_every_kernel_with_several_targets(main_device, objective, name):
    formula = typical(name, 3)
    result = evaluate(model_of(formula, device=main_device), X, Y, objective=objective)
    assert_matches(result, lambda *settings: definition(objective, *settings, Y), formula)


@closed_forms
@pytest.mark.parametrize("classes", [2, 3])
def test_classifiers_with_an_intercept_and_rows_as_centers(main_device, objective, classes):
    labels = np.digitize(Y[:, 0], [0, 0.7][: classes - 1])
    signs = np.where(labels[:, None] == ([1] if classes == 2 else [0, 1, 2]), 1.0, -1.0)
    model = model_of(estimator=KernelRidgeClassifier, centers=np.arange(13), fit_intercept=True, device=main_device)
    result = evaluate(model, X, labels, objective=objective)
    assert_matches(result, lambda *settings: definition(objective, *settings, signs - signs.mean(0)), centers=X[:13])


def test_loocv_is_the_error_of_refits(main_device):
    """Falkon's is a product of two means. The refits keep n times the penalty."""
    settings, y = {"penalty": 1e-3 * 120 / 119, "jitter": JITTER}, Y[:, 0]
    refits = [ridge(FORMULA, X, y, CENTERS, weight=np.arange(120) != i, **settings) for i in range(120)]
    expected = np.mean((np.sum(FORMULA(X, CENTERS) * refits, axis=1) - y) ** 2)
    assert evaluate(model_of(device=main_device), X, y, objective="loocv").value == pytest.approx(expected, rel=1e-9)


def test_holdout_is_the_error_on_rows_set_aside(main_device):
    # Under so large a penalty f is zero, and the value is the mean of y squared over those rows.
    probe, options = model_of(penalty=1e30, random_state=4, device=main_device), {"objective": "holdout"}
    held = np.array([evaluate(probe, X, y, holdout=0.3, **options).value > 1e-9 for y in np.eye(120)])
    assert held.sum() == 36

    def error(formula, penalty, centers):
        coef = ridge(formula, X[~held], Y[~held], centers, penalty=penalty, jitter=JITTER)
        return np.mean((formula(X[held], centers) @ coef - Y[held]) ** 2)

    assert_matches(evaluate(probe.set_params(penalty=1e-3), X, Y, holdout=0.3, **options), error)


@every_objective
@pytest.mark.parametrize("layout", [np.asfortranarray, sparse.csr_array])
def test_the_least_budget_changes_nothing(main_device, objective, layout):
    def call(memory, rows):
        return evaluate(
            model_of(centers=np.arange(13), device=main_device, memory=memory), rows, Y, objective=objective
        )

    rows = X.clip(-0.5) + 0.5
    least = least_budget(lambda memory: call(memory, layout(rows)))
    with hr.memory_usage() as usage:
        result = call(least, layout(rows))
    assert 0 < usage.peak <= least
    assert_same(result, call(None, rows))


@every_objective
def test_a_shift_changes_nothing(main_device, objective):
    near, far = (model_of(centers=CENTERS + shift, device=main_device) for shift in (0, 2**20))
    assert_same(evaluate(far, X + 2**20, Y, objective=objective), evaluate(near, X, Y, objective=objective))


def test_a_fitted_model_gives_its_centers_and_sigma_and_is_left_alone(main_device):
    model = KernelRidge(centers=13, penalty=1e-3, jitter=JITTER, device=main_device).fit(X, Y)
    before, formula = pickle.dumps(model), Formula("gaussian", model.kernel_.sigma)
    assert_matches(evaluate(model, X, Y), lambda *given: definition("nystrom_creg", *given, Y), formula, model.centers_)
    np.testing.assert_array_equal(tune(model, X, Y, over="penalty").centers_, model.centers_)
    assert pickle.dumps(model) == before


@closed_forms
def test_tune_reaches_the_minimum_that_scipy_finds(main_device, objective):
    def function(logs):
        return definition(objective, Formula("gaussian", np.exp(logs[0])), np.exp(logs[1]), CENTERS, Y[:, 0])

    tuned = tune(model_of(Formula("gaussian", 1.0), device=main_device), X, Y[:, 0], objective=objective)
    found = np.log([tuned.kernel_.sigma, tuned.penalty])
    best = minimize(function, found, method="Nelder-Mead", options={"xatol": 1e-2}).fun
    assert function(found) - best <= 1e-3 * (function(np.log([1, 1e-3])) - best)


@pytest.mark.parametrize("objective", ["loocv", "gcv", "holdout"])
@pytest.mark.parametrize(
    ("centers", "y"), [(40, Y[:, 0]), (120, Y[:, 0]), (120, np.sin(X[:, 0]))], ids=["few", "all", "exact"]
)
def test_no_neighbor_of_the_choice_is_better(main_device, objective, centers, y):
    """The default penalty starts the search on a plateau, where a line search easily fails."""
    tuned = tune(KernelRidge(centers=centers, random_state=0, device=main_device), X, y, objective=objective)
    sigma, penalty, value = tuned.kernel_.sigma, tuned.penalty, evaluate(tuned, X, y, objective=objective).value
    for wider, stiffer in [(0.95, 1), (1.05, 1), (1, 1.5), (1, 1 / 1.5)]:
        tuned.set_params(kernel__sigma=wider * sigma, penalty=stiffer * penalty)
        # Errors under 1e-6 belong to a target without noise, whose best penalty is below the search's bound.
        assert evaluate(tuned, X, y, objective=objective).value >= 0.995 * value - 1e-6


@every_objective
def test_tune_improves_the_test_error(main_device, dtype, objective):
    """Falkon's model under gcv predicts according to the size of the batch."""
    rows = normal(1, 900, 3).astype(dtype)
    y = 1.4 * np.sin(2 * rows[:, 0]) + 0.1 * normal(2, 900)
    start = KernelRidge(Gaussian([3.0] * 3), penalty=1e-2, centers=30, random_state=0, device=main_device)
    tuned = tune(start, rows[:500], y[:500], objective=objective, max_iter=200)
    assert not hasattr(start, "coef_")
    assert tuned.score(rows[500:], y[500:]) > 0.95 > 0.5 > start.fit(rows[:500], y[:500]).score(rows[500:], y[500:])
    after, before = (evaluate(each, rows[:500], y[:500], objective=objective).value for each in (tuned, start))
    assert after < before
    assert relative_error(tuned.predict(rows[:7]), tuned.predict(rows)[:7]) <= 1e-3


@pytest.mark.parametrize("over", [["sigma"], ["penalty"], ["centers"], ["sigma", "penalty", "centers"]], ids="+".join)
@pytest.mark.parametrize("layout", [np.asarray, sparse.csr_array])
def test_only_what_over_names_changes(main_device, over, layout):
    start = model_of(centers=np.arange(13), tol=1e-10, device=main_device)
    with warnings.catch_warnings(action="ignore", category=hr.ConvergenceWarning):  # Centres take many more steps.
        tuned = tune(start, layout(X), Y, objective="gcv", over=over, max_iter=10)
    formula, centers = Formula("gaussian", tuned.kernel_.sigma), sparse.csr_array(tuned.centers_).toarray()
    pairs = {"sigma": (formula.sigma, FORMULA.sigma), "penalty": (tuned.penalty, 1e-3), "centers": (centers, X[:13])}
    assert [name for name, pair in pairs.items() if not np.array_equal(*pair)] == over
    assert definition("gcv", formula, tuned.penalty, centers, Y) < definition("gcv", FORMULA, 1e-3, X[:13], Y)
    coef = ridge(formula, X, Y, centers, penalty=tuned.penalty, jitter=JITTER)
    assert relative_error(tuned.predict(X), formula(X, centers) @ coef) <= 1e-7


def test_a_tuned_classifier_keeps_its_labels_and_the_centers_of_the_search(main_device):
    labels = np.where(np.linalg.norm(X, axis=1) > 1.5, "outer", "inner")
    start = KernelRidgeClassifier("matern", penalty=1.0, centers=25, random_state=0, device=main_device)
    tuned = tune(start, X, labels, objective="loocv")
    assert (type(tuned), type(tuned.kernel_)) == (KernelRidgeClassifier, hr.kernel.Matern)
    assert tuned.score(X, labels) > 0.9
    np.testing.assert_array_equal(tuned.centers_, start.fit(X, labels).centers_)


def test_without_a_seed_the_fit_has_the_centers_of_the_search(main_device):
    tuned = tune(model_of(centers=13, device=main_device), X, Y, objective="creg", over="penalty")
    result = evaluate(tuned, X, Y, objective="creg")
    assert abs(result.grad_log_penalty) <= 1e-3 * result.value


@pytest.mark.parametrize("scale", [1e-8, 1e8])
def test_the_units_of_y_do_not_move_the_choice(main_device, scale):
    one, other = (tune(model_of(device=main_device), X, y, objective="loocv") for y in (Y, scale * Y))
    assert relative_error(other.kernel_.sigma, one.kernel_.sigma) <= 1e-3
    assert other.penalty == pytest.approx(one.penalty, rel=1e-2)


def test_running_out_of_steps_is_not_silent(main_device):
    with pytest.warns(hr.ConvergenceWarning, match="max_iter=1"):
        tune(model_of(device=main_device), X, Y, max_iter=1)


@pytest.mark.parametrize("function", [evaluate, tune])
def test_bad_arguments(main_device, function):
    spoiled = X.copy()
    spoiled[57, 2] = np.nan
    for settings, arguments, message in [
        ({}, {"objective": "aic"}, "objective"),
        *(({}, {"objective": "holdout", "holdout": share}, "holdout") for share in (0, 1, 1e-3, 0.999, np.nan)),
        ({}, {"X": spoiled}, r"X\[57, 2\]"),
        ({}, {"y": spoiled}, r"y\[57, 2\]"),
        ({}, {"y": Y[1:]}, "119 rows"),
        ({}, {"X": X[:0], "y": Y[:0]}, "no rows"),
        ({"centers": 5, "kernel": None}, {"X": sparse.csr_array((120, 2**40))}, "sparse"),
        ({"penalty": [1.0, 2.0]}, {}, "penalty"),
        ({"kernel": FORMULA}, {}, "function"),
        ({"kernel": Gaussian(np.eye(3))}, {}, "matrix"),
        ({}, {"model": KernelLogistic(), "y": Y[:, 0] > 0}, "KernelLogistic"),
        ({}, {"model": KernelRidgeClassifier(class_weight="balanced"), "y": Y[:, 0] > 0}, "class_weight"),
    ]:
        with pytest.raises(ValueError, match=message):
            function(**({"model": model_of(device=main_device).set_params(**settings), "X": X, "y": Y} | arguments))


@pytest.mark.parametrize("arguments", [{"over": []}, {"over": ["jitter"]}, {"over": "sigma"}, {"max_iter": 0}], ids=str)
def test_bad_searches(arguments):
    with pytest.raises(ValueError, match=next(iter(arguments))):
        tune(model_of(typical("linear", 3), device="cpu"), X, Y, **arguments)


@pytest.mark.filterwarnings("ignore::headrace.ConvergenceWarning")
def test_the_search_backs_off_where_the_kernel_has_no_value(main_device):
    """Almost any move of the centers makes a base negative under this fractional degree."""
    beta = 1e-3 - min((X @ CENTERS.T).min(), (CENTERS @ CENTERS.T).min())
    kernel = hr.kernel.Polynomial(beta=beta, degree=2.5)
    start = KernelRidge(kernel, penalty=1e-3, jitter=1e-3, centers=CENTERS, device=main_device)
    tuned = tune(start, X, Y[:, 0], objective="loocv", over="centers", max_iter=10)
    assert evaluate(tuned, X, Y[:, 0], objective="loocv").value < evaluate(start, X, Y[:, 0], objective="loocv").value

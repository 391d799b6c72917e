"""The estimators' options and fitted attributes, and classification by least squares."""

import dataclasses

import numpy as np
import pytest
from scipy.spatial.distance import pdist

import headrace as hr
from headrace.kernel import KernelRidge, KernelRidgeClassifier
from oracle import Formula, relative_error
from support import PREDICTION, RELATIVE, must_converge, normal, regression, smooth_targets, uneven_weights

pytestmark = must_converge

X = normal(1, 400, 3)
Y = smooth_targets(X)


def rows_of(centers):
    """The rows of X that the centres are."""
    matches = (centers[:, None] == X).all(-1)
    assert (matches.sum(1) == 1).all()
    return matches.argmax(1)


def test_defaults():
    expected = {
        "penalty": 1e-6,
        "tol": 1e-3,
        "max_iter": 100,
        "preconditioner": "auto",
        "fit_intercept": False,
        "warm_start": False,
        "random_state": None,
        "store_kernel": "auto",
        "callback": None,
    }
    assert KernelRidge().get_params().items() >= expected.items()
    assert KernelRidgeClassifier().get_params().items() >= (expected | {"class_weight": None}).items()


@pytest.mark.parametrize("t", [None, 1, 3])
def test_fitted_attributes(main_device, dtype, t):
    case = regression(t=t)
    model, columns = case.fit(dtype, device=main_device), case.y.shape[1:]
    assert (type(model.coef_), model.coef_.dtype, model.coef_.shape) == (np.ndarray, np.float64, (case.m, *columns))
    np.testing.assert_array_equal(model.centers_, case.X[: case.m].astype(dtype), strict=True)
    assert (model.n_features_in_, model.shift_) == (6, 0)
    assert not np.any(model.intercept_)
    assert model.residual_ <= model.tol
    predicted = model.predict(case.X_test.astype(dtype))
    assert predicted.dtype == dtype
    assert relative_error(predicted, case.formula(case.X_test, model.centers_) @ model.coef_) <= 10 * RELATIVE[dtype]
    assert model.predict(case.X_test[:0].astype(dtype)).shape == (0, *columns)


def test_the_default_jitter_follows_the_precision(main_device, dtype):
    case = dataclasses.replace(regression("laplacian"), jitter={np.float32: 1e-6, np.float64: 1e-13}[dtype])
    explicit = case.fit(dtype, device=main_device)
    options = {key: value for key, value in explicit.get_params(deep=False).items() if key != "jitter"}
    np.testing.assert_array_equal(KernelRidge(**options).fit(case.X.astype(dtype), case.y).coef_, explicit.coef_)


@pytest.mark.parametrize(("n", "m"), [(300, 300), (3000, 1000), (12100, 1100)])
def test_the_default_number_of_centers(n, m):
    model = KernelRidge(tol=0, max_iter=1, preconditioner="centers", device="cpu")
    assert len(model.fit(normal(1, n, 3), normal(2, n)).centers_) == m


def test_drawn_centers_are_distinct_rows_of_positive_weight(main_device):
    weight = uneven_weights(len(X))
    for count, expected in [(50, 50), (10**6, np.count_nonzero(weight))]:
        model = KernelRidge(centers=count, penalty=1e-3, random_state=0, device=main_device)
        rows = rows_of(model.fit(X, Y, sample_weight=weight).centers_)
        assert len(rows) == len(set(rows)) == expected
        assert (weight[rows] > 0).all()


def test_centers_are_drawn_uniformly_whatever_their_weight():
    weight, options = np.linspace(0.01, 1, len(X)), {"centers": 20, "tol": 0, "max_iter": 1, "device": "cpu"}
    fits = (KernelRidge(random_state=seed, **options).fit(X, Y, sample_weight=weight) for seed in range(100))
    tenths = np.bincount(np.concatenate([rows_of(model.centers_) for model in fits]) // 40, minlength=10)
    assert np.abs(tenths - 200).max() < 5 * 200**0.5


def test_the_draw_depends_on_the_seed_alone(main_device, dtype):
    def draw(seed, device, precision):
        return rows_of(KernelRidge(centers=30, random_state=seed, device=device).fit(X.astype(precision), Y).centers_)

    np.testing.assert_array_equal(draw(7, main_device, dtype), draw(7, "cpu", np.float64))
    assert set(draw(7, main_device, dtype)) != set(draw(8, main_device, dtype))


def test_centers_as_indices_or_points(main_device):
    rows = [399, 5, 200, 0]
    for centers in (rows, np.array(rows, np.int32), X[rows], X[rows].tolist()):
        np.testing.assert_array_equal(KernelRidge(centers=centers, device=main_device).fit(X, Y).centers_, X[rows])


def test_the_model_owns_its_centers(main_device):
    points = X.copy()
    model = KernelRidge(centers=points[:30], device=main_device).fit(points, Y)
    before = model.predict(X)
    points[:] = 0
    np.testing.assert_array_equal(model.predict(X), before)


@pytest.mark.parametrize("m", [2, 31, 1200])
def test_auto_sigma_is_the_median_distance_among_the_first_thousand_centers(main_device, m):
    centers = normal(2, m, 3)
    centers[1000:] *= 50
    centers[2 : m // 2] = centers[0]  # Distances of zero do not count.
    distances = pdist(centers[:1000].astype(float))
    model = KernelRidge(centers=centers, tol=0, max_iter=1, device=main_device).fit(X, Y)
    ordered = np.sort(distances[distances > 0])
    # Either middle value of an even number of distances is a median, as is anything between them.
    low, high = ordered[(len(ordered) - 1) // 2], ordered[len(ordered) // 2]
    assert low * (1 - 1e-6) <= model.kernel_.sigma <= high * (1 + 1e-6)
    assert isinstance(model.kernel_, hr.kernel.Gaussian)


def test_auto_sigma_is_one_without_distances_and_leaves_the_option_alone(main_device):
    kernel = hr.kernel.Matern(nu=2.5)
    model = KernelRidge(kernel, centers=[3, 3], device=main_device).fit(X, Y)
    assert (model.kernel_.sigma, model.kernel_.nu, kernel.sigma) == (1, 2.5, "auto")


@pytest.mark.parametrize(
    ("name", "formula"),
    [
        ("gaussian", "gaussian"),
        ("laplacian", "laplacian"),
        ("matern", "matern32"),
        ("linear",) * 2,
        ("polynomial",) * 2,
    ],
)
def test_kernels_by_name(name, formula):
    model = KernelRidge(name, centers=20, penalty=1e-3, jitter=1e-6, random_state=0, device="cpu")
    model.fit(X.astype(float), Y)
    expected = Formula(formula, getattr(model.kernel_, "sigma", 1), beta=float(name == "polynomial"))
    assert relative_error(model.predict(X.astype(float)), expected(X, model.centers_) @ model.coef_) <= 1e-9


def test_score_is_the_coefficient_of_determination():
    y, weight = smooth_targets(X, 2) * np.float32([1, 100]), uneven_weights(len(X))
    model = KernelRidge(centers=10, random_state=0, device="cpu").fit(X, y)
    for w in (None, weight):
        unexplained = np.average((y - model.predict(X)) ** 2, axis=0, weights=w)
        total = np.average((y - np.average(y, axis=0, weights=w)) ** 2, axis=0, weights=w)
        assert model.score(X, y, sample_weight=w) == pytest.approx(np.mean(1 - unexplained / total), rel=1e-4)


def classify(case, labels, dtype, sample_weight=None, **options):
    model = KernelRidgeClassifier(**(case.model(dtype).get_params(deep=False) | options))
    return model.fit(case.X.astype(dtype), labels, sample_weight=sample_weight)


@pytest.mark.parametrize(
    "classes", [[False, True], [-1, 1], ["no", "yes"], [3, 10, 20], ["ant", "bee", "cat", "dog", "eel"]], ids=str
)
def test_classification_fits_signed_columns(main_device, dtype, classes):
    case, classes = regression(t=len(classes)), np.array(classes)
    labels = classes[case.y.argmax(1)]
    signs = np.where(labels[:, None] == classes, 1.0, -1.0)
    expected = dataclasses.replace(case, y=signs[:, 1] if len(classes) == 2 else signs).expected
    model = classify(case, labels, dtype, device=main_device)
    X_test = case.X_test.astype(dtype)
    scores = model.decision_function(X_test)
    assert relative_error(scores, expected) <= PREDICTION[dtype]
    np.testing.assert_array_equal(model.classes_, classes)
    winners = classes[(scores > 0).astype(int) if len(classes) == 2 else scores.argmax(1)]
    np.testing.assert_array_equal(model.predict(X_test), winners)
    assert model.score(X_test, labels[: len(X_test)]) == pytest.approx(np.mean(winners == labels[: len(X_test)]))


@pytest.mark.parametrize("class_weight", [{"rare": 5.0}, "balanced"], ids=["given", "balanced"])
def test_class_weights_multiply_sample_weights(main_device, class_weight):
    case = regression()
    rare = case.y > 0.8
    if class_weight == "balanced":
        sample_weight, weight = None, np.where(rare, 1 / rare.sum(), 1 / (~rare).sum())
    else:
        sample_weight = uneven_weights(len(rare))
        weight = sample_weight * np.where(rare, 5.0, 1.0)
    labels = np.where(rare, "rare", "common")
    model = classify(case, labels, np.float64, sample_weight, class_weight=class_weight, device=main_device)
    expected = dataclasses.replace(case, y=np.where(rare, 1.0, -1.0), weight=weight).expected
    assert relative_error(model.decision_function(case.X_test.astype(float)), expected) <= PREDICTION[np.float64]

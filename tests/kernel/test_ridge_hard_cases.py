"""Fits in which a residual can look small while the model is wrong, or in which float32 cannot hold K."""

import numpy as np
import pytest
from sklearn import datasets

import headrace as hr
from headrace.kernel import Gaussian, KernelRidge, KernelRidgeClassifier, Laplacian, Linear, Polynomial
from oracle import Formula
from support import PRECONDITIONERS, kernel_of, must_converge, normal

each_preconditioner = pytest.mark.parametrize("preconditioner", PRECONDITIONERS)


def by_least_squares(formula, X, y, centers, penalty, jitter, weight=None):
    """Predictions on X, from the stacked system, whose condition is only the root of H's."""
    X, centers = X.astype(float), centers.astype(float)
    K, Kmm = formula(X, centers), formula(centers, centers)
    values, vectors = np.linalg.eigh(Kmm)
    root = np.sqrt(penalty * (np.maximum(values, 0) + jitter * np.trace(Kmm)))[:, None] * vectors.T
    share = np.sqrt(np.full(len(X), 1 / len(X)) if weight is None else weight / weight.sum())
    stacked = np.vstack([share[:, None] * K, root])
    return K @ np.linalg.lstsq(stacked, np.concatenate([share * y, np.zeros(len(centers))]), rcond=1e-18)[0]


def error_of(model, formula, X, y, weight=None):
    jitter = model.jitter if model.jitter is not None else 1e-6 if X.dtype == np.float32 else 1e-13
    expected = by_least_squares(formula, X, y, model.centers_, model.penalty, jitter, weight)
    return np.linalg.norm(model.predict(X) - expected) / np.linalg.norm(expected)


@must_converge
@each_preconditioner
@pytest.mark.parametrize(
    ("load", "formula"),
    [
        (datasets.load_breast_cancer, Formula("linear", gamma=1, beta=0)),
        (datasets.load_wine, Formula("linear", gamma=1, beta=0)),
        (datasets.load_iris, Formula("polynomial", gamma=1, beta=1, degree=3)),
    ],
    ids=["cancer", "wine", "iris"],
)
def test_dot_product_kernels_on_unscaled_features(main_device, dtype, preconditioner, load, formula):
    X, y = load(return_X_y=True)
    X = X.astype(dtype)
    model = KernelRidge(kernel_of(formula), preconditioner=preconditioner, random_state=0, device=main_device)
    assert error_of(model.fit(X, y), formula, X, y) < 3e-3


@must_converge
@pytest.mark.parametrize(("penalty", "jitter"), [(1e-10, None), (1e-11, None), (1e-6, 0)])
def test_a_penalty_below_the_rounding_of_the_normal_equations(main_device, dtype, penalty, jitter):
    X = normal(0, 4000, 4).astype(dtype)
    y = np.sin(X[:, 0]) * X[:, 1] + 0.3 * normal(1, 4000)
    options = {"centers": 300, "preconditioner": "sketch", "random_state": 0, "device": main_device}
    model = KernelRidge(Gaussian(2.5), penalty=penalty, jitter=jitter, **options).fit(X, y)
    assert error_of(model, Formula("gaussian", sigma=2.5), X, y) < 3e-3


@must_converge
@each_preconditioner
def test_one_heavy_row_that_is_no_center(main_device, dtype, preconditioner):
    X = normal(2, 3000, 4).astype(dtype)
    y = np.sin(X[:, 0]) * X[:, 1] + X[:, 2]
    weight = np.ones(len(X))
    weight[-1] = 1e5
    options = {"centers": np.arange(200), "max_iter": 300, "preconditioner": preconditioner, "device": main_device}
    model = KernelRidge(Gaussian(2.5), **options).fit(X, y, weight)
    expected = by_least_squares(
        Formula("gaussian", sigma=2.5), X, y, X[:200], 1e-6, 1e-6 if dtype is np.float32 else 1e-13, weight
    )
    assert np.sqrt(weight @ (model.predict(X) - expected) ** 2 / (weight @ expected**2)) < 2e-3


@must_converge
@pytest.mark.parametrize("factor", [0, 1e-12])
def test_a_warm_start_forgets_a_target_that_has_vanished(main_device, dtype, factor):
    X = normal(3, 1000, 3).astype(dtype)
    Y = np.sin(X[:, :2]).astype(float)
    options = {"centers": 100, "random_state": 0, "device": main_device}
    warm = KernelRidge(warm_start=True, **options).fit(X, Y).fit(X, Y * [1, factor]).predict(X)
    cold = KernelRidge(**options).fit(X, Y * [1, factor]).predict(X)
    assert (np.linalg.norm(warm - cold, axis=0) <= 2e-3 * np.linalg.norm(cold, axis=0)).all()


@pytest.mark.parametrize("d", [784, 3000, 20000])
@pytest.mark.parametrize("kind", [Gaussian, Laplacian])
@pytest.mark.parametrize("spread", [1.5, 3, 6])
def test_many_equal_columns_round_alike(device, d, kind, spread):
    line = np.linspace(-spread, spread, 61, dtype=np.float32)
    r = np.abs(line[:, None].astype(float) - line)
    X = np.repeat(line[:, None], d, axis=1)
    K = kind(np.sqrt(d))(X, X.copy(), device=device)
    assert np.abs(K - np.exp(-(r**2) / 2 if kind is Gaussian else -r)).max() < 2e-5


@pytest.mark.parametrize("scale", [1e-170, 1e170])
def test_the_automatic_sigma_follows_any_scale(scale):
    X, y = normal(4, 200, 3).astype(float), normal(5, 200)
    plain, scaled = (KernelRidge(penalty=1e-3, random_state=0).fit(X * factor, y) for factor in (1, scale))
    assert scaled.kernel_.sigma / scale == pytest.approx(plain.kernel_.sigma, rel=1e-12)
    np.testing.assert_allclose(scaled.predict(X * scale), plain.predict(X), atol=1e-6)


@pytest.mark.parametrize("kernel", [Linear(), Polynomial()])
def test_a_stored_model_keeps_its_precision(tmp_path, kernel):
    X, y = datasets.load_iris(return_X_y=True)
    X = X.astype(np.float32)
    model = KernelRidge(kernel, random_state=0).fit(X, y)
    model.save(tmp_path / "model.hr")
    assert np.array_equal(hr.load(tmp_path / "model.hr").predict(X), model.predict(X))


@pytest.mark.parametrize("labels", [np.array([b"\xe9t\xe9", b"hiver"]), np.array(["été", "hiver"], dtype="T")])
def test_bytes_and_variable_width_labels_are_stored(tmp_path, labels):
    KernelRidgeClassifier().fit([[0.0], [1.0]], labels).save(tmp_path / "model.hr")
    predicted = hr.load(tmp_path / "model.hr").predict([[0.0], [1.0]])
    assert (predicted.dtype, predicted.tolist()) == (labels.dtype, labels.tolist())


def test_a_nan_among_text_labels_is_no_class():
    with pytest.raises(ValueError, match=r"y\[2\]"):
        KernelRidgeClassifier().fit([[0.0], [1.0], [2.0]], ["a", "b", np.nan])


def test_centers_with_their_columns_in_another_order_are_refused():
    pandas = pytest.importorskip("pandas")
    X = pandas.DataFrame(normal(6, 30, 2), columns=["a", "b"])
    with pytest.raises(ValueError, match="column 0 of centers is 'b'"):
        KernelRidge(centers=X[["b", "a"]][:5]).fit(X, X["a"])


@pytest.mark.parametrize("d", [1, 3])
@pytest.mark.parametrize("sigma", [1e-170, 1e170])
def test_far_centers_under_a_sigma_whose_square_is_out_of_range(device, d, sigma):
    X = np.repeat([[0.0], [0.5], [1e6], [1e6 + 1], [-1e6]], d, axis=1)
    expected = np.exp(-np.linalg.norm(X[:, None] - X, axis=2))
    np.testing.assert_allclose(Laplacian(sigma)(X * sigma, X * sigma, device=device), expected, atol=1e-9)

"""The reference cases, each at the tolerance published with it."""

import csv
import functools

import numpy as np
import pytest

import headrace as hr
from oracle import DEFINITE_KERNELS, KERNELS, Formula, absolute_error, relative_error
from support import ABSOLUTE, PRECONDITIONERS, PREDICTION, RELATIVE, SOLVER_TOL, kernel_of, must_converge

pytestmark = must_converge

GRADES = {
    "cut": ["Fair", "Good", "Very Good", "Premium", "Ideal"],
    "color": list("JIHGFED"),
    "clarity": ["I1", "SI2", "SI1", "VS2", "VS1", "VVS2", "VVS1", "IF"],
}
DIAMOND_FEATURES = ["carat", "cut", "color", "clarity", "depth", "table", "x", "y", "z"]


@functools.cache
def read(data_dir, name):
    with np.load(data_dir / "kernel" / f"{name}.npz") as arrays:
        return {key: value.item() if value.ndim == 0 else value for key, value in arrays.items()}


def kernel_in(case, name):
    return kernel_of(Formula(name, case["sigma"], case["gamma"], case["beta"], case["degree"]))


@pytest.mark.parametrize("name", KERNELS)
def test_products(data_dir, device, dtype, name):
    case = read(data_dir, "kernels")
    X, Z, v, w, weight = (case[key].astype(dtype) for key in ("X", "Z", "v", "w", "weight"))
    k = kernel_in(case, name)
    assert relative_error(k(X, Z, device=device), case[f"K_{name}"]) <= RELATIVE[dtype]
    assert relative_error(k.diag(X[: len(Z)], Z, device=device), case[f"K_{name}"].diagonal()) <= RELATIVE[dtype]
    assert relative_error(k.mmv(X, Z, v, device=device), case[f"mmv_{name}"]) <= RELATIVE[dtype]
    assert relative_error(k.dmmv(X, Z, v, w, device=device), case[f"dmmv_{name}"]) <= RELATIVE[dtype]
    assert relative_error(k.dmmv(X, Z, v, w, weight=weight, device=device), case[f"wdmmv_{name}"]) <= RELATIVE[dtype]


@pytest.mark.parametrize("name", ["gaussian", "laplacian"])
@pytest.mark.parametrize("layout", ["offset", "clusters", "near", "outlier", "line"])
def test_points_that_are_hard_in_single_precision(data_dir, device, dtype, layout, name):
    case = read(data_dir, "hard_float32")
    X, expected = case[f"{layout}_X"].astype(dtype), case[f"{layout}_{name}"]
    Z, k = X[::4], kernel_of(Formula(name, case[f"{layout}_sigma"]))
    identity = np.eye(len(Z), dtype=dtype)
    assert absolute_error(k.matrix(X, Z, device=device), expected) <= ABSOLUTE[dtype]
    assert absolute_error(k.mmv(X, Z, identity, device=device), expected) <= ABSOLUTE[dtype]
    # Few columns take another route than many.
    assert absolute_error(k.mmv(X, Z, identity[:, :3], device=device), expected[:, :3]) <= ABSOLUTE[dtype]


def fit_and_predict(case, dtype, name="gaussian", *, rows=None, sample_weight=None, **options):
    settings = {"penalty": case["penalty"], "jitter": case["jitter"], "centers": np.arange(case["m"])}
    solver = {"tol": SOLVER_TOL[dtype], "max_iter": 300, "random_state": 0}
    model = hr.kernel.KernelRidge(kernel_in(case, name), **(settings | solver | options))
    model.fit(case["X"][:rows].astype(dtype), case["Y"][:rows].astype(dtype), sample_weight=sample_weight)
    return model.predict(case["X_test"].astype(dtype))


@pytest.mark.parametrize("preconditioner", PRECONDITIONERS)
class TestConvergedFits:
    @pytest.mark.parametrize("name", DEFINITE_KERNELS)
    def test_every_kernel(self, data_dir, device, dtype, name, preconditioner):
        case = read(data_dir, "fit")
        predicted = fit_and_predict(case, dtype, name, preconditioner=preconditioner, device=device)
        assert relative_error(predicted, case[f"pred_{name}"]) <= PREDICTION[dtype]

    def test_sample_weights(self, data_dir, device, dtype, preconditioner):
        case = read(data_dir, "fit")
        options = {"sample_weight": case["sample_weight"], "preconditioner": preconditioner, "device": device}
        assert relative_error(fit_and_predict(case, dtype, **options), case["pred_weighted"]) <= PREDICTION[dtype]

    def test_all_rows_as_centers_is_exact_kernel_ridge(self, data_dir, device, preconditioner):
        case = read(data_dir, "fit")
        options = {"rows": case["m"], "jitter": 1e-13, "preconditioner": preconditioner, "device": device}
        assert relative_error(fit_and_predict(case, np.float64, **options), case["pred_exact"]) <= 1e-7

    def test_digits(self, data_dir, device, dtype, preconditioner):
        case = read(data_dir, "real")
        X, labels = (case["digits_X"] / 16).astype(dtype), case["digits_y"]
        model = hr.kernel.KernelRidgeClassifier(
            hr.kernel.Gaussian(2.0),
            penalty=1e-6,
            jitter=1e-6,
            centers=np.arange(500),
            tol=SOLVER_TOL[dtype],
            max_iter=300,
            preconditioner=preconditioner,
            random_state=0,
            device=device,
        ).fit(X[:1400], labels[:1400])
        assert relative_error(model.decision_function(X[1400:]), case["digits_scores"]) <= PREDICTION[dtype]
        assert model.score(X[1400:], labels[1400:]) == pytest.approx(case["digits_accuracy"])


def test_five_steps_equal_falkons(data_dir, device, dtype):
    case = read(data_dir, "fit")
    predicted = fit_and_predict(case, dtype, preconditioner="centers", tol=0, max_iter=5, device=device)
    assert relative_error(predicted, case["pred_5_steps"]) <= {np.float32: 1e-2, np.float64: 1e-8}[dtype]


@pytest.fixture(scope="module")
def diamonds(data_dir):
    with (data_dir / "kernel" / "diamonds.csv").open(newline="") as file:
        rows = list(csv.DictReader(file))
    X = np.array(
        [[GRADES[f].index(row[f]) if f in GRADES else float(row[f]) for f in DIAMOND_FEATURES] for row in rows]
    )
    y = np.log([float(row["price"]) for row in rows])
    test = np.arange(len(X)) % 5 == 0
    X = ((X - X[~test].mean(0)) / X[~test].std(0)).astype(np.float32)
    y = (y - y[~test].mean()).astype(np.float32)
    return X[~test], y[~test], X[test], y[test]


def test_diamonds_with_default_solver_settings(data_dir, diamonds, device, dtype):
    """Twenty steps of Falkon end, with no warning, at an RMSE of 0.155 in float32 and 0.185 in float64."""
    case, bits = read(data_dir, "real"), np.finfo(dtype).bits
    X, y, X_test, y_test = (array.astype(dtype) for array in diamonds)
    centers = np.arange(len(X))[::43][:1000]
    model = hr.kernel.KernelRidge(hr.kernel.Gaussian(3.0), penalty=1e-7, centers=centers, random_state=0, device=device)
    predicted = model.fit(X, y).predict(X_test)
    assert model.converged_
    assert np.sqrt(np.mean((predicted - y_test) ** 2)) <= {32: 0.107, 64: 0.104}[bits]
    assert relative_error(predicted[::10], case[f"diamonds_pred{bits}"]) <= 2e-3


def test_diamonds_cut_short_is_not_silent(diamonds, main_device):
    X, y, _, _ = diamonds
    options = {"penalty": 1e-7, "centers": X[::43][:1000], "preconditioner": "centers", "max_iter": 20}
    with pytest.warns(hr.ConvergenceWarning):
        model = hr.kernel.KernelRidge(hr.kernel.Gaussian(3.0), device=main_device, **options).fit(X, y)
    assert not model.converged_

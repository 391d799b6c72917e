"""Bad input is an error that names the argument and the first bad place."""

import re

import numpy as np
import pytest

import headrace as hr
from headrace.kernel import Gaussian, KernelRidge, KernelRidgeClassifier, Linear, Matern, Polynomial, Sigmoid
from support import PRECONDITIONERS, PRODUCTS, least_budget, normal, random_products, smooth_targets

X, Z = normal(1, 130, 4), normal(2, 70, 4)
Y = smooth_targets(X)
GAUSSIAN = Gaussian(2.0)
non_finite = pytest.mark.parametrize("value", [np.nan, np.inf, -np.inf])


def spoiled(array, value, *places):
    array = array.copy()
    for place in places:
        array[place] = value
    return array


def naming(argument, place):
    return pytest.raises(ValueError, match=re.escape(f"{argument}{list(place)}"))


def about(word):
    return pytest.raises(ValueError, match=rf"\b{word}")


@non_finite
@pytest.mark.parametrize(
    ("product", "argument"),
    [(product, points) for product in PRODUCTS for points in "XZ"]
    + [("mmv", "v"), ("dmmv", "v"), ("dmmv", "w"), ("dmmv", "weight")],
)
@pytest.mark.parametrize("name", ["gaussian", "sigmoid"])
def test_products_name_the_first_value_that_is_not_finite(main_device, dtype, name, product, argument, value):
    """Both kernels map an infinite coordinate to a finite value, so looking at the result is not enough."""
    case = random_products(name, 130, 70, 4, 2)
    operands = case.operands(dtype)
    first, later = ((57,), (66,)) if argument == "weight" else ((57, 1), (66, 0))
    operands[argument] = spoiled(operands[argument], value, first, later)
    with naming(argument, first):
        case.apply(product, operands, device=main_device)


@pytest.mark.parametrize("order", ["C", "F"])
@pytest.mark.parametrize("place", [(0, 0), (20010, 2), (30010, 3)])
def test_the_place_counts_from_the_start_of_a_streamed_array(device, place, order):
    rows, v = np.asarray(spoiled(normal(1, 30011, 4), np.nan, place, (30010, 3)), order=order), normal(3, len(Z))
    least = least_budget(lambda memory: GAUSSIAN.dmmv(normal(1, 30011, 4), Z, v, device=device, memory=memory))
    with naming("X", place):
        GAUSSIAN.dmmv(rows, Z, v, device=device, memory=2 * least)


def test_a_message_names_the_call():
    with pytest.raises(ValueError, match="dmmv"):
        GAUSSIAN.dmmv(spoiled(X, np.nan, (0, 0)), Z, w=Y, device="cpu")
    with pytest.raises(ValueError, match="fit"):
        KernelRidge(device="cpu").fit(spoiled(X, np.nan, (0, 0)), Y)


@non_finite
@pytest.mark.parametrize("preconditioner", PRECONDITIONERS)
def test_estimators_name_the_first_value_that_is_not_finite(main_device, preconditioner, value):
    model = KernelRidge(centers=np.arange(10, 40), preconditioner=preconditioner, device=main_device)
    with naming("X", (57, 0)):
        model.fit(spoiled(X, value, (57, 0), (99, 3)), Y)
    with naming("X", (5, 1)):  # The later one is in a centre, which is read first.
        model.fit(spoiled(X, value, (5, 1), (12, 0)), Y)
    with naming("y", (57,)):
        model.fit(X, spoiled(Y, value, 57, 99))
    with naming("y", (57, 1)):
        model.fit(X, spoiled(smooth_targets(X, 2), value, (57, 1), (99, 0)))
    with naming("sample_weight", (57,)):
        model.fit(X, Y, sample_weight=spoiled(np.ones(len(X)), value, 57, 99))
    with naming("X", (57, 0)):
        model.fit(X, Y).predict(spoiled(X, value, (57, 0)))
    with naming("centers", (57, 2)):
        model.set_params(centers=spoiled(Z, value, (57, 2))).fit(X, Y)


@pytest.mark.parametrize(
    ("word", "call"),
    [
        ("X", lambda: GAUSSIAN(X[:, 0], Z)),
        ("X", lambda: GAUSSIAN(X[None], Z)),
        ("X", lambda: GAUSSIAN(X.astype(complex), Z)),
        ("Z", lambda: GAUSSIAN(X, Z[:, :3])),
        ("Z", lambda: GAUSSIAN.diag(X, Z)),
        ("v", lambda: GAUSSIAN.mmv(X, Z, Y)),
        ("v", lambda: GAUSSIAN.mmv(X, Z, np.ones((70, 1, 1)))),
        ("w", lambda: GAUSSIAN.dmmv(X, Z, w=np.ones(70))),
        ("w", lambda: GAUSSIAN.dmmv(X, Z, np.ones((70, 2)), np.ones((130, 3)))),
        ("weight", lambda: GAUSSIAN.dmmv(X, Z, np.ones(70), weight=np.ones(70))),
        ("out", lambda: GAUSSIAN(X, Z, out=np.empty((70, 130), np.float32))),
        ("out", lambda: GAUSSIAN(X, Z, out=np.empty((130, 70), np.int32))),
        ("out", lambda: GAUSSIAN(X, Z, out=np.broadcast_to(np.empty((130, 70), np.float32), (130, 70)))),
        ("y", lambda: KernelRidge().fit(X, Y[1:])),
        ("y", lambda: KernelRidge().fit(X, np.ones((130, 2, 2)))),
        ("y", lambda: KernelRidgeClassifier().fit(X, Y[1:] > 0)),
        ("X", lambda: KernelRidge().fit(X[:0], Y[:0])),
        ("X", lambda: KernelRidge().fit(X, Y).predict(X[:, :3])),
        ("sample_weight", lambda: KernelRidge().fit(X, Y, sample_weight=np.ones(70))),
        ("centers", lambda: KernelRidge(centers=Z[:, :3]).fit(X, Y)),
    ],
)
def test_arrays_that_do_not_fit(word, call):
    with hr.config(device="cpu"), about(rf"{word}\b"):
        call()


@pytest.mark.parametrize(
    ("word", "make"),
    [
        ("sigma", lambda: Gaussian(0.0)),
        ("sigma", lambda: Gaussian(-1.0)),
        ("sigma", lambda: Gaussian(np.nan)),
        ("sigma", lambda: Gaussian(np.inf)),
        ("sigma", lambda: Gaussian("wide")),
        (r"sigma\[2\]", lambda: Gaussian([1, 1, 0, -1])),
        ("sigma", lambda: Gaussian([1, 1, 1])),
        ("sigma", lambda: Gaussian(np.eye(3))),
        ("sigma", lambda: Gaussian(np.ones((4, 3)))),
        ("sigma", lambda: Gaussian(np.eye(4) + 0.3 * np.eye(4, k=1))),
        ("sigma", lambda: Gaussian(np.diag([1, 1, -1, 1]))),
        ("nu", lambda: Matern(1.0, nu=2.0)),
        ("gamma", lambda: Linear(gamma=np.nan)),
        ("beta", lambda: Sigmoid(beta=np.inf)),
        ("degree", lambda: Polynomial(degree=np.nan)),
    ],
)
def test_bad_kernel_settings(word, make):
    with about(word):
        make()(X, Z, device="cpu")
    with about(word):
        KernelRidge(make(), device="cpu").fit(X, Y)


def test_auto_sigma_is_for_estimators():
    with about("sigma"):
        Gaussian()(X, Z, device="cpu")


@pytest.mark.parametrize(
    ("option", "value"),
    [
        ("penalty", 0),
        ("penalty", -1e-3),
        ("penalty", np.nan),
        ("penalty", np.inf),
        ("jitter", -1e-6),
        ("tol", -1e-3),
        ("tol", np.nan),
        ("max_iter", -1),
        ("centers", 0),
        ("centers", -5),
        ("centers", np.array([], int)),
        ("centers", np.array([0.5, 1.5])),
        ("preconditioner", "jacobi"),
        ("store_kernel", "sometimes"),
        ("kernel", "cosine"),
    ],
    ids=str,
)
def test_bad_options_wait_for_fit(option, value):
    model = KernelRidge(**{option: value}, device="cpu")
    with about(option):
        model.fit(X, Y)


@pytest.mark.parametrize("index", [len(X), -len(X) - 1, 2**40])
def test_a_center_index_out_of_range(main_device, index):
    with naming("centers", (2,)):
        KernelRidge(centers=np.array([0, 1, index, index]), device=main_device).fit(X, Y)


def test_negative_or_all_zero_weights(main_device):
    model = KernelRidge(centers=20, device=main_device)
    with naming("sample_weight", (57,)):
        model.fit(X, Y, sample_weight=spoiled(np.ones(len(X)), -1e-3, 57, 99))
    with about("sample_weight"):
        model.fit(X, Y, sample_weight=np.zeros(len(X)))


def test_one_class():
    with about("class"):
        KernelRidgeClassifier(device="cpu").fit(X, np.full(len(X), "same"))


def test_an_unfitted_model_says_so(tmp_path):
    for call in (lambda: KernelRidge().predict(X), lambda: KernelRidge().save(tmp_path / "model")):
        with about("fit"):
            call()


def every_use(kernel, rows, device):
    """Calls that all evaluate the kernel between row 57 and centre 57."""
    centers = rows[:70].copy()
    v, w = np.ones(70, rows.dtype), np.ones(len(rows), rows.dtype)
    return [
        lambda: kernel(rows, centers, device=device),
        lambda: kernel.diag(rows[:70], centers, device=device),
        lambda: kernel.mmv(rows, centers, v, device=device),
        lambda: kernel.mmv(rows, centers, np.ones((70, 9), rows.dtype), device=device),
        lambda: kernel.dmmv(rows, centers, v, device=device),
        lambda: kernel.dmmv(rows, centers, w=w, device=device),
        lambda: KernelRidge(kernel, centers=centers, device=device).fit(rows, w),
    ]


def test_a_fractional_degree_meeting_a_negative_base(device, dtype):
    rows = spoiled(np.abs(X).astype(dtype) + 1, 0.01, 57)
    for call in every_use(Polynomial(gamma=1, beta=-0.01, degree=2.5), rows, device):
        with about("degree"):
            call()


def test_a_kernel_value_that_overflows(device, dtype):
    rows = spoiled(X.astype(dtype), np.finfo(dtype).max ** 0.2, 57)
    for call in every_use(Polynomial(degree=3), rows, device):
        with about("overflow"):
            call()


@pytest.mark.parametrize("preconditioner", PRECONDITIONERS)
def test_an_indefinite_kernel_is_a_numerical_error(main_device, dtype, preconditioner):
    model = KernelRidge(Sigmoid(gamma=2), penalty=10, centers=Z, preconditioner=preconditioner, device=main_device)
    with pytest.raises(np.linalg.LinAlgError):
        model.fit(X.astype(dtype), Y)


def test_the_failing_minor_is_counted_from_one(main_device, dtype):
    """tanh(1) tanh(9) < tanh(3)^2, and the other centres are orthogonal to those two."""
    centers = np.array([[0, 2, 0, 0], [1, 0, 0, 0], [3, 0, 0, 0], [0, 0, 2, 0], [0, 0, 0, 2]], dtype)
    model = KernelRidge(Sigmoid(), centers=centers, preconditioner="centers", device=main_device)
    with pytest.raises(np.linalg.LinAlgError, match=r"minor\D*3\b|\b3\D*minor"):
        model.fit(X.astype(dtype), Y)

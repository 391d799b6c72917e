"""Host data in every layout and container gives the same answers, and is left as it was."""

import numpy as np
import pytest

import headrace as hr
from layouts import LAYOUTS, pinned
from oracle import relative_error
from support import PRECONDITIONERS, PREDICTION, PRODUCTS, RELATIVE, assert_none, normal, random_products, regression

every_layout = pytest.mark.parametrize("layout", LAYOUTS.values(), ids=LAYOUTS)


def product_faults(case, operands, dtype, device):
    found = {p: case.fault(p, case.apply(p, operands, device=device), dtype) for p in PRODUCTS}
    return [f"{product} {fault}" for product, fault in found.items() if fault]


@every_layout
@pytest.mark.parametrize("name", ["gaussian", "polynomial"])
def test_products(main_device, dtype, name, layout):
    case = random_products(name, 263, 137, 9, 3)
    operands = {key: layout(array) for key, array in case.operands(dtype).items()}
    assert_none(product_faults(case, operands, dtype, main_device))
    for key, array in operands.items():
        np.testing.assert_array_equal(array, getattr(case, key))


@every_layout
@pytest.mark.parametrize("preconditioner", PRECONDITIONERS)
def test_fits(main_device, dtype, preconditioner, layout):
    case = regression(t=2, weighted=True)
    originals = (case.X, case.y, case.weight, case.X_test)
    X, y, weight, X_test = arrays = [layout(array.astype(dtype)) for array in originals]
    model = case.model(dtype, preconditioner=preconditioner, device=main_device).fit(X, y, sample_weight=weight)
    assert relative_error(model.predict(X_test), case.expected) <= PREDICTION[dtype]
    for array, original in zip(arrays, originals, strict=True):
        np.testing.assert_array_equal(array, original)


def test_an_intercept_and_class_weights_are_not_applied_in_place(main_device, dtype):
    case = regression(weighted=True)
    y, weight = case.y.astype(dtype), case.weight.astype(dtype)
    case.model(dtype, fit_intercept=True, device=main_device).fit(case.X.astype(dtype), y, sample_weight=weight)
    classifier = hr.kernel.KernelRidgeClassifier(centers=20, class_weight={True: 3.0}, device=main_device)
    classifier.fit(case.X.astype(dtype), y > 0, sample_weight=weight)
    np.testing.assert_array_equal(y, case.y)
    np.testing.assert_array_equal(weight, case.weight)


def test_strides_of_zero(main_device):
    case = random_products("gaussian", 263, 137, 9, 3)
    X, v = np.broadcast_to(case.X[0], (500, 9)), np.broadcast_to(np.float32(2), (137, 2))
    expected = case.formula(X, case.Z) @ v
    assert relative_error(case.kernel.mmv(X, case.Z, v, device=main_device), expected) <= RELATIVE[np.float32]


def test_offsets_beyond_32_bits(main_device, tmp_path):
    """The file has holes, so only the rows that are written take any room."""
    case = random_products("gaussian", 53, 19, 4, 2)
    file = np.memmap(tmp_path / "sparse", np.float32, "w+", shape=(53, 2**27))
    file[:, :4] = case.X
    assert_none(product_faults(case, case.operands(np.float32) | {"X": file[:, :4]}, np.float32, main_device))


def test_memory_maps(main_device, dtype, tmp_path):
    def mapped(name, array):
        np.save(tmp_path / name, array.astype(dtype))
        return np.load(tmp_path / f"{name}.npy", mmap_mode="r")

    case = random_products("gaussian", 4099, 257, 90, 17)
    operands = {key: mapped(key, array) for key, array in case.operands(dtype).items()}
    assert_none(product_faults(case, operands, dtype, main_device))

    out = np.lib.format.open_memmap(tmp_path / "K.npy", "w+", dtype, (4099, 257))
    assert case.kernel(operands["X"], operands["Z"], out=out, device=main_device) is out
    out.flush()
    assert case.fault("matrix", np.load(tmp_path / "K.npy"), dtype) is None

    problem = regression()
    model = problem.model(dtype, device=main_device).fit(mapped("rows", problem.X), mapped("targets", problem.y))
    assert problem.error(model, dtype) <= PREDICTION[dtype]


@pytest.mark.parametrize("container", ["list", "int64", "uint8", "bool", "DataFrame"])
def test_other_containers_and_types_become_float64(main_device, container):
    whole = np.abs(3 * normal(1, 90, 3)).astype(np.int64) % (2 if container == "bool" else 100)
    if container == "DataFrame":
        pandas = pytest.importorskip("pandas")
        X = pandas.DataFrame(whole, columns=list("abc")).astype({"a": float})
        y = X["b"]
    else:
        X, y = (a.tolist() if container == "list" else a.astype(container) for a in (whole, whole[:, 1]))
    plain_X, plain_y = whole.astype(float), whole[:, 1].astype(float)
    kernel = hr.kernel.Gaussian(2.0)
    result, expected = (kernel.mmv(a, a, b, device=main_device) for a, b in [(X, y), (plain_X, plain_y)])
    np.testing.assert_array_equal(result, expected, strict=True)
    model = hr.kernel.KernelRidge(kernel, centers=20, jitter=1e-6, random_state=0, device=main_device)
    result, expected = (model.fit(a, b).predict(a) for a, b in [(X, y), (plain_X, plain_y)])
    np.testing.assert_array_equal(result, expected, strict=True)


@pytest.mark.parametrize("shape", [(0, 3), (7,), (301, 5)], ids=str)
def test_pinned_empty_is_an_ordinary_array_to_its_user(dtype, shape):
    array = hr.pinned_empty(shape, dtype)
    assert (type(array), array.shape, array.dtype) == (np.ndarray, shape, dtype)
    assert array.flags.c_contiguous
    array[...] = 3
    view = array[1:]
    del array
    hr.empty_cache()
    hr.pinned_empty(shape, dtype)[...] = 5
    assert (view == 3).all()


def test_a_pinned_out_is_complete_when_the_call_returns(main_device):
    case = random_products("gaussian", 3001, 2053, 28, 1)
    out = hr.pinned_empty((3001, 2053), np.float32)
    out[...] = np.nan
    assert not np.isnan(case.kernel(pinned(case.X), case.Z, out=out, device=main_device)[-1, -1])
    assert case.fault("matrix", out, np.float32) is None

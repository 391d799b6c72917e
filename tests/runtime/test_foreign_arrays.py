"""torch, CuPy and JAX arrays come in as they are, and results go back in the same type and place."""

import numpy as np
import pytest

import headrace as hr
from oracle import KERNELS, relative_error
from support import (
    PRECONDITIONERS,
    PREDICTION,
    PRODUCTS,
    assert_none,
    least_budget,
    normal,
    random_products,
    regression,
)

SLOW_CYCLES = 200_000_000  # About a tenth of a second: far longer than a call takes to reach its first launch.


class Torch:
    def __init__(self, on_gpu):
        self.module, self.place = pytest.importorskip("torch"), "cuda" if on_gpu else "cpu"
        if on_gpu and not self.module.cuda.is_available():
            pytest.skip("this torch has no GPU support")

    def put(self, array):
        return self.module.tensor(array, device=self.place)

    def get(self, array):
        assert isinstance(array, self.module.Tensor)
        assert array.device.type == self.place
        return array.cpu().numpy()

    def side_stream(self):
        return self.module.cuda.stream(self.module.cuda.Stream())

    def copy_late(self, target, source):
        self.module.cuda._sleep(SLOW_CYCLES)
        target.copy_(source)

    def wait(self):
        self.module.cuda.synchronize()


class CuPy:
    def __init__(self, on_gpu):
        self.module = pytest.importorskip("cupy")

    def put(self, array):
        return self.module.asarray(array)

    def get(self, array):
        assert isinstance(array, self.module.ndarray)
        return array.get(order="A")

    def side_stream(self):
        return self.module.cuda.Stream(non_blocking=True)

    def copy_late(self, target, source):
        body = f"for (const long long start = clock64(); clock64() - start < {SLOW_CYCLES};) {{}}"
        self.module.RawKernel(f'extern "C" __global__ void spin() {{ {body} }}', "spin")((1,), (1,), ())
        target.data.copy_from_device_async(source.data, source.nbytes, self.module.cuda.get_current_stream())

    def wait(self):
        self.module.cuda.Device().synchronize()


class Jax:
    def __init__(self, on_gpu):
        self.module = pytest.importorskip("jax")
        try:
            self.place = self.module.devices("gpu" if on_gpu else "cpu")[0]
        except RuntimeError:
            pytest.skip("this JAX has no GPU support")

    def put(self, array):
        return self.module.device_put(array, self.place)

    def get(self, array):
        assert isinstance(array, self.module.Array)
        assert array.devices() == {self.place}
        return np.asarray(array)


every_host_library = pytest.mark.parametrize("library", [Torch, Jax])
every_gpu_library = pytest.mark.parametrize("library", [Torch, CuPy, Jax])
every_mutable_library = pytest.mark.parametrize("library", [Torch, CuPy])


def put_all(library, operands):
    return {key: library.put(array) for key, array in operands.items()}


def product_faults(library, case, operands, dtype=np.float32, **options):
    found = {p: case.fault(p, library.get(case.apply(p, operands, **options)), dtype) for p in PRODUCTS}
    return [f"{case.X.shape} {case.v.shape}: {product} {fault}" for product, fault in found.items() if fault]


def check_products(library, **options):
    case = random_products("gaussian", 263, 137, 9, 3)
    operands = put_all(library, case.operands(np.float32))
    assert_none(product_faults(library, case, operands, **options))
    for key, array in operands.items():
        np.testing.assert_array_equal(library.get(array), getattr(case, key))


def check_estimators(library, **options):
    case = regression(t=2, weighted=True)
    X, y, weight, X_test = (library.put(array) for array in (case.X, case.y, case.weight, case.X_test))
    model = case.model(np.float32, **options).fit(X, y, sample_weight=weight)
    assert (type(model.coef_), type(model.centers_)) == (np.ndarray, np.ndarray)
    assert relative_error(library.get(model.predict(X_test)), case.expected) <= PREDICTION[np.float32]
    assert case.error(model, np.float32) <= PREDICTION[np.float32]
    assert model.score(X, y) == pytest.approx(model.score(case.X, case.y), rel=1e-3)

    labels = np.digitize(case.y[:, 0], [0, 0.7]).astype(np.int32)
    classifier = hr.kernel.KernelRidgeClassifier(**model.get_params(deep=False))
    expected = classifier.fit(case.X, labels).decision_function(case.X_test)
    scores = library.get(classifier.fit(X, library.put(labels)).decision_function(X_test))
    assert relative_error(scores, expected) <= PREDICTION[np.float32]
    np.testing.assert_array_equal(library.get(classifier.predict(X_test)), scores.argmax(1))


@every_host_library
def test_host_arrays(main_device, library):
    check_products(library(on_gpu=False), device=main_device)
    check_estimators(library(on_gpu=False), device=main_device)


@every_gpu_library
@pytest.mark.parametrize("choice", ["auto", "cuda", "cuda:0"])
def test_device_arrays(main_gpu, library, choice):
    check_products(library(on_gpu=True), device=choice)
    check_estimators(library(on_gpu=True), device=choice)


@pytest.mark.parametrize("name", KERNELS)
def test_resident_products_at_awkward_sizes(gpu, dtype, name):
    library, faults = Torch(on_gpu=True), []
    for shape in [(1, 1, 5, 1), (259, 131, 31, 1), (263, 137, 9, 145), (71, 193, 127, 5), (3001, 2053, 28, 1)]:
        case = random_products(name, *shape)
        faults += product_faults(library, case, put_all(library, case.operands(dtype)), dtype, device=gpu)
    assert_none(faults)


@pytest.mark.parametrize("preconditioner", PRECONDITIONERS)
@pytest.mark.parametrize("tight", [False, True], ids=["roomy", "least-budget"])
def test_resident_fits(gpu, dtype, preconditioner, tight):
    library, case = Torch(on_gpu=True), regression(n=2053, m=129, t=2, weighted=True)
    X, y, weight = (library.put(array.astype(dtype)) for array in (case.X, case.y, case.weight))

    def fit(memory):
        return case.model(dtype, preconditioner=preconditioner, device=gpu, memory=memory).fit(X, y, weight)

    assert case.error(fit(least_budget(fit) if tight else None), dtype) <= PREDICTION[dtype]


def test_resident_products_under_the_least_budget(gpu, dtype):
    library, case = Torch(on_gpu=True), random_products("gaussian", 3001, 2053, 28, 1)
    operands = put_all(library, case.operands(dtype))
    least = least_budget(lambda memory: case.apply("dmmv", operands, device=gpu, memory=memory))
    with hr.memory_usage() as usage:
        result = case.apply("dmmv", operands, device=gpu, memory=least)
    assert usage.peak <= least
    assert case.fault("dmmv", library.get(result), dtype) is None


@every_mutable_library
@pytest.mark.parametrize("layout", ["transposed", "gapped"])
def test_strided_device_arrays(main_gpu, dtype, library, layout):
    library, case = library(on_gpu=True), random_products("gaussian", 263, 137, 9, 3)

    def strided(array):
        if layout == "transposed" and array.ndim == 2:
            return library.put(array.T.copy()).T
        inside = (slice(1, None, 2),) * array.ndim
        frame = np.full([2 * size for size in array.shape], np.nan, dtype)
        frame[inside] = array
        return library.put(frame)[inside]

    assert_none(product_faults(library, case, {k: strided(a) for k, a in case.operands(dtype).items()}, dtype))


def test_negative_strides_on_the_device(main_gpu):
    library, case = CuPy(on_gpu=True), random_products("gaussian", 263, 137, 9, 3)
    operands = {key: library.put(array[::-1].copy())[::-1] for key, array in case.operands(np.float32).items()}
    assert_none(product_faults(library, case, operands))


@every_mutable_library
@pytest.mark.parametrize("order", ["C", "F"])
@pytest.mark.parametrize("resident", ["inputs", "out", "both"])
def test_out_on_either_side(main_gpu, library, order, resident):
    library, case = library(on_gpu=True), random_products("gaussian", 263, 137, 9, 3)
    X, Z = (case.X, case.Z) if resident == "out" else (library.put(case.X), library.put(case.Z))
    out = np.zeros((263, 137) if order == "C" else (137, 263), np.float32)
    out = out if resident == "inputs" else library.put(out)
    out = out if order == "C" else out.T
    assert case.kernel(X, Z, out=out, device=main_gpu) is out
    assert case.fault("matrix", out if resident == "inputs" else library.get(out), np.float32) is None


@every_gpu_library
@pytest.mark.parametrize("resident", [("X",), ("Z", "v"), ("X", "w"), ("Z", "w", "weight")], ids="+".join)
def test_mixed_host_and_device_operands_follow_x(main_gpu, library, resident):
    library, case = library(on_gpu=True), random_products("gaussian", 263, 137, 9, 3)
    operands = case.operands(np.float32) | {key: library.put(getattr(case, key)) for key in resident}
    for product in PRODUCTS:
        result = case.apply(product, operands)
        result = library.get(result) if "X" in resident else result
        assert isinstance(result, np.ndarray)
        assert case.fault(product, result, np.float32) is None


@every_mutable_library
@pytest.mark.parametrize("resident", ["X", "y"])
def test_mixed_host_and_device_training_data(main_gpu, library, resident):
    library, case = library(on_gpu=True), regression(t=2, weighted=True)
    X, y = (library.put(case.X), case.y) if resident == "X" else (case.X, library.put(case.y))
    model = case.model(np.float32, centers=library.put(case.X[: case.m])).fit(X, y, sample_weight=case.weight)
    assert case.error(model, np.float32) <= PREDICTION[np.float32]


@every_mutable_library
@pytest.mark.parametrize("late", ["X", "Z", "v", "training rows"])
def test_a_side_stream_behind_a_slow_kernel(main_gpu, library, late):
    """The operand holds zeros until the slow kernel ends, and the result is read on the same stream."""
    library, case, problem = library(on_gpu=True), random_products("gaussian", 263, 137, 9, 3), regression()
    operands = put_all(library, case.operands(np.float32) | {"training rows": problem.X})
    y, X_test = library.put(problem.y), library.put(problem.X_test)

    def is_right():
        if late != "training rows":
            return case.fault("dmmv", library.get(case.apply("dmmv", operands)), np.float32) is None
        predicted = problem.model(np.float32).fit(operands[late], y).predict(X_test)
        return relative_error(library.get(predicted), problem.expected) <= PREDICTION[np.float32]

    with library.side_stream():
        library.wait()
        # A first call loads code and grows pools, which synchronises the device and would hide a race.
        assert is_right()
        source, operands[late] = operands[late], library.put(np.zeros(operands[late].shape, np.float32))
        library.wait()
        library.copy_late(operands[late], source)
        assert is_right()


def test_arrays_pinned_by_torch(main_gpu):
    library, case = Torch(on_gpu=False), random_products("gaussian", 3001, 2053, 28, 1)
    if not library.module.cuda.is_available():
        pytest.skip("this torch has no GPU support")
    operands = {key: array.pin_memory() for key, array in put_all(library, case.operands(np.float32)).items()}
    assert_none(product_faults(library, case, operands, device=main_gpu))


def test_pinned_empty_is_page_locked(main_gpu):
    torch = Torch(on_gpu=True).module
    torch.cuda.init()
    assert torch.from_numpy(hr.pinned_empty((100, 3), np.float32)).is_pinned()


@every_gpu_library
@pytest.mark.parametrize("argument", ["X", "Z", "v", "w"])
def test_a_bad_value_on_the_device_is_named(main_gpu, library, argument):
    library, case = library(on_gpu=True), random_products("gaussian", 263, 137, 9, 3)
    operands = case.operands(np.float32)
    operands[argument][[57, 130], [1, 0]] = np.nan
    with pytest.raises(ValueError, match=rf"{argument}\[57, 1\]"):
        case.apply("dmmv", put_all(library, operands))


@pytest.mark.filterwarnings("ignore:Sparse")
@pytest.mark.parametrize("form", ["to_sparse_csr", "to_sparse_coo"])
def test_sparse_tensors_on_the_host(form):
    torch = pytest.importorskip("torch")
    rows = np.maximum(normal(1, 200, 9), 0)
    sparse, kernel = getattr(torch.from_numpy(rows), form)(), hr.kernel.Gaussian(2.0)
    product = kernel.mmv(sparse, sparse, rows[:, 0], device="cpu")
    assert isinstance(product, torch.Tensor)
    np.testing.assert_allclose(product, kernel.mmv(rows, rows, rows[:, 0], device="cpu"), rtol=1e-5)

    def block(left, right):
        assert left.layout == right.layout == torch.sparse_csr
        return kernel(left, right, device="cpu")

    options = {"centers": 30, "penalty": 1e-3, "random_state": 0, "tol": 1e-5, "device": "cpu"}
    own = hr.kernel.KernelLogistic(block, **options).fit(sparse, rows[:, 0] > 0)
    usual = hr.kernel.KernelLogistic(kernel, **options).fit(rows, rows[:, 0] > 0)
    np.testing.assert_allclose(own.predict_proba(sparse), usual.predict_proba(rows), atol=1e-3)
    assert isinstance(own.predict(sparse), torch.Tensor)

"""Arrays of any layout, type and library, and models that move between processors."""

import pickle

import numpy as np
import pytest
from dense_stencils import scattered, worst
from surrogates import (
    HELD,
    DivergenceFree,
    KernelOperator,
    Runs,
    assert_close,
    assert_same,
    changed,
    flows,
    runs,
    taylor_green,
    unlike_queries,
)

import headrace as hr
from runtime.test_foreign_arrays import CuPy, Jax, Torch

pytestmark = unlike_queries

LAYOUTS = {
    "fortran": np.asfortranarray,
    "gapped": lambda a: np.repeat(a, 3, axis=-1)[..., ::3],
    "gapped-rows": lambda a: np.repeat(a, 2, axis=0)[::2],
    "reversed": lambda a: np.flip(np.flip(a).copy()),
    "padded": lambda a: np.pad(a, 1, constant_values=np.nan)[(slice(1, -1),) * a.ndim],
    "big-endian": lambda a: a.astype(a.dtype.newbyteorder()),
    "lists": np.ndarray.tolist,
}


def results(put, get, **options):
    """Of every call that takes arrays."""
    nodes, case = flows(2, [0, 1])
    arrays = case.X, case.Y, case.Xq, case.Yq, nodes, scattered(33, 2)
    X, Y, Xq, Yq, nodes, points = given = [put(array.copy()) for array in arrays]
    model = KernelOperator(**HELD, shape="fixed", **options).fit(X, Y, validation=(Xq, Yq), nodes=nodes, times=[0, 1])
    field = DivergenceFree(nodes, times=[0, 1], **options).at(points)
    found, info = model.predict(Xq, return_info=True)
    made = found, info.gate, info.neighbors, model.weights(Xq), model.predict(Xq, points=points, time=0.3)
    figures = model.error(Xq, Yq), model.objective(Y)[1], model.validation_objective(Y, Xq, Yq)[1]
    made = [get(array) for array in (*made, field(Yq), field.jacobian(Yq))]
    np.testing.assert_equal([get(array) for array in given], list(arrays))
    return [*made, *figures, field.indices]


def check_same_results(put, get, on, **options):
    for found, expected in zip(results(put, get, **options), results(np.array, np.array, device=on), strict=True):
        assert_close(found, expected, 1e-9)


@pytest.mark.parametrize("layout", LAYOUTS.values(), ids=LAYOUTS)
def test_layouts(main_device, layout):
    check_same_results(layout, np.asarray, main_device, device=main_device)


@pytest.mark.parametrize("kind", [np.float32, np.int64, np.uint8])
def test_other_types_are_promoted(device, kind):
    rng = np.random.default_rng(0)
    X, Y = rng.uniform(0, 255, (90, 2, 3)).astype(kind), rng.uniform(0, 255, (90, 5)).astype(kind)
    case = Runs(X[:70], Y[:70], X[70:], Y[70:])
    found = case.fit(device).predict(case.Xq)
    assert found.dtype == np.float64
    assert_close(found, case.dense().predict(case.Xq, case.Y), 1e-9)


def test_one_query_many_times(device):
    case = runs()
    found = case.fit(device).predict(np.broadcast_to(case.Xq[0], (130, 7)))
    assert_close(found, np.tile(case.dense().predict(case.Xq[:1], case.Y), (130, 1)), 1e-9)


def test_data_frames_keep_their_columns(tmp_path):
    pandas, case = pytest.importorskip("pandas"), runs()
    X, Xq = (pandas.DataFrame(array, columns=list("abcdefg")) for array in (case.X, case.Xq))
    Runs(X, case.Y, None, None).fit("cpu").save(tmp_path / "model")
    model = hr.load(tmp_path / "model")
    assert_close(model.predict(Xq), case.dense().predict(case.Xq, case.Y), 1e-9)
    with pytest.raises(ValueError, match="X"):
        model.predict(Xq[list("bacdefg")])


def check_jax(on_gpu, device):
    """JAX has float64 only on request."""
    library = Jax(on_gpu)
    before = library.module.config.jax_enable_x64
    library.module.config.update("jax_enable_x64", True)
    try:
        check_same_results(library.put, library.get, device)
    finally:
        library.module.config.update("jax_enable_x64", before)


def test_torch_on_the_host():
    library = Torch(on_gpu=False)
    check_same_results(library.put, library.get, "cpu", device="cpu")


def test_jax_on_the_host():
    check_jax(False, "cpu")


def test_jax_arrays_on_the_device(main_gpu):
    check_jax(True, main_gpu)


def check_a_side_stream(library, device):
    """The input arrives behind a slow kernel."""
    (nodes, case), points = flows(), scattered(33, 2)
    model, field = case.fit(device), DivergenceFree(nodes, device=device).at(points)
    queries, values = library.put(case.Xq), library.put(case.Yq)
    for array, call in (
        (case.Xq, model.predict),
        (case.Xq, model.weights),
        (case.Yq, field),
        (case.Y, lambda Y: Runs(library.put(case.X), Y, None, None).fit(device).predict(queries)),
        (case.X, lambda X: Runs(X, case.Y, None, None).fit(device).predict(queries)),
        (points, lambda at: DivergenceFree(nodes, device=device).at(at)(values)),
    ):
        source, late = library.put(array), library.put(np.zeros_like(array))
        expected = library.get(call(source))
        library.wait()
        with library.side_stream():
            library.copy_late(late, source)
            found = call(late) + 0
        library.wait()
        assert_same(library.get(found), expected)


@pytest.mark.parametrize("library", [Torch, CuPy])
def test_device_arrays(main_gpu, library):
    """One test for each library, so that only one process spends seconds on importing it."""
    library = library(on_gpu=True)
    put, get, case = library.put, library.get, runs()
    check_same_results(put, get, main_gpu)
    check_same_results(put, get, "cpu", device="cpu")
    check_same_results(lambda a: put(np.repeat(a, 3, axis=-1))[..., 1::3], get, main_gpu)
    check_same_results(lambda a: put(np.repeat(a, 2, axis=0))[1::2], get, main_gpu)
    check_same_results(lambda a: put(a.swapaxes(0, -1).copy()).swapaxes(0, -1), get, main_gpu)
    model = Runs(put(case.X), put(case.Y), None, None).fit(None)
    expected, narrow = case.dense().predict(case.Xq, case.Y), case.Xq.astype(np.float32)
    assert isinstance(model.predict(case.Xq), np.ndarray)
    assert_close(model.predict(case.Xq), expected, 1e-9)
    assert_close(get(model.predict(put(narrow))), case.dense().predict(narrow, case.Y), 1e-9)
    assert_close(get(case.fit("cpu").set_params(device=None).predict(put(case.Xq))), expected, 1e-9)
    assert get(model.predict(put(case.Xq)[:0])).shape == (0, 7)
    with pytest.raises(ValueError, match=r"X\[11, 1\]"):
        model.predict(put(changed(case.Xq, (11, 1), np.nan)))
    (row,) = hr.operators.cost_report(model, put(case.Xq), put(case.Yq), repetitions=1)
    assert_close(row["test_error"], model.error(*case.validation), 1e-7)
    check_a_side_stream(library, main_gpu)


@pytest.mark.parametrize("count", [1, 128, 129, 1024, 1025])
@pytest.mark.parametrize("output_tol", [0, 1e-9])
def test_a_prediction_that_is_left_running_outlives_its_model_and_its_queries(main_gpu, count, output_tol):
    torch, random = pytest.importorskip("torch"), np.random.default_rng(0)
    X, queries = random.random((3000, 2)), random.random((count, 2))
    Y = np.sin(X @ random.normal(size=(2, 3000)))
    model = KernelOperator(density=0.3, nugget=1e-6, shape="fixed", output_tol=output_tol, device=main_gpu).fit(X, Y)
    expected, told = model.predict(queries, return_info=True)
    with torch.cuda.stream(stream := torch.cuda.Stream()):
        given = torch.from_numpy(queries).to(main_gpu)
        found, info = model.predict(given, return_info=True)
        given.fill_(np.nan)
        del model
        found = found + 0
    stream.synchronize()
    assert_close(found.cpu().numpy(), expected, 1e-9)
    assert_same(info.neighbors.cpu().numpy(), told.neighbors)


MOVED = {
    "plain": {},
    "lagrange": {"evaluation": "lagrange", "ordering": "dissection"},
    "compressed": {"output_tol": 1e-2},
    "matern": {"kernel": "matern", "density": None, "radius": 1},
    "amplitudes": {"amplitude_scaling": True, "mean": "none"},
}


@pytest.mark.parametrize("options", MOVED.values(), ids=MOVED)
def test_a_model_predicts_the_same_on_the_other_processor(gpu, tmp_path, options):
    case = taylor_green() if "amplitude_scaling" in options else runs(200, 5, 33)
    for home, away in (gpu, "cpu"), ("cpu", gpu):
        model = case.fit(home, **options)
        expected, weights = model.predict(case.Xq), model.weights(case.Xq)
        model.save(tmp_path / "model")
        for other in hr.load(tmp_path / "model"), pickle.loads(pickle.dumps(model)), model:
            other.set_params(device=away)
            assert_close(other.predict(case.Xq), expected, 1e-9)
            assert_close(other.weights(case.Xq), weights, 1e-9)
        assert_same(model.set_params(device=home).predict(case.Xq), expected)


@pytest.mark.parametrize("d", [2, 3])
def test_a_field_gives_the_same_on_the_other_processor(gpu, d):
    (nodes, case), points = flows(d), scattered(33, d)
    for home, away in (gpu, "cpu"), ("cpu", gpu):
        with hr.config(device=home):
            field = DivergenceFree(nodes).at(points)
            expected = field(case.Yq)
        with hr.config(device=away):
            assert worst(field(case.Yq), expected) <= 1e-9
            jacobian = field.jacobian(case.Yq)
        assert worst(jacobian, DivergenceFree(nodes, device=home).at(points).jacobian(case.Yq)) <= 1e-7

"""Model files keep everything, are plain safetensors, and are refused when damaged in any way."""

import json
import pickle
import struct

import numpy as np
import pytest

import headrace as hr
from oracle import KERNELS, Formula, relative_error, typical
from support import RELATIVE, kernel_of, normal, run_python, smooth_targets

X = normal(1, 200, 3)
Y = smooth_targets(X)
FORMULAS = {name: typical(name, 3) for name in KERNELS} | {
    "sigmoid": Formula("sigmoid", gamma=1e-3, beta=0.01),  # Nearly linear, so that the jitter keeps it definite.
    "per-feature": Formula("laplacian", np.array([1 / 3, 2, 3])),
    "matrix": Formula("matern52", np.eye(3) + 1 / 3),
}


def fitted(estimator=hr.kernel.KernelRidge, y=Y, dtype=np.float32, **options):
    settings = {"centers": 5, "random_state": 0, "device": "cpu"}
    return estimator(**(settings | options)).fit(X.astype(dtype), y)


def reloaded(model, folder, **options):
    model.save(folder / "model.safetensors", **options)
    return hr.load(folder / "model.safetensors")


def on_cpu(model):
    return model.set_params(device="cpu")


@pytest.fixture
def saved(tmp_path):
    path = tmp_path / "model.safetensors"
    fitted().save(path, metadata={"unit": "m"})
    return path


@pytest.mark.parametrize("formula", FORMULAS)
@pytest.mark.parametrize("t", [None, 1, 3])
def test_a_regression_comes_back_bit_for_bit(tmp_path, dtype, formula, t):
    options = {"kernel": kernel_of(FORMULAS[formula]), "penalty": 1 / 3000, "jitter": 1e-3, "fit_intercept": True}
    model = fitted(y=smooth_targets(X, t), dtype=dtype, **options)
    twin = on_cpu(reloaded(model, tmp_path))
    assert (type(twin), type(twin.kernel_)) == (type(model), type(model.kernel_))
    for name in ("coef_", "centers_", "intercept_"):
        np.testing.assert_array_equal(getattr(twin, name), getattr(model, name), strict=True)
    for name in ("n_iter_", "residual_", "converged_", "preconditioner_", "shift_", "n_features_in_", "penalty"):
        assert getattr(twin, name) == getattr(model, name), name
    np.testing.assert_array_equal(twin.predict(X.astype(dtype)), model.predict(X.astype(dtype)), strict=True)


@pytest.mark.parametrize(
    "classes", [[False, True], [-5, 2**60 + 1, 7], [1.0, 2.0, 4.0], ["naïve", 'a "b"\n', "", "12"]], ids=range(4)
)
def test_a_classifier_keeps_its_labels(tmp_path, classes):
    model = fitted(hr.kernel.KernelRidgeClassifier, np.array(classes)[smooth_targets(X, len(classes)).argmax(1)])
    twin = on_cpu(reloaded(model, tmp_path))
    assert type(twin) is hr.kernel.KernelRidgeClassifier
    assert (twin.classes_.tolist(), twin.classes_.dtype.kind) == (sorted(classes), model.classes_.dtype.kind)
    np.testing.assert_array_equal(twin.decision_function(X), model.decision_function(X), strict=True)
    np.testing.assert_array_equal(twin.predict(X), model.predict(X))


def test_metadata_travels_whatever_its_keys(tmp_path):
    metadata = {"encoding": json.dumps({"cut": ["Très bon"]}), "kind": "mine", "checksum": "0", "empty": ""}
    assert reloaded(fitted(), tmp_path, metadata=metadata).metadata_ == metadata
    assert reloaded(fitted(), tmp_path).metadata_ == {}


def test_a_loaded_model_can_be_saved_again_and_refitted(tmp_path):
    model = fitted(kernel=hr.kernel.Laplacian(2.0), penalty=1e-2, fit_intercept=True, centers=np.arange(9))
    twin = on_cpu(reloaded(reloaded(model, tmp_path), tmp_path))
    np.testing.assert_array_equal(twin.predict(X), model.predict(X))
    np.testing.assert_array_equal(twin.set_params(centers=np.arange(9)).fit(X, Y).predict(X), model.predict(X))


def test_a_model_loads_where_there_is_no_gpu(main_device, tmp_path):
    model = fitted(device=main_device)
    model.save(str(tmp_path / "model"))
    script = "import sys, headrace; print(*headrace.load(sys.argv[1]).predict([[0.5, 0.25, 1], [-1, 0, 0]]))"
    printed = run_python(script, tmp_path / "model", CUDA_VISIBLE_DEVICES="", HEADRACE_DEVICE="auto")
    expected = model.predict([[0.5, 0.25, 1], [-1, 0, 0]])
    assert relative_error(np.array(printed.split(), float), expected) <= RELATIVE[np.float32]


def test_the_safetensors_package_reads_the_file(saved):
    safetensors = pytest.importorskip("safetensors")
    with safetensors.safe_open(saved, "numpy") as file:
        names, metadata = file.keys(), file.metadata()
        tensors = [file.get_tensor(name) for name in names]
    model = fitted()
    for array in (model.coef_, model.centers_):
        assert any(tensor.dtype == array.dtype and np.array_equal(tensor.ravel(), array.ravel()) for tensor in tensors)
    for word in ("kind", "version", "checksum"):
        assert any(word in key for key in metadata), word


def is_refused(path, content):
    path.write_bytes(content)
    try:
        hr.load(path)
    except ValueError as error:
        return path.name in str(error)
    return False


def test_every_truncation_is_refused(saved):
    whole = saved.read_bytes()
    assert [size for size in range(len(whole)) if not is_refused(saved, whole[:size])] == []


@pytest.mark.parametrize("bit", [0x01, 0x80])
def test_every_changed_byte_is_refused(saved, bit):
    whole = saved.read_bytes()
    changed = (whole[:at] + bytes([whole[at] ^ bit]) + whole[at + 1 :] for at in range(len(whole)))
    assert [at for at, content in enumerate(changed) if not is_refused(saved, content)] == []


def with_header(header, data=b""):
    text = json.dumps(header).encode()
    return struct.pack("<Q", len(text)) + text + data


@pytest.mark.parametrize(
    "change",
    [
        {"shape": [2**40, 2**40]},
        {"shape": [-1, -5]},
        {"shape": "wide"},
        {"data_offsets": [0, 2**62]},
        {"data_offsets": [40, 0]},
        {"data_offsets": []},
        {"dtype": "F16"},
        {"dtype": None},
    ],
    ids=str,
)
def test_impossible_tensors_are_refused(saved, change):
    whole = saved.read_bytes()
    end = 8 + struct.unpack("<Q", whole[:8])[0]
    header = json.loads(whole[8:end])
    for name in header.keys() - {"__metadata__"}:
        assert is_refused(saved, with_header(header | {name: header[name] | change}, whole[end:])), name


def test_other_files_are_refused(saved):
    others = {
        "trailing bytes": saved.read_bytes() + bytes(8),
        "text": b"carat,price\n0.23,326\n",
        "a pickle": pickle.dumps(fitted()),
        "a huge header": b"\xff" * 64,
        "no object": with_header([1, 2]),
        "no model": with_header({"weight": {"dtype": "F32", "shape": [1], "data_offsets": [0, 4]}}, bytes(4)),
    }
    assert [name for name, content in others.items() if not is_refused(saved, content)] == []


def test_a_missing_file_is_named(tmp_path):
    with pytest.raises((ValueError, OSError), match="absent"):
        hr.load(tmp_path / "absent")


def test_saving_replaces_a_file_and_never_writes_into_it(saved):
    before = saved.read_bytes()
    with saved.open("rb") as reader:
        fitted(centers=9).save(saved)
        assert reader.read() == before
    assert len(hr.load(saved).centers_) == 9
    assert list(saved.parent.iterdir()) == [saved]


def test_a_failed_save_leaves_nothing_behind(tmp_path):
    (tmp_path / "folder").mkdir()
    for path in (tmp_path / "absent" / "model", tmp_path / "folder"):
        with pytest.raises((ValueError, OSError), match=path.name):
            fitted().save(path)
    assert list(tmp_path.rglob("*")) == [tmp_path / "folder"]

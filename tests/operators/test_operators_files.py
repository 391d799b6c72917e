"""Saved and pickled models, whole and damaged."""

import copy
import pickle

import numpy as np
import pytest
from edited_files import Contents
from surrogates import (
    HELD,
    KernelOperator,
    assert_close,
    assert_same,
    changed,
    flows,
    runs,
    taylor_green,
    unlike_queries,
)

import headrace as hr

pytestmark = unlike_queries

MODELS = {
    "searched": {},
    "no-mean": HELD | {"mean": "none", "principal_dimension": 2, "scaling": "none"},
    "lagrange": HELD | {"evaluation": "lagrange", "ordering": "amd"},
    "compressed": HELD | {"output_tol": 1e-2},
    "all-at-once": {"output_tol": "auto", "evaluation": "lagrange", "kernel": "auto", "mean": "auto"},
    "matern": {"kernel": "matern", "nugget": 1e-5},
    "amplitudes": HELD | {"amplitude_scaling": True, "mean": "none"},
}
ATTRIBUTES = [name for name in dir(KernelOperator) if name.endswith("_") and not name.startswith("_")]


@pytest.mark.parametrize("options", MODELS.values(), ids=MODELS)
def test_a_copy_does_all_that_the_model_does(main_device, tmp_path, options):
    case = taylor_green() if "amplitude_scaling" in options else runs(70, 5, 40, noise=1e-3)
    model = case.select(main_device, **options)
    model.save(tmp_path / "model", metadata={"flow": "cavité"})
    loaded = hr.load(tmp_path / "model").set_params(device=main_device)
    assert loaded.metadata_ == {"flow": "cavité"}
    loaded.save(tmp_path / "again")
    assert (tmp_path / "again").read_bytes() == (tmp_path / "model").read_bytes()
    for other in loaded, pickle.loads(pickle.dumps(model)), copy.deepcopy(model):
        assert other.get_params() == model.get_params()
        for name in ATTRIBUTES:
            np.testing.assert_equal(getattr(other, name), getattr(model, name), err_msg=name)
        assert_same(other.predict(case.Xq), model.predict(case.Xq))
        assert_close(other.weights(case.Xq), model.weights(case.Xq), 1e-8)
        assert other.error(*case.validation) == model.error(*case.validation)
        assert_close(other.objective(case.Y)[1], model.objective(case.Y)[1], 1e-8)


def test_an_unfitted_model_can_be_pickled():
    assert pickle.loads(pickle.dumps(KernelOperator(**HELD))).get_params() == KernelOperator(**HELD).get_params()


@pytest.fixture
def saved(tmp_path):
    nodes, case = flows(2, count=12, size=21)
    model = KernelOperator(**HELD, shape="fixed", output_tol=1e-9, device="cpu")
    model.fit(case.X, case.Y, validation=case.validation, nodes=nodes).save(tmp_path / "model")
    return tmp_path / "model"


def use(path):
    nodes, case = flows(2, count=12, size=21)
    model = hr.load(path).set_params(device="cpu")
    assert model.factor_nnz_ >= 12
    return [model.predict(case.Xq), model.weights(case.Xq), model.predict(case.Xq, points=nodes[:2] + 0.01)]


def test_cut_and_flipped_bytes(saved):
    data = saved.read_bytes()
    for place in range(0, len(data), 97):
        for damaged in data[:place], data[:place] + bytes([data[place] ^ 4]) + data[place + 1 :]:
            saved.write_bytes(damaged)
            with pytest.raises(ValueError, match="load"):
                hr.load(saved)


def test_an_unedited_file_survives_the_editor(saved):
    np.testing.assert_equal(use(Contents(saved).write(saved.with_name("edited"))), use(saved))


ARRAY_EDITS = {
    "short": lambda a: a[:-1],
    "long": lambda a: np.concatenate([a, a[-1:]]),
    "narrow": lambda a: a[..., :-1],
    "empty": lambda a: a[:0],
    "other-type": lambda a: a.astype(np.float32 if a.dtype == np.int32 else np.int32),
    "extra-axis": lambda a: a[None],
    "spoiled": lambda a: changed(a, -1, 12 if a.dtype == np.int32 else np.nan),
    "missing": None,
}


@pytest.mark.parametrize(
    "name", ["order", "standard", "basis", "coordinates", "outputs", "mean", "output_basis", "nodes"]
)
def test_edited_arrays_are_refused(saved, name):
    for edit in ARRAY_EDITS.values():
        contents = Contents(saved)
        array = contents.arrays.pop(name)
        if edit:
            contents.arrays[name] = edit(array)
        with pytest.raises(ValueError):
            hr.load(contents.write(saved.with_name("edited")))


@pytest.mark.parametrize(
    ("part", "name", "value"),
    [
        *(("model", name, value) for name in ("radius", "nugget", "residual_ratio", "delta") for value in (0, -1, "1")),
        ("model", "kernel", "auto"),
        ("model", "kernel", "matern"),
        ("model", "mean", "auto"),
        ("model", "mean", "none"),
        ("model", "ordering", "fewest"),
        ("model", "log_scales", [0, 0]),
        ("model", "log_scales", [900, -900, 0]),
        ("model", "singular_values", []),
        ("model", "singular_values", [1, 0]),
        ("model", "singular_values", [3, 2, 1]),
        ("model", "input_shape", [-7, -1]),
        ("model", "input_shape", [2**32, 2**32, 7]),
        ("model", "output_shape", [1] * 40),
        ("model", "output_shape", [2, 21]),
        ("model", "kernel_nnz", -5),
        ("model", "kernel_nnz", 2**62),
        ("options", "mean_dimension", 1),
        ("options", "principal_dimension", 4),
        ("options", "evaluation", "other"),
        ("field", "degree", 99),
        ("field", "stencil_size", 22),
        ("field", "period", [1]),
        ("field", "times", [0, 1]),
    ],
    ids=str,
)
def test_edited_settings_are_refused(saved, part, name, value):
    contents = Contents(saved)
    contents.settings[part][name] = value
    with pytest.raises(ValueError):
        hr.load(contents.write(saved))


@pytest.mark.parametrize("value", [None, -1, 0, 1e308, 2**63, [], {}], ids=str)
def test_any_odd_setting_is_refused_or_harmless(saved, value):
    for part in "options", "model", "field":
        for name in Contents(saved).settings[part]:
            contents = Contents(saved)
            contents.settings[part][name] = value
            try:
                results = use(contents.write(saved.with_name("edited")))
            except ValueError:
                continue
            assert all(np.isfinite(result).all() for result in results), (part, name)

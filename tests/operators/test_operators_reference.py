"""The reference cases, at their own tolerances."""

import numpy as np
import pytest
from dense_operator import Dense
from dense_stencils import divergence, polynomial_count
from surrogates import EVALUATIONS, DivergenceFree, KernelOperator, assert_close, assert_same, unlike_queries

pytestmark = unlike_queries

SEARCHED = ("line", "plane", "curved", "burgers", "darcy")
each_case = pytest.mark.parametrize("name", [*SEARCHED, "taylor_green"])
each_mean = pytest.mark.parametrize("mean", ["none", "affine"])


@pytest.fixture
def case(data_dir, name):
    with np.load(data_dir / "operator" / f"{name}.npz") as file:
        return {key: array.astype(float) if key.startswith("X_") else array for key, array in file.items()}


def given(case):
    return {key: case[key] for key in ("radius", "nugget", "log_scales", "residual_ratio")}


def fitted(case, validation=None, **options):
    model = KernelOperator(amplitude_scaling=bool(case["amplitude_scaling"]), **options)
    return model.fit(case["X_train"], case["Y_train"], validation=validation)


@each_case
def test_inputs_and_support(device, case):
    model = fitted(case, **given(case), device=device)
    assert (model.rank_, model.has_residual_) == (case["rank"], case["has_residual"])
    assert model.kernel_nnz_ == case["kernel_nnz"]
    singular = case["singular_values"]
    np.testing.assert_allclose(model.singular_values_, singular, rtol=0, atol=1e-10 * singular[0])
    assert model.delta_ == pytest.approx(case["delta"], rel=1e-10)
    _, info = model.predict(case["X_query"], return_info=True)
    np.testing.assert_allclose(info.gate, case["gate"], rtol=0, atol=1e-10)
    np.testing.assert_array_equal(info.neighbors, case["neighbours"])
    radii = [fitted(case, density=f, nugget=1e-3, shape="fixed", device=device).radius_ for f in case["densities"]]
    np.testing.assert_allclose(radii, case["radii"], rtol=1e-9)


@each_case
@each_mean
@pytest.mark.parametrize("evaluation", EVALUATIONS)
def test_predictions_and_weights(device, case, mean, evaluation):
    model = fitted(case, **given(case), mean=mean, evaluation=evaluation, device=device)
    assert_close(model.predict(case["X_query"]), case[f"{mean}_prediction"], 1e-9)
    assert_close(model.weights(case["X_query"]), case[f"{mean}_weights"], 1e-13 / case["nugget"])


@pytest.mark.parametrize("name", SEARCHED)
@each_mean
def test_objectives_and_gradients(device, case, mean):
    model = fitted(case, **given(case), mean=mean, device=device)
    for penalty in 0, 1:
        value, gradient = model.objective(case["Y_train"], density_penalty=penalty)
        assert_close(value, case[f"{mean}_objective"][penalty], 1e-7)
        assert_close(gradient, case[f"{mean}_objective_gradient"][penalty], 1e-7)
    value, gradient = model.validation_objective(case["Y_train"], case["X_val"], case["Y_val"])
    assert_close(value, case[f"{mean}_val_error"], 1e-6)
    assert_close(gradient, case[f"{mean}_val_gradient"], 1e-6)
    assert_close(model.error(case["X_val"], case["Y_val"]), case[f"{mean}_val_error"], 1e-6)


@pytest.mark.parametrize("name", SEARCHED)
@each_mean
def test_the_dense_oracle_meets_the_cases(case, mean):
    dense = Dense(case["X_train"], radius=1, nugget=1, mean=mean)
    dense.set_theta(case["theta"])
    for key, value in given(case).items():
        np.testing.assert_allclose(getattr(dense, key), value, rtol=1e-14, atol=1e-15)
    assert_close(dense.predict(case["X_query"], case["Y_train"]), case[f"{mean}_prediction"], 1e-9)
    assert_close(dense.objective(case["Y_train"], 1), case[f"{mean}_objective"][1], 1e-7)


@pytest.mark.parametrize("name", SEARCHED)
@each_mean
@pytest.mark.parametrize("shape", ["fixed", "trainable"])
@pytest.mark.parametrize("search", ["published", "fast"])
def test_selections(main_device, case, mean, shape, search):
    validation = case["X_val"], case["Y_val"]
    model = fitted(case, validation, mean=mean, shape=shape, search=search, device=main_device)
    ratio = model.validation_error_ / case[f"{mean}_selection"][int(shape == "trainable"), 0]
    assert 0.95 <= ratio <= 1.05 if search == "published" else ratio <= 1.1
    assert model.error(*validation) == pytest.approx(model.validation_error_, rel=1e-3)
    assert model.density_ <= 0.9


@pytest.mark.parametrize("name", ["burgers", "darcy"])
def test_matern(device, case):
    model = fitted(case, kernel="matern", radius=1, nugget=1e-6, mean="none", device=device)
    assert_close(model.predict(case["X_test"][:10]), case["matern_none_prediction"], 1e-8)


@pytest.mark.parametrize("name", ["burgers", "darcy"])
def test_matern_selection(main_device, case):
    model = fitted(case, (case["X_val"], case["Y_val"]), kernel="matern", device=main_device)
    assert model.validation_error_ <= 1.1 * case["matern_affine_selection"][0]


@pytest.mark.parametrize("name", [f"stencil_{kind}" for kind in ("2d", "3d", "periodic_2d", "periodic_3d", "grid_2d")])
@pytest.mark.parametrize("kernel", ["phs", "multiscale"])
def test_stencils(device, name, case, kernel):
    nodes, values, points, truth = (case[key] for key in ("nodes", "values", "points", "truth"))
    options = {"kernel": kernel, "period": [length or None for length in case["period"]], "device": device}
    arrange = np.sort if "grid" in name else np.asarray
    for degree in case["degrees"]:
        field = DivergenceFree(nodes, degree=degree, **options).at(points)
        np.testing.assert_array_equal(arrange(field.indices), arrange(case[f"indices_{degree}"]))
        np.testing.assert_array_equal(field.rank, case[f"rank_{degree}"])
        full = field.rank == polynomial_count(nodes.shape[1], degree)
        assert field.n_rank_deficient == (~full).sum()
        velocity, jacobian = field(values), field.jacobian(values)
        expected, slopes = case[f"{kernel}_{degree}"], case[f"{kernel}_{degree}_jacobian"]
        assert abs(velocity - expected)[full].max() <= 1e-9 * abs(expected).max()
        assert abs(jacobian - slopes)[full].max() <= 1e-7 * abs(slopes).max()
        assert abs(velocity - truth).max() <= 10 * abs(expected - truth).max()
        assert divergence(jacobian) <= 1e-9
        assert_same(velocity[-1], values[field.indices[-1, 0]])
    if kernel == "phs" and "nearest_phs_4" in case:
        velocity = DivergenceFree(nodes, center="nearest", **options).at(points)(values)
        assert abs(velocity - case["nearest_phs_4"]).max() <= 1e-9 * abs(velocity).max()


@pytest.mark.parametrize("name", ["time_weights"])
@pytest.mark.parametrize(("times", "kind"), [("times", "polynomial"), ("spline_times", "spline")])
def test_time_weights(case, times, kind):
    for interpolation in kind, None:
        field = DivergenceFree(np.eye(3), times=case[times], time_interpolation=interpolation)
        found = [field.time_weights(time) for time in case["query_times"]]
        np.testing.assert_allclose(found, case[kind], rtol=0, atol=1e-13)

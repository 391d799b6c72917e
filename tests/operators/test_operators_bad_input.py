"""Bad input is refused by name and place."""

import numpy as np
import pytest
from dense_stencils import scattered
from surrogates import HELD, DivergenceFree, KernelOperator, assert_same, changed, flows, runs, taylor_green

import headrace as hr

CASE, NODES = runs(40), scattered(40, 2)
each_non_number = pytest.mark.parametrize("bad", [np.nan, np.inf, -np.inf])


def refused(pattern):
    return pytest.raises(ValueError, match=pattern)


def spoiled(array, bad):
    return changed(changed(array, (11, 1), bad), (17, 0), bad)


@each_non_number
def test_runs_must_be_finite(main_device, dtype, bad):
    X, Y, Xq, Yq = (array.astype(dtype) for array in (CASE.X, CASE.Y, CASE.Xq, CASE.Yq))
    model, fit = CASE.fit(main_device), KernelOperator(device=main_device).fit
    for name, call in (
        ("X", lambda: fit(spoiled(X, bad), Y)),
        ("Y", lambda: fit(X, spoiled(Y, bad))),
        ("validation X", lambda: fit(X, Y, validation=(spoiled(Xq, bad), Yq))),
        ("validation Y", lambda: fit(X, Y, validation=(Xq, spoiled(Yq, bad)))),
        ("X", lambda: model.predict(spoiled(Xq, bad))),
        ("X", lambda: model.weights(spoiled(Xq, bad))),
        ("X", lambda: model.error(spoiled(Xq, bad), Yq)),
        ("Y", lambda: model.error(Xq, spoiled(Yq, bad))),
        ("Y", lambda: model.objective(spoiled(Y, bad))),
        ("Y", lambda: model.validation_objective(spoiled(Y, bad), Xq, Yq)),
        ("validation X", lambda: model.validation_objective(Y, spoiled(Xq, bad), Yq)),
        ("validation Y", lambda: model.validation_objective(Y, Xq, spoiled(Yq, bad))),
        ("X", lambda: hr.operators.cost_report(model, spoiled(Xq, bad), Yq)),
        ("Y", lambda: hr.operators.cost_report(model, Xq, spoiled(Yq, bad))),
    ):
        with refused(rf"{name}\[11, 1\]"):
            call()


@each_non_number
def test_a_constant_column_and_a_late_query_must_be_finite_too(main_device, bad):
    X = np.column_stack([CASE.X, np.ones(40)])
    model = KernelOperator(**HELD, shape="fixed", device=main_device).fit(X, CASE.Y)
    with refused(r"X\[2345, 7\]"):
        model.predict(changed(np.tile(X, (60, 1)), (2345, 7), bad))


def test_shapes_must_match(main_device):
    X, Y, Xq, Yq = CASE.X, CASE.Y, CASE.Xq, CASE.Yq
    model, fit = CASE.fit(main_device), KernelOperator(device=main_device).fit
    for pattern, call in (
        ("Y has 39 runs", lambda: fit(X, Y[1:])),
        ("at least 3", lambda: fit(X[:2], Y[:2])),
        ("X", lambda: fit(X[:0], Y[:0])),
        ("X", lambda: fit(X[:, :0], Y)),
        ("Y", lambda: fit(X, Y[:, :0])),
        ("X", lambda: fit(1.0, Y)),
        ("X", lambda: fit(X + 1j, Y)),
        ("Y", lambda: fit(X, None)),
        ("constant", lambda: fit(np.full_like(X, 14.62), Y)),
        ("validation", lambda: fit(X, Y, validation=Xq)),
        ("validation X", lambda: fit(X, Y, validation=(Xq[:, 1:], Yq))),
        ("validation Y", lambda: fit(X, Y, validation=(Xq, Yq[:, 1:]))),
        ("validation Y", lambda: fit(X, Y, validation=(Xq, Yq[1:]))),
        ("validation X", lambda: fit(X, Y, validation=(Xq[:0], Yq[:0]))),
        ("X has shape", lambda: model.predict(Xq[:, 1:])),
        ("X has shape", lambda: model.predict(Xq[0])),
        ("X has shape", lambda: model.weights(Xq[:, 1:])),
        ("Y", lambda: model.error(Xq, Yq[1:])),
        ("Y", lambda: model.error(Xq, Yq[:, 1:])),
        ("no runs", lambda: model.error(Xq[:0], Yq[:0])),
        ("Y", lambda: model.objective(Y[1:])),
        ("density_penalty", lambda: model.objective(Y, density_penalty=np.nan)),
        ("Y", lambda: model.validation_objective(Y[:, 1:], Xq, Yq)),
        ("nodes", lambda: model.predict(Xq, points=NODES)),
        ("nodes", lambda: model.predict(Xq, time=0.5)),
        ("Y has shape", lambda: fit(X, Y, nodes=NODES)),
        ("period", lambda: fit(X, Y, period=(1, 1))),
    ):
        with refused(pattern):
            call()


BAD_OPTIONS = {
    **{name: ["other", 1, None] for name in ("kernel", "shape", "mean", "search", "policy", "scaling", "ordering")},
    **{name: [0, -1, np.nan, np.inf, "1"] for name in ("radius", "nugget", "residual_ratio", "rank_tol")},
    **{name: [0, -0.1, 1.01, np.nan, 1e-3] for name in ("density", "max_density")},
    "evaluation": ["weights"],
    "mean_dimension": [0, 1.5],
    "principal_dimension": [0, 4],
    "log_scales": [[0], [0, 0, 0], [1, 1], [np.nan, 0], [], 0],
    "output_tol": [-1, 1, np.nan, "all", None],
    "amplitude_scaling": ["yes", True],
    "target_error": [0.1],
}


@pytest.mark.parametrize("name", BAD_OPTIONS)
def test_options_are_checked_by_fit(name):
    for value in BAD_OPTIONS[name]:
        model = KernelOperator(**{name: value})
        with refused(name):
            model.fit(CASE.X, CASE.Y)


@pytest.mark.parametrize(
    "options",
    [
        {"radius": 1, "density": 0.5},
        {"policy": "compression"},
        {"target_error": -1, "policy": "compression"},
        {"density": 0.5, "kernel": "matern"},
        {"radius": 1, "kernel": "auto"},
    ],
    ids=str,
)
def test_options_that_contradict_each_other(options):
    with refused(next(iter(options))):
        KernelOperator(**options).fit(CASE.X, CASE.Y)


def test_a_density_that_repeated_inputs_exceed(main_device):
    X = np.repeat([0.0, 1, 2], 10)
    with refused("density"):
        KernelOperator(density=0.2, nugget=1e-3, device=main_device).fit(X, X)


def test_a_failed_factorisation_asks_for_a_nugget_and_keeps_the_last_model(main_device):
    case = runs(130, 1)
    model = case.fit(main_device)
    expected = model.predict(case.Xq)
    with pytest.raises(np.linalg.LinAlgError, match="larger nugget"):
        model.set_params(density=None, radius=1e5, nugget=1e-30).fit(case.X, case.Y)
    assert_same(model.predict(case.Xq), expected)


def test_a_failed_factorisation_only_drops_its_candidate(main_device):
    X = np.sort(np.random.default_rng(0).uniform(size=300))
    X[1::2] = X[::2] + 1e-7
    with pytest.raises(np.linalg.LinAlgError, match="nugget"):
        KernelOperator(density=0.9, nugget=1e-30, device=main_device).fit(X, np.sin(X))
    model = KernelOperator(nugget=1e-30, device=main_device).fit(X, np.sin(X), validation=(X[1:9], np.sin(X[1:9])))
    assert model.nugget_ == 1e-30 and model.density_ < 0.9


def test_amplitude_scaling_needs_inputs_on_one_ray(main_device):
    case = taylor_green()
    model = case.fit(main_device, amplitude_scaling=True)
    for row in -case.Xq[2], case.Xq[2] + 1e-6:
        with refused(r"X\[2\].*amplitude_scaling"):
            model.predict(changed(case.Xq, 2, row))
    for X in changed(case.X, 7, -case.X[7]), changed(case.X, 7, 0):
        with refused(r"amplitude_scaling.*X\[7\]"):
            model.fit(X, case.Y)
    with refused("amplitude_scaling"):
        model.fit(case.X + 1, case.Y)


def test_an_unfitted_model(tmp_path):
    model = KernelOperator()
    for call in model.predict, model.weights, model.objective, lambda X: hr.operators.cost_report(model, X, X):
        with refused("not fitted"):
            call(CASE.X)
    with refused("not fitted"):
        model.save(tmp_path / "model")
    assert not hasattr(model, "radius_") and not list(tmp_path.iterdir())


@each_non_number
def test_fields_must_be_finite(main_device, bad):
    geometry = DivergenceFree(NODES, device=main_device)
    field = geometry.at(NODES + 0.01)
    for name, call in (
        ("nodes", lambda nodes: DivergenceFree(nodes, device=main_device)),
        ("points", geometry.at),
        ("values", field),
        ("values", field.jacobian),
    ):
        with refused(rf"{name}\[11, 1\]"):
            call(spoiled(NODES, bad))


BAD_FIELDS = {
    "nodes": [NODES[:, :1], np.tile(NODES, 2), NODES[0], NODES[:0], NODES[:1], np.ones((40, 2)), NODES[None]],
    "degree": [0, 8, 2.5],
    "stencil_size": [0, -1, 41, 2**40],
    "kernel": ["wendland"],
    "center": ["node"],
    "period": [1.0, (1,), (1, 1, 1), (0, 1), (1, -1), (np.nan, 1), (np.inf, 1), "xy"],
    "times": [[], [0, 1, 0], [0, np.nan], [[0, 1]]],
    "time_interpolation": ["linear"],
}


@pytest.mark.parametrize("name", BAD_FIELDS)
def test_bad_fields(name):
    for value in BAD_FIELDS[name]:
        with refused(name):
            DivergenceFree(**{"nodes": NODES, name: value})


def test_too_few_distinct_nodes():
    with refused("10 distinct"):
        DivergenceFree(np.tile(NODES[:10], (4, 1)), stencil_size=21)


def test_bad_points_stencils_and_values(main_device):
    geometry, indices = DivergenceFree(NODES, device=main_device), np.tile(np.arange(21), (3, 1))
    points = NODES[:3] + 0.01
    field, timed = geometry.at(points), DivergenceFree(NODES, times=[0, 1], device=main_device).at(points)
    for pattern, call in (
        ("points", lambda: geometry.at(np.ones((3, 3)))),
        ("points", lambda: geometry.at(points[0])),
        ("indices", lambda: geometry.at(points, indices=indices[:2])),
        ("indices", lambda: geometry.at(points, indices=indices[0])),
        ("indices", lambda: geometry.at(points, indices=indices[:, :0])),
        ("indices", lambda: geometry.at(points, indices=indices + 0.0)),
        (r"indices\[1, 4\]", lambda: geometry.at(points, indices=changed(indices, (1, 4), 40))),
        (r"indices\[1, 4\]", lambda: geometry.at(points, indices=changed(indices, (1, 4), -1))),
        (r"indices\[1, 4\]", lambda: geometry.at(points, indices=changed(indices, (1, 4), 2))),
        ("values", lambda: field(NODES[1:])),
        ("values", lambda: field(NODES[:, 0])),
        ("values", lambda: timed(NODES)),
        ("values", lambda: timed(np.ones((40, 3, 2)))),
        ("time", lambda: field(NODES, time=0.5)),
        ("time", lambda: timed(np.ones((40, 2, 2)), time=1.5)),
        ("time", lambda: timed(np.ones((40, 2, 2)), time=np.nan)),
    ):
        with refused(pattern):
            call()


def test_snapshots_need_their_times():
    nodes, case = flows(2, [0, 1, 2])
    for times in None, [0, 1]:
        with refused("times"):
            KernelOperator().fit(case.X, case.Y, nodes=nodes, times=times)

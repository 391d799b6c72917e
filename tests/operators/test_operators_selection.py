"""The searches, what they hold and what they may see, and the compression of outputs."""

import itertools

import numpy as np
import pytest
from dense_operator import Dense, mean_error
from surrogates import (
    EVALUATIONS,
    HELD,
    KernelOperator,
    Runs,
    assert_close,
    assert_same,
    parameters_of,
    runs,
    taylor_green,
    unlike_queries,
)

pytestmark = unlike_queries

each_search = pytest.mark.parametrize("search", ["fast", "published"])


@pytest.mark.parametrize(("rank", "noise"), [(1, 0), (1, 1e-2), (2, 0), (2, 1e-3), (3, 1e-5), (5, 0.1), (9, 0)])
@pytest.mark.parametrize(("shape", "mean"), [("fixed", "affine"), ("trainable", "none"), ("trainable", "affine")])
def test_the_fast_search_keeps_up_with_the_published_one(main_device, rank, noise, shape, mean):
    case = runs(100, rank, noise=noise)
    fast, published = (case.select(main_device, shape=shape, mean=mean, search=name) for name in ("fast", "published"))
    assert fast.validation_error_ <= 1.1 * published.validation_error_


@each_search
def test_candidates_and_the_winner(main_device, search):
    case = runs(80, 4, noise=1e-2)
    model = case.select(main_device, search=search)
    for candidate in model.candidates_:
        dense = Dense(case.X, **{name: candidate[name] for name in parameters_of(model)})
        assert candidate["density"] == dense.support().mean() <= 0.9
        assert_close(candidate["validation_error"], mean_error(dense.predict(case.Xq, case.Y), case.Yq), 1e-6)
    bound = min(each["validation_error"] for each in model.candidates_) * (1.01 if search == "fast" else 1)
    assert model.density_ == min(each["density"] for each in model.candidates_ if each["validation_error"] <= bound)
    assert_close(model.error(*case.validation), model.validation_error_, 1e-8)


GIVEN = {"radius": 2.3, "density": 0.37, "nugget": 3e-5, "log_scales": [0.9, -1.0, 0.1], "residual_ratio": 7.0}
SUBSETS = [
    *itertools.combinations(GIVEN, 1),
    ("radius", "nugget"),
    ("density", "nugget"),
    ("density", "log_scales"),
    ("log_scales", "residual_ratio"),
]


@each_search
@pytest.mark.parametrize("names", SUBSETS, ids="+".join)
@pytest.mark.parametrize("validates", [True, False], ids=["validated", "held-out"])
def test_given_parameters_are_held(main_device, search, names, validates):
    case, given = runs(50, 5), {name: GIVEN[name] for name in names}
    model = KernelOperator(**given, search=search, device=main_device)
    model.fit(case.X, case.Y, validation=case.validation if validates else None)
    assert model.candidates_
    for name, value in given.items():
        if name == "density":
            assert model.kernel_nnz_ == 924
            assert_close(model.radius_, Dense(case.X, **parameters_of(model)).radius_for(value), 1e-9)
        else:
            assert_same(getattr(model, f"{name}_"), value)
            assert all(candidate[name] == value for candidate in model.candidates_)


def test_a_fixed_shape_stays_fixed(main_device):
    model = runs(60, 5).select(main_device, shape="fixed")
    assert (model.log_scales_.tolist(), model.residual_ratio_) == ([0, 0, 0], 1)


def test_nothing_is_searched_when_all_is_given(main_device):
    case = runs(60, 5)
    model = case.fit(main_device, shape="trainable", log_scales=[0.1, 0, -0.1], residual_ratio=2)
    assert (model.candidates_, model.validation_error_, model.n_runs_) == ([], None, 60)


@pytest.mark.parametrize("count", [3, 4, 5, 6, 11, 90])
@pytest.mark.parametrize("rank", [1, 6])
def test_the_winner_of_a_holdout_is_refitted_to_all_runs(main_device, count, rank):
    case = runs(count, rank, noise=1e-2)
    model = KernelOperator(device=main_device).fit(case.X, case.Y)
    assert model.n_runs_ == count and model.validation_error_ > 0
    assert_close(model.predict(case.Xq), Dense(case.X, **parameters_of(model)).predict(case.Xq, case.Y), 1e-7)
    winner = next(each for each in model.candidates_ if each["validation_error"] == model.validation_error_)
    assert model.nugget_ == winner["nugget"] and abs(model.density_ - winner["density"]) <= 2 / count**2
    assert_same(KernelOperator(device=main_device).fit(case.X, case.Y).predict(case.Xq), model.predict(case.Xq))


def test_held_out_runs_are_not_trained_on(main_device):
    noise = np.random.default_rng(0).standard_normal((100, 30))
    model = KernelOperator(nugget=1e-10, device=main_device).fit(runs(100, 2).X, noise)
    assert model.validation_error_ > 0.9


def test_validation_runs_stay_out_of_the_model(main_device):
    case = runs(60, 5)
    validated = case.select(main_device, **HELD, shape="fixed")
    assert_same(validated.predict(case.Xq), case.fit(main_device).predict(case.Xq))
    assert_close(validated.validation_error_, validated.error(*case.validation), 1e-9)


@each_search
def test_the_compression_policy(main_device, search):
    case, options = runs(200, 2), {"shape": "fixed", "search": search}
    best = case.select(main_device, **options)
    target = 0.05
    model = case.select(main_device, **options, policy="compression", target_error=target)
    assert model.error(*case.validation) < target and model.density_ < best.density_
    assert model.density_ == min(each["density"] for each in model.candidates_ if each["validation_error"] < target)
    with pytest.raises(np.linalg.LinAlgError, match="target_error"):
        case.select(main_device, **options, policy="compression", target_error=best.validation_error_ / 2)


def test_compressed_outputs_keep_to_the_target(main_device):
    case, options = runs(100, 2, 60), {"shape": "fixed", "policy": "compression"}
    target = case.select(main_device, **options, target_error=0.02).validation_error_ * (1 + 1e-5)
    model = case.select(main_device, **options, target_error=target, output_tol="auto")
    assert model.error(*case.validation) < target


@each_search
@pytest.mark.parametrize("most", [0.04, 0.2, 1])
def test_max_density(main_device, search, most):
    case, options = runs(70, 2), {"search": search, "max_density": most}
    for model in case.select(main_device, **options), KernelOperator(**options, device=main_device).fit(case.X, case.Y):
        assert max(model.density_, *(each["density"] for each in model.candidates_)) <= most


def test_auto_tries_each(main_device):
    case = runs(70, 6, noise=1e-3)
    model = case.select(main_device, kernel="auto", mean="auto")
    kinds = list(itertools.product(["wendland", "matern"], ["none", "affine"]))
    assert {(each["kernel"], each["mean"]) for each in model.candidates_} == set(kinds)
    least = min(case.select(main_device, kernel=kernel, mean=mean).validation_error_ for kernel, mean in kinds)
    assert model.validation_error_ <= 1.01 * least
    assert_close(model.error(*case.validation), model.validation_error_, 1e-6)


@each_search
@pytest.mark.parametrize("slope", [0, 1])
def test_outputs_that_the_mean_explains(main_device, search, slope):
    case = runs(50, 4)
    model = KernelOperator(shape="trainable", search=search, device=main_device).fit(case.X, slope * case.X)
    assert_close(model.predict(case.Xq), slope * case.Xq, 1e-9)
    assert (model.log_scales_.tolist(), model.residual_ratio_) == ([0, 0, 0], 1)


@each_search
def test_a_search_copes_with_repeated_inputs(main_device, search):
    X = np.repeat([0.0, 1, 2, 3], 15)
    model = KernelOperator(search=search, device=main_device).fit(X, np.cos(X))
    assert_close(model.predict([0.0, 1, 2, 3]), np.cos([0, 1, 2, 3]), 1e-5)


@pytest.mark.parametrize("mean", ["none", "affine"])
def test_repeated_inputs_do_not_give_the_held_runs_away(main_device, mean):
    rng = np.random.default_rng(0)
    X, Xt, waves = rng.uniform(size=(100, 2)), rng.uniform(0.1, 0.9, (50, 2)), 2 * rng.standard_normal((2, 20))

    def error(X):
        return KernelOperator(mean=mean, device=main_device).fit(X, np.sin(X @ waves)).error(Xt, np.sin(Xt @ waves))

    assert error(np.repeat(X, 4, axis=0)) < 3 * error(X) < 1e-2


def test_a_selected_nugget_serves_all_the_runs(main_device):
    """Rounding in the columns' tails gives coordinates of noise, on which the least nuggets barely hold."""
    amplitudes, x = np.random.default_rng(0).uniform(0.5, 1.5, (200, 1)), np.linspace(-1, 1, 20)
    X, Y = 1 + amplitudes * np.exp(-20 * x * x), np.sin(amplitudes * x)
    for options in {}, {"scaling": "none"}, {"rank_tol": 1e-3}:
        assert KernelOperator(**options, device=main_device).fit(X, Y).error(X, Y) < 1e-6


def test_an_exact_mean_leaves_no_gaps_between_the_runs(main_device):
    amplitudes, x = np.random.default_rng(0).uniform(0.5, 1.5, (100, 1)), np.linspace(0, 1, 20)
    model = KernelOperator(amplitude_scaling=True, device=main_device).fit(amplitudes * np.cos(x), amplitudes * x)
    assert model.predict(np.linspace(0.6, 1.4, 200)[:, None] * np.cos(x), return_info=True)[1].neighbors.min() > 0


def test_a_holdout_copes_with_a_run_that_alone_differs(main_device):
    """Wherever that run is, among the held ones or not."""
    for odd in range(10):
        X = np.eye(10)[odd]
        model = KernelOperator(device=main_device).fit(X, 1 + X)
        assert_close(model.predict([0.0, 1]), [1, 2], 1e-6)


@pytest.mark.parametrize("tolerance", [1e-2, 1e-6, 1e-11])
@pytest.mark.parametrize("evaluation", EVALUATIONS)
def test_compressed_outputs(device, tolerance, evaluation):
    case = runs(200, 2, 301)
    model = case.fit(device, output_tol=tolerance, evaluation=evaluation)
    tails = np.sqrt(np.cumsum(np.linalg.svd(case.Y, compute_uv=False)[::-1] ** 2))
    least = int((tails > tolerance * tails[-1]).sum())
    assert least <= model.output_rank_ <= least + max(2, least // 10)
    weights = case.dense().weights(case.Xq)
    miss = np.linalg.norm(model.predict(case.Xq) - weights @ case.Y)
    assert miss <= np.linalg.norm(weights, 2) * tolerance * tails[-1]
    assert_close(model.weights(case.Xq), weights, 1e-9)


@pytest.mark.parametrize("values", [1, 40, 200])
def test_noise_is_not_compressed_away(main_device, values):
    case = runs(70, 2, values, noise=1.0)
    assert case.fit(main_device).output_rank_ == values
    assert_close(case.fit(main_device, output_tol=1e-9).predict(case.Xq), case.dense().predict(case.Xq, case.Y), 1e-9)


@pytest.mark.parametrize("tolerance", [1e-3, "auto"])
def test_zero_outputs_can_be_compressed(main_device, tolerance):
    case = runs(40)
    model = Runs(case.X, np.zeros((40, 50)), None, None).fit(main_device, output_tol=tolerance)
    assert_same(model.predict(case.Xq), np.zeros((20, 50)))


@pytest.mark.parametrize("noise", [0, 1e-2])
def test_automatic_compression(main_device, noise):
    case = runs(120, 2, 300, noise=noise)
    exact, model = (case.select(main_device, shape="fixed", output_tol=tol) for tol in (0, "auto"))
    assert model.output_rank_ < 60
    assert model.error(*case.validation) <= 1.01 * exact.validation_error_
    assert_close(model.error(*case.validation), model.validation_error_, 1e-6)


@pytest.mark.parametrize("options", [HELD, {}, {"evaluation": "lagrange"}, {"output_tol": 1e-8}], ids=str)
def test_amplitude_scaling_gives_taylor_green_to_rounding(device, options):
    case = taylor_green()
    model = KernelOperator(amplitude_scaling=True, **options, device=device).fit(case.X, case.Y)
    assert model.error(*case.validation) <= 1e-12
    assert abs(model.predict(0 * case.Xq)).max() <= 1e-14


@pytest.mark.parametrize("mean", ["none", "affine"])
@pytest.mark.parametrize("sign", [1, -1])
def test_amplitude_scaling_fits_outputs_over_amplitudes(main_device, mean, sign):
    amplitude, asked = np.linspace(0.5, 2, 66) ** 2, np.array([0.3, 1, 3.9])
    X, Xq = (sign * np.outer(a, [1, -2, 0, 5]) for a in (amplitude, asked))
    Y, Yq = (np.sin(np.outer(a, [1, 2])) for a in (amplitude, asked))
    model = Runs(X, Y, None, None).fit(main_device, mean=mean, amplitude_scaling=True)
    dense = Dense(X, **HELD, mean=mean)
    weights = asked[:, None] * dense.weights(Xq) / amplitude
    assert_close(model.weights(Xq), weights, 1e-9)
    assert_close(model.predict(Xq), weights @ Y, 1e-9)
    assert_close(model.objective(Y)[0], dense.objective(Y / amplitude[:, None]), 1e-9)

    def error():
        return mean_error(asked[:, None] * dense.predict(Xq, Y / amplitude[:, None]), Yq)

    value, gradient = model.validation_objective(Y, Xq, Yq)
    assert_close(value, error(), 1e-7)
    assert_close(gradient, dense.gradient(error, np.log([dense.radius, dense.nugget - 1e-12]), 1e-3), 1e-5)

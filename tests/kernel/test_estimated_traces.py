"""Objectives whose traces come from probes and a sample of the rows, against the exact ones."""

import numpy as np
import pytest
from scipy import sparse

import headrace as hr
from headrace.kernel import Gaussian, KernelRidge, Linear, Matern, evaluate, tune
from oracle import relative_error
from support import PRECONDITIONERS, least_budget, normal, smooth_targets

X = normal(1, 3000, 3).astype(float)
Y = smooth_targets(X, 2).astype(float)
SIGMA = np.array([0.7, 1.0, 1.4])
every_objective = pytest.mark.parametrize("objective", ["gcv", "creg", "nystrom_creg"])


def model(device, sigma=SIGMA, penalty=1e-5, centers=X[:150], **options):
    return KernelRidge(Matern(sigma, nu=2.5), penalty=penalty, centers=centers, jitter=1e-8, device=device, **options)


@every_objective
def test_estimates_are_near_the_exact_values(main_device, objective):
    exact, estimated = (
        evaluate(model(main_device, penalty=1e-4), X, Y, objective=objective, traces=way)
        for way in ("exact", "estimated")
    )
    # Twenty probes give dof to about 3%, and 600 rows the gap to about 15%; each is a part of the whole.
    assert estimated.value != exact.value
    assert estimated.value == pytest.approx(exact.value, rel=0.005 if objective == "gcv" else 0.1)
    assert relative_error(estimated.grad_log_sigma, exact.grad_log_sigma) < 0.3


@every_objective
@pytest.mark.parametrize("preconditioner", PRECONDITIONERS)
def test_gradients_are_those_of_the_estimate(main_device, objective, preconditioner):
    def at(**settings):
        return evaluate(
            model(main_device, preconditioner=preconditioner, **settings), X, Y, objective=objective, traces="estimated"
        )

    result, step = at(), 1e-2
    way, moves = np.array([1.0, -0.5, 0.3]), 0.1 * normal(9, 150, 3)
    for slope, change in [
        (result.grad_log_sigma @ way, lambda h: {"sigma": SIGMA * np.exp(h * way)}),
        (result.grad_log_penalty, lambda h: {"penalty": 1e-5 * np.exp(h)}),
        (np.sum(result.grad_centers * moves), lambda h: {"centers": X[:150] + h * moves}),
    ]:
        difference = (at(**change(step)).value - at(**change(-step)).value) / (2 * step)
        assert slope == pytest.approx(difference, rel=1e-2)


@every_objective
def test_tuning_on_estimates_ends_near_the_exact_minimum(main_device, objective):
    start = KernelRidge(Gaussian(5.0), penalty=1e-2, centers=150, random_state=0, device=[main_device] * 2)
    x, y = X.astype(np.float32), Y[:, 0]
    found = [tune(start, x, y, objective=objective, traces=way) for way in ("exact", "estimated")]
    best, reached, first = (evaluate(each, x, y, objective=objective).value for each in (*found, start))
    assert reached < 1.02 * best < first / 2


@pytest.mark.parametrize(
    ("kernel", "objective"), [(Gaussian(1.0), "loocv"), (Gaussian(1.0), "sgpr"), (Linear(), "gcv")]
)
def test_what_cannot_be_estimated_is_refused(kernel, objective):
    with pytest.raises(ValueError, match="traces can be estimated only"):
        evaluate(KernelRidge(kernel, centers=10), X, Y, objective=objective, traces="estimated")


@pytest.mark.parametrize("form", [np.asarray, sparse.csr_array], ids=["dense", "sparse"])
@pytest.mark.parametrize("traces", ["exact", "estimated"])
@pytest.mark.parametrize("objective", ["gcv", "nystrom_creg"])
@pytest.mark.filterwarnings("ignore::headrace.ConvergenceWarning")
def test_the_least_budget_covers_every_stage_and_the_last_fit(main_device, dtype, form, traces, objective):
    def search(memory):
        start = KernelRidge(centers=12, penalty=1e-3, random_state=0, device=[main_device] * 2, memory=memory)
        over = ["sigma", "penalty", "centers"]
        return tune(
            start, form(X[:90].astype(dtype)), Y[:90], objective=objective, traces=traces, over=over, max_iter=1
        )

    least = least_budget(search)
    with hr.memory_usage() as usage:
        assert search(least).converged_
    assert usage.peak <= least

"""Choosing sigma, the penalty and the centers by gradients."""

from __future__ import annotations

import dataclasses
import warnings
from collections.abc import Sequence
from typing import Any, TypeVar

import numpy as np
from numpy.typing import NDArray

from headrace import _arrays, _core, _sparse, _values
from headrace._arrays import AnyArray
from headrace._call import Call
from headrace._errors import ConvergenceWarning, named
from headrace.kernel import _kernels, _options
from headrace.kernel._classifier import KernelRidgeClassifier
from headrace.kernel._regressor import KernelRidge

Ridge = TypeVar("Ridge", KernelRidge, KernelRidgeClassifier)

_USUAL_VARIABLES = ("sigma", "penalty")
_USUAL_HOLDOUT = 0.2


@dataclasses.dataclass(frozen=True)
class Evaluation:
    """An objective and its gradients, in float64 on the host."""

    value: float
    grad_log_sigma: float | NDArray[np.float64] | None
    """Shaped as sigma; None for a dot-product kernel."""
    grad_log_penalty: float
    grad_centers: NDArray[np.float64] = dataclasses.field(repr=False)


def _begin(model: object, X: AnyArray, y: AnyArray, objective: str) -> tuple[Call, list[Any]]:
    """Return the call, and the core's leading arguments."""
    if not isinstance(model, KernelRidge | KernelRidgeClassifier):
        raise ValueError(f"model is a {type(model).__name__}; it must be a KernelRidge or a KernelRidgeClassifier.")
    chosen = _values.member("objective", objective, _core.Objective)
    model._require_fitted_columns("X", X)
    core = model._prepare(X, y)
    targets = _arrays.floats("y", y) if isinstance(model, KernelRidge) else model._encode(core, y)[0]
    call = Call(X, [_sparse.points("X", X), targets], model.device, model.memory)
    return call, [core, *call.arguments, chosen]


def evaluate(
    model: KernelRidge | KernelRidgeClassifier,
    X: AnyArray,
    y: AnyArray,
    *,
    objective: str = "nystrom_creg",
    holdout: float = _USUAL_HOLDOUT,
    traces: str = "auto",
) -> Evaluation:
    """Return an objective of `tune` and its gradients at the model's settings. The model is left alone.

    A fitted model gives its own centers, unless they are an array in its parameters, and its sigma for ``"auto"``.

    Examples
    --------
    >>> X = np.random.default_rng(0).normal(size=(300, 2))
    >>> result = evaluate(KernelRidge(centers=X[:30], penalty=1.0), X, np.sin(X[:, 0]), objective="loocv")
    >>> result.grad_log_penalty > 0, result.grad_centers.shape
    (True, (30, 2))
    """
    try:
        call, (core, x, targets, chosen) = _begin(model, X, y, objective)
        settings = _values.number("holdout", holdout), _values.member("traces", traces, _core.Traces)
    except ValueError as error:
        raise named("kernel.evaluate", error) from None
    result = _core.evaluate(core, x, targets, chosen, *settings, call.context)
    by_sigma = _kernels.shaped_as_sigma(result.grad_log_sigma)
    return Evaluation(result.value, by_sigma, result.grad_log_penalty, result.grad_centers)


def tune(
    model: Ridge,
    X: AnyArray,
    y: AnyArray,
    *,
    objective: str = "nystrom_creg",
    over: Sequence[str] = _USUAL_VARIABLES,
    max_iter: int = 50,
    holdout: float = _USUAL_HOLDOUT,
    traces: str = "auto",
) -> Ridge:
    """Return a fitted copy of the model, with the settings that minimise an objective. It starts as `evaluate` does.

    Parameters
    ----------
    objective
        ``"loocv"``, ``"gcv"`` and ``"holdout"`` estimate the mean squared error on new rows. ``"creg"``,
        ``"nystrom_creg"`` and ``"sgpr"`` weigh the fit against the model's complexity, and suit a y of variance one.
    over
        Any of ``"sigma"``, ``"penalty"`` and ``"centers"``. To tune each feature's sigma, start with one for each.
    max_iter
        Steps of L-BFGS. Running out of them gives a `ConvergenceWarning`.
    holdout
        The share of the rows that ``"holdout"`` sets aside during the search.
    traces
        ``"exact"`` costs 4 n m^2 flops for each evaluation. ``"estimated"`` costs about a fit, and serves ``"gcv"``,
        ``"creg"`` and ``"nystrom_creg"``. ``"auto"`` estimates for those above 4000 centers and ten times as many rows.

    Examples
    --------
    >>> X = np.random.default_rng(0).normal(size=(500, 2))
    >>> y = np.sin(3 * X[:, 0]) + 0.1 * np.random.default_rng(1).normal(size=500)
    >>> start = KernelRidge(_kernels.Gaussian([2.0, 2.0]), penalty=1e-3, centers=60, random_state=0)
    >>> first, second = tune(start, X, y, objective="loocv").kernel_.sigma
    >>> bool(second > 5 * first)  # y does not depend on the second feature
    True
    """
    params, found = choose_settings(
        model, X, y, objective=objective, over=over, max_iter=max_iter, holdout=holdout, traces=traces
    )
    tuned = type(model)(**params).fit(X, y)
    if not found.converged:
        warnings.warn(
            f"kernel.tune: {objective} is {found.value:.6g} and still falling after max_iter={max_iter} steps. Raise "
            "that, or tune the result again.",
            ConvergenceWarning,
            stacklevel=2,
        )
    return tuned


def choose_settings(
    model: KernelRidge | KernelRidgeClassifier,
    X: AnyArray,
    y: AnyArray,
    *,
    objective: str,
    max_iter: int,
    over: Sequence[str] = _USUAL_VARIABLES,
    holdout: float = _USUAL_HOLDOUT,
    traces: str = "auto",
) -> tuple[dict[str, Any], _core.Tuning]:
    """`tune` without its fit: the parameters of the tuned model, and how the search ended."""
    try:
        names = [over] if isinstance(over, str) else _values.listed("over", over)
        changed = {_values.choice("each name in over", name, ["sigma", "penalty", "centers"]) for name in names}
        call, (core, x, targets, chosen) = _begin(model, X, y, objective)
        limits = (
            _values.integer("max_iter", max_iter),
            _values.number("holdout", holdout),
            _values.member("traces", traces, _core.Traces),
        )
    except ValueError as error:
        raise named("kernel.tune", error) from None
    flags = "sigma" in changed, "penalty" in changed, "centers" in changed
    found = _core.choose_settings(core, x, targets, chosen, *flags, *limits, call.context)

    params = model.get_params(deep=False)
    settings = _options.from_core(found.options)
    params |= {name: settings[name] for name in ("penalty", "centers")}
    params["kernel"] = _kernels.from_core(found.options.kernel, as_matern=_kernels.is_matern(model.kernel))
    if model.random_state is None:
        params["random_state"] = settings["random_state"]
    return params, found

"""The regression across a simulation's inputs."""

from __future__ import annotations

import warnings
from collections.abc import Sequence
from typing import Any, Literal, Self

import numpy as np
from numpy.typing import NDArray

from headrace import _arrays, _core, _estimator, _values
from headrace._arrays import AnyArray
from headrace._call import Call
from headrace._config import DeviceLike, MemoryLike
from headrace._errors import named
from headrace.operators import _arguments
from headrace.operators._arguments import runs
from headrace.operators._field import DivergenceFree
from headrace.operators._fitted import FittedOperator
from headrace.operators._queries import QueryInfo, warn_if_sensitive, warn_if_unlike


class KernelOperator(FittedOperator):
    """A surrogate for a simulation, from runs of it: each an input function and an output field.

    The kernel is compactly supported in the inputs' leading principal coordinates, so it is at its best on inputs of
    low rank. All arithmetic is float64.

    Parameters
    ----------
    kernel
        "matern" is dense, and better on inputs of high rank. Here and below, "auto" tries each.
    shape
        "trainable" also fits a scale for each principal coordinate, and one for the rest.
    mean
        What a prediction is away from the data: "affine" in the leading coordinates, or "none" for zero.
    mean_dimension, principal_dimension
        The most coordinates in the mean, and in the compact factor of the kernel (up to 3).
    radius, density, nugget, log_scales, residual_ratio
        What is given is held, and the rest is selected by the error on validation runs. `density` is the share of
        pairs within the radius. For "matern", the radius is in median distances between inputs.
    search
        "published" is the paper's, which takes five to ten times as many factorisations.
    policy, target_error
        "compression" takes the sparsest candidate whose error is below the target.
    max_density
        Of a selected radius.
    scaling
        "none" centres the columns without dividing by their deviations.
    rank_tol
        Singular values below this share of the largest are dropped. Default: 1e-10, or 1e-5 for float32 inputs.
    amplitude_scaling
        For inputs that are all positive multiples of one function: fits the outputs over that multiple.
    evaluation
        "lagrange" keeps the factor and the outputs, and solves for each query's weights. It gives the same function.
    ordering
        Of the factorisation: "input", "sorted", "amd", "dissection", "fewest", "band" or "auto".
    output_tol
        The share of the outputs' norm that compression may lose. "auto" lets the validation error rise by under 1%.
    device, memory
        As in `headrace.config`. The model stays where it was fitted, and is copied once to any other device.

    Attributes
    ----------
    rank_, singular_values_, n_z_, delta_, has_residual_
        Of the standardised inputs: `n_z_` coordinates are principal, and `delta_` is the scale of the rest.
    kernel_, mean_, radius_, nugget_, log_scales_, residual_ratio_, ordering_
        What was given or selected.
    density_, kernel_nnz_, factor_nnz_
        Entries of the kernel matrix, and of one triangle of its factor.
    output_rank_
        The number of values in a run's output, unless they were compressed.
    validation_error_, candidates_
        The winner's error, and a dict for each candidate. None and empty if nothing was validated.
    field_
        The `DivergenceFree` of the nodes, or None.
    n_runs_, input_shape_, output_shape_

    Examples
    --------
    >>> import numpy as np, headrace as hr
    >>> viscosity, x = np.linspace(0.1, 1, 200)[:, None], np.linspace(0, 3, 64)
    >>> X, Y = viscosity * np.cos(x), np.exp(-viscosity * x**2)
    >>> model = hr.operators.KernelOperator().fit(X[::2], Y[::2])
    >>> model.rank_, model.error(X[1:-1:2], Y[1:-1:2]) < 1e-5
    (1, True)
    """

    def __init__(
        self,
        *,
        kernel: Literal["wendland", "matern", "auto"] = "wendland",
        shape: Literal["fixed", "trainable", "auto"] = "auto",
        mean: Literal["none", "affine", "auto"] = "affine",
        mean_dimension: int = 15,
        principal_dimension: int = 3,
        radius: float | None = None,
        density: float | None = None,
        nugget: float | None = None,
        log_scales: Sequence[float] | None = None,
        residual_ratio: float | None = None,
        search: Literal["fast", "published"] = "fast",
        policy: Literal["accuracy", "compression"] = "accuracy",
        target_error: float | None = None,
        max_density: float = 0.9,
        scaling: Literal["column", "none"] = "column",
        rank_tol: float | None = None,
        amplitude_scaling: bool = False,
        evaluation: Literal["coefficients", "lagrange"] = "coefficients",
        ordering: Literal["input", "sorted", "amd", "dissection", "fewest", "band", "auto"] = "auto",
        output_tol: float | Literal["auto"] = 0.0,
        device: DeviceLike = None,
        memory: MemoryLike = None,
    ) -> None:
        self.kernel = kernel
        self.shape = shape
        self.mean = mean
        self.mean_dimension = mean_dimension
        self.principal_dimension = principal_dimension
        self.radius = radius
        self.density = density
        self.nugget = nugget
        self.log_scales = log_scales
        self.residual_ratio = residual_ratio
        self.search = search
        self.policy = policy
        self.target_error = target_error
        self.max_density = max_density
        self.scaling = scaling
        self.rank_tol = rank_tol
        self.amplitude_scaling = amplitude_scaling
        self.evaluation = evaluation
        self.ordering = ordering
        self.output_tol = output_tol
        self.device = device
        self.memory = memory

    def fit(
        self,
        X: AnyArray,
        Y: AnyArray,
        *,
        validation: tuple[AnyArray, AnyArray] | None = None,
        nodes: AnyArray | DivergenceFree = None,
        period: Sequence[float | None] | None = None,
        times: AnyArray = None,
    ) -> Self:
        """Fit to runs, which lie along the first axis of `X` and of `Y`.

        Parameters
        ----------
        validation
            Other runs, by which parameters are selected. Without them, up to 100 runs are held out for the search, and
            the winner is then fitted to all.
        nodes, period, times
            Where `Y`, (runs, nodes, [times,] d), has its velocities; `predict` then takes `points`. For other options
            of the reconstruction, give a `DivergenceFree` as `nodes`.
        """
        try:
            options = _arguments.to_core(self.get_params())
            if validation is not None and not (isinstance(validation, tuple | list) and len(validation) == 2):
                raise ValueError("validation must be a pair: its inputs, and its outputs.")
            held = [None, None]
            if validation is not None:
                _estimator.require_same_columns(_estimator.column_names(X), validation[0], "validation X")
                held = [runs("validation X", validation[0]), runs("validation Y", validation[1])]
            field = self._geometry(nodes, period, times)
            call = Call(X, [runs("X", X), runs("Y", Y), *held], self.device, self.memory)
        except ValueError as error:
            raise named("KernelOperator.fit", error) from None
        x, y, x_held, y_held = call.arguments
        core = _core.KernelOperator.fit(options, x, y, x_held, y_held, field, call.context)
        self._install(core, _estimator.column_names(X))
        if core.summary.skipped:
            warnings.warn(
                "KernelOperator.fit: the search left out candidates that did not fit the budget. Raise memory=, or "
                "lower max_density.",
                UserWarning,
                stacklevel=2,
            )
        return self

    def _geometry(self, nodes: Any, period: Any, times: Any) -> _core.DivergenceFree | None:
        if nodes is not None and not isinstance(nodes, DivergenceFree):
            return DivergenceFree(nodes, period=period, times=times, device=self.device, memory=self.memory)._core
        if period is not None or times is not None:
            raise ValueError("period and times go with an array of nodes; a DivergenceFree has its own.")
        return None if nodes is None else nodes._core

    def _inputs(self, name: str, X: AnyArray) -> AnyArray:
        self._require_fitted_columns(name, X)
        return runs(name, X)

    def predict(
        self, X: AnyArray, *, points: AnyArray = None, time: float | None = None, return_info: bool = False
    ) -> Any:
        """The outputs of new inputs, shaped as the training outputs. Warns once if any is unlike the training inputs.

        Parameters
        ----------
        points, time
            Give the divergence-free field there, in place of its values at the nodes. To use the same points many
            times, keep ``model.field_.at(points)`` and call that on the predictions.
        return_info
            Also return a `QueryInfo`.
        """
        core = self._operator
        if points is None and time is not None:
            if core.field is None:
                raise ValueError("KernelOperator.predict: time needs the geometry; give nodes and times to fit.")
            points = core.field.nodes()
        try:
            places = None if points is None else _arrays.floats("points", points)
            call = Call(X, [self._inputs("X", X), places], self.device, self.memory)
            time = _values.optional_number("time", time)
        except ValueError as error:
            raise named("KernelOperator.predict", error) from None
        if places is None:
            info = core.predict(call.arguments[0], call.context)
        else:
            info = core.predict_at(call.arguments[0], call.arguments[1], time, call.context)
            warn_if_sensitive("KernelOperator.predict", info.sensitive_points)
        warn_if_unlike("predict", info)
        if not return_info:
            return call.result
        parts = info.gate(), info.neighbors().view(np.int64), np.array(info.unlike(), np.int64)
        return call.result, QueryInfo(*map(call.for_caller, parts))

    def weights(self, X: AnyArray) -> AnyArray:
        """H, (queries, runs), such that the prediction is ``H @ Y``. A model without its factor makes that again."""
        core = self._operator
        try:
            call = Call(X, [self._inputs("X", X)], self.device, self.memory)
        except ValueError as error:
            raise named("KernelOperator.weights", error) from None
        warn_if_unlike("weights", core.weights(call.arguments[0], call.context))
        return call.result

    def error(self, X: AnyArray, Y: AnyArray) -> float:
        """The mean over runs of ``|prediction - Y| / |Y|``; for (runs, nodes, times, d), over runs and times."""
        core = self._operator
        try:
            call = Call(X, [self._inputs("X", X), runs("Y", Y)], self.device, self.memory)
        except ValueError as error:
            raise named("KernelOperator.error", error) from None
        mean, info = core.error(call.arguments[0], call.arguments[1], call.context)
        warn_if_unlike("error", info)
        return mean

    def objective(self, Y: AnyArray, *, density_penalty: float = 0.0) -> tuple[float, NDArray[np.float64]]:
        """The negative restricted log-likelihood that trains the shape, and its gradient. `Y` is as `fit` had it.

        The gradient is over log radius, log(nugget - 1e-12), the encoded log-scales and log residual_ratio.
        """
        core = self._operator
        try:
            call = Call(Y, [runs("Y", Y)], self.device, self.memory)
            penalty = _values.number("density_penalty", density_penalty)
        except ValueError as error:
            raise named("KernelOperator.objective", error) from None
        value, gradient = core.objective(call.arguments[0], penalty, call.context)
        return value, np.array(gradient)

    def validation_objective(self, Y: AnyArray, Xv: AnyArray, Yv: AnyArray) -> tuple[float, NDArray[np.float64]]:
        """The error on the runs (Xv, Yv), and its gradient as for `objective`."""
        core = self._operator
        try:
            arrays = [runs("Y", Y), self._inputs("validation X", Xv), runs("validation Y", Yv)]
            call = Call(Y, arrays, self.device, self.memory)
        except ValueError as error:
            raise named("KernelOperator.validation_objective", error) from None
        value, gradient = core.validation_objective(
            call.arguments[0], call.arguments[1], call.arguments[2], call.context
        )
        return value, np.array(gradient)

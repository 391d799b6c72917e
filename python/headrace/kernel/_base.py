"""What the estimators share."""

from __future__ import annotations

import abc
import warnings
from collections.abc import Callable, Mapping, Sequence
from typing import Any, Self, TypeAlias

import numpy as np
from numpy.typing import NDArray

from headrace import _arrays, _core, _estimator, _sparse
from headrace._arrays import AnyArray
from headrace._call import Call
from headrace._config import DeviceLike, MemoryLike
from headrace._errors import ConvergenceWarning, named, naming
from headrace._ranks import Ranks
from headrace.kernel import _function, _kernels, _options
from headrace.kernel._kernels import Kernel

Callback: TypeAlias = Callable[[int, NDArray[np.float64], float], object]
Measure: TypeAlias = Callable[[NDArray[Any], NDArray[Any], NDArray[np.float64]], float]
KernelLike: TypeAlias = Kernel | str | _function.KernelFunction | None
PenaltyLike: TypeAlias = float | Sequence[float]
RandomState: TypeAlias = "int | np.random.RandomState | np.random.Generator | None"


class Estimator(_estimator.Fitted):
    """The parameters are described under `KernelRidge`."""

    _kernel_spelling: str | None
    _kernel_function: _function.KernelFunction | None = None

    def __init__(
        self,
        kernel: KernelLike = None,
        *,
        penalty: PenaltyLike = 1e-6,
        centers: int | AnyArray | None = None,
        jitter: float | None = None,
        tol: float = 1e-3,
        max_iter: int = 100,
        preconditioner: str = "auto",
        fit_intercept: bool = False,
        warm_start: bool = False,
        random_state: RandomState = None,
        store_kernel: bool | str = "auto",
        device: DeviceLike = None,
        memory: MemoryLike = None,
        callback: Callback | None = None,
    ) -> None:
        self.kernel = kernel
        self.penalty = penalty
        self.centers = centers
        self.jitter = jitter
        self.tol = tol
        self.max_iter = max_iter
        self.preconditioner = preconditioner
        self.fit_intercept = fit_intercept
        self.warm_start = warm_start
        self.random_state = random_state
        self.store_kernel = store_kernel
        self.device = device
        self.memory = memory
        self.callback = callback

    def get_params(self, deep: bool = True) -> dict[str, Any]:
        """Return the parameters; with `deep`, the kernel's too, as in ``kernel__sigma``."""
        params = super().get_params()
        if deep and isinstance(self.kernel, Kernel):
            params |= {f"kernel__{name}": value for name, value in self.kernel.get_params().items()}
        return params

    def set_params(self, **params: Any) -> Self:
        """Change parameters. The kernel's, as in ``kernel__sigma``, go into a copy of it."""
        nested = {
            name.removeprefix("kernel__"): params.pop(name) for name in list(params) if name.startswith("kernel__")
        }
        if nested:
            params["kernel"] = _kernels.resolve(params.get("kernel", self.kernel)).set_params(**nested)
        return super().set_params(**params)

    @property
    def _model(self) -> _core.Model:
        model: _core.Model = self._fitted_core().model
        return model

    @property
    def coef_(self) -> NDArray[np.float64]:
        """(m,) or (m, t), in float64, after a leading axis under a list of penalties."""
        return _arrays.read_only(self._model.coef)

    @property
    def intercept_(self) -> float | NDArray[np.float64]:
        """Zero without `fit_intercept`."""
        one_column = self.coef_.ndim - self._model.is_path == 1
        return self._model.intercept[0] if one_column else _arrays.read_only(np.array(self._model.intercept))

    @property
    def centers_(self) -> AnyArray:
        """(m, d), in the precision that X had. A SciPy ``csr_array`` if that was sparse."""
        centers = self._model.centers
        return _arrays.read_only(centers) if isinstance(centers, np.ndarray) else _sparse.from_core(centers)

    @property
    def kernel_(self) -> Any:
        """The kernel, with "auto" resolved."""
        if self._model.kernel.family in (_core.Family.custom, _core.Family.precomputed):
            return self._kernel_function or "precomputed"
        return _kernels.from_core(self._model.kernel, as_matern=self._kernel_spelling in ("matern", "Matern"))

    @property
    def n_features_in_(self) -> int:
        """The number of columns of X."""
        return self._model.features

    @property
    def n_iter_(self) -> int:
        """Steps of conjugate gradients, or of Newton's method, in all."""
        return self._model.n_iter

    @property
    def residual_(self) -> float:
        """The largest preconditioned relative residual among the targets."""
        return self._model.residual

    @property
    def converged_(self) -> bool:
        """Whether the true residual reached `tol`."""
        return self._model.outcome == _core.Outcome.converged

    @property
    def preconditioner_(self) -> str:
        """The one in use at the end: "centers" or "sketch"."""
        return self._model.preconditioner.name

    @property
    def shift_(self) -> float:
        """What the preconditioner's diagonal needed beyond the jitter in order to factor."""
        return self._model.shift

    def _next_core(self) -> Any:
        """Fits go into a copy, so that one that fails leaves the estimator as it was."""
        return self._core_type(self._fitted) if self.__sklearn_is_fitted__() else self._core_type()

    def _prepare(self, X: AnyArray, y: AnyArray) -> Any:
        """Return a core with the present parameters."""
        if y is None:
            raise ValueError(f"{type(self).__name__} requires y to be passed, but the target y is None.")
        _estimator.require_same_columns(_estimator.column_names(X), self.centers, "centers")
        core = self._next_core()
        core.options = _options.to_core(self.get_params(deep=False))
        return core

    def _fit(
        self, core: Any, X: AnyArray, y: AnyArray, sample_weight: AnyArray, ranks: Ranks, *, one_column: bool
    ) -> None:
        kernel: Any = self.kernel
        function = kernel if _kernels.is_function(kernel) else None
        with ranks.together():
            try:
                if (callback := self.callback) is not None:
                    if not callable(callback):
                        raise ValueError(f"callback is {callback!r}; it must be callable.")
                    core.options.set_callback(
                        lambda step, coef, residual: bool(callback(step, coef[:, 0] if one_column else coef, residual))
                    )
                weight = _kernels.optional_floats("sample_weight", sample_weight)
                call = Call(X, [_sparse.points("X", X), y, weight], self.device, self.memory)
                names = _estimator.column_names(X)
            except ValueError as error:
                raise named(f"{type(self).__name__}.fit", error) from None
        ranks.require_same("the kind of estimator", self._core_type.__name__)
        ranks.require_same("the names of X's columns, or their order", None if names is None else tuple(names))
        core.fit(*call.arguments, _function.for_core(function, X), ranks.for_core(), call.context)

        self._install(core, names)
        self._kernel_function = function
        self._kernel_spelling = kernel if isinstance(kernel, str | None) else type(kernel).__name__

    def _warn_if_short(self) -> None:
        advice = {
            _core.Outcome.max_iter: 'reached max_iter. Raise it or the penalty, or use preconditioner="sketch"',
            _core.Outcome.stalled: "stalled at the level of rounding. Raise tol or the penalty, or use float64",
        }.get(self._model.outcome)
        if advice is not None:
            warnings.warn(
                f"{type(self).__name__}.fit: the residual is {self.residual_:.3g} after {self.n_iter_} steps, above "
                f"tol={self.tol:g}: the iteration {advice}.",
                ConvergenceWarning,
                stacklevel=3,
            )

    def _evaluate(self, method: str, X: AnyArray) -> Call:
        core = self._fitted_core()
        try:
            self._require_fitted_columns("X", X)
            call = Call(X, [_sparse.points("X", X)], self.device, self.memory)
        except ValueError as error:
            raise named(f"{type(self).__name__}.{method}", error) from None
        getattr(core, method)(call.arguments[0], _function.for_core(self._kernel_function, X), call.context)
        return call

    @staticmethod
    def _params_of(core: Any) -> dict[str, Any]:
        return _options.from_core(core.options)

    def _extras(self) -> dict[str, Any]:
        if self._kernel_function is not None:
            raise ValueError("save: the kernel is a function, and a model file holds no code; use pickle.")
        return {"kernel": self._kernel_spelling} | super()._extras()

    def _restore(self, extras: Mapping[str, Any]) -> None:
        family = self._model.kernel.family
        if family == _core.Family.custom:
            raise ValueError("its kernel is a C++ function")
        unnamed = "precomputed" if family == _core.Family.precomputed else "Kernel"
        spelling = self._kernel_spelling = extras.get("kernel", unnamed)
        if spelling is None or spelling.islower():
            self.kernel = spelling
        else:
            self.kernel = _kernels.from_core(self._fitted.options.kernel, as_matern=spelling == "Matern")
        super()._restore(extras)

    def _input_tags(self) -> Any:
        from sklearn.utils import InputTags

        precomputed = _kernels.is_precomputed(self.kernel)
        return InputTags(sparse=not precomputed, pairwise=precomputed)

    def _score(self, X: AnyArray, y: NDArray[Any], sample_weight: AnyArray, measure: Measure) -> Any:
        """Check that y and the weights match the predictions, and measure those of each penalty."""
        name, predicted = f"{type(self).__name__}.score", _arrays.to_numpy(self.predict(X))
        path = predicted if self._model.is_path else predicted[None]
        if len(y) != path.shape[1] or y.size != path[0].size or not y.size:
            raise ValueError(f"{name}: y has shape {y.shape}, but the predictions have {path.shape[1:]}.")
        weights = np.ones(len(y)) if sample_weight is None else _arrays.to_numpy(sample_weight).astype(np.float64)
        if weights.shape != (len(y),) or not (np.isfinite(weights).all() and weights.min() >= 0 and weights.max() > 0):
            raise ValueError(f"{name}: sample_weight must be {len(y)} finite numbers, none negative and not all zero.")
        with naming(name):
            scores = [measure(y, each, weights) for each in path]
        return np.array(scores) if self._model.is_path else scores[0]

    @abc.abstractmethod
    def predict(self, X: AnyArray) -> AnyArray: ...

"""Kernel logistic regression."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from headrace import _core, _estimator, _values
from headrace._arrays import AnyArray
from headrace._config import DeviceLike, MemoryLike
from headrace.kernel._base import Callback, KernelLike, PenaltyLike, RandomState
from headrace.kernel._classifier import Classifier


class KernelLogistic(Classifier):
    """Classification with probabilities: that of the second of two classes is 1 / (1 + exp(-f(x))).

    Newton's method minimises the weighted mean of log(1 + exp(-y f)) plus `penalty` / 2 times the squared norm of f.
    With more than two classes, each is fitted against the rest.

    Parameters
    ----------
    max_iter
        Newton steps, for each class.
    fit_intercept
        Add each class's log odds to f.
    penalty_list, iter_list
        A fixed schedule in place of `penalty`, `tol` and `max_iter`: one Newton step at each penalty, with so many
        steps of conjugate gradients. The rest are as for `KernelRidgeClassifier`.

    Examples
    --------
    >>> import numpy as np
    >>> X = np.random.default_rng(0).normal(size=(1000, 2))
    >>> model = KernelLogistic(centers=100, random_state=0).fit(X, np.hypot(*X.T) < 1)
    >>> model.predict_proba([[0, 0], [2, 0]]).round(2)
    array([[0., 1.],
           [1., 0.]])
    """

    _core_type = _core.KernelLogistic
    penalty_list: Sequence[float] | None
    iter_list: Sequence[int] | None

    def __init__(
        self,
        kernel: KernelLike = None,
        *,
        penalty: PenaltyLike = 1e-6,
        centers: int | AnyArray | None = None,
        jitter: float | None = None,
        tol: float = 1e-3,
        max_iter: int = 100,
        penalty_list: Sequence[float] | None = None,
        iter_list: Sequence[int] | None = None,
        preconditioner: str = "auto",
        fit_intercept: bool = False,
        warm_start: bool = False,
        class_weight: Mapping[Any, float] | str | None = None,
        random_state: RandomState = None,
        store_kernel: bool | str = "auto",
        device: DeviceLike = None,
        memory: MemoryLike = None,
        callback: Callback | None = None,
    ) -> None:
        arguments = locals()
        vars(self).update({name: arguments[name] for name in _estimator.defaults(KernelLogistic)})

    @property
    def objective_(self) -> float | NDArray[np.float64]:
        """The minimised value: one for each penalty of a path, and for each of more than two classes."""
        shape = list(self.coef_.shape)
        del shape[int(self._model.is_path)]
        values = np.array(self._model.objective, dtype=np.float64).reshape(shape)
        return values if values.ndim else float(values)

    def predict_proba(self, X: AnyArray) -> AnyArray:
        """Return (n, classes) probabilities, in X's type, device and precision."""
        return self._evaluate("predict_proba", X).result

    def _next_core(self) -> Any:
        core = super()._next_core()
        core.schedule = self._schedule()
        return core

    def _schedule(self) -> list[tuple[float, int]]:
        if self.penalty_list is None and self.iter_list is None:
            return []
        penalties, steps = (
            _values.listed("penalty_list", self.penalty_list),
            _values.listed("iter_list", self.iter_list),
        )
        if len(penalties) != len(steps) or not steps:
            raise ValueError(
                f"penalty_list has {len(penalties)} entries and iter_list {len(steps)}; "
                "they must agree, and not be empty."
            )
        return [
            (_values.number(f"penalty_list[{place}]", penalty), _values.integer(f"iter_list[{place}]", count))
            for place, (penalty, count) in enumerate(zip(penalties, steps, strict=True))
        ]

    def _restore(self, extras: Mapping[str, Any]) -> None:
        super()._restore(extras)
        self.penalty_list = [penalty for penalty, _ in self._fitted.schedule] or None
        self.iter_list = [count for _, count in self._fitted.schedule] or None

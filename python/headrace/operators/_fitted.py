"""What a fitted KernelOperator tells of itself."""

from __future__ import annotations

from typing import Any

import numpy as np
from numpy.typing import NDArray

from headrace import _core, _estimator
from headrace._call import Call
from headrace._config import DeviceLike, MemoryLike
from headrace.operators import _arguments
from headrace.operators._field import DivergenceFree


def _figure(name: str) -> Any:
    return property(lambda self: getattr(self._operator.summary, name))


def _choice(name: str) -> Any:
    return property(lambda self: getattr(self._operator.summary, name).name)


class FittedOperator(_estimator.Fitted):
    _core_type = _core.KernelOperator

    device: DeviceLike
    memory: MemoryLike
    _factor_nnz: int | None

    n_runs_ = _figure("n_runs")
    rank_ = _figure("rank")
    n_z_ = _figure("n_z")
    delta_ = _figure("delta")
    has_residual_ = _figure("has_residual")
    radius_ = _figure("radius")
    nugget_ = _figure("nugget")
    residual_ratio_ = _figure("residual_ratio")
    density_ = _figure("density")
    kernel_nnz_ = _figure("kernel_nnz")
    output_rank_ = _figure("output_rank")
    validation_error_ = _figure("validation_error")
    kernel_ = _choice("kernel")
    mean_ = _choice("mean")
    ordering_ = _choice("ordering")

    @property
    def _operator(self) -> _core.KernelOperator:
        core: _core.KernelOperator = self._fitted_core()
        return core

    @staticmethod
    def _params_of(core: Any) -> dict[str, Any]:
        return _arguments.from_core(core.options)

    def _install(self, core: Any, names: NDArray[np.object_] | None) -> None:
        super()._install(core, names)
        self._factor_nnz = None

    @property
    def singular_values_(self) -> NDArray[np.float64]:
        return np.array(self._operator.summary.singular_values)

    @property
    def input_shape_(self) -> tuple[int, ...]:
        return tuple(self._operator.summary.input_shape)

    @property
    def output_shape_(self) -> tuple[int, ...]:
        return tuple(self._operator.summary.output_shape)

    @property
    def n_features_in_(self) -> int:
        return int(np.prod(self.input_shape_))

    @property
    def log_scales_(self) -> NDArray[np.float64]:
        return np.array(self._operator.summary.log_scales[: self.n_z_])

    @property
    def factor_nnz_(self) -> int:
        core = self._operator
        if self._factor_nnz is None:
            self._factor_nnz = core.factor_nnz(Call(None, [], None, None).context)
        return self._factor_nnz

    @property
    def candidates_(self) -> list[dict[str, Any]]:
        return [
            {
                "radius": candidate.radius,
                "nugget": candidate.nugget,
                "density": candidate.density,
                "validation_error": candidate.validation_error,
                "log_scales": candidate.log_scales[: self.n_z_],
                "residual_ratio": candidate.residual_ratio,
                "kernel": candidate.kernel.name,
                "mean": candidate.mean.name,
            }
            for candidate in self._operator.summary.candidates
        ]

    @property
    def field_(self) -> DivergenceFree | None:
        field = self._operator.field
        return None if field is None else DivergenceFree._from_core(field, self.device, self.memory)

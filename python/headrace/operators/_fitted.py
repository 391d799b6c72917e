"""What a fitted KernelOperator tells of itself, and how it is stored."""

from __future__ import annotations

import json
import os
from collections.abc import Mapping
from typing import Any, Self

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


class Fitted(_estimator.Parameters):
    _core_type = _core.KernelOperator

    device: DeviceLike
    memory: MemoryLike
    metadata_: dict[str, str]
    feature_names_in_: NDArray[np.object_]
    _fitted: _core.KernelOperator
    _factor_nnz: int | None

    n_runs_ = _figure("runs")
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
        if not self.__sklearn_is_fitted__():
            error = _estimator.sklearn_type("NotFittedError", _estimator.NotFittedError)
            raise error(f"This {type(self).__name__} is not fitted; call fit first.")
        return self._fitted

    def __sklearn_is_fitted__(self) -> bool:
        return "_fitted" in vars(self)

    def _install(self, core: _core.KernelOperator, names: NDArray[np.object_] | None) -> None:
        self._fitted, self._factor_nnz, self.metadata_ = core, None, {}
        vars(self).pop("feature_names_in_", None)
        if names is not None:
            self.feature_names_in_ = names

    @property
    def singular_values_(self) -> NDArray[np.float64]:
        return np.array(self._operator.summary.singular_values)

    @property
    def rank_(self) -> int:
        return len(self._operator.summary.singular_values)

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

    def save(self, path: str | os.PathLike[str], *, metadata: Mapping[str, str] | None = None) -> None:
        """Write the fitted model, whole or not at all; `headrace.load` opens it on any machine.

        `metadata` is the caller's own text, and comes back as ``metadata_``; the default is the present ``metadata_``.
        The file has the settings of the fit, except `device` and `memory`.
        """
        core, names = self._operator, vars(self).get("feature_names_in_")
        extras = {"feature_names": None if names is None else list(names)}
        entries = _estimator.stored_metadata(self.metadata_ if metadata is None else metadata, extras)
        file = core.to_file()
        file.metadata = entries
        file.save(path)

    @classmethod
    def _from_file(cls, file: _core.ModelFile) -> Self:
        core, metadata = _core.KernelOperator.from_file(file), file.metadata
        model = cls(**_arguments.from_core(core.options))
        model._install(core, None)
        try:
            if (names := json.loads(metadata.pop(_estimator.OWN_KEY, "{}")).get("feature_names")) is not None:
                model.feature_names_in_ = np.array(names, dtype=object).reshape(model.n_features_in_)
        except (ValueError, TypeError, AttributeError, RecursionError) as error:
            raise ValueError(f"load: the file is damaged: its names cannot be read ({error}).") from None
        model.metadata_ = metadata
        return model

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | ({"_fitted": self._fitted.to_file().to_bytes()} if self.__sklearn_is_fitted__() else {})

    def __setstate__(self, state: Mapping[str, Any]) -> None:
        vars(self).update(state)
        if self.__sklearn_is_fitted__():
            self._fitted = _core.KernelOperator.from_file(_core.ModelFile.from_bytes(state["_fitted"]))

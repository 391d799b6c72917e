"""scikit-learn's conventions, without importing it."""

from __future__ import annotations

import abc
import functools
import inspect
import json
import math
import os
from collections.abc import Callable, Mapping
from typing import Any, ClassVar, Self

import numpy as np
from numpy.typing import NDArray

from headrace import _core, _errors

_MOST_SHOWN = 10
_OWN_KEY = "headrace.python"
"""Of a model file's metadata: what Python keeps beside the core's model."""


@functools.cache
def _defaults_of(constructor: Callable[..., None]) -> dict[str, Any]:
    _, *parameters = inspect.signature(constructor).parameters.values()
    return {parameter.name: parameter.default for parameter in parameters}


def defaults(cls: type[Any]) -> dict[str, Any]:
    """The constructor's parameters."""
    return _defaults_of(cls.__init__)


def _brief(value: Any) -> str:
    """A large matrix, such as a tuned model's centers, by its shape."""
    shape = tuple(getattr(value, "shape", ()))
    is_large = len(shape) > 1 and math.prod(shape) > _MOST_SHOWN
    return f"<{type(value).__name__} of shape {shape}>" if is_large else repr(value)


class Parameters:
    """An object whose constructor only stores its arguments."""

    def get_params(self, deep: bool = True) -> dict[str, Any]:
        """Return the constructor's arguments."""
        return {name: getattr(self, name) for name in defaults(type(self))}

    def set_params(self, **params: Any) -> Self:
        """Change the constructor's arguments."""
        known = defaults(type(self))
        for name in params:
            if name not in known:
                raise ValueError(f"{type(self).__name__} has no parameter {name!r}; it has {', '.join(known)}.")
        vars(self).update(params)
        return self

    def __repr__(self) -> str:
        usual = defaults(type(self))
        with np.printoptions(threshold=_MOST_SHOWN):
            shown = {name: _brief(getattr(self, name)) for name in usual}
        changed = (f"{name}={text}" for name, text in shown.items() if text != repr(usual[name]))
        return f"{type(self).__name__}({', '.join(changed)})"


def column_names(table: object) -> NDArray[np.object_] | None:
    """A DataFrame's names, if they are all text."""
    names = list(getattr(table, "columns", ()))
    return np.array(names, dtype=object) if names and all(isinstance(name, str) for name in names) else None


def require_same_columns(fitted: NDArray[np.object_] | None, table: object, name: str) -> None:
    """Columns in another order would give a wrong answer without a word."""
    given = column_names(table)
    if fitted is None or given is None or len(fitted) != len(given):
        return
    for place, (expected, found) in enumerate(zip(fitted, given, strict=True)):
        if expected != found:
            raise ValueError(
                f"The feature names should match those that were passed during fit: column {place} of {name} is "
                f"{found!r}, not {expected!r}. Put the columns in the order of the training data."
            )


class Fitted(Parameters, abc.ABC):
    """An estimator's life around the core's model: it is installed by a fit, saved, loaded and pickled."""

    _core_type: ClassVar[Any]
    _fitted: Any
    feature_names_in_: NDArray[np.object_]
    metadata_: dict[str, str]

    @property
    @abc.abstractmethod
    def n_features_in_(self) -> int: ...

    @staticmethod
    @abc.abstractmethod
    def _params_of(core: Any) -> dict[str, Any]:
        """The constructor's arguments that a loaded model was fitted with."""

    def __sklearn_is_fitted__(self) -> bool:
        return "_fitted" in vars(self)

    def _fitted_core(self) -> Any:
        if not self.__sklearn_is_fitted__():
            raise _errors.not_fitted(f"This {type(self).__name__} is not fitted; call fit first.")
        return self._fitted

    def _install(self, core: Any, names: NDArray[np.object_] | None) -> None:
        self._fitted, self.metadata_ = core, {}
        vars(self).pop("feature_names_in_", None)
        if names is not None:
            self.feature_names_in_ = names

    def _require_fitted_columns(self, name: str, table: object) -> None:
        if (names := vars(self).get("feature_names_in_")) is not None:
            require_same_columns(names, table, name)

    def save(self, path: str | os.PathLike[str], *, metadata: Mapping[str, str] | None = None) -> None:
        """Write the fitted model, whole or not at all; `headrace.load` opens it on any machine, and has an example.

        `metadata` is the caller's own text, and comes back as ``metadata_``; the default is the present ``metadata_``.
        The file has the settings of the fit, except `device`, `memory` and any `callback`.
        """
        core, extras = self._fitted_core(), self._extras()
        entries = dict(self.metadata_ if metadata is None else metadata)
        if _OWN_KEY in entries or not all(isinstance(text, str) for entry in entries.items() for text in entry):
            raise ValueError(f"save: metadata must map text to text, and the key {_OWN_KEY!r} is reserved.")
        file = core.to_file()
        file.metadata = entries | {_OWN_KEY: json.dumps(extras)}
        file.save(path)

    def _extras(self) -> dict[str, Any]:
        """What only Python knows of the model, for JSON."""
        names = vars(self).get("feature_names_in_")
        return {"feature_names": None if names is None else list(names)}

    def _restore(self, extras: Mapping[str, Any]) -> None:
        """Take `_extras` back. A file from C++ has none."""
        if (names := extras.get("feature_names")) is not None:
            self.feature_names_in_ = np.array(names, dtype=object).reshape(self.n_features_in_)

    @classmethod
    def _from_file(cls, file: _core.ModelFile) -> Self:
        core = cls._core_type.from_file(file)
        estimator = cls(**cls._params_of(core))
        estimator._install(core, None)
        estimator.metadata_ = file.metadata
        try:
            estimator._restore(json.loads(estimator.metadata_.pop(_OWN_KEY, "{}")))
        except (ValueError, TypeError, LookupError, AttributeError, RecursionError) as error:
            raise ValueError(f"load: the file is damaged: its labels or names cannot be read ({error}).") from None
        return estimator

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | ({"_fitted": self._fitted.to_file().to_bytes()} if self.__sklearn_is_fitted__() else {})

    def __setstate__(self, state: Mapping[str, Any]) -> None:
        vars(self).update(state)
        if self.__sklearn_is_fitted__():
            self._fitted = self._core_type.from_file(_core.ModelFile.from_bytes(state["_fitted"]))

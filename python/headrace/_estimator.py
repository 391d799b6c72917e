"""scikit-learn's conventions, without importing it."""

from __future__ import annotations

import functools
import inspect
import json
import sys
from collections.abc import Callable, Mapping
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

OWN_KEY = "headrace.python"
"""Of a model file's metadata: what Python keeps beside the core's model."""


class ConvergenceWarning(UserWarning):
    """An iteration stopped short of its tolerance. The message gives the residual that it reached."""


class NotFittedError(ValueError, AttributeError):
    """An estimator was used before ``fit``."""


def sklearn_type(name: str, otherwise: type[Any]) -> type[Any]:
    """scikit-learn's own exception or warning for programs that use it, since they catch by class."""
    return getattr(sys.modules.get("sklearn.exceptions"), name, otherwise)


@functools.cache
def _defaults_of(constructor: Callable[..., None]) -> dict[str, Any]:
    _, *parameters = inspect.signature(constructor).parameters.values()
    return {parameter.name: parameter.default for parameter in parameters}


def defaults(cls: type[Any]) -> dict[str, Any]:
    """The constructor's parameters."""
    return _defaults_of(cls.__init__)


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
        with np.printoptions(threshold=10):
            shown = {name: repr(getattr(self, name)) for name in usual}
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


def stored_metadata(given: Mapping[str, str], extras: Mapping[str, Any]) -> dict[str, str]:
    """The caller's metadata for a model file, with our own beside it."""
    entries = dict(given)
    if OWN_KEY in entries or not all(isinstance(text, str) for entry in entries.items() for text in entry):
        raise ValueError(f"save: metadata must map text to text, and the key {OWN_KEY!r} is reserved.")
    return entries | {OWN_KEY: json.dumps(extras)}

"""What every solver raises, or warns of."""

from __future__ import annotations

import functools
import re
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

_NAMED = re.compile(r"\w+(\.\w+)+: ")


class ConvergenceWarning(UserWarning):
    """An iteration stopped short of its tolerance. The message gives the residual that it reached."""


class NotFittedError(ValueError, AttributeError):
    """An estimator was used before ``fit``. In a program that uses scikit-learn, it is that library's error too."""


def named(call: str, error: ValueError) -> ValueError:
    """An argument's error with the call's name before it, as the core's own have."""
    return error if _NAMED.match(str(error)) else ValueError(f"{call}: {error}")


@contextmanager
def naming(call: str) -> Iterator[None]:
    """`named` around a block, for TypeError too, where a microsecond does not count.

    Subclasses pass as they are, since their catchers need their type. So should errors of the caller's own code: keep
    that outside.
    """
    try:
        yield
    except (ValueError, TypeError) as error:
        if type(error) not in (ValueError, TypeError) or _NAMED.match(str(error)):
            raise
        raise type(error)(f"{call}: {error}") from None


def sklearn_type(name: str, otherwise: type[Any]) -> type[Any]:
    """scikit-learn's own exception or warning for programs that use it, since they catch by class."""
    return getattr(sys.modules.get("sklearn.exceptions"), name, otherwise)


def not_fitted(message: str) -> NotFittedError:
    theirs: type = sklearn_type("NotFittedError", NotFittedError)
    return (NotFittedError if theirs is NotFittedError else _ours_and(theirs))(message)


@functools.cache
def _ours_and(theirs: type[Exception]) -> type[NotFittedError]:
    # It has no name to be imported by, and joblib's workers pickle their errors.
    return type("NotFittedError", (NotFittedError, theirs), {"__reduce__": lambda self: (not_fitted, self.args)})

"""What a call on a decomposition asks for, as plain values that a torch operator can take too."""

from __future__ import annotations

import enum
from typing import NamedTuple

from headrace import _values
from headrace._arrays import AnyArray
from headrace._errors import named

_SORTS = ("ascending", "descending")
_METHODS = ("direct", "jacobi", "auto")


class EighStatus(enum.IntEnum):
    """How a matrix fared. From `NOT_FINITE` on, ``errors="raise"`` gives a `LinAlgError`.

    Examples
    --------
    >>> import headrace as hr
    >>> hr.linalg.EighStatus(int(hr.linalg.matrix_function([[-1.0]], "log", errors="flag", report=True)[1].status))
    <EighStatus.OUTSIDE_DOMAIN: 4>
    """

    OK = 0
    NOT_CONVERGED = 1
    """Jacobi's method reached `max_sweeps`."""
    NOT_FINITE = 2
    """The triangle that is read holds NaN or infinity."""
    OVERFLOW = 3
    """An eigenvalue or a result is beyond the format."""
    OUTSIDE_DOMAIN = 4
    """An eigenvalue is outside the function's domain."""


class EighReport(NamedTuple):
    """How each matrix fared: arrays of the batch's shape, on the results' device.

    Attributes
    ----------
    status
        The values of `EighStatus`.
    sweeps
        Of Jacobi's method.
    residual
        The final off-diagonal norm over the matrix norm; 0 for the direct method.
    method
        0 direct, 1 Jacobi, 2 the basis was kept.

    Examples
    --------
    >>> import headrace as hr
    >>> hr.linalg.eigvalsh([[[1.0]], [[float("nan")]]], errors="flag", report=True)[1].status
    array([0, 2], dtype=int32)
    """

    status: AnyArray
    sweeps: AnyArray
    residual: AnyArray
    method: AnyArray


class Options(NamedTuple):
    """The arguments of `_core.EighOptions`."""

    upper: bool
    sort: int
    subset: tuple[int, int] | None
    method: int | None
    tol: float | None
    max_sweeps: int
    raises: bool
    report: bool


class Operation(NamedTuple):
    """The name of a public function without "_backward", and the arguments that the core takes for it."""

    name: str
    arguments: tuple[float | None, ...] = ()

    @property
    def outputs(self) -> int:
        return 2 if self.name == "eigh" else 1


def _subset(value: object) -> tuple[int, int]:
    bounds = _values.listed("subset_by_index", value)
    if len(bounds) != 2:
        raise ValueError(f"subset_by_index is {value!r}; it must be a pair (lo, hi).")
    return _values.integer("subset_by_index[0]", bounds[0]), _values.integer("subset_by_index[1]", bounds[1])


def options_from(
    call: str,
    UPLO: object,
    method: object,
    tol: object,
    max_sweeps: object,
    errors: object,
    report: object,
    sort: object = "ascending",
    subset_by_index: object = None,
) -> Options:
    try:
        method = _values.choice("method", method, _METHODS)
        return Options(
            _values.choice("UPLO", UPLO, ("L", "U", "l", "u")) in ("U", "u"),
            len(_SORTS) if sort is None else _values.position("sort", sort, _SORTS),
            None if subset_by_index is None else _subset(subset_by_index),
            None if method == "auto" else _METHODS.index(method),
            _values.optional_number("tol", tol),
            _values.small_integer("max_sweeps", max_sweeps),
            _values.raises(errors),
            _values.flag("report", report),
        )
    except ValueError as error:
        raise named(call, error) from None

"""What a call on a decomposition asks for, as plain values that a torch operator can take too."""

from __future__ import annotations

from typing import NamedTuple

from headrace import _values
from headrace._arrays import AnyArray

_SORTS = ("ascending", "descending")
_METHODS = ("direct", "jacobi", "auto")
_LARGEST_INT = 2**31 - 1


class EighReport(NamedTuple):
    """How each matrix fared: arrays of the batch's shape, on the results' device.

    Attributes
    ----------
    status
        0 fine, 1 not converged, 2 NaN or infinity in the input, 3 the result overflows, 4 outside the domain.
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


def options_from(
    UPLO: object,
    method: object,
    tol: object,
    max_sweeps: object,
    errors: object,
    report: object,
    sort: object = "ascending",
    subset_by_index: object = None,
) -> Options:
    subset = None
    if subset_by_index is not None:
        bounds = _values.listed("subset_by_index", subset_by_index)
        if len(bounds) != 2:
            raise ValueError(f"subset_by_index is {subset_by_index!r}; it must be a pair (lo, hi).")
        subset = (_values.integer("subset_by_index[0]", bounds[0]), _values.integer("subset_by_index[1]", bounds[1]))
    method = _values.choice("method", method, _METHODS)
    return Options(
        _values.choice("UPLO", UPLO, ("L", "U", "l", "u")) in ("U", "u"),
        len(_SORTS) if sort is None else _SORTS.index(_values.choice("sort", sort, _SORTS)),
        subset,
        None if method == "auto" else _METHODS.index(method),
        None if tol is None else _values.number("tol", tol),
        _values.integer("max_sweeps", max_sweeps, largest=_LARGEST_INT),
        _values.choice("errors", errors, ("raise", "flag")) == "raise",
        _values.flag("report", report),
    )

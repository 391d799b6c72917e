"""Sorting and merging rows of sparse derivatives, on bare arrays."""

from __future__ import annotations

from headrace import _arrays, _core
from headrace._arrays import AnyArray
from headrace._call import Call
from headrace._config import DeviceLike, MemoryLike
from headrace._errors import named
from headrace._memory import recycled
from headrace.ad import _options, _plain


def simplify(
    coef: AnyArray,
    index: AnyArray,
    *,
    atol: float | bool | None = None,
    rtol: float | bool | None = None,
    drop_zeros: bool = True,
    width: int | None = None,
    device: DeviceLike = None,
    memory: MemoryLike = None,
) -> tuple[AnyArray, AnyArray, AnyArray]:
    """Sort each row by index, and add up equal indices in their stored order.

    For rows of up to 1024 entries, every device gives the same bits.

    Parameters
    ----------
    coef, index
        Arrays of one shape ``(..., K)``: float32 or float64, and int32 or int64.
    atol, rtol
        With either, finite sums up to ``atol + rtol * (the row's largest finite sum)`` in size are discarded. True is
        1e-6 in float32 and 1e-15 in float64. Without both, a sum that cancels keeps its place.
    drop_zeros
        Discard zero coefficients before summing.
    width
        A promised bound on the counts, which becomes the result's width and saves finding it.
    device, memory
        As in `headrace.config`.

    Returns
    -------
    coef, index, count
        The ``count`` entries of each row, packed at the front and filled up with zeros.

    Examples
    --------
    >>> import headrace as hr
    >>> hr.ad.simplify([1.0, 0, 2, -1, 3], [7, 4, 2, 7, 2])
    (array([5., 0.]), array([2, 7]), array(2, dtype=int32))
    """
    try:
        options = _options.simplify_options(atol, rtol, drop_zeros, width)
        call = Call(coef, [_arrays.floats("coef", coef), _plain.integers("index", index)], device, memory, recycled)
    except ValueError as error:
        raise named("ad.simplify", error) from None
    _core.ad_simplify(call.arguments[0], call.arguments[1], options, call.context)
    count, *_, sums, indices = call.raw_results  # Between them may lie a result of the wrong width.
    return call.for_caller(sums), call.for_caller(indices), call.for_caller(count)

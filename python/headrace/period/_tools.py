"""The searches' parts, on their own: the transform, the picking of peaks, and their refinement."""

from __future__ import annotations

from typing import Any

from headrace import _config, _core
from headrace._arrays import AnyArray
from headrace._call import Call
from headrace._errors import naming
from headrace.period._batch import Batch, gather
from headrace.period._grids import Grid
from headrace.period._numbers import DAYS, floats, maybe, number, on_host, vector
from headrace.period._request import Request
from headrace.period._results import Peaks


def nufft(
    t: AnyArray,
    c: AnyArray,
    grid: Grid,
    *,
    eps: float = 1e-6,
    t_ref: float | None = None,
    device: _config.DeviceLike = None,
    memory: _config.MemoryLike = None,
) -> AnyArray:
    """``sum(c * exp(2j * pi * f * (t - t_ref)))`` at each frequency of a `Grid`, as complex128.

    The error is at most ``eps * sum(abs(c))``. `t_ref` is the first time unless it is given.

    Examples
    --------
    >>> import headrace as hr
    >>> hr.period.nufft([0.0, 0.125], [1.0, 2.0], hr.period.Grid(1, 1, 2)).round(3)
    array([2.414+1.414j, 1.   +2.j   ])
    """
    if not isinstance(grid, Grid):
        raise ValueError(f"period.nufft: grid is a {type(grid).__name__}; it must be a Grid(f0, df, n).")
    with naming("period.nufft"):
        call = Call(c, [floats("t", t, DAYS), floats("c", c, complex_too=True)], device, memory)
        options = number("eps", eps), maybe("t_ref", t_ref, DAYS)
    times, strengths = call.arguments
    _core.nufft(times, strengths, grid, *options, call.context)
    return call.result


def find_peaks(
    frequency: AnyArray, score: AnyArray, *, peaks: int, separation: float = 0, mask: AnyArray = None
) -> Peaks:
    """The highest local maxima of any spectrum, by the searches' rule. NaN counts as masked.

    Examples
    --------
    >>> import headrace as hr
    >>> hr.period.find_peaks([1, 2, 3, 4, 5], [3, 1, 4, 1, 2], peaks=4).index
    array([ 2,  0,  4, -1])
    """
    with naming("period.find_peaks"):
        request = Request(
            "find_peaks",
            tuple,
            "Score",
            {"frequency": frequency, "peaks": peaks, "separation": separation, "mask": mask},
        )
        scores = vector("score", score)
    return Peaks(request, Batch(None, scores, None, None, score), _core.find_peaks(scores, request.search_options()))


def refine(top: Peaks, t: Any, y: AnyArray = None, dy: AnyArray = None) -> Peaks:
    """Move the peaks of `bls` off its grids of frequency, width and phase. No fit's p gets worse.

    The curves are given as they were to `bls`. The peaks keep their order, `index` and `significance`.
    This runs on the CPU.

    Examples
    --------
    >>> import numpy as np, headrace as hr
    >>> t = np.linspace(0, 27, 3000)
    >>> y = 1 - 0.01 * ((t - 1) % 3.3 < 0.12)
    >>> hr.period.refine(hr.period.bls(t, y, peaks=1), t, y).duration.round(2)
    array([0.12])
    """
    if not isinstance(top, Peaks) or top._request.name != "bls":
        raise ValueError("period.refine: top must be the Peaks of bls, which gives them under peaks=1 or more.")
    with naming("period.refine"):
        batch, request = gather(t, y, dy), top._request
        series = on_host("t", batch.t), on_host("y", batch.y), None if batch.dy is None else on_host("dy", batch.dy)
    outcome = _core.refine(
        *series,
        batch.offsets,
        top._fields,
        top._outcome,
        request.options(),
        request.search_options(),
        Call(None, [], "cpu", request.memory).context,
    )
    return Peaks(request, top._batch, outcome)

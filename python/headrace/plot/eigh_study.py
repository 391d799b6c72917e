"""Pictures of `headrace.linalg.eigh_study`."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from headrace._durations import duration

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure
    from matplotlib.lines import Line2D

    from headrace.linalg import EighStudy

_INCHES = (8.0, 6.0)
_DIRECT_COLOR = "crimson"
_EDGE = {"edgecolors": "0.15", "linewidths": 0.6}

# Diameters in points. Settings that end alike share a place, and show there as rings of growing size.
_SMALLEST_DOT, _LARGEST_DOT = 6, 19

_MOST_TICKS = 8
_LABEL_SPACING = 0.035  # Of the axis: about a line of text.


def time_over_settings(study: EighStudy) -> Figure:
    """Draw log10 `tol` against log2 `max_sweeps`, coloured by log10 of the mean time.

    A zero has no logarithm, so it is drawn below the other values, at a tick of its own.

    Examples
    --------
    >>> import headrace as hr
    >>> study = hr.linalg.eigh_study([[2.0, 1.0], [1.0, 2.0]], tols=[1e-3], max_sweeps=[4, 8], repeats=1)
    >>> time_over_settings(study).axes[0].collections[0].get_offsets().tolist()
    [[2.0, -3.0], [3.0, -3.0]]
    """
    *rows, direct = study.rows
    x, no_sweeps = _logarithms([row.max_sweeps for row in rows], np.log2)
    y, no_tol = _logarithms([row.tol for row in rows], np.log10)
    times = np.log10([row.mean_time for row in rows])

    figure, axes = _figure(f"Time of Jacobi's method on {study.subject}")
    edges = ["0.15" if row.converged_fraction == 1 else "darkorange" for row in rows]
    widths = [0.6 if row.converged_fraction == 1 else 2.5 for row in rows]
    dots = axes.scatter(x, y, c=times, s=320, cmap="viridis", edgecolors=edges, linewidths=widths)
    figure.colorbar(dots, label=r"$\log_{10}$ mean time (s)")
    if max(len(set(x)), len(set(y))) <= _MOST_TICKS:
        for row, place in zip(rows, zip(x, y, strict=True), strict=True):
            text = duration(row.mean_time)
            axes.annotate(text, place, (0, -13), textcoords="offset points", ha="center", va="top", fontsize=8)
    axes.margins(0.12)
    axes.set(xlabel=r"$\log_2$ max_sweeps", ylabel=r"$\log_{10}$ tol")
    axes.set_xticks(*_ticks(x, no_sweeps, "no sweeps"))
    axes.set_yticks(*_ticks(y, no_tol, "tol = 0"))
    _legend(
        figure,
        _key("every matrix converged", "o"),
        _key("stopped by max_sweeps", "o", markeredgecolor="darkorange", markeredgewidth=2),
        _key(f"direct method: {duration(direct.mean_time)}", ""),
    )
    return figure


def error_against_time(study: EighStudy) -> Figure:
    """Draw log10 of the mean error against log10 of the mean time, coloured by log2 `max_sweeps`.

    The direct method is a star. A zero has no logarithm, so it is drawn below the other values, at a tick of its own.

    Examples
    --------
    >>> import headrace as hr
    >>> study = hr.linalg.eigh_study([[2.0, 1.0], [1.0, 2.0]], tols=[1e-3], max_sweeps=[4, 8], repeats=1)
    >>> [len(points.get_offsets()) for points in error_against_time(study).axes[0].collections]
    [2, 1]
    """
    rows = [*sorted(study.rows[:-1], key=lambda row: -(row.max_sweeps or 0)), study.rows[-1]]  # Large dots go under.
    x = np.log10([row.mean_time for row in rows])
    y, exact = _logarithms([row.mean_error for row in rows], np.log10)
    limits, no_sweeps = _logarithms([row.max_sweeps for row in rows[:-1]], np.log2)
    levels, ranks = np.unique(limits, return_inverse=True)
    diameters = np.linspace(_SMALLEST_DOT, _LARGEST_DOT, len(levels))[ranks] if len(levels) > 1 else _LARGEST_DOT / 2

    figure, axes = _figure(f"Error against time on {study.subject}")
    scale: dict[str, Any] = {"cmap": "viridis", "vmin": levels[0] - 0.5, "vmax": levels[-1] + 0.5, **_EDGE}
    dots = axes.scatter(x[:-1], y[:-1], c=limits, s=diameters**2, **scale)
    axes.scatter(x[-1:], y[-1:], marker="*", s=300, color=_DIRECT_COLOR, edgecolors="white", linewidths=0.6)
    bar = figure.colorbar(dots, label=r"$\log_2$ max_sweeps")
    ticks, labels = _ticks(limits, no_sweeps, "no sweeps")
    bar.set_ticks(ticks, labels=labels)
    axes.margins(x=0.15, y=0.08)
    axes.set(xlabel=r"$\log_{10}$ mean time (s)", ylabel=r"$\log_{10}$ mean error")
    if exact is not None:
        decades = np.arange(math.ceil(exact + 0.5), math.ceil(y.max()) + 1) if y.max() > exact else np.empty(0)
        axes.set_yticks(*_ticks(np.append(decades, exact), exact, "error = 0"))
    _label_sweeps(axes, x[:-1], y[:-1], [row.mean_sweeps for row in rows[:-1]])
    _legend(
        figure,
        _key("Jacobi (larger dots: larger max_sweeps)", "o"),
        _key("direct method", "*", markersize=15, color=_DIRECT_COLOR, markeredgewidth=0),
    )
    return figure


def _label_sweeps(axes: Axes, x: NDArray[Any], y: NDArray[Any], sweeps: Sequence[float]) -> None:
    """Write the sweeps that were run to the right of each group of dots at one height."""
    spacing = _LABEL_SPACING * np.ptp(axes.get_ylim())
    left = np.flatnonzero(np.isfinite(y))
    while len(left):
        near = y[left] >= y[left].max() - spacing
        group, left = left[near], left[~near]
        fewest, most = (f"{round(pick(sweeps[k] for k in group), 1):g}" for pick in (min, max))
        text = f"{most} sweep{'' if most == '1' else 's'}" if fewest == most else f"{fewest} to {most} sweeps"
        place = x[group].max(), y[group].max()
        axes.annotate(text, place, (13, 0), textcoords="offset points", va="center", fontsize=8, color="0.3")
    low, high = axes.get_xlim()
    axes.set_xlim(low, high + 0.1 * (high - low))


def _logarithms(values: Sequence[float | None], log: np.ufunc) -> tuple[NDArray[np.float64], float | None]:
    """The logarithms, and the place that stands for zero if any value is."""
    array = np.array(values, dtype=np.float64)
    zero = array == 0
    logs = log(np.where(zero, 1, array))
    if not zero.any():
        return logs, None
    others = logs[~zero]
    place = 0.0 if zero.all() else float(others.min() - max(1, np.ptp(others) / 5))
    return np.where(zero, place, logs), place


def _ticks(values: NDArray[Any], zero: float | None, zero_label: str) -> tuple[list[float], list[str]]:
    places = sorted(set(values.tolist()))
    places = places[:: math.ceil(len(places) / _MOST_TICKS)]
    return places, [zero_label if place == zero else f"{place:.3g}".replace("-", "\N{MINUS SIGN}") for place in places]


def _figure(title: str) -> tuple[Figure, Axes]:
    from matplotlib.figure import Figure

    figure = Figure(figsize=_INCHES, dpi=150, layout="constrained")
    axes = figure.subplots()
    axes.set(title=title, axisbelow=True)
    axes.grid(alpha=0.25)
    return figure, axes


def _key(label: str, marker: str, **style: Any) -> Line2D:
    from matplotlib.lines import Line2D

    plain: dict[str, Any] = {"markersize": 10, "color": "0.8", "markeredgecolor": "0.15", "markeredgewidth": 0.6}
    return Line2D([], [], label=label, marker=marker, linestyle="", **(plain | style))


def _legend(figure: Figure, *keys: Line2D) -> None:
    figure.legend(handles=keys, loc="outside lower center", ncols=len(keys), frameon=False)

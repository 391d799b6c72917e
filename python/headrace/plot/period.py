"""Pictures of a period search."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

_WIDTH_INCHES, _PANEL_INCHES = 9.0, 3.4
_PEAK_COLOR = "crimson"

_COLUMNS = 4000  # About three to a pixel.
_LABELLED_PEAKS = 5
_MOST_ERROR_BARS = 2000  # More hide the points, and get a running median instead.
_MOST_DOTS = 200_000
_POINTS_A_MEDIAN, _MOST_MEDIANS = 25, 400


def periodogram_figure(
    frequency: ArrayLike,
    power: ArrayLike,
    *,
    label: str,
    lower_is_better: bool = False,
    peaks: Any = None,
    curve: tuple[ArrayLike, ArrayLike, ArrayLike | None] | None = None,
    period: float | None = None,
    t0: float | None = None,
    title: str | None = None,
    quantity: str = "Value",
    magnitudes: bool = False,
) -> Figure:
    """Draw a spectrum against period and, given `curve` and `period`, the folded curve below it.

    Parameters
    ----------
    frequency : array_like, shape (n,)
        In any order. Zero has no period and is left out.
    power : array_like, shape (n,) or (m, n)
        Of several rows, the best at each frequency is drawn. A long spectrum is thinned to the highest and lowest
        value within each fraction of a pixel, so that no peak is lost.
    label : str
        The statistic. All text is shown as it is, never as mathematics.
    lower_is_better : bool
    peaks : Peaks or array_like, optional
        The peaks to mark, or their frequencies, best first.
    curve : (t, y, dy), optional
        Host arrays. `dy` may be None.
    period, t0 : float, optional
        The period to fold at, and the time of phase zero, by default the first.
    title : str, optional
    quantity : str
        What y is.
    magnitudes : bool
        Whether y grows downward.

    Examples
    --------
    >>> figure = periodogram_figure([1, 2, 4], [0.1, 0.9, 0.2], label="Power", peaks=[2])
    >>> [text.get_text() for text in figure.axes[0].texts]
    ['0.5']
    """
    from matplotlib.figure import Figure

    f, spectrum = np.asarray(frequency, dtype=np.float64), np.asarray(power)
    if f.ndim != 1 or spectrum.shape[-1:] != f.shape or spectrum.ndim > 2:
        raise ValueError(
            f"frequency has shape {f.shape} and power {spectrum.shape}; give one value for each frequency."
        )
    if spectrum.ndim == 2:
        spectrum = (np.fmin if lower_is_better else np.fmax).reduce(spectrum)
    shown = np.flatnonzero((f > 0) & np.isfinite(f) & np.isfinite(spectrum))
    shown = shown[np.argsort(f[shown], kind="stable")]

    folded = curve is not None and period is not None and 0 < period < np.inf
    figure = Figure(figsize=(_WIDTH_INCHES, _PANEL_INCHES * (1 + folded) + 0.3), dpi=150, layout="constrained")
    panels = figure.subplots(1 + folded, squeeze=False)[:, 0]
    if title:
        figure.suptitle(title, parse_math=False)
    _draw_spectrum(panels[0], f[shown], spectrum[shown])
    panels[0].set_ylabel(f"{label} (lower is better)" if lower_is_better else label, parse_math=False)
    if peaks is not None and len(shown):
        marked = np.asarray(getattr(peaks, "frequency", peaks), dtype=np.float64).ravel()
        marked = marked[marked > 0]
        _mark_peaks(panels[0], marked, np.interp(marked, f[shown], spectrum[shown]), below=lower_is_better)
    if folded and curve is not None and period is not None:
        _draw_folded(panels[1], curve, float(period), t0)
        panels[1].set_ylabel(quantity, parse_math=False)
        panels[1].yaxis.set_inverted(magnitudes)
    for panel in panels:
        panel.grid(alpha=0.25)
        panel.set_axisbelow(True)
    return figure


def folded_figure(curve: tuple[ArrayLike, ArrayLike, ArrayLike | None], period: float, t0: float) -> Figure:
    """Draw ``(t, y, dy)`` folded at `period`, with phase zero at the time `t0`."""
    from matplotlib.figure import Figure

    figure = Figure(figsize=(_WIDTH_INCHES, _PANEL_INCHES + 0.3), dpi=150, layout="constrained")
    axes = figure.subplots()
    _draw_folded(axes, curve, period, t0)
    axes.set(ylabel="Value", axisbelow=True)
    axes.grid(alpha=0.25)
    return figure


def _draw_spectrum(axes: Axes, f: NDArray[np.float64], power: NDArray[Any]) -> None:
    from matplotlib.ticker import LogLocator, NullFormatter, StrMethodFormatter

    kept = _extremes(f, power)
    axes.plot(1 / f[kept], power[kept], linewidth=0.6, marker="." if len(f) == 1 else "")
    axes.margins(x=0.01, y=0.12)
    axes.set_xlabel("Period")
    if len(f) and f[-1] > 5 * f[0]:
        axes.set_xscale("log")
        axes.xaxis.set_major_locator(LogLocator(subs=(1, 2, 5) if f[-1] < 1e4 * f[0] else (1,)))
        axes.xaxis.set_major_formatter(StrMethodFormatter("{x:,g}"))
        axes.xaxis.set_minor_formatter(NullFormatter())
    else:
        axes.ticklabel_format(axis="x", useOffset=False)


def _extremes(f: NDArray[np.float64], power: NDArray[Any]) -> NDArray[np.intp]:
    """Where the power is lowest and highest in each column of the picture, and the two ends. `f` ascends."""
    if len(f) <= 2 * _COLUMNS:
        return np.arange(len(f))
    starts = np.unique(np.searchsorted(f, np.geomspace(f[0], f[-1], _COLUMNS, endpoint=False)).clip(max=len(f) - 1))
    parts = zip(starts, np.split(power, starts)[1:], strict=True)
    return np.unique([0, len(f) - 1, *(start + at for start, part in parts for at in (part.argmin(), part.argmax()))])


def _mark_peaks(axes: Axes, f: NDArray[np.float64], power: NDArray[Any], *, below: bool) -> None:
    """Ring every peak, and write the periods of the best where that covers no other label."""
    axes.plot(1 / f, power, "o", markersize=6, markerfacecolor="none", color=_PEAK_COLOR)
    axes.autoscale_view()
    places = (axes.transData + axes.transAxes.inverted()).transform(np.column_stack([1 / f, power]))
    for rank, (x, y) in enumerate(places[:_LABELLED_PEAKS]):
        if not (np.abs(places[:rank] - (x, y)) < (0.08, 0.08)).all(axis=1).any():
            axes.annotate(
                f"{1 / f[rank]:.6g}",
                (1 / f[rank], power[rank]),
                (0, -6 if below else 5),
                textcoords="offset points",
                ha="left" if x < 0.05 else "right" if x > 0.95 else "center",
                va="top" if below else "bottom",
                fontsize=8,
                color=_PEAK_COLOR,
            )


def _draw_folded(
    axes: Axes, curve: tuple[ArrayLike, ArrayLike, ArrayLike | None], period: float, t0: float | None
) -> None:
    """Two cycles, so that neither an event at phase zero nor one at a half is cut in two."""
    from headrace.period import fold

    t, y, dy = (np.ma.filled(np.ma.asarray(0 if part is None else part, dtype=np.float64), np.nan) for part in curve)
    good = np.isfinite(t) & np.isfinite(y)
    t, y, dy = t[good], y[good], np.abs(np.broadcast_to(dy, good.shape)[good])
    if not len(t):
        return
    t0 = float(t.min() if t0 is None else t0)
    phase = (np.asarray(fold(t, period, t0)) + 0.5) % 1 - 0.5
    step = -(-len(t) // _MOST_DOTS)
    for cycle in 0, 1:
        if len(t) <= _MOST_ERROR_BARS:
            axes.plot(phase + cycle, y, ".", markersize=5 if len(t) < 300 else 3, color="C0")
        else:
            axes.plot(phase[::step] + cycle, y[::step], ".", markersize=2, markeredgewidth=0, alpha=0.4, color="C0")
    axes.set_ylim(axes.get_ylim())  # The points set the range: one huge error bar would flatten them.
    if len(t) > _MOST_ERROR_BARS:
        groups = np.array_split(np.argsort(phase), min(len(t) // _POINTS_A_MEDIAN, _MOST_MEDIANS))
        x, level = (np.array([np.median(values[rows]) for rows in groups]) for values in (phase, y))
        axes.plot(np.append(x, x + 1), np.tile(level, 2), color="0.1", linewidth=0.9, label="running median")
        axes.legend(loc="lower right", bbox_to_anchor=(1, 1), borderaxespad=0, frameon=False, fontsize=8)
    elif dy.any():
        ends = np.tile(y - dy, 2), np.tile(y + dy, 2)
        axes.vlines(np.append(phase, phase + 1), *ends, color="0.75", linewidth=0.5, zorder=1)
    axes.set(xlim=(-0.5, 1.5), xlabel=f"Phase at period {period:.8g}, from time {t0:.12g}")
    axes.ticklabel_format(axis="y", useOffset=False)

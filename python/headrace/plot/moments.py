"""Pictures of a flow, of population balances and of a sweep."""

from __future__ import annotations

import math
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from headrace._arrays import AnyArray, to_numpy

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

    from headrace.moments import ConfigRun, Evolution, Flow, Sweep

_WIDTH_INCHES = 9.0
_PANELS_A_ROW = 3
_MOST_TIMES, _MOST_SYSTEMS = 6, 30
_MOST_MARKERS = 30  # So few records are shown as points too, since the lines between them are no solution.
_COLUMNS = 4000  # About three to a pixel.
_THIN = 1e-6  # Of the largest density. Where there is less, the velocity is not drawn.
_FLAT = 1e-9  # A moment that varies by less than this share of itself is constant but for rounding.


def plot_flow(flow: Flow | ConfigRun, *, extent: tuple[float, float] | None = None) -> Figure:
    """Draw up to six of a flow's times: the density and the mean x-velocity along a line, or the density of a plane.

    Three dimensions are averaged along the last, and a long line over each fraction of a pixel.

    Parameters
    ----------
    flow
    extent
        The two ends of a line. Default: it is measured in cells.

    Examples
    --------
    >>> import headrace as hr
    >>> run = hr.moments.flow(hr.moments.crossing_jets(80, 1), dx=1 / 80, times=[0, 0.25])
    >>> [line.get_label() for line in plot_flow(run, extent=(0, 1)).axes[0].lines]
    ['t = 0', 't = 0.25']
    """
    if 0 in flow.moments.shape:
        raise ValueError(f"the moments have shape {tuple(flow.moments.shape)}, so there is nothing to draw.")
    times = to_numpy(flow.times)
    states = [(f"t = {times[index]:.4g}", flow.moments[index]) for index in _spread(len(times), _MOST_TIMES)]
    if flow.moments.ndim == 3:
        return _lines(states, extent)
    return _planes([(label, to_numpy(state[0])) for label, state in states])


def plot_evolution(evolution: Evolution | ConfigRun, *, exponents: ArrayLike | None = None) -> Figure:
    """Draw each moment against time, with a line for each of up to thirty evenly spaced systems.

    Parameters
    ----------
    evolution
    exponents
        (M, d), as `headrace.moments.indices` gives them, to name the moments by their powers and not their rows.

    Examples
    --------
    >>> import headrace as hr
    >>> run = hr.moments.evolve("-x", [1.0, 1.0, 1.01], [0, 0.5, 1], method="hyqmom")
    >>> [panel.get_title() for panel in plot_evolution(run).axes]
    ['Moment 0', 'Moment 1', 'Moment 2']
    """
    times, (_, count, *batch) = to_numpy(evolution.times), evolution.moments.shape
    systems = math.prod(batch)
    shown = _spread(systems, _MOST_SYSTEMS)
    moments = to_numpy(evolution.moments.reshape(len(times), count, systems)[:, :, np.array(shown, dtype=int)])
    if exponents is None:
        titles = [f"Moment {row}" for row in range(count)]
    else:
        titles = [f"$m_{{{','.join(map(str, powers))}}}$" for powers in np.asarray(exponents)]

    figure, panels = _panels(count, 2 if count in (2, 4) else _PANELS_A_ROW, inches=2.2)
    if systems > 1:
        figure.suptitle(f"{len(shown)} of {systems:,} systems" if len(shown) < systems else f"{systems} systems")
    for panel, title, values in zip(panels, titles, moments.swapaxes(0, 1), strict=True):
        for line, color in zip(values.T, _colors(len(shown)), strict=True):
            panel.plot(times, line, color=color, linewidth=1.2, marker="." if len(times) <= _MOST_MARKERS else "")
        finite = values[np.isfinite(values)]
        if finite.size and np.ptp(finite) < _FLAT * abs(finite[0]):
            panel.set_ylim(*sorted([0.95 * finite[0], 1.05 * finite[0]]))
        panel.set(title=title, xlabel="Time")
        panel.grid(alpha=0.25)
    return figure


def plot_sweep(sweep: Sweep) -> Figure:
    """Draw the median time of a call, and of one cell, against the number of cells.

    Examples
    --------
    >>> import headrace as hr
    >>> table = hr.moments.sweep("hyqmom", 3, sizes=[10, 100], trials=1, device="cpu")
    >>> plot_sweep(table).axes[0].lines[0].get_xdata().tolist()
    [10, 100]
    """
    cells, kernel_ms, total_ms = sweep.medians()
    series = {"host to host": total_ms}
    if np.isfinite(kernel_ms).any() and not np.array_equal(kernel_ms, total_ms):
        series["on the device"] = kernel_ms
    figure, (calls, each) = _panels(2, 2, inches=4.0)
    figure.suptitle(f"Inversion by {sweep.subject}")
    for label, ms in series.items():
        calls.loglog(cells, ms, marker=".", markersize=4, linewidth=1, label=label)
        each.loglog(cells, 1e6 * ms / cells, marker=".", markersize=4, linewidth=1)
    for panel, label in (calls, "Time of a call (ms)"), (each, "Time of a cell (ns)"):
        panel.set(xlabel="Cells", ylabel=label)
        panel.grid(alpha=0.25)
    if len(series) > 1:
        calls.legend(frameon=False)
    return figure


def _lines(states: list[tuple[str, AnyArray]], extent: tuple[float, float] | None) -> Figure:
    cells = states[0][1].shape[1]
    edges = np.linspace(0, cells, min(cells, _COLUMNS) + 1).astype(int)
    left, right = extent or (0, cells)
    x = left + (right - left) * (edges[:-1] + edges[1:]) / (2 * cells)
    figure, (above, below) = _panels(2, 1, inches=3.0)
    for (label, state), color in zip(states, _colors(len(states)), strict=True):
        density, momentum = np.add.reduceat(to_numpy(state[:2]), edges[:-1], axis=1, dtype=float) / np.diff(edges)
        occupied = density > _THIN * np.fmax.reduce(density)
        above.plot(x, density, color=color, label=label)
        below.plot(x, momentum / np.where(occupied, density, np.nan), color=color)
    for panel, label in (above, "Density"), (below, "Mean x-velocity"):
        panel.set(xlim=(left, right), xlabel="x" if extent else "Cell", ylabel=label)
        panel.grid(alpha=0.25)
    figure.legend(loc="outside upper center", ncols=len(states), frameon=False)
    return figure


def _planes(densities: list[tuple[str, NDArray[Any]]]) -> Figure:
    planes = np.array([density.mean(axis=2) if density.ndim == 3 else density for _, density in densities])
    figure, panels = _panels(len(planes), 2 if len(planes) == 4 else _PANELS_A_ROW, inches=3.0)
    densest = planes[np.isfinite(planes)].max(initial=0)
    for panel, (label, _), plane in zip(panels, densities, planes, strict=True):
        image = panel.imshow(plane.T, origin="lower", aspect="auto", vmin=0, vmax=densest or 1)
        panel.set(title=label, xlabel="Cell along x", ylabel="Cell along y")
    figure.colorbar(image, ax=panels, label="Density" if densities[0][1].ndim == 2 else "Density, averaged along z")
    return figure


def _spread(count: int, most: int) -> list[int]:
    """Evenly spaced indices, with the first and the last."""
    return [round(index) for index in np.linspace(0, count - 1, min(count, most))]


def _colors(count: int) -> list[Any]:
    """From dark to light, without the yellow that white swallows."""
    from matplotlib import colormaps

    return ["C0"] if count == 1 else list(colormaps["viridis"](np.linspace(0, 0.85, count)))


def _panels(count: int, most_a_row: int, *, inches: float) -> tuple[Figure, list[Axes]]:
    from matplotlib.figure import Figure

    columns = min(count, most_a_row)
    rows = math.ceil(count / columns)
    figure = Figure(figsize=(_WIDTH_INCHES, inches * rows + 0.3), dpi=150, layout="constrained")
    return figure, [figure.add_subplot(rows, columns, place + 1, axisbelow=True) for place in range(count)]

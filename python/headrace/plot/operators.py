"""Pictures of a learned velocity field."""

from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import ArrayLike

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_PANEL_INCHES = 6.0
_DECADES = 3  # Of the error's colours, below its largest.


def truth_prediction_error(
    x: ArrayLike, y: ArrayLike, truth: ArrayLike, predicted: ArrayLike, *, title: str = ""
) -> "Figure":
    """Draw the speed and the streamlines of a plane flow and of its prediction, and the size of their difference.

    Parameters
    ----------
    x, y : array_like
        The grid's coordinates, rising in even steps.
    truth, predicted : array_like, shape (len(y), len(x), 2)
        Velocities.
    title : str

    Examples
    --------
    >>> x = np.linspace(-1, 1, 9)
    >>> u = np.stack(np.meshgrid(x, -x), axis=-1)
    >>> [panel.get_title() for panel in truth_prediction_error(x, x, u, 1.01 * u).axes[:3]]
    ['Truth', 'Prediction', 'Error: 0.01 of the norm']
    """
    from matplotlib import colormaps
    from matplotlib.colors import ListedColormap, LogNorm
    from matplotlib.figure import Figure

    xs, ys, exact, found = (np.asarray(array, dtype=np.float64) for array in (x, y, truth, predicted))
    if not exact.shape == found.shape == (len(ys), len(xs), 2):
        raise ValueError(
            f"truth has shape {exact.shape} and predicted has {found.shape}; both must be {(len(ys), len(xs), 2)}."
        )
    aspect = float(np.ptp(ys) / np.ptp(xs))
    is_wide = aspect < 1
    long, short = _PANEL_INCHES + 1.4, 3 * _PANEL_INCHES * min(aspect, 1 / aspect) + 1.6
    figure = Figure(figsize=(long, short) if is_wide else (short + 1, long), dpi=150, layout="compressed")
    figure.suptitle(title, parse_math=False)
    panels = figure.subplots(*((3, 1) if is_wide else (1, 3)), sharex=True, sharey=True)

    fastest = np.linalg.norm(exact, axis=-1).max()
    pale = ListedColormap(colormaps["YlGnBu"](np.linspace(0, 0.7, 256)))  # Dark streamlines show on all of it.
    for panel, name, field in zip(panels[:2], ("Truth", "Prediction"), (exact, found), strict=True):
        speed = panel.pcolormesh(
            xs, ys, np.linalg.norm(field, axis=-1), vmin=0, vmax=fastest, cmap=pale, shading="gouraud"
        )
        panel.streamplot(xs, ys, field[..., 0], field[..., 1], color="0.1", linewidth=0.5, arrowsize=0.6)
        panel.set_title(name)
        figure.colorbar(speed, ax=panel, label="Speed")

    miss = np.linalg.norm(found - exact, axis=-1)
    worst = miss.max() or 1.0
    least = worst / 10**_DECADES
    error = panels[2].pcolormesh(xs, ys, np.maximum(miss, least), norm=LogNorm(least, worst), cmap="magma")
    panels[2].set_title(f"Error: {np.linalg.norm(miss) / (np.linalg.norm(exact) or 1):.2g} of the norm")
    figure.colorbar(error, ax=panels[2], label="|prediction - truth|", extend="min")
    for panel in panels:
        panel.set(xlim=(xs[0], xs[-1]), ylim=(ys[0], ys[-1]), aspect="equal", xlabel="x", ylabel="y")
        panel.label_outer()
    return figure

"""Pictures of a solution on a grid."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import ArrayLike

if TYPE_CHECKING:
    from matplotlib.figure import Figure


def surface_and_residuals(
    x: ArrayLike, y: ArrayLike, u: ArrayLike, residuals: Sequence[float], *, title: str = ""
) -> "Figure":
    """Draw a solution as a surface, beside the residual at each of Newton's iterates.

    Parameters
    ----------
    x, y : array_like
        The grid's coordinates.
    u : array_like, shape (len(x), len(y))
        NaN is left out.
    residuals : sequence of float
    title : str

    Examples
    --------
    >>> figure = surface_and_residuals([0, 1], [0, 1], [[0, 1], [1, 0]], [1, 1e-3, 1e-9])
    >>> [panel.get_title() for panel in figure.axes]
    ['Solution', "Newton's method"]
    """
    from matplotlib.figure import Figure

    xs, ys, heights = (np.asarray(array, dtype=np.float64) for array in (x, y, u))
    if heights.shape != (len(xs), len(ys)):
        raise ValueError(f"u has shape {heights.shape}; it must be {(len(xs), len(ys))}.")
    figure = Figure(figsize=(10, 4.6), dpi=150, layout="constrained")
    figure.suptitle(title, parse_math=False)
    places = figure.add_gridspec(1, 2, width_ratios=(3, 2))
    surface: Any = figure.add_subplot(places[0], projection="3d")
    surface.plot_surface(
        *np.meshgrid(xs, ys, indexing="ij"),
        heights,
        cmap="viridis",
        rcount=128,
        ccount=128,
        linewidth=0,
        antialiased=False,
    )
    surface.view_init(elev=42, azim=-50)
    surface.locator_params(nbins=4)
    surface.set(title="Solution", xlabel="x", ylabel="y", zlabel="u")
    history = figure.add_subplot(places[1])
    history.semilogy(residuals, "o-")
    history.set(title="Newton's method", xlabel="Step", ylabel="Largest residual, max |F|")
    history.locator_params(axis="x", integer=True)
    history.grid(alpha=0.3)
    return figure

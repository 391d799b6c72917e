"""Pictures of a density along a line, beside an exact solution."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import ArrayLike

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_PANEL_INCHES = 1.4


def density_against_exact(
    x: ArrayLike, times: Sequence[float], density: ArrayLike, exact: ArrayLike, *, title: str = ""
) -> "Figure":
    """Draw both densities, of shape (len(times), len(x)), in a panel for each time.

    Examples
    --------
    >>> figure = density_against_exact([0, 1], [0, 0.5], [[1, 0], [0.1, 0.9]], [[1, 0], [0, 1]])
    >>> [panel.texts[0].get_text() for panel in figure.axes]
    ['t = 0', 't = 0.5']
    """
    from matplotlib.figure import Figure

    figure = Figure(figsize=(9, _PANEL_INCHES * len(times) + 0.9), dpi=150, layout="constrained")
    figure.suptitle(title, parse_math=False)
    panels = figure.subplots(len(times), sharex=True, sharey=True, squeeze=False)[:, 0]
    for panel, t, found, truth in zip(panels, times, np.asarray(density), np.asarray(exact), strict=True):
        panel.fill_between(x, found, facecolor=("C0", 0.35), edgecolor="C0", label="Moment method")
        panel.plot(x, truth, "--", color="0.1", linewidth=1, label="Exact")
        panel.text(0.015, 0.92, f"t = {t:g}", transform=panel.transAxes, va="top")
        panel.set(ylabel="Density", xmargin=0, axisbelow=True)
        panel.grid(alpha=0.25)
    panels[0].set_ylim(bottom=0)
    panels[0].legend(loc="upper right")
    panels[-1].set_xlabel("x")
    return figure

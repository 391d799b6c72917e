"""Pictures of a regression."""

from collections.abc import Mapping
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import ArrayLike

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_PANEL_INCHES = 4.8


def predicted_against_actual(
    actual: ArrayLike, predictions: Mapping[str, ArrayLike], *, quantity: str, title: str = "", log: bool = False
) -> "Figure":
    """Draw each model's predictions against the actual values, side by side on the same axes.

    Parameters
    ----------
    actual : array_like, shape (n,)
    predictions : mapping of str to array_like, shape (n,)
        One panel each, under its key. All text is shown as it is, never as mathematics.
    quantity : str
        What is predicted, for the labels of the axes.
    title : str
    log : bool
        Whether the axes are logarithmic.

    Examples
    --------
    >>> figure = predicted_against_actual([1, 2, 3], {"model": [1.1, 1.9, 3.2]}, quantity="mass (kg)")
    >>> figure.axes[0].get_xlabel()
    'Actual mass (kg)'
    """
    from matplotlib.figure import Figure
    from matplotlib.ticker import LogLocator, NullFormatter, StrMethodFormatter

    x = np.asarray(actual, dtype=np.float64)
    # The actual values set the range: one wild prediction would squeeze all the others into a corner.
    ends = np.array([x.min(), x.max()])
    ends = np.log(ends) if log else ends
    ends += np.array([-0.1, 0.1]) * (ends[1] - ends[0] or 1)
    low, high = np.exp(ends) if log else ends

    figure = Figure(figsize=(_PANEL_INCHES * len(predictions), _PANEL_INCHES + 0.4), dpi=150, layout="constrained")
    figure.suptitle(title, parse_math=False)
    panels = figure.subplots(1, len(predictions), sharex=True, sharey=True, squeeze=False)[0]
    for panel, (name, predicted) in zip(panels, predictions.items(), strict=True):
        y = np.asarray(predicted, dtype=np.float64)
        panel.scatter(x, y, s=5, alpha=float(np.clip(2000 / len(x), 0.05, 0.8)), linewidths=0)
        panel.plot([low, high], [low, high], color="0.2", linewidth=0.8)
        if outside := int(((y < low) | (y > high)).sum()):
            panel.text(0.97, 0.03, f"{outside:,} beyond the axes", transform=panel.transAxes, ha="right", color="0.4")
        if log:
            panel.set(xscale="log", yscale="log")
            for axis in panel.xaxis, panel.yaxis:
                axis.set_major_locator(LogLocator(subs=(1, 3)))
                axis.set_major_formatter(StrMethodFormatter("{x:,g}"))
                axis.set_minor_formatter(NullFormatter())
        panel.set(xlim=(low, high), ylim=(low, high), aspect="equal")
        panel.set_title(name, parse_math=False)
        panel.set_xlabel(f"Actual {quantity}", parse_math=False)
        panel.grid(alpha=0.3)
    panels[0].set_ylabel(f"Predicted {quantity}", parse_math=False)
    return figure

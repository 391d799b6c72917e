"""Internal. Pictures of results. matplotlib is imported when one is drawn, and needs no display."""

from pathlib import Path
from typing import TYPE_CHECKING

from headrace.plot.ad import surface_and_residuals
from headrace.plot.eigh_study import error_against_time, time_over_settings
from headrace.plot.moments import plot_evolution, plot_flow, plot_sweep
from headrace.plot.operators import truth_prediction_error
from headrace.plot.period import periodogram_figure
from headrace.plot.regression import predicted_against_actual

if TYPE_CHECKING:
    from matplotlib.figure import Figure

__all__ = [
    "error_against_time",
    "periodogram_figure",
    "plot_evolution",
    "plot_flow",
    "plot_sweep",
    "predicted_against_actual",
    "save_png",
    "surface_and_residuals",
    "time_over_settings",
    "truth_prediction_error",
]


def save_png(figure: "Figure", path: Path) -> None:
    """Write a figure as PNG, whole or not at all."""
    from headrace.io import whole_file

    with whole_file(path) as file:
        figure.savefig(file, format="png")

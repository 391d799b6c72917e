"""Period search in unevenly sampled series: one star, or a survey.

Examples
--------
>>> import numpy as np, headrace as hr
>>> t = np.random.default_rng(0).uniform(0, 100, 200)
>>> round(hr.period.lomb_scargle(t, np.sin(2 * np.pi * t / 2.5)).best_period, 1)
2.5
"""

from headrace.period._curves import Curves
from headrace.period._grids import Grid, TransitGrid, autofrequency, autoperiod, transit_grid
from headrace.period._models import BoxStats, Harmonics, box_model, box_stats, fold, transit_mask
from headrace.period._read import read
from headrace.period._results import Peaks, Periodogram, Status
from headrace.period._searches import bls, conditional_entropy, lomb_scargle, pdm
from headrace.period._tools import find_peaks, nufft, refine

__all__ = [
    "BoxStats",
    "Curves",
    "Grid",
    "Harmonics",
    "Peaks",
    "Periodogram",
    "Status",
    "TransitGrid",
    "autofrequency",
    "autoperiod",
    "bls",
    "box_model",
    "box_stats",
    "conditional_entropy",
    "find_peaks",
    "fold",
    "lomb_scargle",
    "nufft",
    "pdm",
    "read",
    "refine",
    "transit_grid",
    "transit_mask",
]

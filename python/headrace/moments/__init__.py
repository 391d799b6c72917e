"""Moment methods: inversion, kinetic flow and population balances.

Moments are (M, *cells), weights (K, *cells) and abscissas (d, K, *cells).

Examples
--------
>>> import headrace as hr
>>> q = hr.moments.invert([1, 0, 1, 0, 3], "hyqmom")
>>> (6 * q.weights).round(6), (q.abscissas[0] ** 2).round(6)
(array([1., 4., 1.]), array([3., 0., 3.]))
"""

from headrace.moments._bubbles import KellerMiksis, LinearBubble, RayleighPlesset
from headrace.moments._evolve import evolve, evolve_rhs
from headrace.moments._flow import ClippingWarning, crossing_jets, flow, flow_rhs
from headrace.moments._inversion import gaussian_moments, indices, invert, project, realize, wave_speeds
from headrace.moments._qbmm.run import ConfigRun, run_config
from headrace.moments._results import Evolution, Flow, Quadrature, Status, Stop
from headrace.moments._sweep.run import sweep
from headrace.moments._sweep.table import Sweep, SweepRow

__all__ = [
    "ClippingWarning",
    "ConfigRun",
    "Evolution",
    "Flow",
    "KellerMiksis",
    "LinearBubble",
    "Quadrature",
    "RayleighPlesset",
    "Status",
    "Stop",
    "Sweep",
    "SweepRow",
    "crossing_jets",
    "evolve",
    "evolve_rhs",
    "flow",
    "flow_rhs",
    "gaussian_moments",
    "indices",
    "invert",
    "project",
    "realize",
    "run_config",
    "sweep",
    "wave_speeds",
]

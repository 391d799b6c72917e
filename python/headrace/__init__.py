"""Tuned numerical solvers for CPUs and GPUs.

Examples
--------
>>> import headrace as hr
>>> hr.kernel.Gaussian(1.0)([[0.0]], [[0.0], [1.0]]).round(3)
array([[1.   , 0.607]])
"""

from headrace import _core, ad, kernel, linalg, moments, operators, period
from headrace._config import config
from headrace._estimator import ConvergenceWarning
from headrace._info import Gpu, Info, info
from headrace._load import load
from headrace._memory import MemoryUsage, empty_cache, memory_usage, pinned_empty

__version__: str = _core.version

__all__ = [
    "ConvergenceWarning",
    "Gpu",
    "Info",
    "MemoryUsage",
    "ad",
    "config",
    "empty_cache",
    "info",
    "kernel",
    "linalg",
    "load",
    "memory_usage",
    "moments",
    "operators",
    "period",
    "pinned_empty",
]

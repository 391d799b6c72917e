"""Tuned numerical solvers for CPUs and GPUs.

Examples
--------
>>> import headrace as hr
>>> hr.kernel.Gaussian(1.0)([[0.0]], [[0.0], [1.0]]).round(3)
array([[1.   , 0.607]])
"""

import importlib
from types import ModuleType
from typing import TYPE_CHECKING

from headrace import _core
from headrace._config import config
from headrace._errors import ConvergenceWarning, NotFittedError
from headrace._info import GpuInfo, Info, info
from headrace._load import load
from headrace._memory import MemoryUsage, empty_cache, memory_usage, pinned_empty

if TYPE_CHECKING:
    from headrace import ad, kernel, linalg, moments, operators, period

__version__: str = _core.version

__all__ = [
    "ConvergenceWarning",
    "GpuInfo",
    "Info",
    "MemoryUsage",
    "NotFittedError",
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


def __getattr__(name: str) -> ModuleType:
    """A solver is imported at its first use."""
    if name not in __all__:
        raise AttributeError(f"module 'headrace' has no attribute {name!r}")
    return importlib.import_module(f"headrace.{name}")


def __dir__() -> list[str]:
    return [*__all__, "__version__"]

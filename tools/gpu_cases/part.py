"""The cases that one process runs, each held to the CPU's answer."""

import dataclasses
import traceback
import warnings
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

import headrace as hr

Cases = Iterator[tuple[str, Callable[[], Any]]]
FLOATS = "float32", "float64"
PORTABLE, BOTH = ("1",), ("0", "1")


@dataclasses.dataclass(frozen=True)
class Part:
    cases: Callable[[], Cases]
    agree: Callable[[Any, Any], bool]
    # Those of HEADRACE_CUDA_PORTABLE that it runs under.
    settings: tuple[str, ...] = ("0",)
    # For compute-sanitizer.
    options: tuple[str, ...] = ()
    # For a case that must be large to reach a kernel: racecheck, which is slow, watches only those whose mangled
    # names contain this.
    raced: str | None = None

    def run(self, device: str) -> bool:
        """Whether all cases are right. One that is not does not stop the others."""
        warnings.simplefilter("ignore", hr.ConvergenceWarning)
        warnings.filterwarnings("ignore", ".*unlike the training inputs")
        verdicts = []
        for name, case in self.cases():
            try:
                with hr.config(device=device):
                    found = case()
                with hr.config(device="cpu"):
                    verdicts.append(self.agree(found, case()))
            except Exception:
                traceback.print_exc(limit=-2)
                verdicts.append(False)
            print("right:" if verdicts[-1] else "WRONG:", name, flush=True)
        return all(verdicts)


def each_within(rtol: float, atol: float, *, equal_nan: bool = False) -> Callable[[Any, Any], bool]:
    return lambda found, expected: np.allclose(found, expected, rtol=rtol, atol=atol, equal_nan=equal_nan)


def largest_within(rtol: float) -> Callable[[Any, Any], bool]:
    return lambda found, expected: bool(np.abs(found - expected).max() <= rtol * np.abs(expected).max())


def joined(*arrays: Any) -> Any:
    return np.concatenate(arrays, axis=None)

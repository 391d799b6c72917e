"""The settings of a run of the operators benchmark, and how its calls are timed and judged."""

import statistics
import time
from collections.abc import Callable
from dataclasses import dataclass, replace

from headrace._processor import SETTLE_SECONDS, Array, Result
from headrace.bench._cases import Conditions
from headrace.bench._ceilings import Floor
from headrace.bench._measurement import Measurement, with_floor
from headrace.bench._operators_baselines import Algebra, algebra_for

QUERY_REPEATS = 51  # The median of a few calls of 0.1 ms would be noise.
PATIENCE_SECONDS = 3.0


@dataclass(frozen=True, eq=False)
class Figure:
    name: str
    seconds: float
    predictions: Array


class Trial(Conditions):
    @property
    def algebra(self) -> Algebra | None:
        """None if no baseline is to run."""
        return algebra_for(self.processor) if self.baseline else None

    def time(self, call: Callable[[], Result]) -> tuple[float, Result]:
        if self.processor.on_gpu:  # Fits and stencils use the host's cores too.
            time.sleep(SETTLE_SECONDS)
        return self.processor.time(call, self.repeats)

    def queries(self, name: str, call: Callable[[], Array]) -> Figure:
        if self.processor.on_gpu:  # The threads of the fit before it spin for a while, and halve the caller's speed.
            time.sleep(SETTLE_SECONDS)
        return Figure(name, *self.processor.time(call, max(self.repeats, QUERY_REPEATS)))

    def long_call(self, call: Callable[[], Result]) -> tuple[float, Result, str]:
        """As `time`, but stops repeating when the time adds up to `PATIENCE_SECONDS`, and then says so in a note."""
        result = call()
        times: list[float] = []
        while not times or (len(times) < self.repeats and sum(times) < PATIENCE_SECONDS):
            seconds, result = self.processor.time_once(call)
            times.append(seconds)
        note = f"{len(times)} of {self.repeats} repeats" if len(times) < self.repeats else ""
        return statistics.median(times), result, note

    def row(
        self, ours: Figure, dense: Figure | None, truth: Array, *notes: str, floor: Floor | None = None
    ) -> Measurement:
        """The error is against the baseline's predictions if there are any, and the test error is then a note."""
        norm = self.processor.xp.linalg.norm
        flat = truth.reshape(len(truth), -1)
        test_error = float((norm(ours.predictions.reshape(flat.shape) - flat, None, 1) / norm(flat, None, 1)).mean())
        note = ", ".join(filter(None, [*notes, f"test error {test_error:.2g}" if dense else ""]))
        row = Measurement("", f"{ours.name}, {self.place}", self.processor.hardware, ours.seconds, test_error, "test")
        row = with_floor(replace(row, note=note), floor)
        if dense is None:
            return row
        difference = float(norm(ours.predictions - dense.predictions) / norm(dense.predictions))
        baseline = f"{self.processor.library}, {dense.name}"
        return replace(row, error=difference, error_kind="relative", baseline=baseline, baseline_seconds=dense.seconds)

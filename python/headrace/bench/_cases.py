"""Runs a benchmark's named cases, some on the chosen processor and some always on the CPU."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, replace
from typing import Any, Generic, TypeVar

from headrace._processor import Processor, choose_processor
from headrace.bench._arguments import check_arguments
from headrace.bench._measurement import Measurement

Trial = TypeVar("Trial")


@dataclass(frozen=True, eq=False)
class Conditions:
    """What the caller chose, for every case."""

    processor: Processor
    memory: str | None
    repeats: int
    baseline: bool

    @property
    def settings(self) -> dict[str, Any]:
        return {"device": self.processor.workers, "memory": self.memory}


@dataclass(frozen=True)
class Cases(Generic[Trial]):
    solver: str
    trial: Callable[[Processor, str | None, int, bool], Trial]
    anywhere: Mapping[str, Callable[[Trial], Iterator[Measurement]]]
    on_cpu: Mapping[str, Callable[[Trial], Iterator[Measurement]]]
    gpu_default: list[str]

    def run(
        self, names: list[str] | None, device: str, memory: str | None, repeats: int, baseline: bool
    ) -> Iterator[Measurement]:
        """Checks the arguments at once, and measures as the rows are asked for."""
        cases = {**self.anywhere, **self.on_cpu}
        check_arguments(self.solver, names, repeats, cases.__contains__, ", ".join(cases))
        chosen = choose_processor(device) if names is None or set(names) - set(self.on_cpu) else Processor()
        default = self.gpu_default if chosen.on_gpu else list(self.on_cpu)

        def measure() -> Iterator[Measurement]:
            trials = [(place, self.trial(place, memory, repeats, baseline)) for place in (chosen, Processor())]
            for name in default if names is None else names:
                processor, trial = trials[name in self.on_cpu]
                yield from (replace(row, case=name) for row in cases[name](trial))
                processor.release()

        return measure()

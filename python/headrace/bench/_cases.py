"""Runs a benchmark's named cases, some on the chosen processor and some always on the CPU."""

import functools
import itertools
import os
import re
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from types import ModuleType
from typing import Any, Generic, TypeVar

import headrace as hr
from headrace._processor import Processor, choose_processor, installed
from headrace.bench._ceilings import Ceilings
from headrace.bench._measurement import Measurement

Trial = TypeVar("Trial")


def installed_jax() -> ModuleType | None:
    os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")  # Or it takes three quarters of the GPU.
    return installed("jax")


@dataclass(frozen=True, eq=False)
class Conditions:
    """What the caller chose, for every case."""

    processor: Processor
    memory: str | None
    repeats: int
    baseline: bool
    #: What several rows share, such as an oracle's answers.
    known: dict[object, Any] = field(default_factory=dict)

    @property
    def settings(self) -> dict[str, Any]:
        return {"device": self.processor.workers, "memory": self.memory}

    @property
    def place(self) -> str:
        return "device data" if self.processor.on_gpu else "host data"

    @property
    def ceilings(self) -> Ceilings:
        return Ceilings(self.processor)

    def once(self, function: Callable[..., Any], *arguments: object) -> Any:
        if (function, arguments) not in self.known:
            self.known[function, arguments] = function(*arguments)
        return self.known[function, arguments]


@dataclass(frozen=True)
class Case:
    """One that is ready. It measures as its rows are asked for, and its failure leaves the others able to run."""

    name: str
    processor: Processor
    rows: Iterator[Measurement]


@dataclass(frozen=True)
class Family(Generic[Trial]):
    """Cases whose names are their sizes."""

    pattern: re.Pattern[str]
    description: str
    measure: Callable[[str, Trial], Iterator[Measurement]]


@dataclass(frozen=True)
class Cases(Generic[Trial]):
    """The default on a CPU is `on_cpu`, and then `cpu_default_too`."""

    solver: str
    trial: Callable[[Processor, str | None, int, bool], Trial]
    anywhere: Mapping[str, Callable[[Trial], Iterator[Measurement]]]
    on_cpu: Mapping[str, Callable[[Trial], Iterator[Measurement]]]
    gpu_default: list[str]
    cpu_default_too: tuple[str, ...] = ()
    only_on_gpu: tuple[str, ...] = ()
    family: Family[Trial] | None = None

    def run(
        self, names: list[str] | None, device: str, memory: str | None, repeats: int, baseline: bool
    ) -> Iterator[Measurement]:
        """Checks the arguments at once, and measures as the rows are asked for."""
        return itertools.chain.from_iterable(c.rows for c in self.prepare(names, device, memory, repeats, baseline))

    def prepare(
        self, names: list[str] | None, device: str, memory: str | None, repeats: int, baseline: bool
    ) -> list[Case]:
        """Checks the arguments, and measures nothing yet."""
        for name in names or ():
            self._find(name)
        if repeats < 1:
            raise ValueError(f"bench.{self.solver}: repeats is {repeats}; it must be at least 1.")
        with hr.config(memory=memory):  # It refuses what is no size.
            chosen = choose_processor(device) if names is None or set(names) - set(self.on_cpu) else Processor()
        if names is None:
            names = self.gpu_default if chosen.on_gpu else [*self.on_cpu, *self.cpu_default_too]
        if not chosen.on_gpu and (unfit := [name for name in names if name in self.only_on_gpu]):
            raise ValueError(f'bench.{self.solver}: the case "{unfit[0]}" needs a GPU. Use one, or leave the case out.')
        trials = [(place, self.trial(place, memory, repeats, baseline)) for place in (chosen, Processor())]

        def rows(name: str, processor: Processor, trial: Trial) -> Iterator[Measurement]:
            processor.release()  # A case that failed could not do so.
            yield from (replace(row, case=name) for row in self._find(name)(trial))
            processor.release()

        placed = [(name, *trials[name in self.on_cpu]) for name in names]
        return [Case(name, processor, rows(name, processor, trial)) for name, processor, trial in placed]

    def _find(self, name: str) -> Callable[[Trial], Iterator[Measurement]]:
        cases = {**self.anywhere, **self.on_cpu}
        if name in cases:
            return cases[name]
        if self.family and self.family.pattern.fullmatch(name):
            return functools.partial(self.family.measure, name)
        listed = ", ".join(cases) + (f", and {self.family.description}" if self.family else "")
        raise ValueError(f'bench.{self.solver}: there is no case "{name}". The cases are {listed}.')

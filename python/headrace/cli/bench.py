"""`headrace bench`: each solver's time and error on this machine, beside a baseline's and the floor."""

from __future__ import annotations

import importlib
import os
import shlex
import time
import traceback
from collections.abc import Iterator
from contextlib import nullcontext
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from headrace._durations import duration
from headrace.cli import options
from headrace.cli.terminal import explain, print_json, print_rows, progress_bar, tell

if TYPE_CHECKING:
    from headrace.bench import Measurement
    from headrace.bench._cases import Case

app = typer.Typer(help="Time a solver on this machine, beside a baseline. Without a command, time them all.")

_SOME_FAILED = 1
#: The default repeats, and the help.
_SOLVERS = {
    "kernel": (5, "Time kernel products and kernel ridge fits."),
    "linalg": (3, "Time Cholesky and LAUUM of matrices larger than the memory budget."),
    "eigh": (11, "Time eigendecompositions of batches of symmetric matrices."),
    "period": (5, "Time period searches of batches of light curves."),
    "moments": (5, "Time moment inversion, kinetic flow and population balances."),
    "operators": (5, "Time predictions and fits of kernel operators, and divergence-free stencils."),
    "ad": (5, "Time sparse derivatives: merging rows, Jacobians and Newton solves."),
    "runtime": (5, "Time tiny calls, the import, the choice of a device, and 1 to 16 threads."),
}

Shapes = Annotated[
    str | None,
    typer.Option("--shapes", metavar="A,B", help="The problems to run. Default: those that suit the device."),
]
Repeats = Annotated[int | None, typer.Option("--repeats", metavar="N", min=1, help="The timed runs of each operation.")]
NoBaseline = Annotated[bool, typer.Option("--no-baseline", help="Time only headrace.")]


@dataclass(frozen=True)
class _Request:
    solver: str
    device: str
    memory: str | None
    repeats: int
    baseline: bool

    def cases(self, names: list[str] | None) -> list[Case]:
        cases = importlib.import_module(f"headrace.bench.{self.solver}").CASES
        return list(cases.prepare(names, self.device, self.memory, self.repeats, self.baseline))

    def origin(self, case: Case, seconds: float) -> dict[str, object]:
        """What each JSON line of a case has."""
        device = ",".join(case.processor.workers)
        words = ["headrace", "bench", self.solver, "--device", device, "--repeats", str(self.repeats)]
        words += ["--memory", self.memory] if self.memory else []
        words += [] if self.baseline else ["--no-baseline"]
        command = shlex.join([*words, "--shapes", case.name])
        return {"solver": self.solver, "case": case.name, "device": device, "command": command, "case_seconds": seconds}


@app.callback(invoke_without_command=True)
def every_solver(
    context: typer.Context,
    *,
    repeats: Repeats = None,
    no_baseline: NoBaseline = False,
    device: options.Device = None,
    memory: options.Memory = None,
    json: options.Json = False,
) -> None:
    if context.invoked_subcommand:
        if repeats or no_baseline or device or memory or json:
            raise ValueError(f"bench: put the options after '{context.invoked_subcommand}'")
        return
    succeeded = [
        _report(_Request(solver, _device(device), memory, repeats or default, not no_baseline), None, json=json)
        for solver, (default, _) in _SOLVERS.items()
    ]
    raise typer.Exit(0 if all(succeeded) else _SOME_FAILED)


def _add_command(solver: str) -> None:
    default, summary = _SOLVERS[solver]

    @app.command(solver, help=summary)
    def command(
        *,
        shapes: Shapes = None,
        repeats: Repeats = default,
        no_baseline: NoBaseline = False,
        device: options.Device = None,
        memory: options.Memory = None,
        json: options.Json = False,
    ) -> None:
        request = _Request(solver, _device(device), memory, repeats or default, not no_baseline)
        raise typer.Exit(0 if _report(request, _names(shapes), json=json) else _SOME_FAILED)


for _solver in _SOLVERS:
    _add_command(_solver)


def _names(shapes: str | None) -> list[str] | None:
    return None if shapes is None else options.split_names("--shapes", shapes)


def _device(device: str | None) -> str:
    return ",".join(options.split_devices(device)) if device else os.environ.get("HEADRACE_DEVICE") or "auto"


def _outcomes(cases: list[Case]) -> Iterator[tuple[Case, Measurement | Exception, float]]:
    """Each row, or what ended a case, with the seconds since the case began."""
    for case in cases:
        start = time.perf_counter()
        try:
            for row in case.rows:
                yield case, row, round(time.perf_counter() - start, 2)
        except Exception as error:  # Baselines are other people's code, and may raise anything.
            yield case, error, round(time.perf_counter() - start, 2)
            traceback.clear_frames(error.__traceback__)  # They hold the case's arrays.


def _report(request: _Request, names: list[str] | None, *, json: bool) -> bool:
    """Returns whether every case ran to its end."""
    cases, succeeded = request.cases(names), True
    done: list[Measurement] = []
    try:
        with nullcontext(lambda *_: None) if json else progress_bar() as progress:
            progress(f"measuring {request.solver}", 0, 0)
            for case, outcome, seconds in _outcomes(cases):
                record: dict[str, object]
                if isinstance(outcome, Exception):
                    succeeded, record = False, _failure(outcome)
                    tell("error", f"bench {request.solver}: the case {case.name} failed: {record['failure']}")
                else:
                    record = {**asdict(outcome), "ratio": outcome.ratio, "share": outcome.share}
                    done.append(outcome)
                    progress(f"measured {request.solver} {case.name} {outcome.operation}", 0, 0)
                if json:
                    print_json(request.origin(case, seconds) | record)
    finally:  # what was measured before Ctrl-C is still worth having
        if done and not json:
            _print_table(request.solver, done)
    return succeeded


def _failure(error: Exception) -> dict[str, object]:
    frames = traceback.extract_tb(error.__traceback__)
    where = " > ".join(f"{Path(frame.filename).name}:{frame.lineno}" for frame in frames)
    return {"failure": f"{type(error).__name__}: {explain(error)}", "where": where}


def _print_table(solver: str, measurements: list[Measurement]) -> None:
    print(f"{solver}: " + "; ".join(dict.fromkeys(measurement.hardware for measurement in measurements)))
    rows = [("case", "operation", "time", "of floor", "error", "", "baseline", "time", "error", "ratio")]
    rows += [
        (
            *(m.case, m.operation + (m.note and f" ({m.note})"), _duration(m.seconds, m.per)),
            "" if m.share is None or m.floor is None else f"{m.floor.partition(':')[0]} {m.share:.0%}",
            _errors(m.error, m.orthogonality),
            m.error_kind + ("" if m.orthogonality is None else " / orthogonality"),
            m.baseline or "",
            "" if m.baseline_seconds is None else _duration(m.baseline_seconds, m.per),
            _errors(m.baseline_error, m.baseline_orthogonality),
            "" if m.ratio is None else f"{m.ratio:.{1 if m.ratio >= 2 else 2}f}x",
        )
        for m in measurements
    ]
    align = "<<>>><<>>>" if any(m.baseline for m in measurements) else "<<>>><"
    print_rows([row[: len(align)] for row in rows], align=align)


def _errors(*errors: float | None) -> str:
    return " / ".join(f"{error:.3g}" for error in errors if error is not None)


def _duration(seconds: float, per: str | None) -> str:
    if per:
        return f"{seconds * 1e6:,.{2 if seconds < 1e-5 else 1 if seconds < 1e-3 else 0}f} us/{per}"
    return duration(seconds)

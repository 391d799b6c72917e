"""`headrace bench`: each solver's time and error on this machine, beside a baseline's."""

from __future__ import annotations

import importlib
import os
from collections.abc import Iterable
from dataclasses import asdict
from typing import TYPE_CHECKING, Annotated

import typer

from headrace.cli import options
from headrace.cli.terminal import print_json, print_rows, progress_bar

if TYPE_CHECKING:
    from headrace.bench import Measurement

app = typer.Typer(help="Time a solver on this machine, beside a baseline.")

Shapes = Annotated[
    str | None,
    typer.Option("--shapes", metavar="A,B", help="The problems to run. Default: those that suit the device."),
]
Repeats = Annotated[int, typer.Option("--repeats", metavar="N", min=1, help="The timed runs of each operation.")]
NoBaseline = Annotated[bool, typer.Option("--no-baseline", help="Time only headrace.")]


def _add_command(solver: str, default_repeats: int, summary: str) -> None:
    @app.command(solver, help=summary)
    def command(
        *,
        shapes: Shapes = None,
        repeats: Repeats = default_repeats,
        no_baseline: NoBaseline = False,
        device: options.Device = None,
        memory: options.Memory = None,
        json: options.Json = False,
    ) -> None:
        run = importlib.import_module(f"headrace.bench.{solver}").run
        rows = run(_names(shapes), device=_device(device), memory=memory, repeats=repeats, baseline=not no_baseline)
        _report(rows, json=json)


_add_command("kernel", 3, "Time kernel products and kernel ridge fits.")
_add_command("linalg", 3, "Time Cholesky and LAUUM of matrices larger than the memory budget.")
_add_command("eigh", 5, "Time eigendecompositions of batches of symmetric matrices.")
_add_command("period", 5, "Time period searches of batches of light curves.")
_add_command("moments", 5, "Time moment inversion, kinetic flow and population balances.")
_add_command("operators", 5, "Time predictions and fits of kernel operators, and divergence-free stencils.")
_add_command("ad", 5, "Time sparse derivatives: merging rows, Jacobians and Newton solves.")


def _names(shapes: str | None) -> list[str] | None:
    return None if shapes is None else options.split_names("--shapes", shapes)


def _device(device: str | None) -> str:
    return ",".join(options.split_devices(device)) if device else os.environ.get("HEADRACE_DEVICE") or "auto"


def _report(measurements: Iterable[Measurement], *, json: bool) -> None:
    if json:
        for measurement in measurements:
            print_json({**asdict(measurement), "ratio": _ratio(measurement)})
        return

    done: list[Measurement] = []
    try:
        with progress_bar() as progress:
            progress("measuring", 0, 0)
            for measurement in measurements:
                done.append(measurement)
                progress(f"measured {measurement.case} {measurement.operation}", 0, 0)
    finally:  # what was measured before an error or Ctrl-C is still worth having
        if done:
            _print_table(done)


def _ratio(measurement: Measurement) -> float | None:
    """How many times faster than the baseline."""
    return None if measurement.baseline_seconds is None else measurement.baseline_seconds / measurement.seconds


def _print_table(measurements: list[Measurement]) -> None:
    print("; ".join(dict.fromkeys(measurement.hardware for measurement in measurements)))
    rows = [("case", "operation", "time", "error", "", "baseline", "time", "error", "ratio")]
    rows += [
        (
            *(m.case, m.operation, _duration(m.seconds, m.per), _errors(m.error, m.orthogonality)),
            m.error_kind + ("" if m.orthogonality is None else " / orthogonality"),
            m.baseline or "",
            "" if m.baseline_seconds is None else _duration(m.baseline_seconds, m.per),
            _errors(m.baseline_error, m.baseline_orthogonality),
            "" if (ratio := _ratio(m)) is None else f"{ratio:.{1 if ratio >= 2 else 2}f}x",
        )
        for m in measurements
    ]
    align = "<<>><<>>>" if any(m.baseline for m in measurements) else "<<>><"
    print_rows([row[: len(align)] for row in rows], align=align)


def _errors(*errors: float | None) -> str:
    return " / ".join(f"{error:.3g}" for error in errors if error is not None)


def _duration(seconds: float, per: str | None) -> str:
    if per:
        return f"{seconds * 1e6:,.{2 if seconds < 1e-5 else 1 if seconds < 1e-3 else 0}f} us/{per}"
    if seconds < 0.01:
        return f"{seconds * 1e3:#.3g} ms"
    return f"{seconds * 1e3:.1f} ms" if seconds < 1 else f"{seconds:.2f} s"

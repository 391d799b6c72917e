"""`headrace eigh study`: what accuracy costs in an eigendecomposition, as a table and two plots."""

import math
from collections.abc import Callable
from pathlib import Path
from typing import Annotated, Literal, TypeVar

import numpy as np
import typer

import headrace as hr
from headrace._arrays import AnyArray
from headrace.cli import options
from headrace.cli.terminal import print_json, print_rows, tell
from headrace.linalg._study import PLOT_NAMES

Number = TypeVar("Number", int, float)

_TABLE_NAME = "batch_eigendecomp_stats.csv"
_CHECK_BYTES = 48  # for each entry


def study(
    *,
    output: Annotated[Path, typer.Option("--output", "-o", metavar="DIR", help="The folder for the table and plots.")],
    batch: Annotated[int, typer.Option("--batch", metavar="N", min=1, help="The number of matrices.")] = 64,
    size: Annotated[int, typer.Option("--size", metavar="N", min=1, help="Their order.")] = 512,
    dtype: Annotated[Literal["float32", "float64"], typer.Option("--dtype", help="Their format.")] = "float32",
    tols: Annotated[
        list[str] | None,
        typer.Option("--tols", "--tol", metavar="A,B", help="Jacobi's tolerances. Default: 1e-1,1e-3,...,1e-11."),
    ] = None,
    max_sweeps: Annotated[
        list[str] | None,
        typer.Option("--max-sweeps", metavar="A,B", help="Its limits on sweeps. Default: 2,4,...,64."),
    ] = None,
    repeats: Annotated[
        int, typer.Option("--repeats", metavar="N", min=1, max=1_000_000, help="The timed calls for each row.")
    ] = 10,
    device: options.Device = None,
    memory: options.Memory = None,
    json: options.Json = False,
) -> None:
    """Tabulate and plot time and error over Jacobi's settings, beside the direct method."""
    from headrace.io import check_output

    tolerances = _numbers("--tols", tols, float, "finite numbers from 0 up, such as 1e-3,1e-7")
    limits = _numbers("--max-sweeps", max_sweeps, int, "whole numbers from 0 up, such as 2,4,8")
    with options.running_on(device, memory) as progress:
        options.require_folder(output)
        progress("making the matrices", 0, 0)
        a, note = _placed(_matrices(batch, size, dtype), device)
        output.mkdir(parents=True, exist_ok=True)
        for name in (_TABLE_NAME, *PLOT_NAMES):
            check_output(output / name)
        table = hr.linalg.eigh_study(a, tols=tolerances, max_sweeps=limits, repeats=repeats)
        progress("drawing", 0, 0)
        table.to_csv(output / _TABLE_NAME)
        plots = table.plot(output)

    if note:
        tell("note", note)
    if json:
        rows = [row._asdict() for row in table.rows]
        print_json({"output": str(output / _TABLE_NAME), "plots": list(map(str, plots)), "rows": rows})
        return
    print(table, end="\n\n")
    print_rows([("Table", str(output / _TABLE_NAME)), *(("Plot", str(path)) for path in plots)])


def _numbers(option: str, texts: list[str] | None, convert: Callable[[str], Number], kind: str) -> list[Number] | None:
    """Of an option that may be given several times, each with a list."""
    if not texts:
        return None
    text = ",".join(texts)
    try:
        numbers = [convert(part) for part in text.split(",")]
    except ValueError:
        numbers = []
    if not numbers or not all(0 <= number < math.inf for number in numbers):
        raise ValueError(f"{option} is {text!r}; it must be {kind}")
    return numbers


def _matrices(batch: int, size: int, dtype: str) -> AnyArray:
    """Drawn on the host, so that every device gets the same ones."""
    from headrace.io import require_memory

    # The matrices, their vectors and the solver's copy; and one matrix's check, in float64.
    needed = (3 * np.dtype(dtype).itemsize * batch + _CHECK_BYTES) * size**2
    require_memory(needed, f"{batch:,} matrices of order {size:,} need", "lower --batch or --size")
    x = np.random.default_rng(0).standard_normal((batch, size, size)).astype(dtype, copy=False)
    return x + x.swapaxes(1, 2)


def _placed(a: AnyArray, device: str | None) -> tuple[AnyArray, str | None]:
    """On the GPU if that is the device, so that the solver is timed and not the link. Or a note on why not."""
    from headrace._processor import choose_processor

    try:
        processor = choose_processor(device or "auto")
    except RuntimeError:
        return a, "without torch or CuPy the matrices stay on the host, and a GPU's times include the copies"
    return processor.put(a), None

"""`headrace moments`: runs of PyQBMMlib's configuration files, and the time of inversion by size."""

import time
from pathlib import Path
from typing import Annotated, Literal

import numpy as np
import typer

import headrace as hr
from headrace.cli import options
from headrace.cli.terminal import counted, print_json, print_rows

app = typer.Typer(help="Moment methods: population balances, kinetic flow and the speed of inversion.")

_FEWEST_CELLS = 10
_SIZES_SHOWN = 7
_MOST_ROWS = 1_000_000

Plot = Annotated[bool, typer.Option("--plot", help="Also draw the result, in a PNG file beside the output.")]


@app.command()
def run(
    config: Annotated[Path, typer.Argument(metavar="CONFIG.yaml", help="A configuration in PyQBMMlib's format.")],
    *,
    plot: Plot = False,
    device: options.Device = None,
    memory: options.Memory = None,
    json: options.Json = False,
) -> None:
    """Run a population balance or the crossing jets.

    The records go to qbmm_state_<output_id>.dat or .h5 in the configuration's output_dir.
    """
    start = time.perf_counter()
    with options.running_on(device, memory):
        result = hr.moments.run_config(config, plot=plot)
    seconds = time.perf_counter() - start

    is_flow, end = result.extent is not None, float(result.times[-1])
    final = result.moments[-1].mean(axis=1) if is_flow else result.moments[-1]
    picture = None if result.plot_path is None else str(result.plot_path)
    if json:
        closure = {"method": result.method, "nodes": result.nodes}
        course = {"steps": result.steps, "time": end, "finished": result.finished, "records": result.records}
        moments = {"exponents": result.exponents.tolist(), "moments": final.tolist()}
        print_json({**closure, **course, **moments, "output": str(result.output), "plot": picture, "seconds": seconds})
        return
    names = ["m" + "".join(map(str, powers)) for powers in result.exponents]
    heading = "Moment", f"{'Mean' if is_flow else 'Value'} at t = {end:g}"
    print_rows([heading, *((name, f"{value:.8g}") for name, value in zip(names, final, strict=True))], align="<>")
    print()
    problem = f"crossing jets on {result.moments.shape[-1]:,} cells" if is_flow else "population balance"
    print_rows(
        [
            ("Problem", f"{problem}, closed by {result.method} with {counted(result.nodes, 'node')}"),
            ("Steps", f"{result.steps:,}"),
            ("Output", f"{result.output}: {counted(result.records, 'record')}"),
            *([("Plot", picture)] if picture else []),
        ]
    )


@app.command()
def sweep(
    *,
    nodes: Annotated[int, typer.Option(metavar="K", help="The nodes of a cell.")],
    output: Annotated[Path, typer.Option("--output", "-o", metavar="SWEEP.csv", help="The CSV file to write.")],
    method: Annotated[
        Literal["qmom", "hyqmom", "chyqmom"] | None,
        typer.Option(case_sensitive=False, help="Default: chyqmom for 4, 9 or 27 nodes, qmom for 1, or else hyqmom."),
    ] = None,
    sizes: Annotated[
        int, typer.Option(metavar="N", min=1, max=10_000, help="How many sizes, evenly spaced in the logarithm.")
    ] = 200,
    max_cells: Annotated[float, typer.Option(metavar="N", help="The largest size. The smallest is 10.")] = 10_000_000,
    trials: Annotated[int, typer.Option(metavar="N", min=1, max=10_000, help="The timed calls of each size.")] = 5,
    dtype: Annotated[Literal["float32", "float64"], typer.Option(help="The format of the moments.")] = "float32",
    form: Annotated[Literal["nodes", "factored"], typer.Option(help="The form of the result.")] = "nodes",
    streams: Annotated[int, typer.Option(metavar="N", min=1, help="The chunks in flight to each GPU.")] = 3,
    plot: Plot = False,
    device: options.Device = None,
    memory: options.Memory = None,
    json: options.Json = False,
) -> None:
    """Time inversion against the number of cells, and verify each result."""
    from headrace.io import check_output
    from headrace.plot import save_png

    if not _FEWEST_CELLS <= max_cells <= 1e18:
        raise ValueError(f"--max-cells is {max_cells:g}; it must be from {_FEWEST_CELLS} to 1e18")
    if sizes * trials > _MOST_ROWS:
        raise ValueError(
            f"--sizes and --trials make {sizes * trials:,} rows, and the limit is {_MOST_ROWS:,}; lower one"
        )
    options.require_csv(output, "the times")
    check_output(output)
    picture = output.with_suffix(".png") if plot else None
    if picture is not None:
        check_output(picture)

    method = method or ("chyqmom" if nodes in (4, 9, 27) else "qmom" if nodes == 1 else "hyqmom")
    # Counted from the top, so that a single size is the largest. Rounding must not turn 1000 into 999.
    counts = np.geomspace(max_cells, _FEWEST_CELLS, sizes) * (1 + 1e-14)
    with options.running_on(device, memory) as progress, hr.config(streams=streams):
        table = hr.moments.sweep(method, nodes, sizes=counts, trials=trials, path=output, dtype=dtype, form=form)
        if picture is not None:
            progress("drawing", 0, 0)
            save_png(table.plot(), picture)

    cells, kernel_ms, total_ms = table.medians()
    if json:
        largest = {"cells": int(cells[-1]), "kernel_ms": float(kernel_ms[-1]), "total_ms": float(total_ms[-1])}
        places = {"output": str(output), "plot": None if picture is None else str(picture)}
        print_json(
            {"method": method, "nodes": nodes, "sizes": len(cells), "rows": len(table.rows), **largest, **places}
        )
        return
    shown = np.unique(np.abs(np.log(cells / np.geomspace(cells[0], cells[-1], _SIZES_SHOWN)[:, None])).argmin(axis=1))
    rows = [
        (f"{cells[i]:,}", f"{kernel_ms[i]:.3f}", f"{total_ms[i]:.3f}", f"{1e6 * total_ms[i] / cells[i]:,.1f}")
        for i in shown
    ]
    print_rows([("cells", "kernel ms", "total ms", "total ns a cell"), *rows], align=">>>>")
    print()
    print_rows(
        [
            ("Inversion", table.subject),
            ("Output", f"{output}: {counted(trials, 'trial')} of {counted(len(cells), 'size')}"),
            *([("Plot", str(picture))] if picture else []),
        ]
    )

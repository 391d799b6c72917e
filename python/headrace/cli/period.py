"""`headrace period`: the best periods of the light curves in any number of files."""

from __future__ import annotations

import math
import time as clock
from functools import partial
from pathlib import Path
from typing import Annotated, Any

import typer

from headrace.cli import options
from headrace.cli.period_files import Findings, PlotFolder, read_batches
from headrace.cli.period_peaks import PeakTable, Totals
from headrace.cli.period_search import Method, Search
from headrace.cli.terminal import counted, print_json, print_line, print_rows, tell
from headrace.period._columns import ReadOptions

_SOME_FAILED, _ALL_FAILED = 1, 2


def _column(help: str) -> Any:
    return typer.Option(metavar="COLUMN", help=help)


def period(
    paths: Annotated[list[Path], typer.Argument(metavar="FILE...", help="Light curves: tables, FITS, ECSV, VOTable.")],
    *,
    output: Annotated[
        Path,
        typer.Option("--output", "-o", metavar="PEAKS.csv", help="The CSV file to write; with --scheduler, a folder."),
    ],
    method: Annotated[
        Method,
        typer.Option(
            case_sensitive=False, help="Lomb-Scargle, box least squares, conditional entropy or phase dispersion."
        ),
    ] = "ls",
    min_period: Annotated[
        float | None, typer.Option(metavar="P", help="The shortest period, in the unit of the times (days for bls).")
    ] = None,
    max_period: Annotated[float | None, typer.Option(metavar="P", help="The longest period.")] = None,
    peaks: Annotated[int, typer.Option(metavar="K", min=1, max=10_000, help="The peaks to list for each curve.")] = 1,
    plot: Annotated[Path | None, typer.Option(metavar="DIR", help="A folder for a picture of each curve.")] = None,
    group: Annotated[str | None, _column("The column that tells stars apart.")] = None,
    band: Annotated[str | None, typer.Option(metavar="B", help="The band to keep, where a file has several.")] = None,
    missing: Annotated[
        list[float] | None, typer.Option(metavar="X", help="A number that stands for no measurement. Repeatable.")
    ] = None,
    time: Annotated[str | None, _column("The times: a name, or a number from 1. Default: by the header.")] = None,
    value: Annotated[str | None, _column("The magnitudes, fluxes or velocities.")] = None,
    plain_times: Annotated[
        bool, typer.Option("--plain-times", help="Take the times as plain numbers, even if they look like dates.")
    ] = False,
    error: Annotated[str | None, _column("Their uncertainties, or none.")] = None,
    band_column: Annotated[str | None, _column("The bands, or none.")] = None,
    quality: Annotated[str | None, _column("Flags that are zero in good rows, or none.")] = None,
    scheduler: Annotated[
        str | None,
        typer.Option(metavar="local|ADDRESS", help="Search a partitioned Parquet catalogue on a Dask cluster."),
    ] = None,
    decimal: options.Decimal = None,
    device: options.Device = None,
    memory: options.Memory = None,
    json: options.Json = False,
) -> None:
    """Find the periods of light curves.

    The output has a row for each peak, best first. A bad file or curve is named, and the rest are searched.

    With --scheduler, each partition gets a Parquet file of peaks, and a second run does only those that are missing.
    """
    _check_periods(min_period, max_period)
    search = Search(method, min_period, max_period, peaks)
    request = ReadOptions(
        time, value, error, group, band, band_column, quality, tuple(missing or ()), decimal, True, plain_times
    )
    findings = Findings()
    start = clock.perf_counter()
    partitions: dict[str, int] = {}
    if scheduler is None:
        totals = _search_files(paths, output, plot, search, request, device, memory, findings)
    elif plot is not None:
        raise ValueError("--plot does not go with --scheduler; draw the curves that matter from their own files")
    else:
        from headrace.cli.catalogue import search_catalogue
        from headrace.cli.catalogue_task import Worker

        totals, partitions = search_catalogue(
            paths, output, scheduler, search, request, Worker(device, memory), findings
        )

    findings.tell()
    if totals.shortest and min_period is None:
        tell(
            "note", f"periods below {totals.shortest:.3g} were not tried on every curve; to go lower, pass --min-period"
        )
    if totals.longest < math.inf:
        tell("note", f"periods above {totals.longest:.3g} were not tried on every curve; for more, pass --max-period")
    if json:
        counts = {"curves": totals.curves, "failed": findings.failures, "rows": totals.rows}
        places = {"output": str(output), "plot": None if plot is None else str(plot)}
        print_json({"method": method, **counts, **partitions, **places, "seconds": clock.perf_counter() - start})
    else:
        print_rows([("id", "period", search.statistic), *totals.first], align="<>>")
        failed = f"; {findings.failures:,} could not be read or searched" if findings.failures else ""
        plots = "" if plot is None else f", and plots to {plot}"
        written = f"{counted(totals.rows, 'peak')} of {counted(totals.curves, 'curve')}"
        print_line(f"Wrote {written} to {output}{plots}{failed}")
    if findings.failures or not totals.curves:
        raise typer.Exit(_SOME_FAILED if totals.curves else _ALL_FAILED)


def _search_files(
    paths: list[Path],
    output: Path,
    plot: Path | None,
    search: Search,
    request: ReadOptions,
    device: str | None,
    memory: str | None,
    findings: Findings,
) -> Totals:
    from headrace.io import append_csv, whole_file

    _check_table(output, paths)
    with options.running_on(device, memory) as progress:
        folder = None if plot is None else PlotFolder(plot, keep=[output, *paths])
        try:
            with whole_file(output) as file:
                table = PeakTable(partial(append_csv, file), search, findings, folder, progress)
                for batch in read_batches(paths, request, findings, progress):
                    table.add(batch)
                if not table.totals.curves:
                    raise typer.Exit(_ALL_FAILED)
        except typer.Exit:
            if findings.failures != 1:  # a single error says it all
                tell("error", f"no curve could be searched, so {output} was not written")
            raise
    return table.totals


def _check_periods(shortest: float | None, longest: float | None) -> None:
    for option, given in ("--min-period", shortest), ("--max-period", longest):
        if given is not None and not (0 < given < math.inf and 1 / given < math.inf):
            raise ValueError(f"{option} is {given:g}; it must be a positive number")
    if shortest is not None and longest is not None and shortest >= longest:
        raise ValueError(f"--min-period is {shortest:g}; it must be below --max-period, which is {longest:g}")


def _check_table(output: Path, inputs: list[Path]) -> None:
    from headrace.io import check_output

    check_output(output, inputs=inputs)
    options.require_csv(output, "peaks")

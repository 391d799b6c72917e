"""`headrace period`: the best periods of the light curves in any number of files."""

from __future__ import annotations

import math
import time as clock
from collections.abc import Iterator
from pathlib import Path
from typing import Annotated, Any, BinaryIO

import numpy as np
import typer
from numpy.typing import NDArray

import headrace as hr
from headrace.cli import options
from headrace.cli.period_files import Curve, Findings, PlotFolder, read_batches
from headrace.cli.period_search import Method, Search
from headrace.cli.terminal import Progress, counted, print_json, print_rows, tell
from headrace.period._columns import Request

_CURVES_SHOWN = 10
_SOME_FAILED, _ALL_FAILED = 1, 2


def _column(help: str) -> Any:
    return typer.Option(metavar="COLUMN", help=help)


def period(
    paths: Annotated[list[Path], typer.Argument(metavar="FILE...", help="Light curves: tables, FITS, ECSV, VOTable.")],
    *,
    output: Annotated[Path, typer.Option("--output", "-o", metavar="PEAKS.csv", help="The CSV file to write.")],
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
    error: Annotated[str | None, _column("Their uncertainties, or none.")] = None,
    band_column: Annotated[str | None, _column("The bands, or none.")] = None,
    quality: Annotated[str | None, _column("Flags that are zero in good rows, or none.")] = None,
    decimal: options.Decimal = None,
    device: options.Device = None,
    memory: options.Memory = None,
    json: options.Json = False,
) -> None:
    """Find the periods of light curves.

    The output has a row for each peak, best first. A bad file or curve is named, and the rest are searched.
    """
    from headrace.io import whole_file

    _check_periods(min_period, max_period)
    _check_table(output, paths)
    search = Search(method, min_period, max_period, peaks)
    request = Request(time, value, error, group, band, band_column, quality, tuple(missing or ()), decimal, True)
    findings = Findings()
    start = clock.perf_counter()
    with options.running_on(device, memory) as progress:
        folder = None if plot is None else PlotFolder(plot, keep=[output, *paths])
        try:
            with whole_file(output) as file:
                table = _PeakTable(file, search, folder, findings, progress)
                for batch in read_batches(paths, request, findings, progress):
                    table.add(batch)
                if not table.curves:
                    raise typer.Exit(_ALL_FAILED)
        except typer.Exit:
            if findings.failures != 1:  # a single error says it all
                tell("error", f"no curve could be searched, so {output} was not written")
            raise

    findings.tell()
    if table.shortest and min_period is None:
        tell(
            "note", f"periods below {table.shortest:.3g} were not tried on every curve; to go lower, pass --min-period"
        )
    if table.longest < np.inf:
        tell("note", f"periods above {table.longest:.3g} were not tried on every curve; for more, pass --max-period")
    if json:
        counts = {"curves": table.curves, "failed": findings.failures, "rows": table.rows}
        places = {"output": str(output), "plots": None if plot is None else str(plot)}
        print_json({"method": method, **counts, **places, "seconds": clock.perf_counter() - start})
    else:
        print_rows([("id", "period", search.statistic), *table.first], align="<>>")
        failed = f"; {findings.failures:,} could not be read or searched" if findings.failures else ""
        plots = "" if plot is None else f", and plots to {plot}"
        print(f"Wrote {counted(table.rows, 'peak')} of {counted(table.curves, 'curve')} to {output}{plots}{failed}")
    if findings.failures:
        raise typer.Exit(_SOME_FAILED)


def _check_periods(shortest: float | None, longest: float | None) -> None:
    for option, given in ("--min-period", shortest), ("--max-period", longest):
        if given is not None and not (0 < given < math.inf and 1 / given < math.inf):
            raise ValueError(f"{option} is {given:g}; it must be a positive number")
    if shortest is not None and longest is not None and shortest >= longest:
        raise ValueError(f"--min-period is {shortest:g}; it must be below --max-period, which is {longest:g}")


def _check_table(output: Path, inputs: list[Path]) -> None:
    from headrace.io import check_output

    check_output(output, inputs=inputs)
    if output.suffix.lower() in (".parquet", ".pq", ".fits", ".ecsv", ".vot", ".xlsx", ".gz", ".json", ".png"):
        raise ValueError(f"cannot write {output}: peaks are written as CSV; give a name that ends in .csv")


class _PeakTable:
    """Searches batch after batch, and writes each one's rows and pictures before the next is read."""

    def __init__(
        self, file: BinaryIO, search: Search, folder: PlotFolder | None, findings: Findings, progress: Progress
    ) -> None:
        self.curves = self.rows = 0
        self.first: list[tuple[str, str, str]] = []
        #: The largest of the curves' shortest default periods.
        self.shortest = 0.0
        #: The least of their longest ones, where the number of points has set that.
        self.longest = np.inf
        self._file, self._search, self._folder, self._findings = file, search, folder, findings
        self._progress = progress

    def add(self, batch: list[Curve]) -> None:
        from headrace.io import append_csv

        for curves, top in self._searched(batch):
            found = (np.asarray(top.index) >= 0) & (np.asarray(top.status) == 0)[:, None]
            pictures = [""] * len(curves)
            for index, curve in enumerate(curves):
                if not found[index, 0]:
                    status = hr.period.Status(int(top.status[index]))
                    self._findings.fail(f"{curve.place}: {self._search.explain(status, curve)}")
                    continue
                self.curves += 1
                self.shortest = max(self.shortest, self._search.default_shortest(curve.t))
                if self._search.max_period is None:
                    self.longest = min(self.longest, self._search.default_longest(curve.t))
                if len(self.first) < _CURVES_SHOWN:
                    self.first.append((curve.id, f"{top.period[index, 0]:.8g}", f"{top.value[index, 0]:.4g}"))
                if self._folder is not None:
                    pictures[index] = self._draw(self._folder, curve, top, index)
            self.rows += int(found.sum())
            append_csv(self._file, self._columns(curves, top, found, pictures))

    def _searched(self, batch: list[Curve]) -> Iterator[tuple[list[Curve], hr.period.Peaks]]:
        """The peaks of the batch. If a call fails as a whole, halving the batch finds the curve that is to blame."""
        try:
            top = self._search.peaks_of([(curve.t, curve.y, curve.dy) for curve in batch])
        except (ValueError, MemoryError) as error:
            if len(batch) == 1:
                self._findings.fail(f"{batch[0].place}: ", error)
                return
        else:
            yield batch, top
            return
        yield from self._searched(batch[: len(batch) // 2])
        yield from self._searched(batch[len(batch) // 2 :])

    def _draw(self, folder: PlotFolder, curve: Curve, top: hr.period.Peaks, index: int) -> str:
        self._progress("drawing", 0, 0)
        t0 = float(top.transit_time[index, 0]) if self._search.method == "bls" else None
        try:
            with hr.config(progress=False):
                figure = self._search.figure(curve, top.frequency[index], t0)
        except (ValueError, MemoryError) as error:
            self._findings.fail(f"{curve.place}: it has its peaks but no plot: ", error)
            return ""
        return str(folder.save(figure, curve.id))

    def _columns(
        self, curves: list[Curve], top: hr.period.Peaks, found: NDArray[np.bool_], pictures: list[str]
    ) -> dict[str, NDArray[Any]]:
        owner, rank = np.nonzero(found)

        def each(values: list[Any]) -> NDArray[Any]:
            return np.array(values, dtype=object)[owner]

        columns = {"id": each([curve.id for curve in curves]), "rank": rank + 1}
        columns |= {name: np.asarray(getattr(top, name))[found] for name in self._search.fields}
        if "depth_err" in columns:  # without uncertainties it has no scale
            columns["depth_err"] = np.where(each([curve.dy is None for curve in curves]), np.nan, columns["depth_err"])
        columns["n_points"] = each([len(curve.t) for curve in curves])
        columns["n_dropped"] = each([curve.n_dropped for curve in curves])
        columns["file"] = each([str(curve.path) for curve in curves])
        return columns if self._folder is None else columns | {"plot": each(pictures)}

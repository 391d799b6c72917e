"""From batches of curves to rows of peaks, and pictures."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import NDArray

import headrace as hr
from headrace._progress import silent
from headrace.cli.period_files import Curve, Findings, PlotFolder
from headrace.cli.period_search import Search
from headrace.cli.terminal import Progress

_CURVES_SHOWN = 10


@dataclass
class Totals:
    curves: int = 0
    rows: int = 0
    #: The first curves, as they are shown.
    first: list[tuple[str, str, str]] = field(default_factory=list)
    #: The largest of the curves' shortest default periods.
    shortest: float = 0.0
    #: The least of their longest ones, where the number of points has set that.
    longest: float = math.inf

    def merge(self, other: Totals) -> None:
        self.curves, self.rows = self.curves + other.curves, self.rows + other.rows
        self.first = (self.first + other.first)[:_CURVES_SHOWN]
        self.shortest, self.longest = max(self.shortest, other.shortest), min(self.longest, other.longest)


class PeakTable:
    """Searches batch after batch, and writes each one's rows and pictures before the next is read."""

    def __init__(
        self,
        write: Callable[[dict[str, NDArray[Any]]], None],
        search: Search,
        findings: Findings,
        folder: PlotFolder | None = None,
        progress: Progress = silent,
    ) -> None:
        self.totals = Totals()
        self.lacked_memory = False
        self._write, self._search, self._folder, self._findings = write, search, folder, findings
        self._progress = progress

    def add(self, batch: list[Curve]) -> None:
        totals = self.totals
        for curves, top in self._searched(batch):
            found = (np.asarray(top.index) >= 0) & (np.asarray(top.status) == 0)[:, None]
            pictures = [""] * len(curves)
            for index, curve in enumerate(curves):
                if not found[index, 0]:
                    status = hr.period.Status(int(top.status[index]))
                    self._findings.fail(f"{curve.place}: {self._search.explain(status, curve)}")
                    continue
                totals.curves += 1
                totals.shortest = max(totals.shortest, self._search.default_shortest(curve.t))
                if self._search.max_period is None:
                    totals.longest = min(totals.longest, self._search.default_longest(curve.t))
                if len(totals.first) < _CURVES_SHOWN:
                    totals.first.append((curve.id, f"{top.period[index, 0]:.8g}", f"{top.value[index, 0]:.4g}"))
                if self._folder is not None:
                    pictures[index] = self._draw(self._folder, curve, top, index)
            totals.rows += int(found.sum())
            self._write(self._columns(curves, top, found, pictures))

    def _searched(self, batch: list[Curve]) -> Iterator[tuple[list[Curve], hr.period.Peaks]]:
        """The peaks of the batch. If a call fails as a whole, halving the batch finds the curve that is to blame."""
        try:
            top = self._search.peaks_of([(curve.t, curve.y, curve.dy) for curve in batch])
        except (ValueError, MemoryError) as error:
            if len(batch) == 1:
                self.lacked_memory |= isinstance(error, MemoryError)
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

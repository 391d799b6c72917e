"""What a worker does: from one partition to one file of peaks, which also holds its report."""

from __future__ import annotations

import hashlib
import json
from collections.abc import Iterator
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

import numpy as np

import headrace as hr
from headrace.cli import options
from headrace.cli.catalogue_folder import REPORT_KEY, Claim, columns_in_path
from headrace.cli.catalogue_spans import MOST_NEIGHBORS, Spans
from headrace.cli.period_files import Curve, Findings, batches, curves_of
from headrace.cli.period_peaks import PeakTable, Totals
from headrace.cli.period_search import Search
from headrace.period._columns import ReadOptions
from headrace.period._read import NoGoodRows, read_file

_MOST_ERRORS = 100
_Layout = dict[str, str | None]


@dataclass(frozen=True)
class Worker:
    device: str | None
    memory: str | None
    threads: int | None = None
    #: How many GPUs the workers of a local cluster share out.
    gpus: int = 0

    def devices(self) -> str | list[str] | None:
        if self.gpus > 1:
            from distributed import get_worker

            return f"cuda:{get_worker().name}"
        return options.as_device(self.device)


@dataclass
class Report:
    totals: Totals
    failures: int
    errors: list[str]
    remarks: list[tuple[str, str, str]]


class _Notebook(Findings):
    """Keeps what the client will say."""

    def __init__(self) -> None:
        super().__init__()
        self.errors: list[str] = []

    def say(self, message: str) -> None:
        if len(self.errors) < _MOST_ERRORS:
            self.errors.append(message)


@dataclass(frozen=True)
class Task:
    source: Path
    claim: Claim
    name: Path
    spans: Spans
    search: Search
    request: ReadOptions
    worker: Worker

    @property
    def target(self) -> Path:
        return self.claim.folder / self.name

    def earlier_report(self) -> Report | None:
        """That of the target, if it is whole and was made from the same input."""
        import pyarrow as pa
        import pyarrow.parquet

        try:
            stored = json.loads(pyarrow.parquet.read_metadata(self.target).metadata[REPORT_KEY])
            is_current = stored.pop("stamp") == self._stamp()
            return Report(**stored | {"totals": Totals(**stored["totals"])}) if is_current else None
        except (OSError, ValueError, TypeError, LookupError, pa.ArrowException):
            return None

    def run(self) -> Report:
        import pyarrow as pa
        import pyarrow.parquet

        from headrace.io import whole_file

        stamp, findings = self._stamp(), _Notebook()
        schema = self._schema()
        parts: list[Any] = []
        table = PeakTable(
            lambda columns: parts.append(pa.table({name: columns[name] for name in schema.names}).cast(schema)),
            self.search,
            findings,
        )
        with hr.config(device=self.worker.devices(), memory=self.worker.memory, threads=self.worker.threads):
            for batch in batches(self._curves(findings)):
                table.add(batch)
        if table.lacked_memory:  # A later run may have more.
            raise MemoryError(findings.errors[0])
        report = Report(table.totals, findings.failures, findings.errors, findings.remarks())
        peaks = pa.concat_tables(parts) if parts else schema.empty_table()
        self.target.parent.mkdir(parents=True, exist_ok=True)
        with whole_file(self.target) as file:
            described = peaks.replace_schema_metadata({REPORT_KEY: json.dumps(asdict(report) | {"stamp": stamp})})
            pyarrow.parquet.write_table(described, file, write_page_checksum=True)
            self.claim.require()
        return report

    def _stamp(self) -> str:
        """All that the peaks depend on."""
        files = [(status.st_size, status.st_mtime_ns) for status in map(Path.stat, (self.source, *self.spans.fetched))]
        inputs = self.claim.settings, files, list(self.spans.fetched.values()), self.spans.ceded, self.spans.refused
        return hashlib.sha256(json.dumps(inputs).encode()).hexdigest()

    def _schema(self) -> Any:
        import pyarrow as pa

        counts = [(name, pa.int64()) for name in ("n_points", "n_dropped")]
        numbers = [(name, pa.float64()) for name in self.search.fields]
        return pa.schema([("id", pa.string()), ("rank", pa.int64()), *numbers, *counts])

    def _read(self, path: Path, findings: Findings) -> tuple[dict[str, Curve], _Layout]:
        try:
            reading = read_file(path, self.request, columns_in_path(path))
        except NoGoodRows as error:  # Which is no fault in one partition among many.
            findings.remark("warning", path, str(error).removeprefix(f"{path}: "))
            return {}, {}
        ids = [str(self.name.with_suffix(""))] if reading.curves.ids is None else list(map(str, reading.curves.ids))
        return {curve.id: curve for curve in curves_of(reading, path, ids, findings)}, reading.layout

    def _curves(self, findings: Findings) -> Iterator[Curve]:
        from headrace.io.cells import quote

        curves, layout = self._read(self.source, findings)
        layouts = {self.source: layout}
        for name in (*self.spans.ceded, *self.spans.refused):
            curves.pop(name, None)
        for name, count in self.spans.refused.items():
            findings.fail(
                f"{self.source}: curve {quote(name)} is spread over {count} partitions, and this one's curves "
                f"go on in too many others (the limit is {MOST_NEIGHBORS}); partition the catalogue by star"
            )
        for path, names in self.spans.fetched.items():
            theirs, layouts[path] = self._read(path, _Notebook())
            for name in filter(theirs.__contains__, names):
                curves[name] = _joined(curves[name], theirs[name], layouts) if name in curves else theirs[name]
        return iter(curves.values())


def _joined(a: Curve, b: Curve, layouts: dict[Path, _Layout]) -> Curve:
    for role, here in layouts[a.path].items():
        if (there := layouts[b.path][role]) != here:
            advice = "choose one with --band" if role == "band" else "give the partitions one schema"
            raise ValueError(f"{a.place} goes on in {b.path}, where the {role} is {there!r} and not {here!r}; {advice}")
    dy = None if a.dy is None or b.dy is None else np.append(a.dy, b.dy)
    return a._replace(t=np.append(a.t, b.t), y=np.append(a.y, b.y), dy=dy, n_dropped=a.n_dropped + b.n_dropped)

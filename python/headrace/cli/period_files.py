"""The files of `headrace period`: curves read in batches of bounded size, what was wrong with them, and pictures."""

from __future__ import annotations

import os
import re
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

import numpy as np
from numpy.typing import NDArray

from headrace.cli import options
from headrace.cli.terminal import Progress, counted, explain, tell
from headrace.period._columns import ReadOptions
from headrace.period._read import Reading, read_file

if TYPE_CHECKING:
    from matplotlib.figure import Figure

# Enough to fill a GPU, and about 100 MB of rows.
_BATCH_CURVES = 4096
_BATCH_POINTS = 1 << 22

_REMEMBERED_IDS = 1 << 20
_NAME_BYTES = 120


class Curve(NamedTuple):
    """One light curve of a file. `place` names it in a message."""

    id: str
    path: Path
    place: str
    t: NDArray[np.float64]
    y: NDArray[np.float64]
    dy: NDArray[np.float64] | None
    n_dropped: int
    quantity: str
    magnitudes: bool


class Findings:
    """Errors, which are told at once, and remarks, which wait so that one line serves all files that share it."""

    def __init__(self) -> None:
        self.failures = 0
        self._remarks: dict[tuple[str, str], tuple[Path, int]] = {}

    def fail(self, message: str, error: Exception | None = None) -> None:
        self.failures += 1
        self.say(message + (explain(error) if error else ""))

    def say(self, message: str) -> None:
        tell("error", message)

    def remark(self, level: str, path: Path, message: str) -> None:
        first, others = self._remarks.get((level, message), (path, -1))
        self._remarks[level, message] = first, others + 1

    def remarks(self) -> list[tuple[str, str, str]]:
        """The level, the first file and the text of each."""
        return [(level, str(path), message) for (level, message), (path, _) in self._remarks.items()]

    def merge(self, failures: int, errors: list[str], remarks: list[tuple[str, str, str]]) -> None:
        """Those of another process, which may have kept only its first errors."""
        self.failures += failures
        for message in errors:
            self.say(message)
        if failures > len(errors):
            self.say(f"and {counted(failures - len(errors), 'more curve')} of that file")
        for level, path, message in remarks:
            self.remark(level, Path(path), message)

    def tell(self) -> None:
        for (level, message), (path, others) in self._remarks.items():
            more = f" and {counted(others, 'more file')}" if others else ""
            tell(level, f"{path}{more}: {message}")


def read_batches(
    paths: list[Path], request: ReadOptions, findings: Findings, progress: Progress
) -> Iterator[list[Curve]]:
    """The curves of all files that can be read, in order. A file is opened only when its curves are needed."""
    return batches(_curves(_distinct(paths, findings), request, findings, progress))


def batches(curves: Iterable[Curve]) -> Iterator[list[Curve]]:
    batch: list[Curve] = []
    points = 0
    for curve in curves:
        batch.append(curve)
        points += len(curve.t)
        if len(batch) == _BATCH_CURVES or points >= _BATCH_POINTS:
            yield batch
            batch, points = [], 0
    if batch:
        yield batch


def _distinct(paths: list[Path], findings: Findings) -> list[Path]:
    first: dict[str, Path] = {}
    for path in paths:
        if (real := os.path.realpath(path)) in first:
            findings.remark("note", path, "listed again, and searched once")
        first.setdefault(real, path)
    return list(first.values())


def _curves(paths: list[Path], request: ReadOptions, findings: Findings, progress: Progress) -> Iterator[Curve]:
    stems = Counter(map(_stem, paths))
    seen: set[str] = set()
    for done, path in enumerate(paths):
        progress("reading", done, len(paths))
        try:
            reading = read_file(path, request)
        except (ValueError, OSError, ImportError) as error:
            findings.fail("", error)
            continue
        except MemoryError as error:
            findings.fail("" if str(error).startswith(f"{path}: ") else f"{path}: ", error)
            continue

        if reading.curves.ids is not None:
            ids = list(map(str, reading.curves.ids))
            if not seen.isdisjoint(ids):
                reading.cautions.append(
                    "some ids are also in an earlier file; each file's rows are searched on their own"
                )
            seen.update(ids[: _REMEMBERED_IDS - len(seen)])
        elif stems[_stem(path)] > 1:
            ids = [str(path)]
            reading.notes.append("another file has the same stem, so the id is the path")
        else:
            ids = [_stem(path)]
        yield from curves_of(reading, path, ids, findings)


def curves_of(reading: Reading, path: Path, ids: list[str], findings: Findings) -> Iterator[Curve]:
    from headrace.io.cells import quote

    curves, quantity, magnitudes, notes, cautions, _ = reading
    for level, messages in ("note", notes), ("warning", cautions):
        for message in messages:
            findings.remark(level, path, message)
    for index, name in enumerate(ids):
        place = str(path) if curves.ids is None else f"{path}: curve {quote(name)}"
        yield Curve(name, path, place, *curves[index], int(curves.n_dropped[index]), quantity, magnitudes)


def _stem(path: Path) -> str:
    return Path(path.stem).stem if path.suffix.lower() in (".gz", ".bz2", ".zst") else path.stem


class PlotFolder:
    """Saves pictures under names that stay inside the folder and differ on any file system. It spares `keep`."""

    def __init__(self, path: Path, *, keep: Sequence[Path] = ()) -> None:
        options.require_folder(path)
        if any(path.resolve() == other.resolve() for other in keep if not other.exists()):
            raise ValueError(f"cannot write into {path}: a file is to have that name; choose another folder")
        path.mkdir(parents=True, exist_ok=True)
        if not os.access(path, os.W_OK | os.X_OK):
            raise ValueError(f"cannot write into {path}: it is read-only; choose another folder")
        self._path = path
        self._uses = Counter(other.stem.casefold() for other in keep if other.suffix.lower() == ".png")

    def save(self, figure: Figure, name: str) -> Path:
        from headrace.io import check_output
        from headrace.plot import save_png

        safe = re.sub(r"^[.-]|[^\w.+-]", "_", name).encode()[:_NAME_BYTES].decode(errors="ignore")
        self._uses[safe.casefold()] += 1
        uses = self._uses[safe.casefold()]
        path = self._path / (f"{safe}.png" if uses == 1 else f"{safe}~{uses}.png")  # no safe name has a tilde
        check_output(path)
        save_png(figure, path)
        return path

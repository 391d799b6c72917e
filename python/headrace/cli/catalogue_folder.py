"""The partitions of a catalogue, and the folder that gets their peaks."""

from __future__ import annotations

import fcntl
import json
import os
from collections import Counter
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self
from urllib.parse import unquote

from headrace.cli.terminal import counted, tell

_SUFFIXES = (".parquet", ".pq")
# Readers of Parquet folders pass over names that start with an underscore.
_SETTINGS = "_headrace.json"
_FORMAT = 1
REPORT_KEY = b"headrace"
_NULL_IN_A_PATH = "__HIVE_DEFAULT_PARTITION__"


def columns_in_path(partition: Path) -> dict[str, str | None]:
    """Those that folders such as band=g stand for."""
    pairs = (part.split("=", 1) for part in partition.parent.parts if "=" in part[1:])
    return {unquote(name): None if text == _NULL_IN_A_PATH else unquote(text) for name, text in pairs}


def _is_parquet(file: Path) -> bool:
    if file.suffix.lower() in _SUFFIXES:
        return True
    if not file.is_file():
        return False
    with file.open("rb") as stream:
        return stream.read(4) == b"PAR1"


def _files(folder: Path) -> list[Path]:
    found = []
    for parent, folders, files in os.walk(folder, followlinks=True, onerror=_raise):
        here = Path(parent)
        # A link to a folder above would lead round in a circle.
        folders[:] = [
            name
            for name in folders
            if name[0] not in "._" and not here.resolve().is_relative_to((here / name).resolve())
        ]
        found += [here / name for name in files if name[0] not in "._"]
    return sorted(found)


def _raise(error: OSError) -> None:
    raise error


def find_partitions(paths: list[Path], output: Path) -> dict[Path, Path]:
    """Each partition's full path, and its peaks' name within the output folder: its own within the catalogue."""
    names: dict[Path, Path] = {}
    seen: set[Path] = set()
    for path in paths:
        if not path.exists():
            raise ValueError(f"{path}: there is no such file or folder")
        if output.resolve().is_relative_to(path.resolve()) or path.resolve().is_relative_to(output.resolve()):
            raise ValueError(f"cannot write into {output}: it overlaps the catalogue {path}; choose a folder elsewhere")
        is_parquet = {file: _is_parquet(file) for file in (_files(path) if path.is_dir() else [path])}
        if not any(is_parquet.values()):
            raise ValueError(f"{path}: with --scheduler it must be a Parquet file, or a folder that holds some")
        if others := [file for file in is_parquet if not is_parquet[file]]:
            tell(
                "warning",
                f"passed over {counted(len(others), 'file')} in other formats than Parquet, such as {others[0]}",
            )
        base = path if path.is_dir() and len(paths) == 1 else path.parent
        for file in filter(is_parquet.get, is_parquet):
            if file.resolve() not in seen:
                seen.add(file.resolve())
                name = file.relative_to(base)
                names[file.absolute()] = name if name.suffix.lower() in _SUFFIXES else Path(f"{name}.parquet")
    for name, count in Counter(names.values()).items():
        if count > 1:
            raise ValueError(
                f"{count} partitions are called {name}, so their peaks would collide; give their common folder"
            )
    return names


@dataclass(frozen=True)
class Claim:
    """A run's right to write into the folder. Its tasks may outlive it, and another run's settings end the right."""

    folder: Path
    settings: str

    def require(self) -> None:
        if (self.folder / _SETTINGS).read_text() != self.settings:
            raise ValueError(f"cannot write into {self.folder}: a run with other settings has taken it")


def _has_peaks(file: Path) -> bool:
    """Whether it may hold anything but a run's empty result."""
    import pyarrow as pa
    import pyarrow.parquet

    try:
        described = pyarrow.parquet.read_metadata(file)
    except (OSError, pa.ArrowException):
        return True
    return bool(described.num_rows > 0 or REPORT_KEY not in (described.metadata or {}))


class PeakFolder:
    """It remembers the settings that it was made with, and serves one run at a time."""

    def __init__(self, path: Path, settings: dict[str, Any], partitions: dict[Path, Path]) -> None:
        self.path = path.resolve()
        self._shown = path
        self._settings = json.loads(json.dumps({"format": _FORMAT} | settings))
        self.claim = Claim(self.path, json.dumps(self._settings, indent=2))
        self._names = set(partitions.values())

    def __enter__(self) -> Self:
        if self.path.exists() and not self.path.is_dir():
            raise ValueError(
                f"cannot write into {self._shown}: it is a file; with --scheduler, give the name of a folder"
            )
        self.path.mkdir(parents=True, exist_ok=True)
        self._lock = os.open(self.path, os.O_RDONLY)
        try:
            self._claim()
        except BaseException:
            os.close(self._lock)
            raise
        return self

    def __exit__(self, *exception: object) -> None:
        for stray in self.path.rglob(".headrace-*.tmp"):  # Of a worker that was killed.
            stray.unlink(missing_ok=True)
        os.close(self._lock)

    def _claim(self) -> None:
        from headrace.io import whole_file

        with suppress(OSError):  # Not every file system has locks.
            try:
                fcntl.flock(self._lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
            except BlockingIOError:
                raise ValueError(f"cannot write into {self._shown}: another run is writing there") from None
        file = self.path / _SETTINGS
        present = _files(self.path)
        written = [path for path in present if path.suffix.lower() in _SUFFIXES]
        if any(map(_has_peaks, written)):  # Until then, a mistaken option can still be mended.
            self._require_same(file)
        elif len(present) > len(written):
            raise ValueError(f"cannot write into {self._shown}: it holds other files; choose an empty or new folder")
        if strays := [name for path in written if (name := path.relative_to(self.path)) not in self._names]:
            raise ValueError(
                f"cannot write into {self._shown}: it holds {counted(len(strays), 'file')} of peaks, such as "
                f"{strays[0]}, from partitions that this catalogue lacks; delete those, or choose a new folder"
            )
        with whole_file(file) as out:
            out.write(self.claim.settings.encode())

    def _require_same(self, file: Path) -> None:
        try:
            stored = dict(json.loads(file.read_bytes()))
        except (OSError, ValueError, TypeError):
            raise ValueError(
                f"cannot write into {self._shown}: it holds Parquet files, but no readable {_SETTINGS}; "
                "choose a new folder"
            ) from None
        for name, value in self._settings.items():
            if json.dumps(stored.get(name)) != json.dumps(value):
                option = "another version of headrace" if name == "format" else f"--{name.replace('_', '-')}"
                before, now = ("left out" if item in (None, []) else item for item in (stored.get(name), value))
                raise ValueError(
                    f"cannot write into {self._shown}: it was made with other settings "
                    f"({option} was {before}, and is {now}); give the same, or choose a new folder"
                )

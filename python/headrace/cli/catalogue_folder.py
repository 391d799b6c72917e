"""The partitions of a catalogue, and the folder that gets their peaks."""

from __future__ import annotations

import fcntl
import json
import os
from collections import Counter
from contextlib import suppress
from pathlib import Path
from typing import Any, Self

from headrace.cli.terminal import tell

_SUFFIXES = (".parquet", ".pq")
# Readers of Parquet folders pass over names that start with an underscore.
_SETTINGS = "_headrace.json"
_FORMAT = 1


def _parquet_files(folder: Path) -> list[Path]:
    found = []
    for parent, folders, files in os.walk(folder, followlinks=True, onerror=_raise):
        here = Path(parent)
        # A link to a folder above would lead round in a circle.
        folders[:] = [
            name
            for name in folders
            if name[0] not in "._" and not here.resolve().is_relative_to((here / name).resolve())
        ]
        found += [here / name for name in files if name[0] not in "._" and name.lower().endswith(_SUFFIXES)]
    return sorted(found)


def _raise(error: OSError) -> None:
    raise error


def find_partitions(paths: list[Path], output: Path) -> dict[Path, Path]:
    """Each partition's full path, and its peaks' name within the output folder: its own within the catalogue."""
    names: dict[Path, Path] = {}
    for path in paths:
        if not path.exists():
            raise ValueError(f"{path}: there is no such file or folder")
        if output.resolve().is_relative_to(path.resolve()) or path.resolve().is_relative_to(output.resolve()):
            raise ValueError(f"cannot write into {output}: it overlaps the catalogue {path}; choose a folder elsewhere")
        files = _parquet_files(path) if path.is_dir() else [path] if path.suffix.lower() in _SUFFIXES else []
        if not files:
            raise ValueError(f"{path}: with --scheduler it must be a .parquet file, or a folder that holds some")
        for file in files:
            base = path if path.is_dir() and len(paths) == 1 else path.parent
            names.setdefault(file.resolve(), file.relative_to(base))
    for name, count in Counter(names.values()).items():
        if count > 1:
            raise ValueError(
                f"{count} partitions are called {name}, so their peaks would collide; give their common folder"
            )
    return names


class PeakFolder:
    """It remembers the settings that it was made with, and serves one run at a time."""

    def __init__(self, path: Path, settings: dict[str, Any], partitions: dict[Path, Path]) -> None:
        self.path = path.resolve()
        self._shown = path
        self._settings = json.loads(json.dumps({"format": _FORMAT} | settings))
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
        written = [path.relative_to(self.path) for path in _parquet_files(self.path)]
        if written:
            self._require_same(file)
        elif any(path.name[0] != "." and path != file and not path.is_dir() for path in self.path.iterdir()):
            raise ValueError(f"cannot write into {self._shown}: it holds other files; choose an empty or new folder")
        else:  # No peaks are there yet, so a mistaken option can still be mended.
            with whole_file(file) as out:
                out.write(json.dumps(self._settings, indent=2).encode())
        if strays := [name for name in written if name not in self._names]:
            tell(
                "warning",
                f"{self._shown / strays[0]} is of no partition of this catalogue ({len(strays):,} such files)",
            )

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

"""PyQBMMlib's two output formats, written record by record and kept only if the run ends."""

from __future__ import annotations

import functools
import importlib.util
import itertools
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np

from headrace.moments._qbmm.read import Config
from headrace.moments._qbmm.steps import Record

_BLOCK_CELLS = 1 << 12  # Bounds the Python objects alive at once.


@contextmanager
def recording(config: Config) -> Iterator[Callable[[Record], None]]:
    """Give the function that writes a record."""
    from headrace.io import whole_file

    with whole_file(config.output) as file:
        if config.output.suffix == ".dat":
            yield functools.partial(_write_line, file)
            return
        import h5py

        # By name, as HDF5 also reads what it has written.
        with h5py.File(file.name, "w", track_order=True, locking=False) as groups:
            yield functools.partial(_write_group, groups)


@contextmanager
def output_folder(config: Config) -> Iterator[None]:
    """Make the folder if it is missing, and take it away again if the block fails."""
    if config.output.suffix == ".h5" and importlib.util.find_spec("h5py") is None:
        statement = "is h5, which needs h5py; set it to txt, or run: pip install 'headrace[hdf5]'"
        raise ImportError(config.keys.about("advancer.write_to", statement).removesuffix("."))
    folder, missing = config.output.parent, list[Path]()
    try:
        try:
            missing += itertools.takewhile(lambda path: not path.exists(), (folder, *folder.parents))
            folder.mkdir(parents=True, exist_ok=True)
        except OSError as error:
            reason = "a file has that name" if isinstance(error, FileExistsError) else error.strerror
            raise config.keys.refusal("advancer.output_dir", f"a folder that can be made ({reason})") from None
        yield
    except BaseException:
        for path in missing:
            with suppress(OSError):
                path.rmdir()
        raise


def _write_line(file: BinaryIO, record: Record) -> None:
    file.write(repr(record.time).encode())
    cells = np.atleast_2d(record.state.T)
    for first in range(0, len(cells), _BLOCK_CELLS):
        file.write(" ".join(["", *map(repr, cells[first : first + _BLOCK_CELLS].ravel().tolist())]).encode())
    file.write(b"\n")


def _write_group(groups: Any, record: Record) -> None:
    group = groups.create_group(f"step_{record.step}")
    group["time"], group["time_step"], group["state"] = record.time, record.time_step, record.state.T

"""Output files, written whole or not at all."""

import csv
import io
import os
import re
import secrets
import shutil
import tempfile
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from numbers import Real
from pathlib import Path
from typing import Any, BinaryIO

from numpy.typing import NDArray

_FORMULA_STARTS = ("=", "+", "-", "@")
_INNER_FORMULA = re.compile(r'([;\t\n])(?=[^\S\t\n]*(?:"+[^\S\t\n]*)?[-=+@])')
_SIGNED_NUMBER = re.compile(r"[-+](\d+\.?\d*|\.\d+)([eE][-+]?\d+)?")
_BLOCK_ROWS = 1 << 16  # bounds the Python objects alive at once


def check_output(path: Path, *, inputs: Iterable[Path] = ()) -> None:
    """Refuse, before any long work, a path that cannot be written or that is one of the `inputs`."""
    if path.exists():
        if not path.is_file():
            raise ValueError(f"cannot write {path}: it is a folder or a device; give the name of a file")
        for source in inputs:
            if source.exists() and path.samefile(source):
                raise ValueError(f"cannot write {path}: it is the input {source}; choose another name")
        if not os.access(path, os.W_OK):
            raise ValueError(f"cannot write {path}: it is read-only; choose another name")
    folder = path.resolve().parent
    if not folder.is_dir():
        raise ValueError(f"cannot write {path}: there is no folder {folder}; create it first")
    try:
        tempfile.TemporaryFile(dir=folder).close()
    except OSError as error:
        raise ValueError(f"cannot write {path}: {error.strerror}; choose another folder") from None


@contextmanager
def whole_file(path: Path) -> Iterator[BinaryIO]:
    """Open a file that takes the place of `path` only when the block ends without an error."""
    final = path.resolve()  # a link keeps pointing at the result
    temporary = final.with_name(f".headrace-{secrets.token_hex(8)}.tmp")
    try:
        with temporary.open("xb") as file:
            if final.exists():
                shutil.copymode(final, temporary)
            yield file
            file.flush()
            os.fsync(file.fileno())
        temporary.replace(final)
    except OSError as error:
        if error.filename not in (None, os.fspath(temporary)):  # the block failed on another file
            raise
        raise OSError(error.errno, error.strerror or str(error), os.fspath(path)) from None
    finally:
        temporary.unlink(missing_ok=True)


def write_csv(path: Path, columns: Mapping[str, NDArray[Any]]) -> None:
    """Write columns of equal length as CSV in UTF-8, whole or not at all.

    Numbers keep all their digits. Text that a spreadsheet would run as a formula gets an apostrophe in front.
    """
    with whole_file(path) as file:
        append_csv(file, columns)


def append_csv(file: BinaryIO, columns: Mapping[str, NDArray[Any]]) -> None:
    """Add rows to an open file as `write_csv` writes them, after the header if the file is still empty."""
    if file.tell() == 0:
        _write_rows(file, [map(_as_text, columns)])
    for start in range(0, max(map(len, columns.values())), _BLOCK_ROWS):
        cells = [_cells(values[start : start + _BLOCK_ROWS]) for values in columns.values()]
        _write_rows(file, zip(*cells, strict=True))


def _write_rows(file: BinaryIO, rows: Iterable[Iterable[object]]) -> None:
    text = io.StringIO()
    csv.writer(text, lineterminator="\n").writerows(rows)
    file.write(text.getvalue().encode(errors="backslashreplace"))  # a file's name may not be Unicode


def _cells(values: NDArray[Any]) -> Iterable[object]:
    cells: list[object] = values.tolist()
    return cells if values.dtype.kind in "biuf" else map(_as_cell, cells)


def _as_cell(value: object) -> object:
    return str(value) if isinstance(value, Real) else _as_text(str(value))


def _as_text(text: str) -> str:
    text = text.replace("\r\n", "\n").replace("\r", "\n")  # a bare CR would go unquoted, and start a new row
    is_formula = text.lstrip().startswith(_FORMULA_STARTS) and not _SIGNED_NUMBER.fullmatch(text)
    # A spreadsheet that splits at semicolons or tabs starts cells there, and at line ends. Quotes do not stop it:
    # they count only at the start of what it takes for a cell, and so in no column but the first.
    return "'" * is_formula + _INNER_FORMULA.sub(r"\1'", text)

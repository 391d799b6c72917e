"""A sheet of an .xlsx workbook as tab-separated text, so that it is then read as any other table is."""

import csv
import datetime
import io
import itertools
import re
import sys
import warnings
import zipfile
from collections import defaultdict
from collections.abc import Callable, Collection, Iterator
from functools import cache
from typing import Any

import pyarrow as pa

from headrace.io.cells import UNCOMPUTED, bare, quote
from headrace.io.delimited import HEADER_WITHIN
from headrace.io.numerals import Notation, find_notation
from headrace.io.packing import check_ratio
from headrace.io.room import require_memory

MAX_UNPACKED = 1 << 31  # bytes: a full sheet of 50 columns
MAX_ROWS = 1 << 20  # Excel's own

# A stray cell makes its row as long as the sheet is wide. Any sheet may span the first number of cells, and a larger
# one the second number for each that is filled.
_FREE_CELLS, _MOST_SPARSE = 1_000_000, 100

_SAVE_AS_CSV = "save the sheet as CSV"
_SHEETS_SHOWN = 5

# A program that does not compute formulas stores 0 for each, and asks whatever opens the workbook to compute them.
_NOT_COMPUTED = re.compile(rb"""fullCalcOnLoad=["'](1|true)|calcOnSave=["'](0|false)""")
_MERGED = re.compile(rb"""mergeCell\s+ref=["']([A-Z]+\d+:[A-Z]+\d+)""")


class _Refusal(ValueError):
    """What is wrong with a workbook that is not damaged."""


def is_zip(data: bytes) -> bool:
    """Whether a file starts as a workbook does."""
    return data.startswith(b"PK\x03\x04")


def read_workbook(
    data: bytes, expected: Collection[str], cautions: list[str], stated: Notation | None
) -> tuple[bytes, Notation]:
    """One sheet in UTF-8, and its notation: of the visible sheets, the first with the most `expected` names in a row.

    Numbers keep all their digits, whatever the sheet shows. Dates are year first, formulas are their stored results,
    and a merged cell counts in each of its rows.
    """
    _check_archive(data)
    try:
        import openpyxl
    except ImportError:
        raise ImportError("reading .xlsx needs openpyxl; run: pip install 'headrace[excel]'") from None

    @cache
    def book(results: bool) -> Any:
        return openpyxl.load_workbook(io.BytesIO(data), read_only=True, data_only=results, keep_links=False)

    try:
        with warnings.catch_warnings(action="ignore"):  # about styles and extensions that are not read
            sheet = _choose(book(False).worksheets, expected, cautions)
            with zipfile.ZipFile(io.BytesIO(data)) as archive:
                stale = any(_NOT_COMPUTED.search(archive.read(name)) for name in archive.namelist() if _is_index(name))
            rows = _rows(sheet, lambda: book(True)[sheet.title], stated.mark if stated else ".", stale=stale)
            return _as_text(_unmerged(rows, sheet, len(data))), stated or _typed_notation(sheet)
    except (_Refusal, MemoryError):
        raise
    except Exception as error:  # its parsers fail with a dozen types
        raise _damaged(error) from None


def _damaged(error: Exception) -> ValueError:
    reason = str(error).strip().partition("\n")[0][:200]
    return ValueError(f"the .xlsx workbook is damaged or cut short ({reason}); copy it again, or {_SAVE_AS_CSV}")


def _is_index(name: str) -> bool:
    return name.lower().startswith("xl/workbook") and name.endswith(".xml")


def _check_archive(data: bytes) -> None:
    """The declared sizes can be trusted, since `zipfile` gives no byte beyond them."""
    try:
        parts = zipfile.ZipFile(io.BytesIO(data)).infolist()
    except (zipfile.BadZipFile, NotImplementedError, ValueError) as error:
        raise _damaged(error) from None
    if not any(_is_index(part.filename) for part in parts):
        raise ValueError("the file is a zip archive but no .xlsx workbook; unpack it, or save it as .xlsx or CSV")
    size = sum(part.file_size for part in parts)
    if size > MAX_UNPACKED:
        raise ValueError(f"the workbook unpacks to {size:,} bytes, and the limit is {MAX_UNPACKED:,}; {_SAVE_AS_CSV}")
    check_ratio(size, len(data), "the workbook", _SAVE_AS_CSV)
    require_memory(size, "reading the workbook needs", _SAVE_AS_CSV)


def _choose(sheets: list[Any], expected: Collection[str], cautions: list[str]) -> Any:
    wanted = set(map(bare, expected))
    known, numeric = {}, {}
    for sheet in sheets:
        if sheet.sheet_state == "visible" and (head := _head(sheet)):
            names = ({bare(value) for value in row if isinstance(value, str)} for row in head)
            known[sheet] = max(len(wanted & row) for row in names)
            numeric[sheet] = sum(any(not isinstance(value, str) for value in row) for row in head) > 1
    if not known:
        raise _Refusal("the workbook is empty: no visible sheet has a cell")
    best = max(known, key=lambda sheet: (known[sheet], numeric[sheet]))
    if others := [quote(sheet.title) for sheet in known if sheet is not best and known[sheet] >= min(known[best], 2)]:
        shown = ", ".join(others[:_SHEETS_SHOWN]) + (", ..." if len(others) > _SHEETS_SHOWN else "")
        cautions.append(f"read only the sheet {quote(best.title)}, and not {shown}")
    return best


def _head(sheet: Any) -> list[list[Any]]:
    """The values in the first rows that have any."""
    rows = itertools.islice(filter(None, _cells(sheet)), HEADER_WITHIN)
    return [[cell.value for cell in row if cell.value is not None] for row in rows]


def _typed_notation(sheet: Any) -> Notation:
    """Only text shows the writer's decimal mark. Stored numbers get a point, so a comma holds for no whole table."""
    texts = [value for row in _head(sheet) for value in row if isinstance(value, str)]
    notation = find_notation([pa.array([text], pa.string()) for text in texts or [""]], ".")
    return notation if notation.mark == "." else Notation(",", "custom")


def _cells(sheet: Any) -> Iterator[tuple[Any, ...]]:
    """Each row, up to its last cell that has a value."""
    from openpyxl.cell.read_only import EMPTY_CELL

    sheet.reset_dimensions()  # many programs declare a wrong size
    spanned = filled = 0
    for number, row in enumerate(sheet.iter_rows(), 1):
        if number > MAX_ROWS:
            raise _Refusal(f"sheet {quote(sheet.title)} goes beyond the limit of {MAX_ROWS:,} rows; {_SAVE_AS_CSV}")
        if not row:
            yield ()
            continue
        stored = [cell for cell in row if cell is not EMPTY_CELL]
        spanned, filled = spanned + len(row), filled + len(stored)
        _check_span(spanned, filled)
        yield row[: max((cell.column for cell in stored if cell.value is not None), default=0)]


def _check_span(spanned: int, filled: int) -> None:
    if spanned > max(_FREE_CELLS, _MOST_SPARSE * filled):
        raise _Refusal(
            f"the sheet spans more than {_FREE_CELLS:,} cells and under 1 in {_MOST_SPARSE} is filled, which is the "
            "limit; delete the columns to the right of the table"
        )


def _rows(sheet: Any, computed: Callable[[], Any], mark: str, *, stale: bool) -> Iterator[list[str]]:
    """openpyxl gives either formulas or their results, so a sheet that has formulas is read twice, side by side."""
    from openpyxl.utils import range_boundaries

    results: Iterator[tuple[Any, ...]] | None = None
    uncomputed: dict[int, int] = {}  # by column, the last row of a formula without a result
    for number, row in enumerate(_cells(sheet), 1):
        if results is None and any(cell.data_type == "f" for cell in row):
            (twin := computed()).reset_dimensions()
            results = itertools.islice(twin.iter_rows(), number - 1, None)
        shown = row if results is None else next(results)[: len(row)]
        for cell, result in zip(row, shown, strict=True) if results else ():
            empty = result.value is None and result.data_type != "str"
            if cell.data_type == "f" and (empty or (stale and _is_zero(result.value))):
                _, _, right, bottom = range_boundaries(getattr(cell.value, "ref", cell.coordinate))  # an array's range
                uncomputed |= dict.fromkeys(range(cell.column, min(right, len(row)) + 1), bottom)
        yield [
            UNCOMPUTED if uncomputed.get(column, 0) >= number else _spelled(cell.value, mark)
            for column, cell in enumerate(shown, 1)
        ]


def _is_zero(value: object) -> bool:
    """Also as a cell with the format of a date or a duration gives it."""
    return value in (0, datetime.time(), datetime.timedelta())


def _unmerged(rows: Iterator[list[str]], sheet: Any, packed: int) -> Iterator[list[str]]:
    """Repeat merged cells downwards. Not sideways or into empty rows, where they are titles and tall headers."""
    from openpyxl.utils import range_boundaries

    starts = defaultdict(list)
    with sheet._get_source() as source:  # a sheet that is read row by row does not list its ranges
        for reference in _MERGED.findall(source.read()):
            left, top, _, bottom = range_boundaries(reference.decode())
            starts[top].append((left - 1, bottom))
    merged: dict[int, tuple[str, int]] = {}
    added = 0
    for number, row in enumerate(rows, 1):
        if merged and any(row):
            merged = {column: (text, bottom) for column, (text, bottom) in merged.items() if bottom >= number}
            for column, (text, _) in merged.items():
                added += len(text) + max(0, column + 1 - len(row))
                row.extend([""] * (column + 1 - len(row)))
                row[column] = text
            try:
                check_ratio(added, packed, "the workbook", _SAVE_AS_CSV)
            except ValueError as error:
                raise _Refusal(error) from None
        merged |= {left: (row[left], bottom) for left, bottom in starts.pop(number, ()) if any(row[left : left + 1])}
        yield row


def _spelled(value: object, mark: str) -> str:
    if value is None:
        return ""
    if isinstance(value, float):
        if not value.is_integer():  # a fourth decimal keeps 1.234 from passing for thousands
            return re.sub(r"\.\d{3}$", r"\g<0>0", repr(value)).replace(".", mark)
        # A larger identifier has lost digits, and the exponent shows it.
        return str(int(value)) if abs(value) < 1e15 else f"{value:.16e}".replace(".", mark)
    if isinstance(value, datetime.datetime):
        return value.isoformat(" ").removesuffix(" 00:00:00")
    return str(value).replace("\r\n", "\n").replace("\r", "\n")


def _as_text(rows: Iterator[list[str]]) -> bytes:
    """Rows of one width, without the empty columns on the left. They wait as text, which is the compact form."""
    lines: list[tuple[str, int]] = []
    left, right, filled = sys.maxsize, 0, 0
    for row in rows:
        line = io.StringIO()
        if any(row):
            csv.writer(line, delimiter="\t", lineterminator="\n").writerow(row)
            left, right = min(left, next(index for index, cell in enumerate(row) if cell)), max(right, len(row))
            filled += len(row) - row.count("")
        lines.append((line.getvalue()[:-1], len(row)))
    while lines and not lines[-1][0]:
        lines.pop()
    _check_span(len(lines) * (right - left), filled)
    padded = (text[left:] + "\t" * (right - (width if text else left + 1)) + "\n" for text, width in lines)
    return "".join(padded).encode(errors="replace")

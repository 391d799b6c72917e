"""The table reader that every command uses."""

import difflib
import os
import re
from collections import defaultdict
from collections.abc import Callable, Collection, Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import Any, Literal

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from headrace.io.astronomy import Columns, is_fits, read_astronomy, text_format
from headrace.io.cells import PADDING, CellError, LimitError, SpreadsheetError, fold, matches, quote, refuse_first
from headrace.io.column import MAX_CATEGORIES, Column, Keys, Kind, holds_dates, read_column, read_keys
from headrace.io.delimited import HEADER_WITHIN, bytes_beside, check_columns, find_header, read_rows
from headrace.io.listing import Listing, find_doubt, find_listing
from headrace.io.numerals import Notation, find_notation
from headrace.io.packing import Need, read_unpacked
from headrace.io.room import Work, has_address_limit, out_of_memory, require_memory, with_overhead
from headrace.io.text import first_lines, to_utf8
from headrace.io.workbook import is_zip, read_workbook

Format = Literal["csv", "tsv", "parquet"]
Decimal = Literal["point", "comma"]

_NAMES_SHOWN = 12
_USUAL_COLUMNS = 4
_START_BYTES = 1 << 22


class Table:
    """Named columns of cells, which become values when they are asked for. Made by `read_table`.

    Attributes
    ----------
    path : str
    names : list of str
        The header. A column without a name has the empty string.
    has_header : bool
        If not, the names are "1", "2", "3" and so on.
    ucds : list of str
        What a VOTable says that each column means, such as "time.epoch". Empty where the file does not say.
    row_numbers : ndarray of int
        What messages call each row: counted from 1 after the header, empty rows included.
    notes : list of str
        What the reader assumed or passed over, for the user to see.
    cautions : sequence of str
        Those of the notes that say that data may be wrong or left out.
    doubt : str
        How a listing could also be read, with other rows or columns, and what would settle it. Usually empty.
    """

    def __init__(
        self,
        path: str,
        names: list[str],
        cells: list[pa.Array],
        row_numbers: NDArray[np.int64],
        notation: Notation,
        *,
        typed: bool,
        notes: list[str],
        cautions: Sequence[str] = (),
        doubt: str = "",
        has_header: bool = True,
        ucds: list[str] | None = None,
    ) -> None:
        self.path = path
        self.names = names
        self.has_header = has_header
        self.ucds = ucds or [""] * len(names)
        self.row_numbers = row_numbers
        self.notes = notes
        self.cautions = cautions
        self.doubt = doubt
        self._cells = cells
        self._notation = notation
        self._typed = typed
        self._indices: defaultdict[str, list[int]] = defaultdict(list)
        for index, name in enumerate(names):
            self._indices[fold(name)].append(index)

    def __len__(self) -> int:
        return len(self.row_numbers)

    def find(self, names: Sequence[str]) -> list[str]:
        """The header's spelling of each name. Each must mean one column, and no two the same one."""
        found: dict[int, str] = {}
        for name in names:
            index = self._index(name)
            if index in found:
                raise ValueError(
                    f"{self.path}: {quote(found[index])} and {quote(name)} both mean column {index + 1}; "
                    "each needs a column of its own"
                )
            found[index] = name
        return [self.names[index] for index in found]

    def add_constant(self, name: str, text: str | None) -> None:
        """Add a column with the same cell in every row, unless there is one of that name."""
        if not self._indices[fold(name)]:
            self._indices[fold(name)].append(len(self.names))
            self.names, self.ucds = [*self.names, name], [*self.ucds, ""]
            self._cells = [*self._cells, pa.repeat(pa.scalar(text, pa.string()), len(self))]

    def unnamed(self) -> list[int]:
        """The columns, counted from 1, that have values but no name, such as a data frame's index."""
        return [
            index + 1
            for index, (name, cells) in enumerate(zip(self.names, self._cells, strict=True))
            if not name and (self._typed or matches(cells, ".+").any())
        ]

    def column(self, name: str, kind: Kind | None = None, *, labels: Collection[str] = ()) -> Column:
        """Read one column.

        Parameters
        ----------
        name : str
            Letter case and spacing count only where two columns differ in nothing else.
        kind : {"number", "date", "text"}, optional
            By default, what the cells appear to be.
        labels : collection of str
            Known categories. These are never taken for the mark of a missing value.

        Raises
        ------
        ValueError
            Naming the first cell that is not of the column's kind.
        """
        with self._reading(name, choosing=kind is None) as (name, cells):
            column = read_column(name, cells, kind, self._notation, typed=self._typed, labels=labels)
            refuse_first(np.isinf(column.values), "is not a finite number; correct it or delete the row")
        return column

    def measurements(self, name: str) -> Column:
        """Read a column that must hold numbers or dates. Unlike `column`, this lets infinity through."""
        with self._reading(name) as (name, cells):
            kind: Kind = "date" if holds_dates(cells) else "number"
            return read_column(name, cells, kind, self._notation, typed=self._typed)

    def holds_dates(self, name: str) -> bool:
        """Whether a column is stored or written as dates."""
        return holds_dates(self._cells[self._index(name)])

    def holds_times_of_day(self, name: str) -> bool:
        """Whether the file declares a column as times without their dates."""
        return bool(pa.types.is_time(self._cells[self._index(name)].type))

    def keys(self, name: str) -> Keys:
        """Read a column of identifiers exactly, however many there are."""
        with self._reading(name) as (_, cells):
            return read_keys(cells, typed=self._typed)

    def cell(self, index: int, name: str) -> str:
        """The start of a message about a cell: the file, the row, the column and what is written there."""
        value = self._cells[self._index(name)][index]
        text = value.cast(pa.string()).as_py() if value.is_valid else ""
        return (
            f"{self.path}: row {self.row_numbers[index]}, column {quote(name)}: {quote(text) if text else 'the cell'}"
        )

    def complete_rows(self, columns: Sequence[Column], *, advice: str | None) -> NDArray[np.intp]:
        """The indices of the rows with a value in every column. With `advice`, any other row is an error."""
        missing = np.zeros(len(self), dtype=bool)
        for column in columns:
            missing |= np.isnan(column.values)
        if advice is not None and missing.any():
            index, count = int(missing.argmax()), int(missing.sum())
            name = next(column.name for column in columns if np.isnan(column.values[index]))
            others = f" ({count:,} rows have one)" if count > 1 else ""
            raise ValueError(f"{self.cell(index, name)} is a missing value{others}; {advice}")
        return np.flatnonzero(~missing)

    @contextmanager
    def _reading(self, name: str, *, choosing: bool = False) -> Iterator[tuple[str, pa.Array]]:
        """Give a column's name and cells, and add the place to errors. `choosing`: the user may leave it out."""
        index = self._index(name)
        name, cells = self.names[index], self._cells[index]
        try:
            yield name, cells
        except CellError as error:
            message = f"{self.cell(error.index, name)} {error}"
            spoiled = isinstance(error, SpreadsheetError)
            if error.index == 0 and not spoiled and not self._typed and not matches(cells[:1], r".*\d.*")[0]:
                message += " (if this is a row of units, delete it)"
            if choosing:
                message += ". Or leave the column out with --features"
                message += "" if spoiled else ", or read it as categories with --text"
            raise ValueError(message) from None
        except ValueError as error:
            advice = "choose other columns with --features or --target" if choosing else "choose another column"
            kind = LimitError if isinstance(error, LimitError) else ValueError
            raise kind(f"{self.path}: column {quote(name)} {error}, or {advice}") from None

    def _index(self, name: str) -> int:
        similar = self._indices.get(fold(name), []) if name else []
        found = [index for index in similar if self.names[index] == name] or similar
        if len(found) == 1:
            return found[0]
        if found:
            raise ValueError(
                f"{self.path}: columns {found[0] + 1} and {found[1] + 1} are both named {quote(name)}; rename one"
            )
        named = [other for other in self.names if other]
        shown = ", ".join(map(quote, named[:_NAMES_SHOWN])) + (", ..." if len(named) > _NAMES_SHOWN else "")
        close = difflib.get_close_matches(name, named, n=1, cutoff=0.75)
        guess = f" Did you mean {quote(close[0])}?" if close else ""
        raise ValueError(f"{self.path}: there is no column {quote(name)}; the header has {shown}.{guess}")


def _usual_work(rows: int, width: int) -> int:
    """Reading the columns, and choosing and sorting their rows, as for light curves."""
    return rows * (16 * min(width, _USUAL_COLUMNS) + 48)


def read_table(
    path: str | os.PathLike[str],
    *,
    format: Format | None = None,
    decimal: Decimal | None = None,
    expected: Collection[str] = (),
    listing: bool = False,
    check_header: Callable[[list[str]], None] | None = None,
    preview: Callable[[Table], object] | None = None,
    work: Work = _usual_work,
) -> Table:
    """Read CSV, TSV, .xlsx or Parquet as people and spreadsheets save it, or with astropy FITS, ECSV or VOTable.

    Parameters
    ----------
    path : path
    format : {"csv", "tsv", "parquet"}, optional
        By default the content decides, with the suffix as a hint. "csv" takes commas, semicolons, tabs or bars.
    decimal : {"point", "comma"}, optional
        The decimal mark. By default the cells decide, and an ambiguous one is an error.
    expected : collection of str
        Names that the header should have. They help to tell it from what is written above it, and to find its sheet.
    listing : bool
        Whether text may be a listing of measurements: with ``#`` comments, one of which may be the header, with
        spaces between the cells, with a row of units, or with no header at all.
    check_header : callable, optional
        May refuse text by its names, with `ValueError`, before its rows are parsed.
    preview : callable, optional
        Reads the columns that the caller will. It gets the first rows of large text, so that too many categories
        there are refused before the rest is read.
    work : callable, optional
        The bytes that the caller will need beside the table, by its numbers of rows and columns.
        By default, enough to read and sort a few columns.

    Raises
    ------
    ValueError
        If the file is not a table, with the reason.
    ImportError
        If its format needs openpyxl or astropy, and that is not installed.
    MemoryError
        If it cannot fit, with the bytes that it needs.

    Examples
    --------
    >>> import pathlib, tempfile
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     path = pathlib.Path(folder, "stones.csv")
    ...     _ = path.write_text("Carat;Cut\\n0,23;Ideal\\n1,5;Good\\n")
    ...     table = read_table(path)
    >>> table.column("carat").values.tolist(), table.column("cut").labels
    ([0.23, 1.5], ('Good', 'Ideal'))
    """
    path = os.fspath(path)
    suffixes = {suffix.lower() for suffix in Path(path).suffixes[-2:]}
    stated = None if decimal is None else Notation("." if decimal == "point" else ",", "user")
    notes: list[str] = []
    cautions: list[str] = []
    separators = "\t" if format == "tsv" else "\t,;|" if format is None and ".tsv" in suffixes else ",;\t|"
    if format is None and Path(path).suffix.lower() in (".parquet", ".pq"):
        format = "parquet"

    def lay_out(text: bytes) -> Listing:
        layout = (
            find_listing(text, separators, expected)
            if listing
            else Listing(text, find_header(text, separators, expected))
        )
        if check_header is not None:
            check_header(layout.header.names)
        return layout

    try:
        look = None if format == "parquet" else partial(_look_ahead, path, lay_out, preview, work)
        data = read_unpacked(Path(path), look=look)
        declared: Columns | None = None
        if format is None and _is_parquet(data):
            format = "parquet"
        if format == "parquet":
            declared = _read_parquet(data, work)
        elif _is_parquet(data):
            raise ValueError(f"the file is Parquet, not {format}; leave out --format")
        elif is_zip(data):
            if format is not None:
                raise ValueError(f"the file is a workbook or a zip archive, not {format}; leave out --format")
            (data, stated), separators = read_workbook(data, expected, cautions, stated), "\t"
        elif is_fits(data):
            declared = read_astronomy(data, "FITS", expected, cautions)
        else:
            data = to_utf8(data, notes)
            if format is None and (astronomy := text_format(data)):
                declared = read_astronomy(data, astronomy, expected, cautions)
        if declared is not None:
            names, cells, ucds = declared
            check_columns(len(names))
            if format != "parquet":  # which says its size before it is read
                _require_room(len(cells[0]), len(names), work)
            rows, notation = np.arange(1, len(cells[0]) + 1), stated or Notation(".", "custom")
            return Table(
                path, names, cells, rows, notation, typed=True, notes=notes + cautions, cautions=cautions, ucds=ucds
            )

        layout = lay_out(data)
        cells, rows = read_rows(layout.text, layout.header, work)
        doubt = find_doubt(layout) if listing else ""
    except ValueError as error:
        raise ValueError(f"{path}: {str(error).removeprefix(f'{path}: ')}") from None  # a preview's has it already
    except ImportError as error:
        raise ImportError(f"{path}: {error}") from None
    except MemoryError as error:
        raise out_of_memory(path, error) from None

    if layout.unused_header:
        cautions.append(f"the comment {quote(layout.unused_header)} does not fit the columns, so they go by position")
    if layout.row_comments:
        cautions.append(f"left out {_rows(layout.row_comments)} of numbers with # in front")
    notes += _skipped(layout, rows) + cautions
    notation = stated or find_notation(cells, "," if layout.header.separator == ";" else ".")
    names, rows = layout.header.names, rows + layout.unit_rows
    return Table(
        path,
        names,
        cells,
        rows,
        notation,
        typed=False,
        notes=notes,
        cautions=cautions,
        doubt=doubt,
        has_header=layout.has_header,
    )


def _look_ahead(
    path: str,
    lay_out: Callable[[bytes], Listing],
    preview: Callable[[Table], object] | None,
    work: Work,
    start: bytes,
) -> Need | None:
    """Refuse a large file whose `start` is past a limit. If it is delimited text, tell what its lines will need."""
    if start.startswith(b"PAR1") or is_zip(start) or is_fits(start):
        return None
    text = first_lines(start[:_START_BYTES])
    if (count := text.count(b"\n")) <= HEADER_WITHIN or text_format(text):
        return None
    need: Need | None = None
    try:
        layout = lay_out(text)
        names = layout.header.names
        need = lambda size, lines: size + bytes_beside(size, lines, len(names), work)  # noqa: E731
        if preview is not None and count > MAX_CATEGORIES:
            cells, rows = read_rows(layout.text, layout.header, lambda *_: 0)
            notation = find_notation(cells, "," if layout.header.separator == ";" else ".")
            preview(Table(path, names, cells, rows, notation, typed=False, notes=[]))
    except LimitError as error:
        raise ValueError(re.sub(r"has (?=[\d,]+ different texts, and)", "has at least ", str(error))) from None
    except ValueError:  # the whole file decides: the start may end inside quotes, or lack what settles a doubt
        pass
    return need


def _skipped(layout: Listing, rows: NDArray[np.int64]) -> list[str]:
    counts = {
        f"above the {'header' if layout.has_header else 'numbers'}": layout.header.records_above,
        "without numbers below the header": layout.unit_rows,
        "starting with # among the numbers": layout.late_comments,
        "without any value": rows[-1] - len(rows) if len(rows) else 0,
    }
    return [f"skipped {_rows(count)} {which}" for which, count in counts.items() if count]


def _rows(count: int) -> str:
    return "1 row" if count == 1 else f"{count:,} rows"


def _is_parquet(data: bytes) -> bool:
    return data.startswith(b"PAR1") and (data.endswith(b"PAR1") or b"\x00" in data[:1024])


def _read_parquet(data: bytes, work: Work) -> Columns:
    import pyarrow.parquet

    try:
        file = pyarrow.parquet.ParquetFile(pa.BufferReader(data), page_checksum_verification=True)
        _check_parquet(file.metadata, work)
        table = file.read(use_threads=not has_address_limit())
        table.validate(full=True)
    except MemoryError:
        raise
    except (pa.ArrowException, OSError) as error:
        raise ValueError(
            f"the file is not Parquet, or is damaged ({error}); if it is text, give it the suffix .csv"
        ) from None
    if not table.num_columns:
        raise ValueError("the table has no columns")
    return Columns(_names_of(table), [column.combine_chunks() for column in table.columns], [""] * table.num_columns)


def _check_parquet(metadata: Any, work: Work) -> None:
    """A run of equal values takes a few bytes in the file, and eight each once it is read."""
    rows, width = metadata.num_rows, metadata.num_columns
    check_columns(width)
    stored = sum(metadata.row_group(index).total_byte_size for index in range(metadata.num_row_groups))
    _require_room(rows, width, work, cells=max(stored, 8 * rows * width))


def _require_room(rows: int, width: int, work: Work, *, cells: int = 0) -> None:
    """For a table of declared types. `cells` yet to be read are held twice, until their pieces are joined."""
    needed = with_overhead(cells + max(cells, work(rows, width)) + 8 * rows)  # and the rows' numbers
    require_memory(needed, f"{rows:,} rows of {width:,} cells need", "use fewer rows or columns")


def _names_of(table: pa.Table) -> list[str]:
    # pandas stores an index without a name under this one.
    return ["" if name.startswith("__index_level_") else name.strip(PADDING) for name in table.column_names]


def read_parquet_keys(path: Path, choose: Callable[[Table], str | None]) -> Keys:
    """Read one column of identifiers, and no other. `choose` names it, given the table without its rows.

    If it names none, there are no keys.

    Examples
    --------
    >>> import pathlib, tempfile, pyarrow, pyarrow.parquet
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     path = pathlib.Path(folder, "stars.parquet")
    ...     pyarrow.parquet.write_table(pyarrow.table({"oid": [7, 3, 7], "mag": [1.0, 2.0, 3.0]}), path)
    ...     read_parquet_keys(path, lambda table: table.names[0]).labels
    ['7', '3']
    """
    import pyarrow.parquet

    def as_table(table: pa.Table) -> Table:
        cells, rows = [column.combine_chunks() for column in table.columns], np.arange(1, len(table) + 1)
        return Table(os.fspath(path), _names_of(table), cells, rows, Notation(".", "custom"), typed=True, notes=[])

    try:
        with pyarrow.parquet.ParquetFile(path, page_checksum_verification=True) as file:
            header = as_table(file.schema_arrow.empty_table())
            if (name := choose(header)) is None:
                return read_keys(pa.array([], pa.string()), typed=True)
            return as_table(file.read([file.schema_arrow.names[header.names.index(name)]])).keys(name)
    except pa.ArrowException as error:
        raise ValueError(f"{path}: the file is not Parquet, or is damaged ({error})") from None

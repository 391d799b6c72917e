"""The table reader that every command uses."""

import difflib
import os
from collections import defaultdict
from collections.abc import Collection, Sequence
from pathlib import Path
from typing import Literal

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from headrace.io.cells import PADDING, CellError, fold, matches, quote
from headrace.io.column import Column, Kind, read_column
from headrace.io.delimited import find_header, read_rows
from headrace.io.numerals import Notation, find_notation
from headrace.io.text import to_utf8, unpack

Format = Literal["csv", "tsv", "parquet"]
Decimal = Literal["point", "comma"]

_NAMES_SHOWN = 12


class Table:
    """Named columns of cells, which become values when they are asked for. Made by `read_table`.

    Attributes
    ----------
    path : str
    names : list of str
        The header. A column without a name has the empty string.
    row_numbers : ndarray of int
        What messages call each row: counted from 1 after the header, empty rows included.
    notes : list of str
        What the reader assumed or passed over, for the user to see.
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
    ) -> None:
        self.path = path
        self.names = names
        self.row_numbers = row_numbers
        self.notes = notes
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
        index = self._index(name)
        name, cells = self.names[index], self._cells[index]
        try:
            return read_column(name, cells, kind, self._notation, typed=self._typed, labels=labels)
        except CellError as error:
            message = f"{self.cell(error.index, name)} {error}"
            if error.index == 0 and not self._typed and not matches(cells[:1], r".*\d.*")[0]:
                message += " (if this is a row of units, delete it)"
            if kind is None:
                message += ". Or leave the column out with --features, or read it as categories with --text"
            raise ValueError(message) from None
        except ValueError as error:
            raise ValueError(f"{self.path}: column {quote(name)} {error}") from None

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


def read_table(
    path: str | os.PathLike[str],
    *,
    format: Format | None = None,
    decimal: Decimal | None = None,
    expected: Collection[str] = (),
) -> Table:
    """Read a CSV, TSV or Parquet file as people and spreadsheets save it.

    Parameters
    ----------
    path : path
    format : {"csv", "tsv", "parquet"}, optional
        By default the content decides, with the suffix as a hint. "csv" takes commas, semicolons, tabs or bars.
    decimal : {"point", "comma"}, optional
        The decimal mark. By default the cells decide, and an ambiguous one is an error.
    expected : collection of str
        Names that the header should have. They help to tell it from what is written above it.

    Raises
    ------
    ValueError
        If the file is not a table, with the reason.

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
    try:
        data = unpack(Path(path).read_bytes())
        if format is None and (_is_parquet(data) or Path(path).suffix.lower() in (".parquet", ".pq")):
            format = "parquet"
        if format == "parquet":
            names, cells = _read_parquet(data)
            rows = np.arange(1, len(cells[0]) + 1)
            return Table(path, names, cells, rows, stated or Notation(".", "custom"), typed=True, notes=notes)
        if _is_parquet(data):
            raise ValueError(f"the file is Parquet, not {format}; leave out --format")

        data = to_utf8(data, notes)
        separators = "\t" if format == "tsv" else "\t,;|" if format is None and ".tsv" in suffixes else ",;\t|"
        header = find_header(data, separators, expected)
        cells, rows = read_rows(data, header)
    except ValueError as error:
        raise ValueError(f"{path}: {error}") from None

    if header.records_above:
        notes.append(f"skipped {_rows(header.records_above)} above the header")
    if len(rows) and rows[-1] > len(rows):
        notes.append(f"skipped {_rows(rows[-1] - len(rows))} without any value")
    notation = stated or find_notation(cells, "," if header.separator == ";" else ".")
    return Table(path, header.names, cells, rows, notation, typed=False, notes=notes)


def _rows(count: int) -> str:
    return "1 row" if count == 1 else f"{count:,} rows"


def _is_parquet(data: bytes) -> bool:
    return data.startswith(b"PAR1") and (data.endswith(b"PAR1") or b"\x00" in data[:1024])


def _read_parquet(data: bytes) -> tuple[list[str], list[pa.Array]]:
    import pyarrow.parquet

    try:
        table = pyarrow.parquet.ParquetFile(pa.BufferReader(data), page_checksum_verification=True).read()
        table.validate(full=True)
    except MemoryError:
        raise
    except (pa.ArrowException, OSError) as error:
        raise ValueError(
            f"the file is not Parquet, or is damaged ({error}); if it is text, pass --format csv"
        ) from None
    if not table.num_columns:
        raise ValueError("the table has no columns")
    # pandas stores an index without a name under this one.
    names = ["" if name.startswith("__index_level_") else name.strip(PADDING) for name in table.column_names]
    return names, [column.combine_chunks() for column in table.columns]

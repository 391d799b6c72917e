"""From CSV or TSV text to columns of cells: where the header is, what separates the cells, which rows are empty."""

import csv
import io
import itertools
import re
import statistics
from collections.abc import Collection, Iterator
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv
from numpy.typing import NDArray

from headrace.io.cells import PADDING, LimitError, fold, quote, to_mask
from headrace.io.room import Work, has_address_limit, require_memory, with_overhead

MAX_COLUMNS = 100_000

HEADER_WITHIN = 100  # records, which leaves room for an instrument's preamble
_HEAD_BYTES = 1 << 18  # a few rows of a very wide table are evidence enough
_HEAD_LINES = 100_000  # empty ones included
_NUMERIC = re.compile(r"[-+]?[\d.,]+")
_BLOCK_BYTES = 1 << 24  # Arrow parses blocks in parallel, and a row must fit in one
_COLUMN_COPIES = 2  # while its cells become values


class Header(NamedTuple):
    """A table's column names, and where and how its rows follow."""

    names: list[str]
    separator: str
    records_above: int
    end: int


def find_header(text: bytes, separators: str, expected: Collection[str]) -> Header:
    """Find the header and the separator together.

    The header is the first record that holds the most `expected` names and, among those, is made of words, as wide as
    the rows below and mostly filled. That passes over titles, export details and a row of group names.
    """
    wanted = {fold(name) for name in expected}
    candidates: list[tuple[tuple[int, ...], Header]] = []
    for separator in declared_separator(text) or separators:
        records = first_records(text, separator)
        if records:
            ranks = _rank([cells for cells, _ in records], wanted)
            index = ranks.index(max(ranks))
            names, end = records[index]
            candidates.append(((*ranks[index], len(names)), Header(names, separator, index, end)))
    if not candidates:
        raise ValueError("the file is empty, or has no header; its first row must name the columns")
    _, header = max(candidates, key=lambda candidate: candidate[0])
    return header


def check_columns(count: int) -> None:
    """Refuse a table of any format that has more than `MAX_COLUMNS`."""
    if count > MAX_COLUMNS:
        raise LimitError(f"the table has {count:,} columns, and the limit is {MAX_COLUMNS:,}; save fewer")


def declared_separator(text: bytes) -> str:
    """The separator in Excel's first line, ``sep=;``, or nothing."""
    declared = re.match(rb'"?sep=([\t -~])"?\n', text)
    return declared[1].decode() if declared else ""


def bytes_beside(size: int, lines: int, width: int, work: Work) -> int:
    """The most memory that `read_rows` and then the `work` hold, beyond the `size` of the text."""
    cells = size + 8 * lines * width  # with their offsets
    parsing = 2 * cells  # before and after trimming
    converting = _COLUMN_COPIES * cells // width + 8 * lines * width
    working = cells - size + max(converting, work(lines, width))  # by then the text is gone
    return with_overhead(max(parsing, working) + 8 * lines)  # and the rows' numbers


def read_rows(text: bytes, header: Header, work: Work) -> tuple[list[pa.Array], NDArray[np.int64]]:
    """The trimmed cells below the header, by column, and the number of each row. Empty rows are left out."""
    check_columns(width := len(header.names))
    count = text.count(b"\n", header.end) + (not text.endswith(b"\n"))
    needed = bytes_beside(len(text), count, width, work)
    require_memory(needed, f"{count:,} lines of {width:,} cells need", "use fewer rows or columns")
    columns = _parse_regular(text, header, count) or _parse(_regularize(text, header), header, newlines_in_values=True)
    for index in range(width):  # in place, so that each copy goes as the next is made
        columns[index] = pc.utf8_trim(columns[index], PADDING)
        columns[index] = columns[index].combine_chunks()

    filled = np.zeros(len(columns[0]), dtype=bool)
    for column in columns:
        filled |= to_mask(pc.not_equal(column, ""))
        if filled.all():
            return columns, np.arange(1, len(filled) + 1)
    if len(columns) == 1:  # here an empty row before the last value is a missing value
        filled = np.logical_or.accumulate(filled[::-1])[::-1]
    kept = np.flatnonzero(filled)
    return [column.take(kept) for column in columns], kept + 1


def first_records(text: bytes, separator: str) -> list[tuple[list[str], int]]:
    """The first records that are not empty, each with the offset of its end."""
    stream = io.BytesIO(text)

    def lines() -> Iterator[str]:
        for line in itertools.islice(stream, _HEAD_LINES):
            check_columns(line.count(separator.encode()) + 1)  # before the cells become objects
            yield line.decode()

    reader = csv.reader(lines(), delimiter=separator, skipinitialspace=True)
    records = ([cell.strip(PADDING) for cell in record] for record in reader)
    found = []
    try:
        for record in itertools.islice(filter(any, records), HEADER_WITHIN):
            found.append((record, stream.tell()))
            if stream.tell() > _HEAD_BYTES and len(found) > 2:
                break
    except csv.Error:  # an enormous cell: an open quote, which `read_rows` reports, or the wrong separator
        pass
    return found


def _rank(records: list[list[str]], wanted: set[str]) -> list[tuple[int, ...]]:
    """How much each record looks like the header, with the weightiest sign first."""
    ranks: list[tuple[int, ...]] = []
    shapes = [(len(cells), used_width(cells)) for cells in records]
    for index, record in enumerate(records):
        typical = statistics.mode(shapes[index + 1 :] or shapes)
        known = len(wanted.intersection(map(fold, record)))
        # Numbers may name columns, but they are no reason to pass over the rows above.
        named = index == 0 or not any(_NUMERIC.fullmatch(cell) for cell in record)
        aligned = len(record) == typical[0] or used_width(record) == typical[1]
        filled = 1 + sum(map(bool, record[1:]))  # an index column, which comes first, often has no name
        ranks.append((known, named, aligned, 2 * filled > typical[1]))
    return ranks


def used_width(cells: list[str]) -> int:
    """The number of cells up to the last that is filled."""
    return next(width for width in range(len(cells), 0, -1) if cells[width - 1])


def _parse(body: bytes | memoryview, header: Header, *, newlines_in_values: bool) -> list[pa.Array]:
    names = [str(index) for index in range(len(header.names))]
    table = pyarrow.csv.read_csv(
        pa.BufferReader(body or b"\n"),
        pyarrow.csv.ReadOptions(column_names=names, block_size=_BLOCK_BYTES, use_threads=not has_address_limit()),
        pyarrow.csv.ParseOptions(
            delimiter=header.separator, newlines_in_values=newlines_in_values, ignore_empty_lines=False
        ),
        pyarrow.csv.ConvertOptions(column_types=dict.fromkeys(names, pa.large_string()), check_utf8=False),
    )
    return list(table.columns)


def _parse_regular(text: bytes, header: Header, lines: int) -> list[pa.Array] | None:
    """Parse at full speed if every line is one whole row.

    Arrow lets an open quote swallow the lines after it, and takes a quote after a space for text.
    """
    if text.find(b'"', header.end) >= 0 and (
        text.count(b'"', header.end) % 2 or text.find(f'{header.separator} "'.encode(), header.end) >= 0
    ):
        return None
    try:
        columns = _parse(memoryview(text)[header.end :], header, newlines_in_values=False)
    except pa.ArrowInvalid:
        return None
    return columns if len(columns[0]) == lines else None


def _regularize(text: bytes, header: Header) -> bytes:
    """Write the rows again with the header's width and plain quoting, or name the first row that cannot be."""
    width = len(header.names)
    named = used_width(header.names)
    body, result = io.BytesIO(text), io.BytesIO()
    body.seek(header.end)
    lines = (line.decode() for line in body)
    encoder = io.TextIOWrapper(result, "utf-8", newline="")
    writer = csv.writer(encoder, delimiter=header.separator, lineterminator="\n")
    row = 0
    try:
        for row, cells in enumerate(
            csv.reader(lines, delimiter=header.separator, skipinitialspace=True, strict=True), 1
        ):
            if len(cells) != width:
                loose = cells if len(cells) < named else cells[width:]
                if any(cell.strip(PADDING) for cell in loose):
                    raise ValueError(_ragged(row, cells, header))
            writer.writerow((cells + [""] * width)[:width])
    except csv.Error as error:
        raise ValueError(
            f"row {row + 1} has a quote that is not closed where its cell ends ({error}); close it, or remove it"
        ) from None
    encoder.flush()
    return result.getvalue()


def _ragged(row: int, cells: list[str], header: Header) -> str:
    advice = "complete the row or delete it"
    if len(cells) > len(header.names):
        advice = f"name every column, and put quotes around a cell that holds {header.separator!r}"
    return (
        f"row {row} has {len(cells)} cell{'s' * (len(cells) != 1)} and the header {len(header.names)} "
        f"({quote(header.separator.join(cells))}); {advice}"
    )

"""FITS tables, ECSV and VOTable, which astropy parses, as Arrow's columns."""

import io
import re
import warnings
from collections.abc import Collection
from typing import Any, Literal, NamedTuple

import numpy as np
import pyarrow as pa

from headrace.io.cells import PADDING, bare

AstronomyFormat = Literal["FITS", "ECSV", "VOTable"]

_ROOT_WITHIN = 1 << 16  # bytes: services describe the query in a comment above the root element
_XML_DECLARATION = re.compile(rb"\A\s*<\?xml[^>]*>")
# astropy would open whatever address or local file the document names.
_REFERENCE = re.compile(rb"<(\w+:)?STREAM\b[^<]*?\shref\s*=|<!ENTITY")


class Columns(NamedTuple):
    """A table's names, cells and Unified Content Descriptors, the last empty where the file gives none."""

    names: list[str]
    cells: list[pa.Array]
    ucds: list[str]


def is_fits(data: bytes) -> bool:
    """Whether a file starts with the first card of a FITS header."""
    return data.startswith(b"SIMPLE  =")


def text_format(text: bytes) -> AstronomyFormat | None:
    """The format that UTF-8 text declares, if it is one of these."""
    head = text[:_ROOT_WITHIN].lstrip()
    if re.match(rb"#\s*%ECSV", head):
        return "ECSV"
    return "VOTable" if head.startswith(b"<") and re.search(rb"<(\w+:)?VOTABLE\b", head) else None


def read_astronomy(data: bytes, format: AstronomyFormat, expected: Collection[str], cautions: list[str]) -> Columns:
    """Read the file's table: of several, the first of those with the most `expected` names."""
    try:
        import astropy.table  # noqa: F401
    except ImportError:
        raise ImportError(f"reading {format} needs astropy; run: pip install 'headrace[astro]'") from None
    if format == "VOTable" and _REFERENCE.search(data):
        raise ValueError("the VOTable refers to data outside it; save it with the rows inside, as TABLEDATA or BINARY2")

    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")  # about units and keywords that bend a standard, as most archives' do
            tables = {"FITS": _fits_tables, "ECSV": _ecsv_tables, "VOTable": _vo_tables}[format](data, cautions)
    except MemoryError:
        raise
    except Exception as error:  # astropy's parsers fail with a dozen types
        reason = str(error).strip().partition("\n")[0]
        raise ValueError(f"the {format} file is damaged or cut short ({reason}); copy it again") from None

    tables = [table for table in tables if table.colnames]
    if not tables:
        raise ValueError(f"the {format} file holds no table, or is cut short before it")
    wanted = set(map(bare, expected))
    known = [len(wanted.intersection(map(bare, table.colnames))) for table in tables]
    index = known.index(max(known))
    if known.count(max(known)) > 1:
        cautions.append(f"read only table {index + 1} of {len(tables)}")
    columns = list(tables[index].itercols())
    return Columns(
        [name.strip(PADDING) for name in tables[index].colnames],
        [_to_arrow(column) for column in columns],
        [str((column.info.meta or {}).get("ucd", "")) for column in columns],
    )


def _fits_tables(data: bytes, cautions: list[str]) -> list[Any]:
    from astropy.io import fits
    from astropy.table import Table

    with fits.open(io.BytesIO(data)) as file:
        units = [unit for unit in file if isinstance(unit, fits.BinTableHDU | fits.TableHDU)]
        if any(unit.verify_datasum() == 0 for unit in units):
            cautions.append("the table does not match its checksum: it was edited or is damaged")
        return [Table.read(unit, unit_parse_strict="silent") for unit in units]


def _ecsv_tables(text: bytes, _cautions: list[str]) -> list[Any]:
    from astropy.table import Table

    return [Table.read(text.decode().lstrip().split("\n"), format="ascii.ecsv")]


def _vo_tables(text: bytes, _cautions: list[str]) -> list[Any]:
    from astropy.io import votable

    # The text is UTF-8 by now, whatever it declares.
    document = votable.parse(io.BytesIO(b'<?xml version="1.0"?>' + _XML_DECLARATION.sub(b"", text)), verify="ignore")
    return [table.to_table(use_names_over_ids=True) for table in document.iter_tables()]


def _to_arrow(column: Any) -> pa.Array:
    """Masked cells become null. A column of arrays or objects gets a type that is refused when it is used."""
    from astropy.time import Time

    if isinstance(column, Time) and column.value.dtype.kind != "f":
        column = column.isot
    values = getattr(column, "value", column)
    mask = np.asarray(getattr(values, "mask", False))
    values = np.asarray(getattr(values, "unmasked", values))
    if values.dtype.kind == "O" and all(isinstance(cell, str | bytes) for cell in values.flat):
        values = values.astype(str)
    if values.ndim != 1 or values.dtype.kind not in "biufSU":
        return pa.nulls(len(column), pa.list_(pa.float64()))
    if values.dtype.kind == "S":
        values = np.char.decode(values, "utf-8", "replace")
    native = np.float64 if values.dtype.kind == "f" else values.dtype.newbyteorder("=")
    return pa.array(values.astype(native), mask=np.broadcast_to(mask, values.shape).copy())

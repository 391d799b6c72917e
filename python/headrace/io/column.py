"""From a column of cells to values: whether it holds numbers, dates or text, and which cells are missing."""

import re
import unicodedata
from collections.abc import Collection
from dataclasses import dataclass
from typing import Literal, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from headrace.io.cells import (
    NOT_AVAILABLE,
    PADDING,
    LimitError,
    matches,
    refuse_errors,
    refuse_first,
    to_floats,
    to_mask,
)
from headrace.io.dates import DATE, parse_dates, to_days, to_seconds
from headrace.io.numerals import NUMERAL, Notation, parse_numbers, parse_plain

Kind = Literal["number", "date", "text"]

#: A column with no more distinct values than this may be a set of grades or codes, whatever they look like.
FEW_VALUES = 20

MAX_CATEGORIES = 1_000

_MISSING_TEXT = ("", "na", "n/a", "<na>", "nan", "null", *map(str.lower, NOT_AVAILABLE))
MISSING_NUMBER = (*_MISSING_TEXT, "none", "nat", "?", "-", ".")  # among words, these may well be categories
_MISSING_KEY = ("", "NA", "N/A", "<NA>", "nan", "NaN", "null", "NULL", *NOT_AVAILABLE)

_ROUNDED = "is an identifier that was rounded as a floating-point number; export the column as integers or text"

# A number with a currency, a unit or an accountant's brackets: meant as a number, so never a category.
_DECORATED = r"[^\pL\d]{0,3}\d[\d.,\pZ]*(\D{0,8}|\pZ\D{1,8}\d)"
_SAMPLE_VALUES = 10_000
_BLOCK_CELLS = 1 << 18


@dataclass(frozen=True)
class Column:
    """The values of one column of a table.

    Attributes
    ----------
    name : str
        As the header spells it.
    kind : {"number", "date", "text"}
    values : ndarray of float64
        Numbers, days since 1970, or indices into `labels`. NaN marks a missing value.
    labels : tuple of str
        The distinct values of a text column, sorted.
    """

    name: str
    kind: Kind
    values: NDArray[np.float64]
    labels: tuple[str, ...] = ()


class Keys(NamedTuple):
    """A column of identifiers.

    Attributes
    ----------
    codes : ndarray of int
        Each row's index into `labels`, or -1 for a missing value.
    labels : list of str
        The distinct identifiers, in order of first appearance.
    """

    codes: NDArray[np.intp]
    labels: list[str]


def label_key(label: str) -> str:
    """What identifies a category. Letter case counts, except in true and false, which every program spells its way."""
    lower = label.lower()
    return lower if lower in ("true", "false") else label


def read_column(
    name: str, cells: pa.Array, kind: Kind | None, notation: Notation, *, typed: bool, labels: Collection[str] = ()
) -> Column:
    """Read `cells` as `kind`, or as what they appear to be. `typed` says that their file declares types and nulls."""
    if typed:
        if pa.types.is_dictionary(cells.type):
            cells = cells.dictionary_decode()
            kind = kind or (None if _stored_kind(cells.type) else "text")
        stored = _stored_kind(cells.type)
        if stored is not None and kind in (None, stored):
            return Column(name, stored, _stored_values(cells))
        cells = _as_text(cells)

    if kind == "number" or (kind is None and not typed):
        values = parse_plain(cells, notation.mark)
        if values is not None:
            return Column(name, "number", values)

    refuse_errors(cells)
    if kind != "text":
        absent = pc.is_in(pc.ascii_lower(cells), pa.array(MISSING_NUMBER, cells.type))
        present = pc.if_else(absent, None, cells)
        kind = kind or _apparent_kind(present.drop_null(), typed=typed)
        if kind != "text":
            return Column(name, kind, parse_numbers(present, notation) if kind == "number" else parse_dates(present))
    return _text_column(name, cells, ("",) if typed else _MISSING_TEXT, labels)


def holds_dates(cells: pa.Array) -> bool:
    """Whether the cells are stored as dates, or the first of them are mostly written as dates."""
    if pa.types.is_string(cells.type) or pa.types.is_large_string(cells.type):
        sample = cells[:FEW_VALUES]
        return bool(2 * matches(sample, DATE).sum() > matches(sample, r".*\d.*").sum())
    return _stored_kind(cells.type) == "date"


def read_keys(cells: pa.Array, *, typed: bool) -> Keys:
    """Read identifiers, however many: as text, which keeps leading zeros and all 64 bits of an integer."""
    if pa.types.is_dictionary(cells.type):
        cells = cells.dictionary_decode()
    if pa.types.is_floating(cells.type):
        values = to_floats(cells)
        refuse_first(np.abs(values) >= 2.0 ** (53 if cells.type.bit_width == 64 else 24), _ROUNDED)
        if not (values % 1 > 0).any():
            cells = pa.array(values, from_pandas=True).cast(pa.int64())
    text = _as_text(cells) if typed else cells
    refuse_errors(text)
    absent = pc.is_in(text, pa.array(_MISSING_KEY, text.type))
    encoded = pc.if_else(absent, None, text).dictionary_encode()
    codes = np.asarray(encoded.indices.fill_null(-1), dtype=np.intp)
    refuse_first(np.append(matches(encoded.dictionary, r"\d[.,]\d+[eE]\+\d\d"), False)[codes], _ROUNDED)
    return Keys(codes, encoded.dictionary.to_pylist())


def _stored_kind(stored: pa.DataType) -> Kind | None:
    types = pa.types
    if types.is_date(stored) or types.is_timestamp(stored):
        return "date"
    numeric = types.is_integer, types.is_floating, types.is_decimal, types.is_duration, types.is_time, types.is_null
    return "number" if any(test(stored) for test in numeric) else None


def _stored_values(cells: pa.Array) -> NDArray[np.float64]:
    if _stored_kind(cells.type) == "date":
        return to_days(cells)
    return to_seconds(cells) if pa.types.is_temporal(cells.type) else to_floats(cells)


def _as_text(cells: pa.Array) -> pa.Array:
    if pa.types.is_floating(cells.type):
        cells = pa.array(to_floats(cells), from_pandas=True)  # NaN becomes null, not a label
    try:
        return pc.utf8_trim(cells.cast(pa.large_string()), PADDING)
    except (pa.ArrowInvalid, pa.ArrowNotImplementedError):
        raise ValueError(f"holds {cells.type}, not numbers, dates or text; flatten it") from None


def _apparent_kind(cells: pa.Array, *, typed: bool) -> Kind:
    """Go by most of the cells, so that a typo is refused as a bad number and does not turn its column into text."""
    distinct, counts = _first_values(cells)
    if len(distinct) == 0:
        return "text"
    if 2 * counts[matches(distinct, DATE)].sum() >= counts.sum():
        return "date"
    if typed and (len(distinct) <= FEW_VALUES or matches(distinct, r"\d+").all()):
        return "text"  # stored as text on purpose, as postal codes are
    if len(distinct) > min(FEW_VALUES, max(4, len(cells) / 2)):  # too varied to be grades
        return "number" if matches(distinct, f"{NUMERAL}|{_DECORATED}").mean() >= 0.5 else "text"
    # Grades such as 2, 3, 4 and 5+ are text: their words are too common to be slips.
    words = counts[~matches(distinct, NUMERAL)].sum()
    return "number" if words <= min(len(cells) / 2, max(3, len(cells) / 10)) else "text"


def _first_values(cells: pa.Array) -> tuple[pa.Array, NDArray[np.intp]]:
    """The first distinct values, and how many cells hold each. Hashing all would take several times their memory."""
    distinct = cells[:0]
    for start in range(0, len(cells), _BLOCK_CELLS):
        distinct = pc.unique(pa.concat_arrays([distinct, cells[start : start + _BLOCK_CELLS]]))[:_SAMPLE_VALUES]
        if len(distinct) == _SAMPLE_VALUES:
            break
    return distinct, np.bincount(np.asarray(pc.index_in(cells, distinct).drop_null()), minlength=len(distinct))


def _text_column(name: str, cells: pa.Array, missing: Collection[str], known: Collection[str]) -> Column:
    distinct = pc.unique(cells).drop_null()
    if (count := int(to_mask(pc.not_equal(distinct, "")).sum())) > MAX_CATEGORIES:
        raise LimitError(f"has {count:,} different texts, and the limit is {MAX_CATEGORIES:,} categories; merge some")
    spellings = [unicodedata.normalize("NFC", text) for text in distinct.to_pylist()]
    kept = set(known)
    if "NA" in spellings and _are_codes([text for text in spellings if text not in ("", "NA")]):
        kept.add("NA")
    keys = [label_key(text) if text in kept or text.lower() not in missing else None for text in spellings]

    first_spelling = {key: text for key, text in zip(keys[::-1], spellings[::-1], strict=True) if key is not None}
    order = sorted(first_spelling)
    position: dict[str | None, int] = {key: index for index, key in enumerate(order)}
    codes = pa.array([position.get(key) for key in keys], pa.float64()).take(pc.index_in(cells, distinct))
    return Column(name, "text", to_floats(codes), tuple(first_spelling[key] for key in order))


def _are_codes(labels: list[str]) -> bool:
    """Whether NA among these labels is North America or Namibia."""
    return any(len(text) == 2 and text != "NO" for text in labels) and all(
        re.fullmatch("[A-Z]{2,5}", text) for text in labels
    )

"""From a column of cells to values: whether it holds numbers, dates or text, and which cells are missing."""

import re
import unicodedata
from collections.abc import Collection
from dataclasses import dataclass
from typing import Literal

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from headrace.io.cells import PADDING, matches, refuse_first, to_floats, to_mask
from headrace.io.dates import DATE, parse_dates, to_days, to_seconds
from headrace.io.numerals import NUMERAL, Notation, parse_numbers, parse_plain

Kind = Literal["number", "date", "text"]

#: A column with no more distinct values than this may be a set of grades or codes, whatever they look like.
FEW_VALUES = 20

MAX_CATEGORIES = 1_000

_MISSING_TEXT = ("", "na", "n/a", "#n/a", "<na>", "nan", "null")
_MISSING_NUMBER = (*_MISSING_TEXT, "none", "nat", "?", "-", ".")  # among words, these may well be categories

# A number with a currency, a unit or an accountant's brackets: meant as a number, so never a category.
_DECORATED = r"[^\pL\d]{0,3}\d[\d.,\pZ]*(\D{0,8}|\pZ\D{1,8}\d)"
_SAMPLE_VALUES = 10_000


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


def label_key(label: str) -> str:
    """What identifies a category. Letter case counts, except in true and false, which every program spells its way."""
    lower = label.lower()
    return lower if lower in ("true", "false") else label


def read_column(
    name: str, cells: pa.Array, kind: Kind | None, notation: Notation, *, typed: bool, labels: Collection[str]
) -> Column:
    """Read `cells` as `kind`, or as what they appear to be. `typed` says that their file declares types and nulls."""
    if typed:
        if pa.types.is_dictionary(cells.type):
            cells = cells.dictionary_decode()
            kind = kind or (None if _stored_kind(cells.type) else "text")
        stored = _stored_kind(cells.type)
        if stored is not None and kind in (None, stored):
            return _finite(name, stored, _stored_values(cells))
        cells = _as_text(cells)

    if kind == "number" or (kind is None and not typed):
        values = parse_plain(cells, notation.mark)
        if values is not None:
            return _finite(name, "number", values)

    if kind != "text":
        absent = pc.is_in(pc.ascii_lower(cells), pa.array(_MISSING_NUMBER, cells.type))
        present = pc.if_else(absent, None, cells)
        kind = kind or _apparent_kind(present.drop_null(), typed=typed)
        if kind != "text":
            return _finite(name, kind, parse_numbers(present, notation) if kind == "number" else parse_dates(present))
    return _text_column(name, cells, ("",) if typed else _MISSING_TEXT, labels)


def _finite(name: str, kind: Kind, values: NDArray[np.float64]) -> Column:
    refuse_first(np.isinf(values), "is not a finite number; correct it or delete the row")
    return Column(name, kind, values)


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
        raise ValueError(
            f"holds {cells.type}, not numbers, dates or text; flatten it, or choose other columns with --features"
        ) from None


def _apparent_kind(cells: pa.Array, *, typed: bool) -> Kind:
    """Go by most of the cells, so that a typo is refused as a bad number and does not turn its column into text."""
    counted = pc.value_counts(cells)
    distinct, counts = counted.field("values")[:_SAMPLE_VALUES], np.asarray(counted.field("counts"))[:_SAMPLE_VALUES]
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


def _text_column(name: str, cells: pa.Array, missing: Collection[str], known: Collection[str]) -> Column:
    distinct = pc.unique(cells).drop_null()
    if (count := int(to_mask(pc.not_equal(distinct, "")).sum())) > MAX_CATEGORIES:
        raise ValueError(
            f"has {count:,} different texts, and the limit is {MAX_CATEGORIES:,} categories; "
            "choose other columns with --features or --target"
        )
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

"""Numbers as people write them: either decimal mark, thousands separators, Fortran's exponents."""

from contextlib import suppress
from typing import Literal, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from headrace.io.cells import matches, refuse_first, to_floats, to_mask

_OTHER = {".": ",", ",": "."}
_SIGN = "[-+\u2212]?"
_SPACERS = " '\u2019\u00a0\u2009\u202f"
_NUMERAL = {
    mark: rf"{_SIGN}((\d+|[1-9]\d{{0,2}}([{other}{_SPACERS}]\d{{3}})+)([{mark}]\d*)?|[{mark}]\d+)([eEdD]{_SIGN}\d+)?"
    for mark, other in _OTHER.items()
}

#: A number under either decimal mark.
NUMERAL = "|".join(_NUMERAL.values())

_SAMPLE_ROWS = 200


class Notation(NamedTuple):
    """A table's decimal mark, and how it is known: by the user, by the cells, or only by the custom of its format."""

    mark: str
    source: Literal["user", "cells", "custom"]


def find_notation(columns: list[pa.Array], customary: str) -> Notation:
    """The decimal mark that the first rows show, or else the `customary` one."""
    lead = _lead(pa.concat_arrays([column[:_SAMPLE_ROWS] for column in columns]), customary)
    return Notation(customary if lead >= 0 else _OTHER[customary], "cells" if lead else "custom")


def parse_plain(cells: pa.Array, mark: str) -> NDArray[np.float64] | None:
    """The values, if every cell is a numeral with this decimal mark and nothing fancier. This is the fast route."""
    if mark == ",":
        if _contains(cells, ".").any():
            return None
        cells = pc.replace_substring(cells, ",", ".")
    with suppress(pa.ArrowInvalid):
        to_floats(cells[:_SAMPLE_ROWS])  # Arrow is slow to fail on a long column of text
        return to_floats(cells)
    return None


def parse_numbers(cells: pa.Array, notation: Notation) -> NDArray[np.float64]:
    """The values of the cells, with NaN for null. A cell that is no number, or could be two, raises `CellError`."""
    mark = notation.mark
    if (values := parse_plain(cells, mark)) is not None:
        return values

    # A column may differ from its table, as pasted coordinates do, but one odd cell is a typo.
    if notation.source != "user" and _lead(cells, mark) < (-1 if notation.source == "cells" else 0):
        mark = _OTHER[mark]
    other = _OTHER[mark]
    refuse_first(
        to_mask(cells.is_valid()) & ~matches(cells, _NUMERAL[mark]),
        f"is not a number; write it like -1234{mark}5, without a unit",
    )
    if notation.source != "user":
        _check_thousands(cells, mark, notation)

    cells = pc.replace_substring_regex(cells, f"[{other}{_SPACERS}+]", "")
    for old, new in (",", "."), ("\u2212", "-"), ("d", "e"), ("D", "e"):
        cells = pc.replace_substring(cells, old, new)
    return to_floats(cells)


def _check_thousands(cells: pa.Array, mark: str, notation: Notation) -> None:
    """Refuse a cell such as 1,234 unless something shows that its separator marks thousands."""
    other = _OTHER[mark]
    doubtful = matches(cells, rf"{_SIGN}\d+[{other}]\d{{3}}")
    if (_contains(cells, other) & ~doubtful).any():  # 1,234.5 or 1,234,567
        return
    if notation == (".", "cells") and mark == "." and not _contains(cells, ".").any():  # counts, beside decimals
        return
    refuse_first(
        doubtful,
        f"is ambiguous, as {other!r} may mark decimals or thousands; correct it, or pass --decimal point or comma "
        "if the command has that option",
    )


def _lead(cells: pa.Array, mark: str) -> int:
    """How many more cells are numbers with this decimal mark than with the other."""
    return int(matches(cells, _NUMERAL[mark]).sum()) - int(matches(cells, _NUMERAL[_OTHER[mark]]).sum())


def _contains(cells: pa.Array, character: str) -> NDArray[np.bool_]:
    return to_mask(pc.match_substring(cells, character))

"""What every kind of cell needs: matching by pattern, comparing names, and being quoted in a message."""

import re
import unicodedata

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

#: What surrounds a cell without being part of it: spaces of all widths, and the NULs of fixed-width exports.
PADDING = " \t\n\x00\u00a0\u200b\u202f\u3000\ufeff"

#: A spreadsheet's #N/A in its commonest languages.
NOT_AVAILABLE = ("#N/A", "#NV", "#N/D", "#N/B", "#I/T")

#: Its other errors in any language: #DIV/0!, #NAME?, #WERT!, #¡VALOR!, and the hashes of a column that is too narrow.
ERROR = (
    r'#[^\sa-z,;|#"!?]{2,30}[!?]|Err:\d{3}|#{5,}'
    "|#GETTING_DATA|#\u041d/\u0414|#YOK|#HIÁNYZIK|#NENÍ_K_DISPOZICI"
)

#: The error that stands for a workbook's formula without a result.
UNCOMPUTED = "#UNCOMPUTED!"

_QUOTED_LENGTH = 60

# A unit in brackets, or the zero point of a Julian date, as in HJD-2450000.
_QUALIFIER = re.compile(r"[(\[].*[)\]]$|-? ?24\d{5}(\.\d*)?$")


class LimitError(ValueError):
    """The table is past a limit, whatever its further rows hold."""


class CellError(ValueError):
    """The cell at `index` of a column cannot be read. The table adds the file, the row, the column and the cell."""

    def __init__(self, index: int, reason: str) -> None:
        super().__init__(reason)
        self.index = index


class SpreadsheetError(CellError):
    """The cell holds an error in the place of a value, so it cannot be read as any kind."""


def refuse_first(bad: NDArray[np.bool_], reason: str) -> None:
    """Raise `CellError` for the first cell that is `bad`, if there is one."""
    if bad.any():
        raise CellError(int(bad.argmax()), reason)


def refuse_errors(cells: pa.Array) -> None:
    """Raise `SpreadsheetError` for the first cell of text that is one."""
    if (errors := matches(cells, ERROR)).any():
        if cells[index := int(errors.argmax())].as_py() == UNCOMPUTED:
            raise SpreadsheetError(index, "is a formula that was never computed; recalculate the workbook and save it")
        raise SpreadsheetError(index, "is a spreadsheet's error; correct the cell, or empty it")


def to_mask(flags: pa.Array) -> NDArray[np.bool_]:
    """Arrow's booleans as NumPy's, with null as false."""
    return np.asarray(flags.fill_null(False))


def to_floats(values: pa.Array) -> NDArray[np.float64]:
    """Arrow's numbers, or plain numerals, as float64, with null as NaN."""
    return np.asarray(values.cast(pa.float64(), safe=False))


def matches(cells: pa.Array, pattern: str) -> NDArray[np.bool_]:
    """Which cells match the regular expression from end to end."""
    return to_mask(pc.match_substring_regex(cells, f"^(?:{pattern})$"))


def fold(name: str) -> str:
    """A name without what people vary when they type it again: letter case, spacing and the form of its accents."""
    if not name.isascii():
        name = unicodedata.normalize("NFKC", name)
    return " ".join(name.casefold().replace("_", " ").split())


def bare(name: str) -> str:
    """The letters and digits of a name, without its unit: "Mag err (mmag)" and "MAGERR" are the same quantity."""
    return "".join(filter(str.isalnum, _QUALIFIER.sub("", fold(name))))


def quote(text: str) -> str:
    """Text from a file as a message shows it: on one line, without control characters, and short."""
    return repr(text if len(text) <= _QUOTED_LENGTH else text[: _QUOTED_LENGTH - 3] + "...")

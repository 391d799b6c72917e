"""Text as instruments and programs list measurements: `#` comments, spaces between cells, and perhaps no header."""

import re
import statistics
from collections.abc import Collection
from typing import NamedTuple

from headrace.io.cells import ERROR, NOT_AVAILABLE, PADDING, bare, quote
from headrace.io.column import MISSING_NUMBER
from headrace.io.delimited import Header, declared_separator, find_header, first_records, used_width
from headrace.io.numerals import NUMERAL

_HEAD_BYTES = 1 << 16

# A spreadsheet's #N/A or #DIV/0! is a cell, and a lone # before a separator names a column of row numbers.
# Hashes are a rule, unless cells follow.
_ERROR = re.compile(ERROR)
_CELL = rf"(?!#####)(?:{'|'.join(NOT_AVAILABLE)}|{ERROR})(?![^\s,;|])|#[,;|]\w|#{{5,}}[,;|\t]+[-\w]"
_COMMENT = re.compile(rf"^[ \t]*(?!{_CELL})#(.*)\n?".encode(), re.MULTILINE)
_NUMBER_FIRST = re.compile(r"[-+\u2212]?[.,]?\d")
_REMARK = re.compile(rb" # .*")
_BEFORE_UNIT = re.compile(rb"(?<=[A-Za-z]) (?=[(\[])")
_NUMBER = re.compile(r"[-+\u2212]?[.,]?\d([\d.,]*[\d.])?([eEdD][-+]?\d+)?")
_PROSE = frozenset({"against", "and", "are", "for", "in", "is", "of", "the", "versus", "vs"})


class Listing(NamedTuple):
    """A text without its comments, and its header. Where it has none, the columns are named 1, 2, 3 and so on."""

    text: bytes
    header: Header
    has_header: bool = True
    unit_rows: int = 0
    late_comments: int = 0
    #: A comment that has names of columns in it, but does not fit the rows.
    unused_header: str = ""
    #: The comments that would be whole rows without their #.
    row_comments: int = 0


class _Trial(NamedTuple):
    """How a text's first lines read with one separator."""

    evidence: tuple[int, bool, int]
    header: Header
    has_header: bool
    unit_rows: int


def find_listing(text: bytes, separators: str, expected: Collection[str]) -> Listing:
    """Find the separator, which may also be a run of spaces, and the names: in a row, in a comment or nowhere."""
    comments: list[str] = []
    late: list[str] = []
    if b"#" in text:
        first_row = re.search(rb"^[ \t]*[^#\s].*\d[.,]\d", text, re.MULTILINE) or re.search(rb"(?m)^[ \t]*-?\d", text)
        start = first_row.start() if first_row else len(text)
        comments = [line.decode() for line in _COMMENT.findall(text, 0, start)]
        late = [line.decode() for line in _COMMENT.findall(text, start)]
        text = _COMMENT.sub(b"", text)

    head = text[: text.find(b"\n", _HEAD_BYTES) + 1 or len(text)]
    trials = [
        trial
        for separator in declared_separator(text) or separators + " "
        if (trial := _try(_single_spaced(head) if separator == " " else head, separator, comments, expected))
    ]
    if not trials:  # there is one column, or no rows of numbers to go by
        header = find_header(text, separators, expected)
        name = header.names[0]
        mistyped = _NUMBER_FIRST.match(name) and not re.search("[A-Za-z]{2}", name)
        if len(header.names) == 1 and not header.records_above and (_is_value(name) or mistyped):
            return Listing(text, header._replace(names=["1"], end=0), has_header=False, late_comments=len(late))
        return Listing(text, header, late_comments=len(late))
    _, header, has_header, unit_rows = max(trials, key=lambda trial: trial.evidence)
    text = _single_spaced(text) if header.separator == " " else text
    wanted = set(map(bare, expected))
    unused = [] if has_header else [line for line in comments if _known(re.split(r"[\s,;]+", line), wanted) > 1]
    split = [line.split(header.separator) for line in comments + late if header.separator != " " and line[:1] != " "]
    rows = sum(len(cells) == len(header.names) and any(map(_NUMBER.fullmatch, cells[1:])) for cells in split)
    return Listing(text, header, has_header, unit_rows, len(late), unused[-1].strip() if unused else "", rows)


def find_doubt(listing: Listing) -> str:
    """How the text could be read in a second way, with another number of rows or columns. Empty if it cannot."""
    header = listing.header
    records = [cells[: used_width(cells)] for cells, _ in first_records(listing.text, header.separator)]
    above, rows = records[: header.records_above], records[header.records_above :]
    if not rows:
        return ""
    line = quote(header.separator.join(rows[0]))
    if any(rows[0] == [str(start + index) for index in range(len(rows[0]))] for start in (0, 1)):
        return (
            f"the first row, {line}, may be data or may number the columns; if it is data, put a row of names above "
            "it, and if not, replace it by names"
        )
    if header.separator == "," and not listing.has_header:
        single = all(re.fullmatch(NUMERAL, ",".join(cells)) for cells in rows)
        if single and (above or any(re.match(r"0\d", cells[-1]) for cells in rows)):
            return f"{line} may be one number or several; write numbers like 1234.5, and name every column"
        if above and 1 < len(above[-1]) < len(rows[0]):
            return (
                f"{quote(','.join(above[-1]))} has fewer cells than the rows below it; write numbers like 1234.5, "
                "and name every column"
            )
    return ""


def _single_spaced(text: bytes) -> bytes:
    """One space between cells and none around a line. A unit in brackets joins its name, and a remark goes."""
    for space in b"\t", "\u00a0".encode():
        text = text.replace(space, b" ")
    while b"  " in text:
        text = text.replace(b"  ", b" ")
    if b"#" in text:
        text = _REMARK.sub(b"", text)
    if b"(" in text or b"[" in text:
        text = _BEFORE_UNIT.sub(b"", text)
    return text.replace(b"\n ", b"\n").replace(b" \n", b"\n").strip(b" ")


def _try(head: bytes, separator: str, comments: list[str], expected: Collection[str]) -> _Trial | None:
    records = first_records(head, separator) if separator.encode() in head else []
    rows = [cells for cells, _ in records if len(cells) > 1 and any(map(_NUMBER.fullmatch, cells))]
    if not rows:
        return None
    width = statistics.mode(map(len, rows))
    used = max(used_width(cells) for cells in rows if len(cells) == width)
    wanted = set(map(bare, expected))
    # Decimal commas split into numbers too, but the right separator leaves more of the text inside numbers.
    digits = sum(len(cell) for cells in rows for cell in cells if _NUMBER.fullmatch(cell))

    header = find_header(head, separator, expected)
    known = _known(header.names, wanted)
    aligned = used <= len(header.names) and used_width(header.names) <= width
    commented = _commented_names(comments, separator, used, wanted)
    above = [cells for cells, _ in records[: header.records_above]]
    if (
        (known > 1 or (aligned and _are_names(header.names)))
        and known >= _known(commented, wanted)
        and sum(len(cells) == width and all(map(_is_value, cells)) for cells in above) < 2
    ):
        below = records[header.records_above + 1 :]
        count = next((index for index, (cells, _) in enumerate(below) if not _are_units(cells, rows[-1])), 0)
        names = [header.names[0].lstrip("# ") or header.names[0], *header.names[1:]]
        header = header._replace(names=names, end=below[count - 1][1] if count else header.end)
        # Where tabs alone part every row as they do the header, a space is inside a cell.
        tabbed = separator == "\t" and known > 1 and all(len(cells) == len(names) for cells, _ in below[count:])
        return _Trial((aligned * known, tabbed, digits), header, has_header=True, unit_rows=count)

    titles = next(index for index, (cells, _) in enumerate(records) if _is_row(cells, width))
    names = commented or [str(number) for number in range(1, used + 1)]
    header = Header(names + [""] * (width - len(names)), separator, titles, records[titles - 1][1] if titles else 0)
    return _Trial((_known(commented, wanted), False, digits), header, has_header=bool(commented), unit_rows=0)


def _commented_names(comments: list[str], separator: str, width: int, wanted: set[str]) -> list[str]:
    """The names in the last of the comments that know the most of them. Empty if no comment is a header."""
    best: list[str] = []
    for comment in comments:
        line = re.sub(r"^[#\s]*(\w+:\s)?", "", comment).rstrip()
        words = _single_spaced(line.encode()).decode()
        for names in words.split(), line.split(separator), line.split(","):
            names = [name.strip(PADDING + '"') for name in names]
            known = _known(names, wanted)
            fits = len(names) == width or 1 < len(names) == known < width  # further columns may go unnamed
            prose = any(name.lower() in _PROSE or name in ("", "=") or _NUMBER.fullmatch(name) for name in names)
            if fits and not prose and known >= max(1, _known(best, wanted)):
                best = names
    return best


def _known(names: list[str], wanted: set[str]) -> int:
    return len(wanted.intersection(map(bare, names)))


def _is_value(cell: str) -> bool:
    return cell.lower() in MISSING_NUMBER or bool(_NUMBER.fullmatch(cell) or _ERROR.fullmatch(cell))


def _are_names(cells: list[str]) -> bool:
    filled = [cell for cell in cells if cell]
    if (len(cells) > 2 or cells == ["", "0"]) and filled == [
        str(index) for index in range(len(filled))
    ]:  # a data frame without names
        return True
    return len(filled) > 1 and not any(map(_is_value, filled))


def _are_units(cells: list[str], row: list[str]) -> bool:
    """Whether the cells hold no number, and have words or a rule where the `row` has numbers."""
    return not any(map(_NUMBER.fullmatch, cells)) and any(
        _NUMBER.fullmatch(value) and (cell == "-" or not _is_value(cell))
        for cell, value in zip(cells, row, strict=False)
    )


def _is_row(cells: list[str], width: int) -> bool:
    """Whether the cells are data and not a title. A row that is cut short counts, so that it is refused by name."""
    values = [_is_value(cell) for cell in cells[: used_width(cells)]]
    return (len(cells) == width and any(map(_NUMBER.fullmatch, cells))) or (len(values) > 1 and all(values))

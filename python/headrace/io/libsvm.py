"""The reader of LIBSVM text: on each line a label, and then index:value for the features that are not zero."""

import os
import re
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from headrace.io.cells import matches, quote, to_floats, to_mask
from headrace.io.packing import read_unpacked
from headrace.io.room import out_of_memory
from headrace.io.text import to_utf8

MAX_INDEX = 2**31 - 1  # LIBSVM's own

_MAX_VALUE = 1e100  # keeps a sum of squares finite
_CHUNK_BYTES = 1 << 24  # bounds the tokens alive at once
_NUMBER = r"[-+]?(\d+\.?\d*|\.\d+)([eE][-+]?\d+)?"
_NOT_FINITE = r"(?i)(.*:)?[-+]?(nan|na|inf|infinity)"
_COMMENT = re.compile(rb"#[^\n]*")


@dataclass(frozen=True)
class LibsvmRows:
    """The rows of a LIBSVM file. Made by `read_libsvm`.

    Attributes
    ----------
    path : str
    features : scipy.sparse.csr_array
        Column j holds index j, so the first is empty in a file that counts from 1. Sorted, without repeats.
    labels : ndarray of float
        NaN for a row without one.
    spellings : pyarrow.Array
        The labels as they were written.
    row_numbers : ndarray of int
        What messages call each row: its line, counted from 1.
    notes : list of str
        What the reader assumed or passed over, for the user to see.
    """

    path: str
    features: Any
    labels: NDArray[np.float64]
    spellings: pa.Array
    row_numbers: NDArray[np.int64]
    notes: list[str]

    def __len__(self) -> int:
        return len(self.row_numbers)

    @property
    def first_index(self) -> int:
        """0 if that index occurs, and otherwise 1."""
        return int(self.features.indices.min(initial=1))

    def row_of(self, entry: int) -> int:
        """The number of the row that holds this stored entry of `features`."""
        return int(self.row_numbers[np.searchsorted(self.features.indptr, entry, side="right") - 1])


class _Chunk(NamedTuple):
    row_numbers: NDArray[np.int64]
    labels: NDArray[np.float64]
    spellings: pa.Array
    lengths: NDArray[np.int64]
    indices: NDArray[np.int32]
    values: NDArray[np.float64]


def has_libsvm_suffix(path: Path) -> bool:
    """Whether the name ends in .svm or .libsvm, before any suffix of compression."""
    return re.search(r"\.(lib)?svm(\.(gz|bz2|zst|xz))?$", path.name, re.IGNORECASE) is not None


def read_libsvm(path: str | os.PathLike[str]) -> LibsvmRows:
    """Read LIBSVM (SVMlight) text, in any compression and character set that tables may have.

    Comments, ``qid:`` and blank lines are passed over. Indices may be in any order, and repeated ones add.

    Raises
    ------
    ValueError
        Naming the first row with anything but a finite label and pairs of an index and a finite value.

    Examples
    --------
    >>> import pathlib, tempfile
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     path = pathlib.Path(folder, "two.svm")
    ...     _ = path.write_text("+1 2:0.5 1:3  # a comment\\n-1\\n")
    ...     rows = read_libsvm(path)
    >>> rows.labels.tolist(), rows.features.toarray().tolist()
    ([1.0, -1.0], [[0.0, 3.0, 0.5], [0.0, 0.0, 0.0]])
    """
    import scipy.sparse

    path = os.fspath(path)
    notes: list[str] = []
    try:
        chunks = [_parse(text, line) for text, line in _cut(to_utf8(read_unpacked(Path(path)), notes))]
        if not any(len(chunk.labels) for chunk in chunks):
            raise ValueError("the file has no rows")
    except ValueError as error:
        raise ValueError(f"{path}: {error}") from None
    except MemoryError as error:
        raise out_of_memory(path, error) from None

    def joined(field: str) -> NDArray[Any]:
        return np.concatenate([getattr(chunk, field) for chunk in chunks])

    row_numbers, indices = joined("row_numbers"), joined("indices")
    pointers = np.concatenate([[0], joined("lengths").cumsum()])
    shape = len(row_numbers), int(indices.max(initial=0)) + 1
    features = scipy.sparse.csr_array((joined("values"), indices, pointers), shape=shape)
    features.sum_duplicates()
    if features.nnz < len(indices):
        notes.append("an index is repeated within a row; its values were added")
    if skipped := row_numbers[-1] - len(row_numbers):
        notes.append(f"skipped {skipped:,} blank or comment line{'s' * int(skipped > 1)}")
    spellings = pa.concat_arrays([chunk.spellings for chunk in chunks])
    return LibsvmRows(path, features, joined("labels"), spellings, row_numbers, notes)


def _cut(data: bytes) -> Iterator[tuple[bytes, int]]:
    """Yield runs of whole lines, each with the number of its first."""
    start, line = 0, 1
    while start < len(data):
        end = data.find(b"\n", start + _CHUNK_BYTES) + 1 or len(data)
        yield data[start:end], line
        start, line = end, line + data.count(b"\n", start, end)


def _parse(text: bytes, first_line: int) -> _Chunk:
    text = _COMMENT.sub(b"", text).replace("\ufeff".encode(), b"")  # joined files keep their byte order marks
    split = pc.utf8_split_whitespace(pc.split_pattern(pa.array([text], pa.large_string()), "\n").flatten())
    tokens = split.flatten()
    lines = np.repeat(np.arange(first_line, first_line + len(split)), np.diff(split.offsets))
    written = to_mask(pc.not_equal(tokens, ""))
    tokens, lines = tokens.filter(written), lines[written]
    leads = np.diff(lines, prepend=0) > 0
    rows = leads.cumsum() - 1

    is_pair = matches(tokens, rf"\d+:{_NUMBER}")
    others = np.flatnonzero(~is_pair)
    labeled = others[leads[others] & matches(tokens.take(others), _NUMBER)]
    known, absurd_index, absurd_value = is_pair.copy(), np.zeros_like(is_pair), np.zeros_like(is_pair)
    known[labeled] = known[others[matches(tokens.take(others), r"qid:\d+")]] = True

    # As floats, indices of any number of digits can be compared with the limit.
    indices, values = to_floats(pc.split_pattern(tokens.filter(is_pair), ":").flatten()).reshape(-1, 2).T
    labels = np.full(int(leads.sum()), np.nan)
    labels[rows[labeled]] = to_floats(tokens.take(labeled))
    absurd_index[is_pair] = indices > MAX_INDEX
    absurd_value[is_pair] = np.abs(values) > _MAX_VALUE
    absurd_value[labeled] = np.abs(labels[rows[labeled]]) > _MAX_VALUE
    if (bad := ~known | absurd_index | absurd_value).any():
        at = int(bad.argmax())
        token = tokens[at].as_py()
        if absurd_index[at]:
            reason = f"has an index above {MAX_INDEX:,}; number the features more closely"
        elif absurd_value[at]:
            reason = f"is beyond {_MAX_VALUE:g} in size; correct it or delete the row"
        else:
            reason = _what_is_wrong(token, leads=bool(leads[at]))
        raise ValueError(f"row {lines[at]}: {quote(token)} {reason}")

    lengths = np.bincount(rows[is_pair], minlength=len(labels))
    return _Chunk(lines[leads], labels, tokens.filter(leads), lengths, indices.astype(np.int32), values.copy())


def _what_is_wrong(token: str, *, leads: bool) -> str:
    if re.fullmatch(_NOT_FINITE, token):
        return "is missing or not finite; fill the value in or delete the row"
    if leads and ":" not in token:
        return "is not a label; a row of LIBSVM text is one number and then pairs, such as 1 3:0.5 7:2"
    return "is not index:value, with a whole number from 0 and a number with a decimal point, such as 3:0.5"

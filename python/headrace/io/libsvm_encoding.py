"""LIBSVM rows as a model's columns. The encoding travels in the model file, as JSON."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from headrace.io.encoding import Variable
from headrace.io.libsvm import LibsvmRows
from headrace.io.records import read_record, write_record

_VERSION = 1


@dataclass(frozen=True)
class LibsvmEncoding:
    """The indices that are the model's columns, `width` of them from `first_index`, and its target."""

    first_index: int
    width: int
    target: Variable

    def to_json(self) -> str:
        """The text that `from_json` reads."""
        return write_record(self, _VERSION)

    @classmethod
    def from_json(cls, text: str) -> Self:
        """Read and check an encoding. Raises `ValueError` if it is damaged or from a later version."""
        return read_record(text, "LIBSVM", _VERSION, cls._from_record)

    @classmethod
    def _from_record(cls, record: Any) -> Self:
        return cls((0, 1).index(record["first_index"]), int(record["width"]), Variable.from_record(record["target"]))


def select_columns(rows: LibsvmRows, first_index: int, width: int) -> tuple[Any, NDArray[np.intp]]:
    """Return `width` columns from `first_index` as CSR, and the places in ``rows.features.data`` of what is left out.

    A zero is never among those, since leaving it out changes nothing.
    """
    import scipy.sparse

    x = rows.features
    inside = (x.indices >= first_index) & (x.indices < first_index + width)
    pointers = np.concatenate([[0], inside.cumsum()])[x.indptr]
    parts = x.data[inside], x.indices[inside] - first_index, pointers
    return scipy.sparse.csr_array(parts, shape=(len(rows), width)), np.flatnonzero(~inside & (x.data != 0))

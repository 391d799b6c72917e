"""LIBSVM rows as a model's columns. The encoding travels in the model file, as JSON."""

import json
from dataclasses import asdict, dataclass
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from headrace.io.cells import quote
from headrace.io.encoding import Variable
from headrace.io.libsvm import LibsvmRows

_VERSION = 1


@dataclass(frozen=True)
class LibsvmEncoding:
    """The indices that are the model's columns, `width` of them from `first_index`, and its target."""

    first_index: int
    width: int
    target: Variable

    def to_json(self) -> str:
        """The text that `from_json` reads."""
        return json.dumps({"version": _VERSION, **asdict(self)}, allow_nan=False)

    @classmethod
    def from_json(cls, text: str) -> Self:
        """Read and check an encoding. Raises `ValueError` if it is damaged or from a later version."""
        try:
            record = json.loads(text)
            if record["version"] == _VERSION:
                first_index = (0, 1).index(record["first_index"])
                return cls(first_index, int(record["width"]), Variable.from_record(record["target"]))
        except (ValueError, TypeError, KeyError, OverflowError, RecursionError):
            raise ValueError("its LIBSVM encoding is damaged; fit the model again") from None
        raise ValueError(f"its LIBSVM encoding has version {quote(str(record['version']))}; upgrade headrace")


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

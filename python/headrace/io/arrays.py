"""Arrays that a command line names as FILE or FILE:NAME."""

import errno
import os
import re
import warnings
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from headrace import _arrays
from headrace.io.array_formats import Contents, Unusable, open_arrays
from headrace.io.cells import quote
from headrace.io.table import read_table

_NAMES_SHOWN = 12
_TABLE_SUFFIX = re.compile(r"\.(csv|tsv|txt|xlsx|parquet|pq)(\.(gz|bz2|zst))?$", re.IGNORECASE)
_NOT_REAL = {
    "c": "complex numbers; save the real and imaginary parts along one more axis",
    "S": "text; save numbers",
    "U": "text; save numbers",
    "V": "records; save their fields as one array of numbers",
    "O": "text, references or rows of unequal length; save an array of numbers",
}


@dataclass(frozen=True)
class StoredArray:
    """An array in a .npy, .npz, HDF5 or MATLAB file, or a table of numbers. The name is "" where none was given."""

    path: Path
    name: str = ""

    @classmethod
    def find(cls, text: str) -> Self:
        """Split FILE:NAME. Both may have colons, so FILE is the longest start that is a file.

        Examples
        --------
        >>> np.savez("runs.npz", X=[[1, 2]], Y=[3])
        >>> StoredArray.find("runs.npz:X").read()
        array([[1., 2.]])
        """
        ends = [len(text), *(place for place in reversed(range(1, len(text))) if text[place] == ":")]
        for end in ends:
            if (path := Path(text[:end])).is_file():
                return cls(path, text[end + 1 :])
        if Path(text).exists():
            raise ValueError(f"{text or 'an empty name'} is a folder or a device; give a file of arrays")
        raise FileNotFoundError(errno.ENOENT, os.strerror(errno.ENOENT), text[: ends[min(1, len(ends) - 1)]])

    def __str__(self) -> str:
        return f"{self.path}:{self.name}" if self.name else str(self.path)

    def read(self) -> NDArray[Any]:
        """As float32 or float64 in C order, with at least one axis. A .npy file that is so already is only mapped."""
        if _TABLE_SUFFIX.search(self.path.name):
            return self._table()
        try:
            with open_arrays(self.path) as contents:
                array = self._entry(contents)
            if array.dtype.kind not in "biuf":
                raise Unusable(f"holds {_NOT_REAL.get(array.dtype.kind, f'{array.dtype}; save numbers')}")
        except Unusable as error:
            raise ValueError(f"{self} {error}") from None
        except (ImportError, PermissionError):
            raise
        except MemoryError as error:
            reason = f"does not fit in memory, or its file is damaged ({error})"
            raise MemoryError(f"{self} {error if str(error).startswith('needs') else reason}") from None
        except Exception as error:  # Each library has types of its own for a damaged file.
            raise ValueError(f"{self} cannot be read ({error}); the file may be damaged or cut short") from None
        return np.ascontiguousarray(_arrays.floats(str(self), array))

    def _table(self) -> NDArray[np.float64]:
        """A row for each run. One column, which is what a name chooses, is a vector."""
        table = read_table(self.path, expected=[self.name] if self.name else [], listing=True)
        if table.doubt:
            raise ValueError(f"{self.path}: {table.doubt}")
        names = table.find([self.name] if self.name else [name for name in table.names if name])
        if not self.name and (unnamed := table.unnamed()):
            table.notes.append(f"left out what has no name in the header: column {', '.join(map(str, unnamed))}")
        if not len(table) or not names:
            raise ValueError(f"{self.path}: the table has no rows below a header")
        if table.has_header and all(re.match(r"[-+]?[.,]?\d+[^\d]", name) for name in names) and not self.name:
            table.notes.append(f"took the row that starts with {quote(names[0])} for the header")
        columns = [table.column(name, "number") for name in names]
        table.complete_rows(columns, advice="fill it in, or delete the row here and in the other arrays")
        for note in table.notes:
            warnings.warn(f"{self.path}: {note}", stacklevel=3)
        return np.array(columns[0].values) if len(columns) == 1 else np.column_stack([one.values for one in columns])

    def _entry(self, contents: Contents) -> NDArray[Any]:
        names = contents.names
        if not names:
            raise Unusable("holds no arrays; write the numbers with numpy.save")
        listed = ", ".join(names[:_NAMES_SHOWN]) + (", ..." if len(names) > _NAMES_SHOWN else "")
        if not self.name and len(names) > 1:
            raise Unusable(f"holds {len(names):,} arrays ({listed}); name one, as in {self.path}:{names[0]}")
        name = self.name or names[0]
        try:
            return contents.read(name)
        except KeyError:
            if name in names:
                raise
            advice = f"it has {listed}" if listed else "it holds one without a name, so give the file alone"
            raise Unusable(f"is no array of that file; {advice}") from None

"""Arrays that a command line names as FILE or FILE:NAME."""

import errno
import os
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from headrace import _arrays
from headrace.io.array_formats import Contents, Unusable, open_arrays

_NAMES_SHOWN = 12
_NOT_REAL = {
    "c": "complex numbers; save the real and imaginary parts along one more axis",
    "S": "text; save numbers",
    "U": "text; save numbers",
    "V": "records; save their fields as one array of numbers",
    "O": "text, references or rows of unequal length; save an array of numbers",
}


@dataclass(frozen=True)
class StoredArray:
    """An array in a .npy, .npz, HDF5 or MATLAB file. The name is "" where none was given."""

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
        try:
            with open_arrays(self.path) as contents:
                array = self._entry(contents)
            if array.dtype.kind not in "biuf":
                raise Unusable(f"holds {_NOT_REAL.get(array.dtype.kind, f'{array.dtype}; save numbers')}")
        except Unusable as error:
            raise ValueError(f"{self} {error}") from None
        except (ImportError, PermissionError):
            raise
        except MemoryError:
            raise MemoryError(f"{self} does not fit in memory, or its file is damaged") from None
        except Exception as error:  # Each library has types of its own for a damaged file.
            raise ValueError(f"{self} cannot be read ({error}); the file may be damaged or cut short") from None
        return np.ascontiguousarray(_arrays.floats(str(self), array))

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

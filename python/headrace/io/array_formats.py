"""Files of arrays, each opened by its own library: .npy, .npz, HDF5 and MATLAB. No pickle is ever loaded."""

import math
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, BinaryIO, NamedTuple

import numpy as np
from numpy.typing import NDArray

from headrace.io.room import require_memory

_HDF5_SIGNATURE = b"\x89HDF\r\n\x1a\n"
_MATLAB_HEADER = 128  # It ends with the byte order.
_MATLAB_NUMBERS = {"double", "single", "logical", *(f"{u}int{bits}" for u in ("", "u") for bits in (8, 16, 32, 64))}
_MATLAB_ADVICE = {"sparse": "save full(...) of it", "struct": "save its fields as variables, with save -struct"}


class Unusable(ValueError):
    """A sound file, or an entry of one, that is no array of numbers. The message continues a sentence about it."""


class Contents(NamedTuple):
    """An open file. `read` raises KeyError for a name that it lacks; the one array of a .npy file is named ""."""

    names: list[str]
    read: Callable[[str], NDArray[Any]]


@contextmanager
def open_arrays(path: Path) -> Iterator[Contents]:
    """Open a file by its content, whatever its suffix."""
    with path.open("rb") as file:
        head = file.read(_MATLAB_HEADER)
        file.seek(0)
        if head.startswith(np.lib.format.MAGIC_PREFIX):
            yield _npy(path)
        elif head.startswith(b"PK"):
            yield _npz(file)
        elif _is_hdf5(file, path.stat().st_size):
            with _open_hdf5(path) as root:
                yield _matlab_hdf5(root) if head.startswith(b"MATLAB") else _hdf5(root)
        elif head[_MATLAB_HEADER - 2 :] in (b"IM", b"MI"):
            yield _matlab(file)
        else:
            way = "numpy.save" if path.suffix.lower() != ".mat" else "save -v7"
            what = "is not a .npy, .npz, HDF5 or MATLAB (v5 to v7.3) file" if head else "is empty"
            raise Unusable(f"{what}; write the numbers with {way}, or name a table .csv")


def _require_room(size: int) -> None:
    """A packed array may be any number of times as large as its file."""
    require_memory(size, "needs", "save fewer runs, or save it as a .npy file, which is only mapped")


def _without_pickles(load: Callable[[], Any]) -> NDArray[Any]:
    try:
        return np.asarray(load())
    except ValueError as error:
        if "Python objects" in str(error) or "Object arrays" in str(error):
            raise Unusable("holds pickled Python objects, which are never loaded; save plain numbers") from None
        raise


def _npy(path: Path) -> Contents:
    def read(name: str) -> NDArray[Any]:
        if name:
            raise KeyError(name)
        return _without_pickles(lambda: np.load(path, mmap_mode="r", allow_pickle=False))

    return Contents([""], read)


def _npz(file: BinaryIO) -> Contents:
    archive = np.load(file, allow_pickle=False)
    names = [name.removesuffix(".npy") for name in archive.zip.namelist() if name.endswith(".npy")]

    def read(name: str) -> NDArray[Any]:
        _require_room(archive.zip.getinfo(f"{name}.npy").file_size)
        return _without_pickles(lambda: archive[f"{name}.npy"])

    return Contents(names, read)


def _is_hdf5(file: BinaryIO, size: int) -> bool:
    offset = 0
    while offset < size:  # The signature may follow a user's block of 512, 1024, ... bytes.
        file.seek(offset)
        if file.read(len(_HDF5_SIGNATURE)) == _HDF5_SIGNATURE:
            return True
        offset = max(512, 2 * offset)
    return False


def _open_hdf5(path: Path) -> Any:
    try:
        import h5py
    except ImportError:
        raise ImportError(f"{path} is stored as HDF5, which needs h5py; run: pip install 'headrace[hdf5]'") from None
    return h5py.File(path, "r", locking="best-effort")


def _hdf5(root: Any) -> Contents:
    def read(name: str) -> NDArray[Any]:
        entry = root[name]
        if getattr(entry, "shape", None) is None:  # A group, or a dataset without values.
            raise KeyError(name)
        if np.any(entry.attrs.get("scale_factor", 1) != 1) or np.any(entry.attrs.get("add_offset", 0) != 0):
            raise Unusable("is packed with a scale_factor or an add_offset; save the unpacked numbers")
        _require_room(entry.nbytes)
        return np.asarray(entry[()])

    names: list[str] = []
    root.visititems(lambda name, entry: names.append(name) if getattr(entry, "shape", None) is not None else None)
    return Contents(names, read)


def _require_matlab_numbers(kind: str) -> None:
    if kind not in _MATLAB_NUMBERS:
        raise Unusable(f"is of MATLAB's type {kind}; {_MATLAB_ADVICE.get(kind, 'save a numeric array')}")


def _from_matlab(array: NDArray[Any]) -> NDArray[Any]:
    """MATLAB gives every vector two axes, and its users take a row for as good as a column."""
    return array.ravel() if array.ndim == 2 and 1 in array.shape else array


def _matlab(file: BinaryIO) -> Contents:
    import scipy.io
    import scipy.sparse

    listed = {name: (shape, kind) for name, shape, kind in scipy.io.whosmat(file) if not name.startswith("__")}

    def read(name: str) -> NDArray[Any]:
        shape, kind = listed[name]
        _require_matlab_numbers(kind)
        if kind != "logical":  # Which may be sparse, and of any shape.
            _require_room(math.prod(shape) * np.dtype(kind).itemsize)
        array = scipy.io.loadmat(file, variable_names=[name])[name]
        if scipy.sparse.issparse(array):  # A sparse logical is listed as a logical.
            _require_matlab_numbers("sparse")
        return _from_matlab(array)

    return Contents(list(listed), read)


def _matlab_hdf5(root: Any) -> Contents:
    def read(name: str) -> NDArray[Any]:
        entry = root[name]
        kind = np.asarray(entry.attrs.get("MATLAB_class", "double"), dtype=str).item()
        _require_matlab_numbers("sparse" if "MATLAB_sparse" in entry.attrs else kind)
        if entry.attrs.get("MATLAB_empty", 0):  # Its values are its shape.
            return np.empty(0)
        _require_room(entry.nbytes)
        array = np.asarray(entry[()]).T  # HDF5 lists the axes of a column-major array in reverse.
        return _from_matlab(array["real"] + 1j * array["imag"] if array.dtype.names == ("real", "imag") else array)

    return Contents([name for name in root if not name.startswith("#")], read)

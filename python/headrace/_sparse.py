"""Sparse matrices of SciPy, torch and CuPy: into the core as CSR without a copy, and back."""

from __future__ import annotations

import importlib
import sys
from typing import Any, NamedTuple

import numpy as np

from headrace import _arrays, _values
from headrace._arrays import AnyArray


class Csr(NamedTuple):
    """As the core takes and gives it."""

    data: AnyArray
    indices: AnyArray
    indptr: AnyArray
    width: int


def _integers(name: str, array: AnyArray) -> AnyArray:
    return array if _arrays.on_gpu(array) else _values.integers(name, array)


def points(name: str, value: AnyArray) -> AnyArray:
    """As `_arrays.floats`, but a sparse matrix of any format gives a `Csr`."""
    if type(value) is np.ndarray or not _arrays.is_sparse(value):
        return _arrays.floats(name, value)
    if len(value.shape) != 2:
        raise ValueError(f"{name} has shape {tuple(value.shape)}; it must be (rows, features). Reshape your data.")
    if _arrays.library_of(value) == "torch":
        value = value.detach()
        value = value if str(value.layout) == "torch.sparse_csr" else value.to_sparse_csr()
        data, indices, indptr = value.values(), value.col_indices(), value.crow_indices()
    elif hasattr(value, "tocsr"):
        value = value if value.format == "csr" else value.tocsr()
        data, indices, indptr = value.data, value.indices, value.indptr
    else:
        raise ValueError(f"{name} is a {type(value).__name__}; sparse input must be SciPy's, torch's or CuPy's.")
    rows, width = value.shape
    if len(indptr) != rows + 1:
        raise ValueError(f"{name}.indptr has {len(indptr)} elements, but {rows} rows need {rows + 1}.")
    return Csr(
        _arrays.floats(f"{name}.data", data),
        _integers(f"{name}.indices", indices),
        _integers(f"{name}.indptr", indptr),
        int(width),
    )


def dense_stand_in(value: AnyArray) -> AnyArray:
    """A dense array of the same library, on the same device."""
    if not _arrays.is_sparse(value):
        return value
    if _arrays.library_of(value) == "torch":
        return sys.modules["torch"].empty(0, device=value.device)
    return value.data if _arrays.library_of(getattr(value, "data", None)) == "cupy" else np.empty(0)


def to_dense(value: AnyArray) -> AnyArray:
    if not _arrays.is_sparse(value):
        return value
    return value.to_dense() if _arrays.library_of(value) == "torch" else value.toarray()


def build(csr: Csr, *, as_matrix: bool = False) -> Any:
    """The sparse matrix of the library that the arrays belong to. The row pointers may start anywhere."""
    first, last = int(csr.indptr[0]), int(csr.indptr[-1])
    data, indices, indptr = csr.data[first:last], csr.indices[first:last], csr.indptr - first
    shape, library = (len(indptr) - 1, csr.width), _arrays.library_of(data)
    if library == "torch":
        return sys.modules["torch"].sparse_csr_tensor(indptr, indices, data, shape, check_invariants=False)
    module = importlib.import_module("cupyx.scipy.sparse" if library == "cupy" else "scipy.sparse")
    kind = module.csr_matrix if as_matrix or library == "cupy" else module.csr_array
    return kind((data, indices, indptr), shape=shape, copy=True)  # These libraries sort in place when it suits them.


def from_core(matrix: Any) -> Any:
    """A NumPy array as it is, or a SciPy array from the parts of a `Csr`."""
    return build(Csr(*matrix)) if isinstance(matrix, tuple) else matrix

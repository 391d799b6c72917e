"""Sparse results, in the caller's array type."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np

from headrace._arrays import AnyArray


@dataclass(frozen=True, eq=False)
class Csr:
    """A sparse matrix in compressed rows, in the arrays of torch, CuPy or JAX.

    Attributes
    ----------
    data, indices, indptr
        Row i has the entries from ``indptr[i]`` up to ``indptr[i + 1]``, by ascending column.
    shape : tuple of int

    Examples
    --------
    >>> import headrace as hr
    >>> hr.ad.Csr([2.0], [1], [0, 1], (1, 3)).shape
    (1, 3)
    """

    data: AnyArray
    indices: AnyArray
    indptr: AnyArray
    shape: tuple[int, int]


def sparse(parts: list[AnyArray], cols: int) -> Any:
    data, indices, indptr = parts
    shape = (len(indptr) - 1, cols)
    if not isinstance(data, np.ndarray):
        return Csr(data, indices, indptr, shape)
    import scipy.sparse

    matrix = scipy.sparse.csr_array((data, indices, indptr), shape=shape, copy=False)
    matrix.has_canonical_format = True
    return matrix

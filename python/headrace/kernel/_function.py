"""A user's own kernel, as the core calls it."""

from __future__ import annotations

import sys
from collections.abc import Callable
from typing import Any, TypeAlias

import numpy as np

from headrace import _arrays, _sparse
from headrace._arrays import AnyArray

KernelFunction: TypeAlias = Callable[[AnyArray, AnyArray], AnyArray]


def for_core(function: KernelFunction | None, X: AnyArray) -> Callable[[Any, Any], Any] | None:
    """Give `function` its rows and centers in X's type and on its device, and the core the block that it returns."""
    if function is None:
        return None
    model = _sparse.dense_stand_in(X)
    library = _arrays.library_of(model)

    def adopt_array(lent: Any) -> AnyArray:
        if _arrays.is_gpu_capsule(lent):
            return (sys.modules[library].numpy if library == "jax" else sys.modules[library]).from_dlpack(lent)
        array = np.from_dlpack(lent)
        if library != "numpy":
            return _arrays.like(model, array.copy())
        array.flags.writeable = False
        return array

    def adopt(lent: Any) -> AnyArray:
        if not isinstance(lent, tuple):
            return adopt_array(lent)
        data, indices, indptr, width = lent
        csr = _sparse.Csr(adopt_array(data), adopt_array(indices), adopt_array(indptr), width)
        return _sparse.build(csr, as_matrix=type(X).__name__.endswith("_matrix"))

    def block(rows: Any, centers: Any) -> Any:
        values = _sparse.to_dense(function(adopt(rows), adopt(centers)))
        return _arrays.export_finished(_arrays.floats("the kernel function's result", values))

    return block

"""An estimator's parameters as the core's options, and back."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

import numpy as np

from headrace import _arrays, _core, _sparse, _values
from headrace._arrays import AnyArray
from headrace.kernel import _kernels


def _penalty(penalty: object) -> float | list[float]:
    if isinstance(penalty, list | tuple) or (isinstance(penalty, np.ndarray) and penalty.ndim == 1):
        return [
            _values.number(f"penalty[{place}]", value) for place, value in enumerate(_values.listed("penalty", penalty))
        ]
    return _values.number("penalty", penalty)


def _given_centers(centers: AnyArray) -> AnyArray:
    """Row indices or points, on the host; None if `centers` is a count or the default."""
    if centers is None or np.isscalar(centers):
        return None
    if _arrays.is_sparse(centers):
        csr = _sparse.points("centers", centers)
        return (*map(_arrays.to_numpy, csr[:3]), csr.width)
    if np.ndim(centers) == 2:
        return _arrays.to_numpy(_arrays.floats("centers", centers))
    indices = _arrays.to_numpy(centers)
    if indices.ndim != 1 or (indices.dtype.kind not in "iu" and indices.size):
        raise ValueError(
            f"centers is {indices.dtype} of shape {indices.shape}; give a count, integer row indices or an (m, d) "
            "array of points."
        )
    return indices.astype(np.int64)


def to_core(params: Mapping[str, Any]) -> _core.FitOptions:
    options = _core.FitOptions()
    options.kernel = _kernels.to_core(params["kernel"])
    options.penalty = _penalty(params["penalty"])
    centers = _given_centers(params["centers"])
    if centers is not None:
        options.give_centers(centers)
    elif params["centers"] is not None:
        options.count_centers(_values.integer("centers", params["centers"]))
    if params["jitter"] is not None:
        options.jitter = _values.number("jitter", params["jitter"])
    options.tol = _values.number("tol", params["tol"])
    options.max_iter = _values.integer("max_iter", params["max_iter"])
    options.preconditioner = _values.member("preconditioner", params["preconditioner"], _core.Preconditioner)
    options.fit_intercept = _values.flag("fit_intercept", params["fit_intercept"])
    options.warm_start = _values.flag("warm_start", params["warm_start"])
    options.random_state = _values.seed(params["random_state"])
    if not isinstance(params["store_kernel"], str) or params["store_kernel"] != "auto":
        options.store_kernel = _values.flag('store_kernel, unless "auto",', params["store_kernel"])
    return options


def from_core(options: _core.FitOptions) -> dict[str, Any]:
    """All but the kernel."""
    given = options.given_centers
    return {
        "penalty": options.penalty,
        "centers": options.center_count if given is None else _sparse.from_core(given).copy(),
        "jitter": options.jitter,
        "tol": options.tol,
        "max_iter": options.max_iter,
        "preconditioner": options.preconditioner.name,
        "fit_intercept": options.fit_intercept,
        "warm_start": options.warm_start,
        "random_state": options.random_state,
        "store_kernel": "auto" if options.store_kernel is None else options.store_kernel,
    }

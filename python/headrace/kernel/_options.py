"""A ridge estimator's parameters as the core's options, and back."""

from __future__ import annotations

import copy
import numbers
from collections.abc import Mapping
from typing import Any

import numpy as np

from headrace import _arrays, _core, _values
from headrace._arrays import AnyArray
from headrace.kernel import _kernels


def _seed(random_state: object) -> int | None:
    if random_state is None:
        return None
    if isinstance(random_state, np.random.RandomState | np.random.Generator):
        return int.from_bytes(copy.deepcopy(random_state).bytes(8), "little")  # A refit draws the same centers.
    if (
        isinstance(random_state, bool)
        or not isinstance(random_state, numbers.Integral)
        or not 0 <= int(random_state) < 2**64
    ):
        raise ValueError(f"random_state is {random_state!r}; it must be None, a generator or an integer from 0.")
    return int(random_state)


def given_centers(centers: AnyArray) -> AnyArray:
    """Row indices or points, as a host array; None if `centers` is a count or the default."""
    if centers is None or np.isscalar(centers):
        return None
    if np.ndim(centers) == 2:
        return _arrays.to_numpy(_arrays.floats("centers", centers))
    indices = _arrays.to_numpy(centers)
    if indices.ndim != 1 or (indices.dtype.kind not in "iu" and indices.size):
        raise ValueError(
            f"centers is {indices.dtype} of shape {indices.shape}; give a count, integer row indices or an (m, d) "
            "array of points."
        )
    return indices.astype(np.int64)


def to_core(params: Mapping[str, Any], centers: AnyArray) -> _core.RidgeOptions:
    """`centers` comes from `given_centers`, and must outlive the fit."""
    options = _core.RidgeOptions()
    options.kernel = _kernels.resolve(params["kernel"])._to_core()
    options.penalty = _values.number("penalty", params["penalty"])
    if centers is not None:
        options.give_centers(centers)
    elif params["centers"] is not None:
        options.count_centers(_values.integer("centers", params["centers"]))
    if params["jitter"] is not None:
        options.jitter = _values.number("jitter", params["jitter"])
    options.tol = _values.number("tol", params["tol"])
    options.max_iter = _values.integer("max_iter", params["max_iter"])
    names = list(_core.Preconditioner.__members__)
    options.preconditioner = _core.Preconditioner[_values.choice("preconditioner", params["preconditioner"], names)]
    options.fit_intercept = _values.flag("fit_intercept", params["fit_intercept"])
    options.warm_start = _values.flag("warm_start", params["warm_start"])
    options.random_state = _seed(params["random_state"])
    if not isinstance(params["store_kernel"], str) or params["store_kernel"] != "auto":
        options.store_kernel = _values.flag('store_kernel, unless "auto",', params["store_kernel"])
    return options


def from_core(estimator: _core.RidgeEstimator) -> dict[str, Any]:
    """All but the kernel."""
    options, model = estimator.options, estimator.model
    given = model.centers if model.center_rows is None else model.center_rows
    return {
        "penalty": options.penalty,
        "centers": np.array(given) if options.centers_given else options.center_count,
        "jitter": options.jitter,
        "tol": options.tol,
        "max_iter": options.max_iter,
        "preconditioner": options.preconditioner.name,
        "fit_intercept": options.fit_intercept,
        "warm_start": options.warm_start,
        "random_state": options.random_state,
        "store_kernel": "auto" if options.store_kernel is None else options.store_kernel,
    }

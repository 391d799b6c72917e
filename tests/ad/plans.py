"""Holding a plan to the same scheme, evaluated operation by operation."""

import numpy as np
import scipy.sparse
from jets import assert_close

import headrace as hr


def matrix_of(plan, data):
    matrix = scipy.sparse.csr_array((data, plan.indices, plan.indptr), shape=plan.shape)
    matrix.check_format()
    assert len(data) == plan.indptr[-1] and matrix.has_canonical_format
    return matrix


def assert_call(plan, scheme, u, *args):
    value, data = plan(u, *args)
    expected = scheme(hr.ad.variables(*u) if isinstance(u, tuple) else hr.ad.variable(u), *args)
    assert isinstance(value, tuple) == isinstance(expected, tuple)
    values, parts = (value, expected) if isinstance(value, tuple) else ((value,), (expected,))
    whole = np.concatenate(parts, axis=None)
    tolerance = (
        1e-12 if all(part.dtype == np.float64 for part in (*parts, *(u if isinstance(u, tuple) else [u]))) else 2e-5
    )
    assert data.dtype == whole.dtype
    for found, part in zip(values, parts, strict=True):
        assert_close(found, part.value, tolerance)
    assert_close(matrix_of(plan, data).toarray(), whole.to_dense(), tolerance)


def assert_planned(scheme, u, *args, fused=None):
    """The plan is made at another point, and keeps its pattern."""
    plan = hr.ad.compile(scheme, tuple(map(np.ones_like, u)) if isinstance(u, tuple) else np.ones_like(u), *args)
    before = plan.indptr.tolist(), plan.indices.tolist()
    assert fused in (None, plan.fused), plan
    assert_call(plan, scheme, u, *args)
    assert "sort" in (plan.why_not_fused or "") or (plan.indptr.tolist(), plan.indices.tolist()) == before
    return plan

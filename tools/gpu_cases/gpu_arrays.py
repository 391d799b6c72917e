"""The kernels that only arrays on the GPU reach: checks, copies with strides, and rows that start anywhere."""

from functools import partial
from typing import Any

import numpy as np
import scipy.sparse

import headrace as hr
from gpu_cases import eigh, kernel, moments
from gpu_cases.part import FLOATS, Cases, Part, joined, largest_within
from headrace import _config
from headrace.bench import _moments_data as data


def placed(array: Any) -> Any:
    """On the device that is configured."""
    if _config.current().devices == ("cpu",):
        return array
    import cupy
    import cupyx.scipy.sparse

    return cupyx.scipy.sparse.csr_matrix(array) if scipy.sparse.issparse(array) else cupy.asarray(array)


def fetched(*arrays: Any) -> Any:
    return joined(*(array if isinstance(array, np.ndarray) else array.get() for array in arrays))


def inverted(m: Any, method: str) -> Any:
    return fetched(moments.abscissas(placed(m), method), hr.moments.realize(placed(m), method))


def strided(m: Any, device: str | None) -> Any:
    """Every second cell and status. They are regrouped on the GPU, or copied for the CPU to work on."""
    out = [placed(np.zeros(shape, m.dtype)) for shape in ((2, 131), (1, 2, 131))]
    status = placed(np.ones(262, np.uint8))
    hr.moments.invert(placed(m)[:, ::2], "hyqmom", out=(*out, status[::2]), device=device)
    return fetched(*out, status)


def with_radii(m: Any, radii: Any) -> Any:
    return fetched(hr.moments.evolve_rhs(hr.moments.LinearBubble(r0=placed(radii)), placed(m), method="chyqmom"))


def gathered(a: Any) -> Any:
    return fetched(hr.linalg.eigvalsh(placed(np.stack([a, 2 * a])).swapaxes(0, 1)))


def gram(X: Any) -> Any:
    own = placed(X)
    return fetched(hr.kernel.Gaussian(2.0).matrix(own, own))


def cases() -> Cases:
    for dtype in FLOATS:
        for count, method in moments.METHODS.items():
            for cells in 131, 256:
                m = data.random_cells(count, cells).astype(dtype)
                yield f"{cells} cells of {count} in {dtype}", partial(inverted, m, method)
        m = data.random_cells(3, 262).astype(dtype)
        for device in None, "cpu":
            yield f"strided cells in {dtype} with device={device}", partial(strided, m, device)
        m = data.gaussian_cells(6, np.outer([1, 0], np.ones(67)), np.full((2, 67), 0.1)).astype(dtype)
        yield f"a model's parameters in {dtype}", partial(with_radii, m, np.linspace(1, 2, 67, dtype=dtype))
        X = kernel.operands(dtype, 5, 1)[0]
        yield f"a symmetric matrix in {dtype}", partial(gram, X)
        yield f"sparse points in {dtype}", partial(gram, scipy.sparse.csr_array(X * (X > 0)))
    for dtype in eigh.ORDERS:
        yield f"swapped axes in {dtype}", partial(gathered, eigh.matrices(3, dtype))


# CuPy probes the driver with calls that may fail. The library checks the result of each of its own.
PARTS = {"all": Part(cases, largest_within(1e-3), options=("--report-api-errors", "no"))}

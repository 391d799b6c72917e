"""The directions of fibers in a generated diffusion MRI scan, from a 3 x 3 tensor in each voxel."""

import time

import numpy as np
from numpy.typing import ArrayLike, NDArray

import headrace as hr
from headrace._durations import duration
from headrace.cli.demo.shared import Outcome

Array = NDArray[np.float64]

_VOXELS = 192, 192, 12
_VOXEL_MM = 0.5
# Diffusivities in 1e-3 mm^2/s, as in the brain.
_ALONG, _ACROSS, _ISOTROPIC, _NOISE = 1.7, 0.3, 0.8, 0.03


def trace_fibers() -> Outcome:
    """Decompose every tensor, and again by NumPy."""
    from headrace.plot.tensors import anisotropy_and_directions

    tensors = _phantom()
    hr.linalg.eigh(tensors)  # A first call may start a GPU, which is no part of the comparison.
    start = time.perf_counter()
    w, v = hr.linalg.eigh(tensors)
    middle = time.perf_counter()
    w_numpy, v_numpy = np.linalg.eigh(tensors)
    seconds, numpy_seconds = middle - start, time.perf_counter() - middle

    error = float((np.abs(w - w_numpy) / w_numpy[..., -1:]).max())
    angle = float(np.linalg.norm(np.cross(v[..., -1], v_numpy[..., -1]), axis=-1).max())  # Either sign is right.
    count, plane = w.size // 3, _VOXELS[2] // 2
    return Outcome(
        problem=f"the fibers in a generated diffusion MRI scan, from {count:,} tensors of 3 x 3",
        time=f"{duration(seconds)}; numpy.linalg.eigh takes {duration(numpy_seconds)} on one thread, "
        f"{numpy_seconds / seconds:.3g} times as long",
        check=f"{error:.1e} relative in the eigenvalues and {angle:.1e} rad in the main axes, against NumPy",
        numbers={"seconds": seconds, "error": error, "angle": angle, "numpy_seconds": numpy_seconds, "matrices": count},
        figure=anisotropy_and_directions(
            w[:, :, plane],
            v[:, :, plane],
            voxel_mm=_VOXEL_MM,
            title=f"A generated diffusion MRI scan: one of {_VOXELS[2]} slices, of {count:,} tensors in all",
        ),
    )


def _phantom() -> Array:
    """(*voxels, 3, 3): a ring of fibers, a wave that crosses it and two bundles along z, in isotropic tissue."""
    x, y, z = np.meshgrid(*((np.arange(n) - (n - 1) / 2) * _VOXEL_MM for n in _VOXELS), indexing="ij", sparse=True)
    phase = (x + z) / 12
    # The distance from the middle, the half-width, and the direction.
    bundles: list[tuple[Array, float, tuple[ArrayLike, ...]]] = [
        (np.hypot(x, y) - 34, 6, (-y, x, 0)),
        ((y - 7 * np.sin(phase)) / np.hypot(1, 7 / 12 * np.cos(phase)), 5, (1, 7 / 12 * np.cos(phase), 0)),
        (np.hypot(x + 8, y - 15), 7, (0, 0, 1)),
        (np.hypot(x - 8, y + 15), 7, (0, 0, 1)),
    ]
    tensors, filled = np.zeros((*_VOXELS, 3, 3)), np.zeros((*_VOXELS, 1, 1))
    for distance, width, direction in bundles:
        share = np.exp(-((distance / width) ** 6))[..., None, None]
        d = np.stack(np.broadcast_arrays(*direction), axis=-1)
        d = d / np.linalg.norm(d, axis=-1, keepdims=True)
        tensors += share * (_ACROSS * np.eye(3) + (_ALONG - _ACROSS) * d[..., :, None] * d[..., None, :])
        filled += share
    tensors = tensors / np.maximum(filled, 1) + np.maximum(1 - filled, 0) * _ISOTROPIC * np.eye(3)
    noise = np.random.default_rng(0).normal(0, _NOISE / 2, tensors.shape)
    return tensors + noise + noise.swapaxes(-1, -2)

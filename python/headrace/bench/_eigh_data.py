"""The matrices of the eigendecomposition's benchmark, and the errors of a result."""

import math

import numpy as np

from headrace._processor import Array, Processor

# How much of a batch is checked: a few milliseconds' work on a GPU, and a few tens on a CPU.
_GPU_SAMPLE_ENTRIES = 1 << 24
_CPU_SAMPLE_ENTRIES = 1 << 20
_SAMPLE_MATRICES = 1 << 15

_LOW_RANK_SHARE = 8


def gaussian(processor: Processor, batch: int, n: int, dtype: str) -> Array:
    """X + X' for standard normal X."""
    x = processor.normal(batch * n, n).reshape(batch, n, n)
    return _symmetrized(processor, processor.widen(x) if dtype == "float64" else x, dtype)


def mixed(processor: Processor, batch: int, n: int, dtype: str) -> Array:
    """A third each with clustered, geometric and low-rank spectra, in random orthonormal bases."""
    spacing, rank = float(np.finfo(dtype).eps), np.arange(n)
    clustered = np.where(rank == 0, 1.0, spacing)
    geometric = spacing ** np.linspace(0, 1, n)
    low_rank = np.maximum(1 - rank * _LOW_RANK_SHARE / n, 0)
    spectra = np.stack([clustered, geometric, low_rank])[np.arange(batch) * 3 // batch]
    spectra *= np.random.default_rng(0).choice([-1, 1], spectra.shape)
    q = processor.xp.linalg.qr(processor.widen(processor.normal(batch * n, n, seed=1)).reshape(batch, n, n))[0]
    return _symmetrized(processor, (q * processor.put(spectra / 2)[:, None, :]) @ q.swapaxes(1, 2), dtype)


def ratios(processor: Processor, a: Array, w: Array, v: Array, dtype: str) -> tuple[float, float]:
    """LAPACK's residual and orthogonality ratios in float64: the worst of a sample that ends at the last matrix."""
    batch, n = w.shape
    entries = _GPU_SAMPLE_ENTRIES if processor.on_gpu else _CPU_SAMPLE_ENTRIES
    step = math.ceil(batch / min(max(entries // n**2, 1), _SAMPLE_MATRICES))
    a, w, v = (processor.widen(array[(batch - 1) % step :: step]) for array in (a, w, v))

    def norms(matrices: Array) -> Array:
        return processor.xp.amax(abs(matrices).sum(1), 1)

    residual = norms(a - (v * w[:, None, :]) @ v.swapaxes(1, 2)) / norms(a)
    orthogonality = norms(processor.put(np.eye(n)) - v.swapaxes(1, 2) @ v)
    unit = n * float(np.finfo(dtype).eps)
    return float(residual.max()) / unit, float(orthogonality.max()) / unit


def _symmetrized(processor: Processor, x: Array, dtype: str) -> Array:
    """X + X', in row-major order whichever the library would choose for the sum."""
    a = processor.empty(tuple(x.shape), dtype)
    a[...] = x + x.swapaxes(1, 2)
    return a

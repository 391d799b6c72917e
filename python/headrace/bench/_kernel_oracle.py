"""K'(K v) in float64, on whichever processor holds the data."""

from types import ModuleType

from headrace._processor import Array, Processor

# Entries of K in a block: 2 GB on a GPU, which hides the launches; 8 MB on a CPU, which stays in cache.
GPU_BLOCK_ENTRIES = 2**28
CPU_BLOCK_ENTRIES = 2**20


def exact_dmmv(processor: Processor, kernel: str, sigma: float, x: Array, centers: Array, v: Array) -> Array:
    """Evaluate the product for "gaussian", "laplacian", "matern 1.5" or "matern 2.5".

    Differences would take minutes at these sizes. Norms and dot products lose 1e-16 |z|^2 in r^2, and are folded into
    one matrix product because passes over the block are all the cost.
    """
    xp, z, v = processor.xp, processor.widen(centers) / sigma, processor.widen(v)
    half_norms = -0.5 * (z * z).sum(1)[:, None]
    right = xp.hstack([z, xp.ones_like(half_norms), half_norms]).T
    rows = max(1, (GPU_BLOCK_ENTRIES if processor.on_gpu else CPU_BLOCK_ENTRIES) // len(z))
    total = xp.zeros_like(v)
    for first in range(0, len(x), rows):
        z = processor.widen(x[first : first + rows]) / sigma
        half_norms = -0.5 * (z * z).sum(1)[:, None]
        block = _values(xp, kernel, xp.hstack([z, half_norms, xp.ones_like(half_norms)]) @ right)
        total += block.T @ (block @ v)
    return total


def _values(xp: ModuleType, kernel: str, exponent: Array) -> Array:
    """Turn -r^2 / 2 into kernel values, overwriting it."""
    if kernel == "gaussian":
        return xp.exp(exponent, out=exponent)
    a = xp.abs(exponent, out=exponent)  # Rounding can leave r^2 just below zero.
    a *= {"laplacian": 2.0, "matern 1.5": 6.0, "matern 2.5": 10.0}[kernel]
    xp.sqrt(a, out=a)
    decay = xp.exp(-a)
    if kernel == "laplacian":
        return decay
    return decay * (1 + a if kernel == "matern 1.5" else 1 + a * (1 + a / 3))

"""Hermitian test matrices, and the ratios by which an eigendecomposition is judged."""

import functools
from typing import NamedTuple

import numpy as np
import pytest

FORMATS = (np.float32, np.float64, np.complex64, np.complex128)
METHODS = ("direct", "jacobi")
CONTRACT = 10  # The bound on each of the three ratios.

FINE, NOT_CONVERGED, NOT_FINITE, OVERFLOW, OUTSIDE_DOMAIN = range(5)
DIRECT, JACOBI, BASIS_KEPT = range(3)

each_format = pytest.mark.parametrize("dtype", FORMATS)
two_formats = pytest.mark.parametrize("dtype", [np.float32, np.complex128])
each_method = pytest.mark.parametrize("method", METHODS)


def orders_on(device):
    """One order for each family of kernels. The CPU has none that starts above the last but one."""
    return (3, 7, 13, 29, 50, 70, 100, 270) if device == "cuda" else (3, 7, 13, 50, 70)


def spacing(dtype):
    return float(np.finfo(dtype).eps)


def real_type(dtype):
    return np.finfo(dtype).dtype


def is_complex(dtype):
    return np.dtype(dtype).kind == "c"


def wide(a):
    return np.asarray(a, np.complex128 if np.iscomplexobj(a) else np.float64)


def adjoint(a):
    return a.conj().swapaxes(-1, -2)


def diagonal(a):
    return a.diagonal(0, -2, -1)


def diagonal_matrices(w):
    return w[..., None] * np.eye(w.shape[-1], dtype=w.dtype)


def mirrored(a):
    """The Hermitian matrices that the lower triangles stand for."""
    below = np.tril(a, -1)
    return below + adjoint(below) + diagonal_matrices(diagonal(a).real)


def composed(w, v):
    return (wide(v) * wide(w)[..., None, :]) @ adjoint(wide(v))


def function_of(a, f):
    """By LAPACK, in double precision."""
    w, v = np.linalg.eigh(wide(a))
    return composed(f(w), v)


def root_of(p, eps=0.0, negative="clip", rcond=None):
    """What ``inverse_root`` does to ascending eigenvalues."""

    def f(w):
        shifted = np.maximum(w, 0) if negative == "clip" else w - np.minimum(w[..., :1], 0)
        is_cut = False if rcond is None else w <= rcond * w[..., -1:]
        return np.where(is_cut, np.inf, shifted + eps) ** (-1 / p)

    return f


def noise(seed, shape, dtype):
    parts = np.random.default_rng([seed, *shape]).standard_normal((2 if is_complex(dtype) else 1, *shape))
    return (parts[0] + 1j * parts[1] if is_complex(dtype) else parts[0]).astype(dtype)


def gaussian(count, n, dtype, seed=0):
    """X + X', the input of the benchmarks."""
    x = noise(seed, (count, n, n), dtype)
    return x + adjoint(x)


def unitary(count, n, dtype, seed=0):
    """In double precision."""
    return np.linalg.qr(wide(noise(seed + 1000, (count, n, n), dtype))).Q


def with_spectra(w, dtype, seed=0):
    """One matrix for each row of ``w``."""
    w = np.atleast_2d(w)
    return mirrored(composed(w, unitary(*w.shape, dtype, seed))).astype(dtype)


def positive(count, n, dtype, seed=0):
    """Well conditioned, with evenly spaced eigenvalues."""
    return with_spectra(np.tile(np.linspace(0.5, 3, n), (count, 1)), dtype, seed)


def _banded(a, width):
    a = a.copy()
    for top in range(width, len(a) - 1, width):
        q = np.linalg.qr(a[top:, top - width : top], mode="complete").Q
        a[top:] = adjoint(q) @ a[top:]
        a[:, top:] = a[:, top:] @ q
    return np.triu(a, -width)


def _glued_wilkinson(n, glue):
    size = min(21, n // 2 | 1)
    place = np.arange(n) % size
    return np.diag(np.abs(place - size // 2)) + np.diag(np.where(place[1:] == 0, glue, 1.0), -1)


def _matrix(name, n, dtype):
    limits, u, seed = np.finfo(dtype), spacing(dtype), NAMES.index(name)
    rng, t = np.random.default_rng([seed, n]), np.linspace(0, 1, n)
    spectra = {"even": 1 - t * (1 - u), "geometric": u**t, "clustered": np.where(t == 0, 1, u)}
    factors = {"large": float(limits.max) ** 0.5 * u / n, "small": float(limits.smallest_normal) ** 0.5 * n / u}
    signs, double = rng.choice([-1, 1], n), np.result_type(dtype, np.float64)
    match name.split():
        case ["zero"]:
            a = np.zeros((n, n))
        case ["identity"]:
            a = np.eye(n)
        case ["diagonal", spectrum, *_]:
            a = np.diag(signs * spectra[spectrum])
        case ["dense", spectrum, *_]:
            a = with_spectra(signs * spectra[spectrum], double, seed)[0]
        case ["uniform", *_]:
            a = rng.uniform(-1, 1, (n, n)) + (1j * rng.uniform(-1, 1, (n, n)) if is_complex(dtype) else 0)
        case ["banded", *_]:
            a = _banded(with_spectra(signs * spectra["even"], double, seed)[0], rng.integers(n // 16, n) + 1)
        case ["ones"]:
            a = np.ones((n, n))
        case ["rank", rank]:
            x = noise(seed, (n, 1 if rank == "one" else n // 4 + 1), double)
            a = x @ adjoint(x)
        case ["zero", "rows"]:
            kept = np.arange(n) % 3 == 1
            a = gaussian(1, n, double, seed)[0] * np.outer(kept, kept)
        case ["wilkinson"]:
            a = _glued_wilkinson(n, u**0.5)
    return mirrored(a * factors.get(name.split()[-1], 1)).astype(dtype)


_FIVE = ("even", "geometric", "clustered", "even large", "even small")
LAPACK_TYPES = (
    "zero",
    "identity",
    *(f"{shape} {spectrum}" for shape in ("diagonal", "dense") for spectrum in _FIVE),
    *(f"{shape}{scale}" for shape in ("uniform", "banded") for scale in ("", " large", " small")),
)
NAMES = (*LAPACK_TYPES, "ones", "rank one", "rank quarter", "zero rows", "wilkinson")
FEW = ("dense geometric", "dense clustered", "uniform large", "ones", "rank quarter", "wilkinson")


class Cases(NamedTuple):
    a: np.ndarray
    w: np.ndarray
    names: tuple[str, ...]


@functools.cache
def hard_cases(n, dtype, names=NAMES):
    """A read-only batch, with LAPACK's eigenvalues in double precision."""
    a = np.stack([_matrix(name, n, dtype) if n else np.empty((0, 0), dtype) for name in names])
    a.flags.writeable = False
    return Cases(a, np.linalg.eigvalsh(wide(a)), names)


def mixed_batch(n, dtype):
    """Matrices that take different paths and numbers of steps: all kinds, or for a large order a few."""
    return hard_cases(n, dtype, NAMES if n <= 64 else ("zero", "diagonal even", *FEW))


def _times_power_of_two(a, exponent):
    a = np.ascontiguousarray(wide(a))
    return np.ldexp(a.view(np.float64), exponent).view(a.dtype)


def _exponent(a):
    largest = np.maximum(np.abs(a.real), np.abs(a.imag)).max((-2, -1), initial=0)
    return -np.frexp(largest)[1][..., None]


def _norm(a):
    return np.abs(a).sum(-2).max(-1, initial=0)


def residual(a, w, v):
    """|A - V diag(w) V'| / (n u |A|), in the 1-norm, after scaling. ``a`` holds both triangles."""
    exponent, unit = _exponent(a), max(a.shape[-1], 1) * spacing(v.dtype)
    a, w = _times_power_of_two(a, exponent[..., None]), _times_power_of_two(w, exponent)
    return _norm(a - composed(w, v)) / (unit * np.maximum(_norm(a), 1e-200))


def orthogonality(v):
    """|I - V' V| / (n u), in the 1-norm."""
    return _norm(np.eye(v.shape[-1]) - adjoint(wide(v)) @ wide(v)) / (max(v.shape[-2], 1) * spacing(v.dtype))


def value_error(w, expected, ranks=slice(None)):
    """The largest error over sqrt(max(n, 10)) u max|w|, plus the least subnormal. ``w`` holds only ``ranks``."""
    unit = max(expected.shape[-1], 10) ** 0.5 * spacing(w.dtype) * np.abs(expected).max(-1, initial=0)
    return np.abs(w - expected[..., ranks]).max(-1, initial=0) / (unit + float(np.finfo(w.dtype).smallest_subnormal))


def off_diagonal(a, v):
    """The share of V' A V, in the Frobenius norm, that lies off its diagonal."""
    b = adjoint(wide(v)) @ wide(a) @ wide(v)
    return np.linalg.norm(b - diagonal_matrices(diagonal(b)), axis=(-2, -1)) / np.linalg.norm(wide(a), axis=(-2, -1))


def has_the_phase_rule(v):
    """Whether each column's largest entry is real and positive. Rounding decides near ties of complex moduli."""
    if v.size == 0:
        return np.ones(v.shape[:-2], bool)
    if not is_complex(v.dtype):
        return (np.take_along_axis(v, np.abs(v).argmax(-2, keepdims=True), -2) > 0).all((-2, -1))
    least = (1 - 8 * spacing(v.dtype)) * np.abs(wide(v)).max(-2, keepdims=True)
    return ((v.imag == 0) & (v.real >= least)).any(-2).all(-1)


def breaches(a, w, v=None, expected=None, names=None, *, phases=True, bounds=None):
    """One line for each way in which ascending results break the contract. ``a`` holds both triangles."""
    where = f"{a.dtype} n={a.shape[-1]}"
    if (w.shape, w.dtype) != (a.shape[:-1], real_type(a.dtype)):
        return [f"{where}: w is {w.dtype} {w.shape}"]
    if v is not None and (v.shape, v.dtype) != (a.shape, a.dtype):
        return [f"{where}: v is {v.dtype} {v.shape}"]
    expected = np.linalg.eigvalsh(wide(a)) if expected is None else expected
    ratios, rules = {"value error": value_error(w, expected)}, {"not ascending": (w[..., :-1] <= w[..., 1:]).all(-1)}
    if v is not None:
        largest = np.abs(expected).max(-1, initial=0)
        is_rounded = (largest > 0) & (largest < np.finfo(w.dtype).smallest_normal)
        ratios |= {"residual": np.where(is_rounded, 0, residual(a, w, v)), "orthogonality": orthogonality(v)}
        rules |= {"wrong phase": has_the_phase_rule(v)} if phases else {}
    rules |= {name: ratio <= (bounds or {}).get(name, CONTRACT) for name, ratio in ratios.items()}
    return [
        f"{where} {f'matrix {b}' if names is None else names[b]}: {name}"
        + (f" {ratios[name].flat[b]:.3g}" if name in ratios else "")
        for name, holds in rules.items()
        for b in np.flatnonzero(~holds)[: len(NAMES)]
    ]


def distance(x, expected):
    """The worst of the matrices' largest errors, each over its largest expected entry."""
    assert x.shape == expected.shape, (x.shape, expected.shape)
    return np.max(np.abs(x - expected).max((-2, -1)) / np.abs(expected).max((-2, -1)))


def arrays_of(results):
    """All the arrays of a call's results, through any lists and reports."""
    if isinstance(results, list | tuple):
        return [array for part in results for array in arrays_of(part)]
    return [results]


def assert_same(results, expected, note=""):
    for index, (left, right) in enumerate(zip(arrays_of(results), arrays_of(expected), strict=True)):
        np.testing.assert_array_equal(on_host(left), on_host(right), f"result {index}, {note}", strict=True)


def torch_for(device):
    torch = pytest.importorskip("torch")
    if device == "cuda" and not torch.cuda.is_available():
        pytest.skip("this torch has no GPU support")
    return torch


def resident(a, device):
    """Where the device can use it without a transfer."""
    return torch_for(device).tensor(a, device=device) if device == "cuda" else a


def on_host(array):
    if hasattr(array, "detach"):
        return array.detach().cpu().numpy()
    return array.get() if hasattr(array, "get") else np.asarray(array)

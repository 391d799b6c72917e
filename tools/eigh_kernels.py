"""A small case of every GPU kernel behind `eigh`.

Run it as `compute-sanitizer --tool memcheck python tools/eigh_kernels.py [DTYPE [ORDER...]]`, and with racecheck.
"""

import sys

import numpy as np

import headrace as hr

# Each order is just past the start of one kernel's range.
ORDERS = {
    "float32": (1, 3, 8, 9, 13, 17, 25, 33, 49, 65, 97, 129, 257, 518),
    "float64": (3, 8, 9, 13, 17, 25, 33, 49, 65, 97, 129, 257),
    "complex64": (4, 5, 9, 17, 33, 65, 97),
    "complex128": (4, 5, 9, 17, 33, 49),
}
JACOBI = (3, 4, 17, 33, 49, 65)
PRODUCTS = 17


def matrices(n: int, dtype: str) -> np.ndarray:
    """One of full rank and, where that is quick, one that deflates and one that is diagonal."""
    x, y = np.random.default_rng(n).standard_normal((2, n, n))
    x = x + 1j * y if "complex" in dtype else x
    low = x[:, : n // 4 + 1]
    return np.stack([x + x.conj().T, low @ low.conj().T, np.eye(n)][: 3 if n < 100 else 1]).astype(dtype)


def run(dtype: str, n: int) -> None:
    a = matrices(n, dtype)
    w, v = hr.linalg.eigh(a)
    if np.abs(a @ v - v * w[:, None, :]).max() > 10 * n * np.finfo(dtype).eps * np.abs(w).max():
        raise SystemExit(f"order {n} in {dtype} is wrong")
    if n in JACOBI:
        hr.linalg.eigh(a[:2], method="jacobi", max_sweeps=1, errors="flag")
    if n == PRODUCTS:
        hr.linalg.eigh(a, basis=v)
        hr.linalg.eigh_backward(w, v, w, v)
        hr.linalg.inverse_root(a, 2, eps=1.0)
        hr.linalg.inverse_root_backward(a, 2, v, eps=1.0)


def main() -> None:
    with hr.config(device="cuda"):
        for dtype in sys.argv[1:2] or ORDERS:
            for n in list(map(int, sys.argv[2:])) or ORDERS[dtype]:
                run(dtype, n)
                print(dtype, n, flush=True)


if __name__ == "__main__":
    main()

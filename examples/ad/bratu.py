"""Bratu's equation, -Laplacian(u) = exp(u) on [-1/2, 1/2]^2, whose solution is ln(8 / (1 + r^2)^2)."""

import numpy as np

import headrace as hr

n = 127
axis, h = np.linspace(-0.5, 0.5, n + 2, retstep=True)
exact = np.log(8 / (1 + axis[:, None] ** 2 + axis**2) ** 2)
ring = exact.copy()
ring[1:-1, 1:-1] = 0


def F(u: hr.ad.Dual) -> hr.ad.Dual:
    laplacian = hr.ad.diff2(np.pad(u, 1) + ring, np.eye(2, dtype=int), h).sum(axis=0)
    return -laplacian[1:-1, 1:-1] - np.exp(u)


result = hr.ad.newton(F, np.zeros((n, n)))
print(f"{result.n_iter} steps; largest error {abs(result.x - exact[1:-1, 1:-1]).max():.4e}")

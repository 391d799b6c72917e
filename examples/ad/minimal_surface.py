"""The minimal surface over [-1, 1]^2 with Scherk's boundary values, whose solution is ln(cos y / cos x)."""

import numpy as np

import headrace as hr

n = 127
axis, h = np.linspace(-1, 1, n + 2, retstep=True)
exact = np.log(np.cos(axis) / np.cos(axis[:, None]))
ring = exact.copy()
ring[1:-1, 1:-1] = 0


def F(u: hr.ad.Dual) -> hr.ad.Dual:
    whole = np.pad(u, 1) + ring
    ux, uy = (hr.ad.diff_centered(whole, e, h) for e in ([1, 0], [0, 1]))
    uxx, uyy = (hr.ad.diff2(whole, e, h) for e in ([1, 0], [0, 1]))
    uxy = hr.ad.diff_cross(whole, [1, 0], [0, 1], h)
    return (2 * ux * uy * uxy - (1 + uy**2) * uxx - (1 + ux**2) * uyy)[1:-1, 1:-1]


result = hr.ad.newton(F, np.zeros((n, n)))
print(f"{result.n_iter} steps; largest error {abs(result.x - exact[1:-1, 1:-1]).max():.4e}")

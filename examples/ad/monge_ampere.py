"""det(Hess u) = f on [-1, 1]^2, by the monotone scheme of Benamou, Collino and Mirebeau; u = exp(r^2 / 2)."""

import numpy as np

import headrace as hr

n = 127
h = 2 / (n + 1)
axis = -1 + h * np.arange(-1, n + 3)
r2 = axis[:, None] ** 2 + axis**2
inner = np.s_[..., 2:-2, 2:-2]
ring, f = np.exp(r2 / 2), ((1 + r2) * np.exp(r2))[inner]
exact = ring[inner].copy()
ring[inner] = 0
# (2, 3, 6): six superbases of three offsets each.
superbases = np.transpose(
    [
        base
        for s in (1, -1)
        for base in ([(1, 0), (0, 1), (1, s)], [(1, 0), (1, s), (2, s)], [(0, 1), (1, s), (1, 2 * s)])
    ]
)


def F(u: hr.ad.Dual) -> hr.ad.Dual:
    a, b, c = np.maximum(hr.ad.diff2(np.pad(u, 2) + ring, superbases, h)[inner], 0)
    determinant = (a * b + b * c + c * a) / 2 - (a**2 + b**2 + c**2) / 4
    for p, q, r in (a, b, c), (b, c, a), (c, a, b):
        determinant = np.where(p >= q + r, q * r, determinant)
    return f - determinant.min(axis=0)


# The start is convex, and each step must keep it so: where convexity is lost, the Jacobian is singular.
result = hr.ad.newton(F, 2 * (r2[inner] - 2), damping=None, admissible=lambda u, values: values < f / 2)
print(f"{result.n_iter} steps; largest error {abs(result.x - exact).max():.4e}")

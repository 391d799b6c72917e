"""The divergence-free reconstruction by one full solve for each point, and fields to try it on."""

import itertools
import math

import numpy as np
from scipy import linalg


def polynomial_count(d, degree):
    return d * math.comb(degree + d, d) - math.comb(degree + d - 1, d)


def default_size(d, degree):
    return 2 * math.ceil(polynomial_count(d, degree) / d) + 1


def polynomials(u, degree):
    """(points, d, fields): a basis of the divergence-free polynomials."""
    d, fields = u.shape[1], []
    for powers in itertools.product(range(degree + 1), repeat=d):
        if sum(powers) > degree:
            continue
        for k in range(d if powers[-1] == 0 else d - 1):
            field = np.zeros_like(u)
            field[:, k] = (u**powers).prod(1)
            if k < d - 1 and powers[k]:
                moved = np.add(powers, np.eye(d, dtype=int)[-1] - np.eye(d, dtype=int)[k])
                field[:, -1] = -powers[k] / moved[-1] * (u**moved).prod(1)
            fields.append(field)
    return np.stack(fields, axis=-1)


def kernel_matrix(left, right, kernel, degree):
    v, d = left[:, None] - right, left.shape[1]
    r = np.linalg.norm(v, axis=-1)
    if kernel == "phs":
        q = min(max(degree - 1 + degree % 2, 3), 7)
        a, b = -q * (q + d - 3) * r ** (q - 2), q * (q - 2) * np.where(r > 0, r, 1) ** (q - 4)
    else:
        j = np.arange(1, 6)
        e, decay = 2.0**j / 16, 2 ** (-8 * j / 3)
        w, t = decay / ((d - 1) * decay @ e**2), r[..., None] * e
        a, b = (np.exp(-t) * ((d - 1) * (1 + t) - t**2)) @ (w * e**2), np.exp(-t) @ (w * e**4)
    blocks = a[..., None, None] * np.eye(d) + b[..., None, None] * v[..., :, None] * v[..., None, :]
    return blocks.transpose(0, 2, 1, 3).reshape(len(left) * d, -1)


def displacements(nodes, origin, period):
    v = nodes - origin
    for axis, length in enumerate(period or ()):
        if length:
            v[:, axis] -= length * np.trunc(v[:, axis] / length + np.copysign(0.5, v[:, axis]))
    return v


def nearest(nodes, points, size, period=None):
    return np.array([(displacements(nodes, y, period) ** 2).sum(1).argsort(kind="stable")[:size] for y in points])


def in_stencil_units(nodes, y, period=None):
    v = displacements(nodes, y, period)
    centroid = v.mean(0)
    h = np.linalg.norm(v - centroid, axis=1).max()
    return (v - centroid) / h, -centroid[None] / h


def polynomial_rank(nodes, degree):
    G = polynomials(in_stencil_units(nodes, nodes[0])[0], degree).reshape(nodes.size, -1)
    pivots = abs(linalg.qr(G, mode="r", pivoting=True)[0].diagonal())
    return int((pivots > 1e-12 * pivots[0]).sum())


def reconstruct(nodes, values, points, indices, *, degree=4, kernel="phs", period=None):
    found = []
    for y, stencil in zip(points, indices, strict=True):
        u, at = in_stencil_units(nodes[stencil], y, period)
        G = polynomials(u, degree).reshape(u.size, -1)
        system = np.block([[kernel_matrix(u, u, kernel, degree), G], [G.T, np.zeros((G.shape[1],) * 2)]])
        right = np.hstack([kernel_matrix(at, u, kernel, degree), polynomials(at, degree)[0]])
        found.append(values[stencil].ravel() @ np.linalg.solve(system, right.T)[: u.size])
    return np.array(found)


def scattered(count, d, seed=0):
    return np.random.default_rng([seed, count, d]).uniform(size=(count, d))


def grid(side, d, *, endpoint=True):
    axis = np.linspace(0, 1, side, endpoint=endpoint)
    return np.stack(np.meshgrid(*[axis] * d, indexing="ij"), axis=-1).reshape(-1, d)


def vortices(points):
    """Smooth, divergence-free and of period 1 along every axis."""
    s, c = np.sin(2 * np.pi * points.T), np.cos(2 * np.pi * points.T)
    if len(s) == 2:
        return np.stack([s[0] * c[1], -c[0] * s[1]], axis=1)
    return np.stack([s[2] + c[1], s[0] + c[2], s[1] + c[0]], axis=1)


def worst(found, expected):
    assert found.shape == expected.shape
    return abs(found - expected).max() / abs(expected).max()


def divergence(jacobian):
    """As a share of the largest derivative."""
    return abs(np.trace(jacobian, axis1=-2, axis2=-1)).max() / abs(jacobian).max()

"""The part of `headrace demo` that solves a non-linear equation: a soap film on a bent ring."""

import time
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

import headrace as hr
from headrace.cli.terminal import Progress

_SIDE = 255
_RADIUS = 0.98


class Film(NamedTuple):
    unknowns: int
    steps: int
    residual: float
    seconds: float
    plot: str


def span_film(picture: Path, progress: Progress) -> Film:
    """Solve the minimal-surface equation in a disc whose edge rises and falls three times."""
    from headrace.io import check_output, whole_file
    from headrace.plot import surface_and_residuals

    check_output(picture)
    axis, h = np.linspace(-1, 1, _SIDE, retstep=True)
    ring = hr.ad.Dirichlet(lambda p: np.hypot(*p) - _RADIUS, lambda p: 0.2 * np.cos(3 * np.arctan2(*p)), [axis, axis])

    def curvature(u: hr.ad.Dual) -> Any:
        ux, uy = hr.ad.gradient(u, h, boundary=ring)
        (uxx, uxy), (_, uyy) = hr.ad.hessian(u, h, boundary=ring)
        return np.where(ring.inside, 2 * ux * uy * uxy - (1 + uy**2) * uxx - (1 + ux**2) * uyy, u)

    start = time.perf_counter()
    harmonic = hr.ad.newton(
        lambda u: np.where(ring.inside, hr.ad.diff2(u, np.eye(2, dtype=int), h, boundary=ring).sum(axis=0), u),
        np.zeros((_SIDE, _SIDE)),
    )
    film = hr.ad.newton(curvature, harmonic.x)
    seconds = time.perf_counter() - start

    progress("drawing", 0, 0)
    unknowns = int(ring.inside.sum())
    title = f"A soap film on a bent ring: {unknowns:,} unknowns"
    figure = surface_and_residuals(axis, axis, np.where(ring.inside, film.x, np.nan), film.residuals, title=title)
    with whole_file(picture) as file:
        figure.savefig(file, format="png")
    return Film(unknowns, film.n_iter, film.residuals[-1], seconds, str(picture))

"""A soap film on a bent ring, by Newton's method with sparse derivatives."""

import time
from typing import Any

import numpy as np
from numpy.typing import NDArray

import headrace as hr
from headrace._durations import duration
from headrace.cli.demo.shared import Outcome

_SIDE = 255
_RADIUS = 0.98
_SCALE = 1.4  # Of Enneper's surface, which folds over at 0.8 times this radius.
_FIXED_POINT_STEPS = 40  # Within the ring, each cuts the error by three.


def span_film() -> Outcome:
    """Solve the minimal-surface equation in a disc whose edge rises and falls three times."""
    from headrace.plot import surface_and_residuals

    axis, h = np.linspace(-1, 1, _SIDE, retstep=True)
    ring = hr.ad.Dirichlet(
        lambda p: np.hypot(*p) - _RADIUS, lambda p: _enneper(_on_ring(np.arctan2(p[1], p[0]))), [axis, axis]
    )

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

    exact = _enneper((axis[:, None] + 1j * axis)[ring.inside])
    error = float(np.abs(film.x[ring.inside] - exact).max() / np.ptp(exact))
    residual, unknowns = film.residuals[-1], len(exact)

    title = f"A soap film on a bent ring: {unknowns:,} unknowns"
    figure = surface_and_residuals(axis, axis, np.where(ring.inside, film.x, np.nan), film.residuals, title=title)
    surface: Any = figure.axes[0]
    wire = _on_ring(np.linspace(0, 2 * np.pi, 361))
    surface.plot(wire.real, wire.imag, _enneper(wire), color="0.15", linewidth=2.5, zorder=10)
    surface.set(aspect="equal", zlabel="Height")
    return Outcome(
        problem=f"a soap film on a bent ring: the minimal-surface equation in {unknowns:,} unknowns",
        time=f"{duration(seconds)} for {film.n_iter} Newton steps from a harmonic start, to residual {residual:.1e}",
        check=f"{error:.1e} of the height, against Enneper's exact surface",
        numbers={"seconds": seconds, "error": error, "residual": residual, "unknowns": unknowns, "steps": film.n_iter},
        figure=figure,
    )


def _on_ring(angle: NDArray[np.float64]) -> NDArray[np.complex128]:
    return np.asarray(_RADIUS * np.exp(1j * angle))


def _enneper(points: NDArray[np.complex128]) -> NDArray[np.float64]:
    """The height over x + iy of Enneper's surface with three lobes: 2/3 Re w^3, where x + iy = w - conj(w)^5 / 5."""
    w = z = points / _SCALE
    for _ in range(_FIXED_POINT_STEPS):
        w = z + w.conj() ** 5 / 5
    return _SCALE * 2 / 3 * (w**3).real

"""A cloud of gas bubbles rings after the pressure in the liquid jumps.

Bubbles of one rest radius differ a little in radius R and wall velocity V, which four nodes describe. The rest radii
are lognormal: each Gauss-Hermite point is a system of the batch, and the cloud is their weighted sum. As the sizes ring
at different rates, the cloud calms down long before its bubbles do.

    python bubbles.py [--device cpu] [--plot bubbles.png]
"""

import argparse

import numpy as np
from numpy.typing import NDArray

import headrace as hr

GAMMA = 1.4
PRESSURE = 1 / 0.7
SPREAD = 0.2  # Of the logarithm of the rest radius.
SIZES = 101  # With fewer, they fall into step again and the cloud seems to revive.

# What a model of bubbly flow needs. The last is the gas pressure, times the volume, for a rest radius of 1.
WANTED = {"R^3": [3, 0], "R^2 V": [2, 1], "R^3 V^2": [3, 2], "R^(3-3 gamma)": [3 * (1 - GAMMA), 0]}


def cloud(times: NDArray[np.float64]) -> NDArray[np.float64]:
    """The wanted moments at each time."""
    z, shares = np.polynomial.hermite_e.hermegauss(SIZES)
    r0 = np.exp(SPREAD * z)
    mean, sigma = np.array([r0, 0 * r0]), np.array([0.02 * r0, np.full(SIZES, 0.02)])
    start = hr.moments.gaussian_moments(mean, sigma, hr.moments.indices("chyqmom", 4))

    model = hr.moments.RayleighPlesset(pressure=PRESSURE, r0=r0, gamma=GAMMA, inv_re=0.01)
    run = hr.moments.evolve(model, start, times, method="chyqmom")

    nodes = hr.moments.invert(run.moments.swapaxes(0, 1), "chyqmom")  # Each time of each system is a cell.
    return hr.moments.project(nodes, list(WANTED.values())) @ (shares / shares.sum())


def draw(times: NDArray[np.float64], moments: NDArray[np.float64], path: str) -> None:
    from matplotlib.figure import Figure

    figure = Figure(figsize=(9, 5), dpi=150, layout="constrained")
    for panel, name, values in zip(figure.subplots(2, 2).flat, WANTED, moments, strict=True):
        panel.plot(times, values)
        panel.set(xlabel="Time", ylabel=f"Mean of {name}")
    figure.savefig(path)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--device", default="auto")
    parser.add_argument("--plot", metavar="FILE.png")
    arguments = parser.parse_args()

    times = np.linspace(0, 12, 241)
    with hr.config(device=arguments.device):
        moments = cloud(times)
    print("".join(f"{name:>15}" for name in ("t", *WANTED)))
    for row in np.column_stack([times, moments.T])[::20]:
        print("".join(f"{value:15.6f}" for value in row))
    if arguments.plot:
        draw(times, moments, arguments.plot)


if __name__ == "__main__":
    main()

"""Learn a periodic flow from its forcing, save the model, and ask it for the field between the nodes.

python traveling_waves.py [--device cpu] [--output waves.hr]
"""

import argparse

import numpy as np
from numpy.typing import NDArray

import headrace as hr

Array = NDArray[np.float64]


def simulate(strength: Array, points: Array) -> Array:
    """Stands for a solver: cells that a forcing of this strength spins and carries along x. (runs, points, 2)."""
    a = strength[:, None]
    x, y = points[:, 0] - 2 * a**2, points[:, 1]
    return np.stack([a * np.sin(x) * np.cos(y), -a * np.cos(x) * np.sin(y)], axis=-1)


def main() -> None:
    parser = argparse.ArgumentParser(description="Learn a periodic flow from its forcing.")
    parser.add_argument("--device", default="auto")
    parser.add_argument("--output", default="waves.hr")
    arguments = parser.parse_args()

    random = np.random.default_rng(0)
    nodes, points = random.uniform(0, 2 * np.pi, (1000, 2)), random.uniform(0, 2 * np.pi, (200, 2))
    strength, new = np.linspace(0.5, 1.5, 200), random.uniform(0.5, 1.5, 20)
    profile = np.sin(np.linspace(0, np.pi, 50))

    with hr.config(device=arguments.device):
        model = hr.operators.KernelOperator()
        model.fit(np.outer(strength, profile), simulate(strength, nodes), nodes=nodes, period=(2 * np.pi, 2 * np.pi))
        model.save(arguments.output)

        model, forcing, truth = hr.load(arguments.output), np.outer(new, profile), simulate(new, points)
        between = model.predict(forcing, points=points)
        print(f"error at the nodes: {model.error(forcing, simulate(new, nodes)):.1e}")
        print(f"error between them: {np.linalg.norm(between - truth) / np.linalg.norm(truth):.1e}")


if __name__ == "__main__":
    main()

"""The kernel benchmark's problems: synthetic data in the shapes of well-known data sets."""

from dataclasses import dataclass
from types import ModuleType

import numpy as np

from headrace._processor import Array, Processor

TEST_ROWS = 10_000
WILD_FACTOR = 1e3  # Hundreds of sigmas out: beyond what distances from half-precision operands can serve.


@dataclass(frozen=True)
class Shape:
    """Rows, centres, features and targets, with the settings of a fit."""

    n: int
    m: int
    d: int
    t: int = 1
    sigma: float = 5.0
    penalty: float = 1e-7
    dtype: str = "float32"
    wild_every: int | None = None


SHAPES = {
    "higgs": Shape(1_000_000, 20_000, 28),
    "taxi": Shape(1_000_000, 20_000, 9, sigma=2.0),
    "msd": Shape(500_000, 20_000, 90, sigma=9.0, penalty=1e-6),
    "timit": Shape(200_000, 20_000, 440, t=144, sigma=20.0),
    "higgs64": Shape(250_000, 20_000, 28, dtype="float64"),
    "wide": Shape(1_000_000, 100_000, 28),
    "streamed": Shape(50_000_000, 5_000, 28),
    "huge-fit": Shape(10_000_000, 100_000, 28),
    "csr": Shape(20_000, 10_000, 1_000_000, sigma=1.0),
    "cpu": Shape(50_000, 2_000, 28, penalty=1e-6),
    # Ten times these rows are timed too. The centres are few enough that the products outweigh the factorisation.
    "rows": Shape(400_000, 10_000, 28),
    "cpu-rows": Shape(10_000, 1_000, 28, penalty=1e-6),
}


@dataclass(frozen=True)
class Problem:
    """Training and test rows. The centres are the first m training rows, and v is their targets."""

    shape: Shape
    x: Array
    y: Array
    x_test: Array
    y_test: Array

    @property
    def centers(self) -> Array:
        """The first m training rows."""
        return self.x[: self.shape.m]

    @property
    def v(self) -> Array:
        """The right-hand side of the timed products."""
        return self.y[: self.shape.m]


def make_problem(shape: Shape, processor: Processor) -> Problem:
    """Draw normal rows and noisy waves across them.

    The peers were measured on exactly these draws, in this order: a change would make their test errors incomparable.
    """
    generator, rows = np.random.default_rng(0), shape.n + TEST_ROWS
    x = generator.standard_normal((rows, shape.d), dtype=np.float32)
    slow, fast = generator.standard_normal((2, shape.d, shape.t), dtype=np.float32) / shape.d**0.5
    noise = generator.standard_normal((rows, shape.t), dtype=np.float32)
    y = _waves(np, x, slow, fast, noise)
    all_x, all_y = (processor.put(array.astype(shape.dtype, copy=False)) for array in (x, y))
    return Problem(shape, all_x[: shape.n], all_y[: shape.n], all_x[shape.n :], all_y[shape.n :])


def draw_problem(shape: Shape, processor: Processor) -> Problem:
    """As `make_problem`, but by the processor's own generator, where no test error is to be compared with a peer's."""
    rows = shape.n + TEST_ROWS
    x, noise = processor.normal(rows, shape.d), processor.normal(rows, shape.t, seed=1)
    slow, fast = (processor.normal(shape.d, shape.t, seed=seed) / shape.d**0.5 for seed in (2, 3))
    y = _waves(processor.xp, x, slow, fast, noise)
    if shape.wild_every:
        x[:: shape.wild_every] *= WILD_FACTOR
    if shape.dtype == "float64":
        x, y = processor.widen(x), processor.widen(y)
    return Problem(shape, x[: shape.n], y[: shape.n], x[shape.n :], y[shape.n :])


def _waves(xp: ModuleType, x: Array, slow: Array, fast: Array, noise: Array) -> Array:
    return xp.sin(x @ slow) + 0.5 * xp.cos(2 * (x @ fast)) + 0.1 * noise

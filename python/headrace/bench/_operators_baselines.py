"""Operator learning with a dense kernel matrix, and stencil weights by batched LU, on NumPy and SciPy or on torch."""

import importlib
import itertools
import math
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor

import numpy as np
from numpy.typing import NDArray

import headrace as hr
from headrace._processor import Array, Processor

_SKETCH_COLUMNS = 48  # Well above the rank of any input here.
_RANK_TOLERANCE = 1e-10
_PRINCIPAL = 3
_MEAN_DIMENSION = 15
_DEGREE = 4


class Algebra:
    """What NumPy and torch do not spell alike, for NumPy."""

    kernel_rows = 8  # At a time, so that a block's temporaries stay in a core's cache.
    stencils = 16

    def __init__(self, processor: Processor) -> None:
        self.processor, self.xp = processor, processor.xp

    def in_blocks(self, work: Callable[[slice], None], count: int, size: int) -> None:
        """NumPy's elementwise operations take one core each, so the blocks go to as many threads as we use."""
        with ThreadPoolExecutor(hr.info().threads) as pool:
            list(pool.map(work, _blocks(count, size)))

    def solve(self, factor: Array, right: Array) -> Array:
        return importlib.import_module("scipy.linalg").cho_solve((factor, True), right, check_finite=False)

    def add_product(self, total: Array, a: Array, b: Array) -> Array:
        total += a @ b
        return total

    def by_rows(self, matrix: Array) -> Array:
        return np.ascontiguousarray(matrix)

    def smallest(self, rows: Array, count: int) -> Array:
        return np.argpartition(rows, count - 1, axis=1)[:, :count]

    def replayed(self, call: Callable[[], Array]) -> Callable[[], Array]:
        """The same call, in a CUDA graph where there are such."""
        return call


class _TorchAlgebra(Algebra):
    kernel_rows = 1024  # Few launches, and little of the triangle that the factorisation does not read.
    stencils = 2000  # A gigabyte of systems in 3D.

    def in_blocks(self, work: Callable[[slice], None], count: int, size: int) -> None:
        for block in _blocks(count, size):
            work(block)

    def solve(self, factor: Array, right: Array) -> Array:
        return self.xp.cholesky_solve(right, factor)

    def add_product(self, total: Array, a: Array, b: Array) -> Array:
        return total.addmm_(a, b)

    def by_rows(self, matrix: Array) -> Array:
        return matrix.contiguous()

    def smallest(self, rows: Array, count: int) -> Array:
        return rows.topk(count, largest=False, sorted=False).indices

    def replayed(self, call: Callable[[], Array]) -> Callable[[], Array]:
        cuda = self.xp.cuda
        self.processor.wait()
        with cuda.device(self.processor.device):
            graph, stream = cuda.CUDAGraph(), cuda.Stream()
            with cuda.stream(stream):
                call()  # cuBLAS sets up for a stream at first use, which cannot be captured.
            self.processor.wait()
            with cuda.graph(graph, stream=stream, capture_error_mode="thread_local"):
                result = call()

        def replay() -> Array:
            graph.replay()
            return result

        return replay


def algebra_for(processor: Processor) -> Algebra | None:
    """None for CuPy, which has no baseline."""
    kind = {"NumPy": Algebra, "torch": _TorchAlgebra}.get(processor.library)
    return None if kind is None else kind(processor)


def _blocks(count: int, size: int) -> list[slice]:
    return [slice(start, min(start + size, count)) for start in range(0, count, size)]


def _squared_distances(a: Array, b: Array) -> Array:
    """Between the rows of two matrices of a few columns."""
    total = a[:, 0, None] - b[:, 0]
    total *= total
    for axis in range(1, a.shape[1]):
        step = a[:, axis, None] - b[:, axis]
        step *= step
        total += step
    return total


class DenseOperator:
    """The model with a fixed shape and an affine mean. It leaves out the gate, which is 1 on all the data here."""

    def __init__(self, algebra: Algebra, inputs: Array, outputs: Array, radius: float, nugget: float) -> None:
        self._algebra, self._radius, self._shape = algebra, radius, tuple(outputs.shape[1:])
        self._outputs = outputs.reshape(len(outputs), -1)
        self._find_coordinates(inputs)
        self._trend = self._trend_at(self._coordinates)
        self._factor = algebra.processor.cholesky(self._upper_triangle(nugget))
        solved = algebra.solve(self._factor, self._trend)
        self._to_mean = algebra.xp.linalg.solve(self._trend.T @ solved, solved.T)
        self._mean = self._to_mean @ self._outputs
        rest = self._trend @ -self._mean
        rest += self._outputs
        self._coefficients = algebra.solve(self._factor, rest)

    def _lengths(self, matrix: Array, axis: int) -> Array:
        return self._algebra.xp.linalg.norm(matrix, None, axis)

    def _find_coordinates(self, inputs: Array) -> None:
        processor, linalg = self._algebra.processor, self._algebra.xp.linalg
        self._center = inputs.mean(0)
        standard = inputs - self._center
        self._deviation = self._lengths(standard, 0) / math.sqrt(len(inputs))
        standard /= self._deviation
        span = linalg.qr(standard @ processor.widen(processor.normal(inputs.shape[1], _SKETCH_COLUMNS)))[0]
        _, values, directions = linalg.svd(span.T @ standard, full_matrices=False)
        self._directions = self._algebra.by_rows(directions[: int((values > _RANK_TOLERANCE * values[0]).sum())])
        self._coordinates = standard @ self._directions.T
        self._spread = self._lengths(self._coordinates[:, :_MEAN_DIMENSION], 0) / math.sqrt(len(inputs) - 1)
        self._principal = self._coordinates[:, :_PRINCIPAL] / self._radius
        self._residual = self._coordinates[:, _PRINCIPAL:]
        self._residual_squares = (self._residual * self._residual).sum(1)
        largest, residual = float(self._lengths(self._coordinates, 1).max()), float(self._residual_squares.max())
        self._delta = max(0.01 * largest, 2.2 * math.sqrt(residual))

    def _trend_at(self, coordinates: Array) -> Array:
        xp = self._algebra.xp
        return xp.concatenate([xp.ones_like(coordinates[:, :1]), coordinates[:, :_MEAN_DIMENSION] / self._spread], 1)

    def _kernel(self, out: Array, coordinates: Array, outside: Array | None, columns: slice) -> None:
        """`outside` is a column: each row's distance from the span of the training inputs."""
        xp, principal = self._algebra.xp, coordinates[:, :_PRINCIPAL] / self._radius
        if principal.shape[1] == 1:
            t = principal - self._principal[columns, 0]
            xp.abs(t, out=t)
        else:
            t = _squared_distances(principal, self._principal[columns])
            xp.sqrt(t, out=t)
        value = t * (35 / 3)
        value += 6
        value *= t
        value += 1
        t -= 1
        xp.clip(t, None, 0, out=t)
        t *= t
        value *= t
        t *= t
        if (s := self._residual_distances(coordinates[:, _PRINCIPAL:], outside, columns)) is not None:
            value *= (1 + s * (1 + s / 3)) * xp.exp(-s)
        xp.multiply(value, t, out=out)

    def _residual_distances(self, residual: Array, outside: Array | None, columns: slice) -> Array | None:
        """In units of delta. A column if the inputs have no residual, and None if it would hold only zeros."""
        xp = self._algebra.xp
        if not residual.shape[1]:
            return None if outside is None else outside / self._delta
        own = (residual * residual).sum(1)[:, None]
        squares = (own if outside is None else own + outside * outside) + self._residual_squares[columns]
        squares = self._algebra.add_product(squares, -2 * residual, self._residual[columns].T)
        xp.clip(squares, 0, None, out=squares)
        xp.sqrt(squares, out=squares)
        squares /= self._delta
        return squares

    def _upper_triangle(self, nugget: float) -> Array:
        runs = len(self._coordinates)
        matrix = self._algebra.processor.empty((runs, runs), "float64")

        def fill(rows: slice) -> None:
            self._kernel(matrix[rows, rows.start :], self._coordinates[rows], None, slice(rows.start, None))

        self._algebra.in_blocks(fill, runs, self._algebra.kernel_rows)
        matrix.reshape(-1)[:: runs + 1] = 1 + nugget
        return matrix

    def _features(self, queries: Array) -> tuple[Array, Array]:
        standard = (queries - self._center) / self._deviation
        coordinates = standard @ self._directions.T
        outside = self._lengths(standard - coordinates @ self._directions, 1)[:, None]
        kernel = self._algebra.processor.empty((len(queries), len(self._coordinates)), "float64")

        def fill(rows: slice) -> None:
            self._kernel(kernel[rows], coordinates[rows], outside[rows], slice(None))

        self._algebra.in_blocks(fill, len(queries), self._algebra.kernel_rows)
        return kernel, self._trend_at(coordinates)

    def by_coefficients(self, queries: Array) -> Callable[[], Array]:
        """A call that predicts these queries, with the coefficients laid out for it."""
        self._coefficients = self._algebra.by_rows(self._coefficients)

        def predict() -> Array:
            kernel, trend = self._features(queries)
            return self._algebra.add_product(trend @ self._mean, kernel, self._coefficients).reshape(-1, *self._shape)

        return self._algebra.replayed(predict)

    def by_weights(self, queries: Array) -> Array:
        kernel, trend = self._features(queries)
        weights = self._algebra.solve(self._factor, kernel.T).T
        weights = weights + (trend - weights @ self._trend) @ self._to_mean
        return (weights @ self._outputs).reshape(-1, *self._shape)


def _solenoidal_basis(dimension: int) -> tuple[NDArray[np.int64], NDArray[np.float64]]:
    """Exponents, (axis, monomial), and the divergence-free fields in them, (component, monomial, field)."""
    monomials = [powers for powers in itertools.product(range(_DEGREE + 1), repeat=dimension) if sum(powers) <= _DEGREE]
    last, fields = dimension - 1, []
    for (index, powers), axis in itertools.product(enumerate(monomials), range(dimension)):
        if axis == last and powers[last]:
            continue
        field = np.zeros((dimension, len(monomials)))
        field[axis, index] = 1
        if powers[axis]:  # The last component cancels the derivative.
            partner = tuple(power - (k == axis) + (k == last) for k, power in enumerate(powers))
            field[last, monomials.index(partner)] = -powers[axis] / partner[last]
        fields.append(field)
    return np.ascontiguousarray(np.array(monomials, np.int64).T), np.stack(fields, axis=2)


class DenseStencils:
    """Divergence-free weights of the cubic spline, from an LU factorisation of each point's whole saddle system."""

    def __init__(self, algebra: Algebra, nodes: Array, points: Array) -> None:
        self._algebra, dimension = algebra, nodes.shape[1]
        self._exponents, self._basis = map(algebra.processor.put, _solenoidal_basis(dimension))
        size = min(len(nodes), 2 * math.ceil(self._basis.shape[2] / dimension) + 1)
        self._indices = algebra.processor.empty((len(points), size), "int64")
        self._weights = algebra.processor.empty((len(points), dimension, size, dimension), "float64")

        def solve(block: slice) -> None:
            self._indices[block] = algebra.smallest(_squared_distances(points[block], nodes), size)
            self._weights[block] = self._solve(nodes[self._indices[block]], points[block])

        algebra.in_blocks(solve, len(points), algebra.stencils)

    def _solve(self, stencils: Array, points: Array) -> Array:
        xp, (count, size, dimension) = self._algebra.xp, stencils.shape
        centroid = stencils.mean(1)[:, None]
        reach = xp.amax(xp.linalg.norm(stencils - centroid, None, 2), 1)[:, None, None]
        own, target = (stencils - centroid) / reach, (points[:, None] - centroid) / reach
        samples = size * dimension
        order = samples + self._basis.shape[2]
        system = self._algebra.processor.empty((count, order, order), "float64")
        right = self._algebra.processor.empty((count, dimension, order), "float64")
        self._fill(system, own, own)
        self._fill(right, target, own)
        system[:, samples:, :samples] = system[:, :samples, samples:].swapaxes(1, 2)
        system[:, samples:, samples:] = 0
        return xp.linalg.solve(system, right.swapaxes(1, 2))[:, :samples].reshape(count, dimension, size, dimension)

    def _fill(self, out: Array, places: Array, stencils: Array) -> None:
        """A row for each component at each place: the kernel v v' / r - d r I to each sample, then the polynomials."""
        xp, height, (_, size, dimension) = self._algebra.xp, places.shape[1], stencils.shape
        steps = [places[:, :, None, axis] - stencils[:, None, :, axis] for axis in range(dimension)]
        r = xp.clip(xp.sqrt(sum(step * step for step in steps)), 1e-100, None)
        powers = xp.stack([places**power for power in range(_DEGREE + 1)], 3)
        monomials = math.prod(powers[:, :, axis][:, :, self._exponents[axis]] for axis in range(dimension))
        for i in range(dimension):
            rows, direction = out[:, i * height : (i + 1) * height], steps[i] / r
            for j in range(dimension):
                xp.multiply(direction, steps[j], out=rows[:, :, j * size : (j + 1) * size])
            rows[:, :, i * size : (i + 1) * size] -= dimension * r
            rows[:, :, dimension * size :] = monomials @ self._basis[i]

    def __call__(self, values: Array) -> Array:
        return self._algebra.xp.einsum("qpnj,pjnk->qpk", values[:, self._indices], self._weights)

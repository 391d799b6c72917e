"""The oracle: numbers with dense first and second derivatives, in NumPy's arrays of objects.

NumPy itself then does the broadcasting, the subscripts and the reductions.
"""

import math

import numpy as np

import headrace as hr


class Jet:
    def __init__(self, value, g=0.0, H=0.0):
        self.value, self.g, self.H = float(value), g, H

    def through(self, f, first, second):
        return Jet(f, first * self.g, first * self.H + second * np.multiply.outer(self.g, self.g))

    def __add__(self, other):
        if isinstance(other, np.ndarray):
            return NotImplemented
        other = jet(other)
        return Jet(self.value + other.value, self.g + other.g, self.H + other.H)

    def __mul__(self, other):
        if isinstance(other, np.ndarray):
            return NotImplemented
        other = jet(other)
        mixed = np.multiply.outer(self.g, other.g) if np.ndim(self.g) and np.ndim(other.g) else 0.0
        H = self.value * other.H + other.value * self.H + mixed + np.transpose(mixed)
        return Jet(self.value * other.value, self.value * other.g + other.value * self.g, H)

    __radd__, __rmul__ = __add__, __mul__

    def __neg__(self):
        return self * -1

    def __sub__(self, other):
        return self + -other

    def __rsub__(self, other):
        return -self + other

    def __pow__(self, p):
        x = self.value
        return self.through(x**p, p * x ** (p - 1), p * (p - 1) * x ** (p - 2))

    def __truediv__(self, other):
        return self * other**-1.0

    def __rtruediv__(self, other):
        return self**-1.0 * other

    def __abs__(self):
        return self * np.sign(self.value)

    def __lt__(self, other):
        return self.value < jet(other).value

    def __le__(self, other):
        return self.value <= jet(other).value

    def __gt__(self, other):
        return self.value > jet(other).value

    def __ge__(self, other):
        return self.value >= jet(other).value

    def sqrt(self):
        return self**0.5

    def exp(self):
        return self.through(*[math.exp(self.value)] * 3)

    def sin(self):
        return self.through(math.sin(self.value), math.cos(self.value), -math.sin(self.value))

    def tanh(self):
        return 1 - 2 / ((2 * self).exp() + 1)


def jet(value):
    return value if isinstance(value, Jet) else Jet(value)


def objects(array):
    """Constants become jets too, since NumPy asks each element for its own functions."""
    return np.asarray(np.frompyfunc(jet, 1, 1)(array), dtype=object)


def jets(*arrays):
    units = iter(np.eye(sum(np.size(array) for array in arrays)))
    return [objects(np.frompyfunc(lambda value: Jet(value, next(units)), 1, 1)(array)) for array in arrays]


def assert_close(found, expected, tolerance=1e-12):
    """Relative to the largest expected size, or to 1."""
    expected = np.asarray(expected)
    assert np.shape(found) == expected.shape
    size = np.abs(expected[np.isfinite(expected)]).max(initial=1)
    np.testing.assert_allclose(found, expected, rtol=0, atol=tolerance * size)


def assert_matches(dual, expected, tolerance=1e-11):
    """Through every way to read derivatives."""
    expected, n = objects(expected), dual.n_vars
    J = np.array([np.broadcast_to(item.g, n) for item in expected.flat]).reshape(expected.size, n)
    assert_close(dual.value, np.array([item.value for item in expected.flat]).reshape(expected.shape), tolerance)
    assert_close(dual.to_dense(), J, tolerance)
    matrix = dual.to_csr()
    assert_close(matrix.toarray(), J, tolerance)
    assert matrix.data.all() and (np.diff(matrix.tocoo().row.astype(np.int64) * n + matrix.indices) > 0).all()
    coef, index = dual.coef, dual.index
    summed, shape = np.zeros_like(J), (dual.size, coef.shape[-1])
    np.add.at(summed, (np.arange(dual.size)[:, None], index.reshape(shape)), coef.reshape(shape))
    assert_close(summed, J, tolerance)
    weights, h = np.cos(np.arange(expected.size)), np.sin(np.arange(n))
    assert_close(dual.jvp(h).ravel(), J @ h, 10 * tolerance)
    assert_close(dual.vjp(weights.reshape(expected.shape)), weights @ J, 10 * tolerance)
    if dual.order == 2:
        H = sum((weight * item.H for weight, item in zip(weights, expected.flat, strict=True)), np.zeros((n, n)))
        assert_close((dual * weights.reshape(expected.shape)).hessian().toarray(), H, 10 * tolerance)


def check(formula, *arrays):
    expected = formula(*jets(*arrays))
    for order in 1, 2:
        assert_matches(formula(*hr.ad.variables(*arrays, order=order)), expected)

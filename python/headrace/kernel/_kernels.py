"""Kernel functions and their products."""

from __future__ import annotations

import abc
import dataclasses
import functools
import math
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import ArrayLike, NDArray

from headrace import _arrays, _core, _values
from headrace._arrays import AnyArray, floats
from headrace._call import Call
from headrace._config import DeviceLike, MemoryLike
from headrace._errors import named
from headrace._estimator import Parameters
from headrace._sparse import points

SigmaLike: TypeAlias = float | str | ArrayLike


def optional_floats(name: str, value: AnyArray) -> AnyArray:
    return None if value is None else floats(name, value)


@dataclasses.dataclass(frozen=True)
class Gradient:
    """What `Kernel.mmv_grad` returns."""

    grad_log_sigma: float | NDArray[np.float64] | None
    """Shaped as sigma, in float64 on the host; None for a dot-product kernel."""
    grad_z: AnyArray = dataclasses.field(repr=False)
    """Shaped as Z, in X's type, device and precision."""


def shaped_as_sigma(values: NDArray[np.float64] | None) -> float | NDArray[np.float64] | None:
    return values if values is None or values.ndim else float(values)


class Kernel(Parameters, abc.ABC):
    """A kernel k, and products with K = k(X, Z), which is never stored whole.

    X is (n, d) and Z is (m, d): NumPy, torch, CuPy or JAX arrays with any strides, memory maps, lists or DataFrames.
    Either may be sparse: CSR of SciPy, torch or CuPy, and their other formats at the price of a conversion.
    Results have X's type, device and precision. Every method takes ``device=`` and ``memory=``; see `headrace.config`.
    """

    @abc.abstractmethod
    def _to_core(self) -> _core.Kernel: ...

    def matrix(
        self, X: AnyArray, Z: AnyArray, *, out: AnyArray = None, device: DeviceLike = None, memory: MemoryLike = None
    ) -> AnyArray:
        """Return K, in `out` if that is given. It is exactly symmetric when Z is X.

        Examples
        --------
        >>> Laplacian(2.0).matrix([[0.0], [2.0]], [[0.0]]).round(3)
        array([[1.   ],
               [0.368]])
        """
        try:
            x = points("X", X)
            target = None if out is None else _arrays.writable("out", out)
            call = Call(X, [x, x if Z is X else points("Z", Z), target], device, memory)
            core = self._to_core()
        except ValueError as error:
            raise named("kernel.matrix", error) from None
        x, z, target = call.arguments
        core.matrix(x, z, target, call.context)
        return call.result if out is None else out

    __call__ = matrix

    def diag(self, X: AnyArray, Z: AnyArray, *, device: DeviceLike = None, memory: MemoryLike = None) -> AnyArray:
        """Return k(X[i], Z[i]) for each i.

        Examples
        --------
        >>> Linear().diag([[1.0], [2.0]], [[3.0], [4.0]])
        array([3., 8.])
        """
        try:
            call = Call(X, [points("X", X), points("Z", Z)], device, memory)
            core = self._to_core()
        except ValueError as error:
            raise named("kernel.diag", error) from None
        x, z = call.arguments
        core.diag(x, z, call.context)
        return call.result

    def mmv(
        self, X: AnyArray, Z: AnyArray, v: AnyArray, *, device: DeviceLike = None, memory: MemoryLike = None
    ) -> AnyArray:
        """Return K v, for v of shape (m,) or (m, t).

        Examples
        --------
        >>> Linear().mmv([[1.0], [2.0]], [[3.0], [4.0]], [1.0, 1.0])
        array([ 7., 14.])
        """
        try:
            call = Call(X, [points("X", X), points("Z", Z), floats("v", v)], device, memory)
            core = self._to_core()
        except ValueError as error:
            raise named("kernel.mmv", error) from None
        x, z, v = call.arguments
        core.mmv(x, z, v, call.context)
        return call.result

    def dmmv(
        self,
        X: AnyArray,
        Z: AnyArray,
        v: AnyArray = None,
        w: AnyArray = None,
        *,
        weight: AnyArray = None,
        device: DeviceLike = None,
        memory: MemoryLike = None,
    ) -> AnyArray:
        """Return K' (weight * (K v) + w). An absent v or w is zero, and an absent weight is one.

        Examples
        --------
        >>> Linear().dmmv([[1.0], [2.0]], [[3.0]], w=[1.0, 1.0])
        array([9.])
        """
        try:
            terms = [optional_floats(name, value) for name, value in (("v", v), ("w", w), ("weight", weight))]
            call = Call(X, [points("X", X), points("Z", Z), *terms], device, memory)
            core = self._to_core()
        except ValueError as error:
            raise named("kernel.dmmv", error) from None
        x, z, v, w, weight = call.arguments
        core.dmmv(x, z, v, w, weight, call.context)
        return call.result

    def mmv_grad(
        self,
        X: AnyArray,
        Z: AnyArray,
        w: AnyArray,
        v: AnyArray,
        *,
        device: DeviceLike = None,
        memory: MemoryLike = None,
    ) -> Gradient:
        """Return the gradients of ``sum(w * (K v))`` by log sigma and by Z. They are computed in float64.

        Examples
        --------
        >>> gradient = Gaussian(1.0).mmv_grad([[1.0]], [[0.0]], [1.0], [1.0])
        >>> round(gradient.grad_log_sigma, 3), gradient.grad_z.round(3)
        (0.607, array([[0.607]]))
        """
        try:
            call = Call(X, [points("X", X), points("Z", Z), floats("w", w), floats("v", v)], device, memory)
            core = self._to_core()
        except ValueError as error:
            raise named("kernel.mmv_grad", error) from None
        x, z, w, v = call.arguments
        by_sigma = core.mmv_grad(x, z, w, v, call.context)
        return Gradient(shaped_as_sigma(by_sigma), call.result)

    def __eq__(self, other: object) -> bool:
        if not isinstance(other, Kernel) or type(other) is not type(self):
            return NotImplemented
        theirs = other.get_params()
        return all(np.array_equal(value, theirs[name]) for name, value in self.get_params().items())

    def __hash__(self) -> int:
        return hash(type(self))  # The parameters can change.


@functools.lru_cache(maxsize=64)
def _isotropic(sigma: float, nu: float) -> _core.Kernel:
    return _core.Kernel.matern(np.array(_values.number("sigma", sigma)), nu)


class DistanceKernel(Kernel):
    """A function of r, the Euclidean distance in units of sigma."""

    nu: float

    def __init__(self, sigma: SigmaLike = "auto") -> None:
        self.sigma = sigma

    def _to_core(self) -> _core.Kernel:
        nu = _values.number("nu", self.nu)
        if type(self.sigma) is float or type(self.sigma) is int:
            return _isotropic(self.sigma, nu)
        if isinstance(self.sigma, str):
            if self.sigma != "auto":
                raise ValueError(f'sigma is {self.sigma!r}; it must be "auto", a number or an array.')
            return _core.Kernel.matern(None, nu)
        return _core.Kernel.matern(_arrays.to_numpy(floats("sigma", self.sigma)), nu)


class Gaussian(DistanceKernel):
    """exp(-r^2 / 2). scikit-learn's rbf ``gamma`` is 1 / (2 sigma^2).

    Parameters
    ----------
    sigma
        A number; one per feature; or a positive definite matrix S, for r^2 = (x - z)' S^-1 (x - z).
        In an estimator, ``"auto"`` is the median non-zero distance among the first 1000 centers.

    Examples
    --------
    >>> Gaussian([1.0, 2.0])([[0.0, 0.0]], [[0.0, 2.0]]).round(3)
    array([[0.607]])
    """

    nu = math.inf


class Laplacian(DistanceKernel):
    """exp(-r), with the Euclidean r (scikit-learn's takes the L1 distance). `sigma` is as for `Gaussian`.

    Examples
    --------
    >>> Laplacian(5.0)([[0.0, 0.0]], [[3.0, 4.0]]).round(3)
    array([[0.368]])
    """

    nu = 0.5


class Matern(DistanceKernel):
    """The Matern kernel for `nu` of 0.5 (the Laplacian), 1.5, 2.5 or inf (the Gaussian).

    Examples
    --------
    >>> Matern(1.0, nu=2.5)([[0.0]], [[1.0]]).round(3)
    array([[0.524]])
    """

    def __init__(self, sigma: SigmaLike = "auto", *, nu: float = 1.5) -> None:
        super().__init__(sigma)
        self.nu = nu


class DotProductKernel(Kernel):
    """A function of s = gamma <x, z> + beta."""

    _family: _core.Family
    degree: float = 1

    def __init__(self, gamma: float = 1, beta: float = 0) -> None:
        self.gamma = gamma
        self.beta = beta

    def _to_core(self) -> _core.Kernel:
        gamma, beta = _values.number("gamma", self.gamma), _values.number("beta", self.beta)
        return _core.Kernel.without_sigma(self._family, gamma, beta, _values.number("degree", self.degree))


class Linear(DotProductKernel):
    """gamma <x, z> + beta.

    Examples
    --------
    >>> Linear(beta=1)([[1.0, 2.0]], [[3.0, 4.0]])
    array([[12.]])
    """

    _family = _core.Family.linear


class Polynomial(DotProductKernel):
    """(gamma <x, z> + beta)^degree. A fractional degree needs a base that is not negative.

    Examples
    --------
    >>> Polynomial()([[1.0]], [[-3.0]])
    array([[-8.]])
    """

    _family = _core.Family.polynomial

    def __init__(self, gamma: float = 1, beta: float = 1, degree: float = 3) -> None:
        super().__init__(gamma, beta)
        self.degree = degree


class Sigmoid(DotProductKernel):
    """tanh(gamma <x, z> + beta). It is not positive definite in general, so a fit may fail.

    Examples
    --------
    >>> Sigmoid()([[1.0]], [[1.0]]).round(3)
    array([[0.762]])
    """

    _family = _core.Family.sigmoid


_BY_NAME: dict[str, type[Kernel]] = {
    kind.__name__.lower(): kind for kind in (Gaussian, Laplacian, Matern, Linear, Polynomial, Sigmoid)
}


def is_function(kernel: object) -> bool:
    return callable(kernel) and not isinstance(kernel, Kernel | type)


def is_precomputed(kernel: object) -> bool:
    return isinstance(kernel, str) and kernel == "precomputed"


def is_matern(kernel: object) -> bool:
    return isinstance(kernel, Matern) or (isinstance(kernel, str) and kernel == "matern")


def resolve(kernel: object) -> Kernel:
    """An estimator's `kernel` option, if that is a built-in one, as a new object."""
    if isinstance(kernel, Kernel):
        return type(kernel)(**kernel.get_params())
    if is_function(kernel) or is_precomputed(kernel):
        raise ValueError("kernel is a function or precomputed, and so has no parameters to set.")
    return _BY_NAME["gaussian" if kernel is None else _values.choice("kernel", kernel, [*_BY_NAME, "precomputed"])]()


def to_core(kernel: object) -> _core.Kernel:
    """An estimator's `kernel` option. A function goes to the core apart from it."""
    if is_function(kernel) or is_precomputed(kernel):
        return _core.Kernel.without_sigma(_core.Family["custom" if is_function(kernel) else "precomputed"], 1, 0, 1)
    return resolve(kernel)._to_core()


def sigma_of(kernel: _core.Kernel) -> Any:
    if kernel.sigma_shape:
        return np.reshape(kernel.sigma_values, kernel.sigma_shape)
    return kernel.sigma_values[0] if kernel.sigma_values else "auto"


def from_core(kernel: _core.Kernel, *, as_matern: bool = False) -> Kernel:
    name = kernel.family.name
    nu = {"laplacian": 0.5, "matern32": 1.5, "matern52": 2.5, "gaussian": math.inf}.get(name)
    if nu is not None and (as_matern or name not in _BY_NAME):
        return Matern(sigma_of(kernel), nu=nu)
    result = _BY_NAME[name]()
    values = {"sigma": sigma_of(kernel), "gamma": kernel.gamma, "beta": kernel.beta, "degree": kernel.degree}
    return result.set_params(**{name: values[name] for name in result.get_params()})

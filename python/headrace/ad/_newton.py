"""Newton's method for systems and energies."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any

from headrace import _arrays, _core, _values
from headrace._arrays import AnyArray
from headrace._call import Call
from headrace._config import DeviceLike, MemoryLike
from headrace._errors import naming
from headrace.ad import _csr, _options, _plain, _traced
from headrace.ad._dual import Dual, core_of


@dataclass(frozen=True, eq=False)
class NewtonResult:
    """Where Newton's method stopped, and how it got there.

    Attributes
    ----------
    x
        The last iterate: an array, or a tuple if the start was one.
    converged : bool
    reason : str
        "residual" or "step"; or a failure: "nonfinite", "singular", "linear_solver", "line_search" or "max_iter".
    n_iter : int
    residuals : list of float
        max |F| at each iterate, the start included.
    steps : list of float
        The share of each step that was taken.
    linear_iterations : list of int
        For each step; 0 unless by multigrid.
    solver : str
        The last that was used: "multigrid", "direct" or "callable".
    timings : dict
        Seconds of "assembly", "linear_solve" and "line_search", and the "total".
    compiled : bool
        Whether a fused plan evaluated the function.
    why_not_compiled : str or None

    Examples
    --------
    >>> import headrace as hr
    >>> hr.ad.newton(lambda x: 2 * x - 1, [0.0])
    NewtonResult(converged=True, reason='residual', n_iter=1, solver='direct')
    """

    x: AnyArray = field(repr=False)
    converged: bool
    reason: str
    n_iter: int
    residuals: list[float] = field(repr=False)
    steps: list[float] = field(repr=False)
    linear_iterations: list[int] = field(repr=False)
    solver: str
    timings: dict[str, float] = field(repr=False)
    compiled: bool = field(repr=False)
    why_not_compiled: str | None = field(repr=False)


class _Problem:
    """The caller's functions as the core calls them. The arrays that it hands over wait in `call.raw_results`."""

    def __init__(self, x0: AnyArray, device: DeviceLike, memory: MemoryLike) -> None:
        self._has_tuple = isinstance(x0, tuple)
        self._gives_tuple = False
        arrays = x0 if self._has_tuple else (x0,)
        if not arrays:
            raise ValueError("x0 is an empty tuple.")
        self._count = len(arrays)
        self._like = _plain.stand_in(arrays[0])
        self.call = Call(arrays[0], [_arrays.floats("x0", array) for array in arrays], device, memory)

    def _handed_over(self) -> list[AnyArray]:
        arrays = [self.call.for_caller(array) for array in self.call.raw_results]
        self.call.raw_results.clear()
        return arrays

    def _as_given(self, parts: list[Any]) -> Any:
        return tuple(parts) if self._has_tuple else parts[0]

    def evaluate(
        self, function: Callable[..., Any], args: Sequence[Any], x: list[_core.Dual]
    ) -> list[_core.Dual] | str:
        """Or why it cannot be recorded. An error of the function's own comes again when it is called with values."""
        if not x[0].is_recorded:
            return self._results(function, args, x)
        try:
            with _traced.recording():
                return self._results(function, args, x)
        except Exception as error:
            return str(error) or type(error).__name__

    def _results(self, function: Callable[..., Any], args: Sequence[Any], x: list[_core.Dual]) -> list[_core.Dual]:
        result = function(self._as_given([Dual(part, self._like) for part in x]), *args)
        self._gives_tuple = isinstance(result, tuple | list)
        return [core_of(part, "the function's result") for part in (result if self._gives_tuple else (result,))]

    def admit(self, admissible: Callable[[Any, Any], Any]) -> bool:
        arrays = self._handed_over()
        values = arrays[self._count :]
        verdict = admissible(self._as_given(arrays[: self._count]), tuple(values) if self._gives_tuple else values[0])
        return bool(verdict.all() if hasattr(verdict, "all") else verdict)

    def solve(self, solver: Callable[[Any, AnyArray], AnyArray]) -> AnyArray:
        arrays = self._handed_over()
        return _plain.lent(
            _arrays.floats("the solver's result", solver(_csr.sparse(arrays[:3], len(arrays[3])), arrays[3]))
        )

    def solution(self) -> Any:
        return self._as_given(self._handed_over())


def _newton_options(problem: _Problem, given: dict[str, Any]) -> _core.NewtonOptions:
    admissible, solver = given["admissible"], given["solver"]
    options = _core.NewtonOptions()
    options.atol = _values.optional_number("atol", given["atol"])
    options.xtol = _values.optional_number("xtol", given["xtol"])
    options.max_iter = _values.integer("max_iter", given["max_iter"])
    options.min_step = _values.number("min_step", given["min_step"])
    options.linear_rtol = _values.number("linear_rtol", given["linear_rtol"])
    options.compile = _values.flag("compile", given["compile"])
    options.shift = core_of(given["shift"], "shift")
    options.set_damped(given["damping"] is not None and bool(_values.choice("damping", given["damping"], ("armijo",))))
    options.set_flags(not _values.raises(given["errors"]))
    if admissible is not None:
        if not callable(admissible):
            raise TypeError(f"admissible is {type(admissible).__name__}; it must be a function of y and F(y).")
        options.set_admissible(lambda: problem.admit(admissible))
    if callable(solver):
        options.set_solve(lambda: problem.solve(solver))
    else:
        options.solver = _options.solver(solver)
    return options


def _run(name: str, function: Callable[..., Any], given: dict[str, Any]) -> NewtonResult:
    """`given` has the arguments of `newton`, by name."""
    args = given["args"]
    if not callable(function):
        raise TypeError(f"ad.{name}: the function is {type(function).__name__}; it must be callable.")
    if not isinstance(args, tuple | list):
        raise TypeError(f"ad.{name}: args is {type(args).__name__}; it must be a tuple.")
    with naming(f"ad.{name}"):
        problem = _Problem(given["x0"], given["device"], given["memory"])
        options = _newton_options(problem, given)

    method: Callable[..., _core.NewtonResult] = _core.ad_newton if name == "newton" else _core.ad_minimize
    found = method(lambda x: problem.evaluate(function, args, x), problem.call.arguments, options, problem.call.context)
    return NewtonResult(
        problem.solution(),
        found.converged,
        found.reason.name,
        len(found.steps),
        found.residuals,
        found.steps,
        found.linear_iterations,
        found.solver.name,
        dict(zip(("assembly", "linear_solve", "line_search", "total"), found.timings, strict=True)),
        compiled=found.why_not_compiled is None,
        why_not_compiled=found.why_not_compiled,
    )


def newton(
    F: Callable[..., Any],
    x0: AnyArray,
    *,
    args: Sequence[Any] = (),
    admissible: Callable[[Any, Any], Any] | None = None,
    atol: float | None = None,
    xtol: float | None = None,
    max_iter: int = 50,
    min_step: float = 2.0**-20,
    shift: AnyArray = 0.0,
    damping: str | None = "armijo",
    solver: str | Callable[[Any, AnyArray], AnyArray] = "auto",
    linear_rtol: float = 1e-6,
    errors: str = "raise",
    compile: bool = True,
    device: DeviceLike = None,
    memory: MemoryLike = None,
) -> NewtonResult:
    """Solve ``F(x, *args) = 0`` by damped Newton steps, with the exact sparse Jacobian.

    Parameters
    ----------
    F
        Array code, which gets a `Dual`, or a tuple of them if x0 is a tuple. It gives an array, or a tuple of arrays,
        with as many elements as there are unknowns.
    x0
        The start.
    args
        Passed on to F.
    admissible
        ``admissible(y, F(y))`` says whether a step may end at y. It gets plain arrays.
    atol, xtol
        Stop when ``max|F| < atol``, or after a step of at most ``xtol * max|x|``. Default: 1e-8 and 1e-12, or in
        float32 1e-4 and 1e-6.
    max_iter, min_step
        Give up after so many steps, or when a step must be cut to less than this share.
    shift
        Added to the Jacobian's diagonal: a number, or one for each row.
    damping
        "armijo" halves a step until the residual's norm falls; None only until it is finite and admissible.
    solver
        "multigrid" for one unknown at each node of a grid; "direct" for a sparse factorisation on the host; "auto" for
        the first where it fits and works, and else the second; or a function ``(J, b) -> d``.
    linear_rtol
        Of multigrid's residual.
    errors
        A failure raises LinAlgError, or under "flag" gives the last iterate.
    compile
        Record F once and run it as a fused plan, if that can be done. Turn it off for an F that has a memory.
    device, memory
        As in `headrace.config`. The budget is for multigrid.

    Examples
    --------
    >>> import numpy as np
    >>> import headrace as hr
    >>> def bratu(u, h):
    ...     return -hr.ad.diff2(u, np.eye(2, dtype=int), h, fill=0.0).sum(axis=0) - np.exp(u)
    >>> result = hr.ad.newton(bratu, np.zeros((63, 63)), args=(1 / 64,))
    >>> result.solver, round(float(result.x.max()), 4)
    ('multigrid', 0.0781)
    """
    return _run("newton", F, locals())


def minimize(
    E: Callable[..., Any],
    x0: AnyArray,
    *,
    args: Sequence[Any] = (),
    admissible: Callable[[Any, Any], Any] | None = None,
    atol: float | None = None,
    xtol: float | None = None,
    max_iter: int = 50,
    min_step: float = 2.0**-20,
    shift: AnyArray = 0.0,
    damping: str | None = "armijo",
    solver: str | Callable[[Any, AnyArray], AnyArray] = "auto",
    linear_rtol: float = 1e-6,
    errors: str = "raise",
    compile: bool = True,
    device: DeviceLike = None,
    memory: MemoryLike = None,
) -> NewtonResult:
    """Find a local minimum of the sum of the elements of ``E(x, *args)``: `newton` on its gradient.

    Steps must lower the energy. Where the Hessian is not positive definite, its diagonal is raised until it is.

    Examples
    --------
    >>> import headrace as hr
    >>> hr.ad.minimize(lambda x: (1 - x[0]) ** 2 + 100 * (x[1] - x[0] ** 2) ** 2, [-1.2, 1.0]).x.round(6)
    array([1., 1.])
    """
    return _run("minimize", E, locals())

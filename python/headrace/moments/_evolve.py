"""Batches of population balances without space."""

from __future__ import annotations

import dataclasses
import math
from collections.abc import Mapping
from numbers import Real
from typing import TypeAlias

import numpy as np

from headrace import _arrays, _core, _values
from headrace._arrays import AnyArray
from headrace._call import Call
from headrace._config import DeviceLike, MemoryLike
from headrace._errors import named
from headrace.moments._arguments import inversion_options, method_number, scheme_number
from headrace.moments._bubbles import Bubble
from headrace.moments._results import Evolution

Dynamics: TypeAlias = str | Bubble | None

FIRST_STEP = 1e-5


def _text(name: str, text: str) -> str:
    """Without what UTF-8 cannot hold, which the parser then refuses as it does any foreign character."""
    if not isinstance(text, str):
        raise ValueError(f"{name} has the name {text!r}; it must be text.")
    return text.encode(errors="replace").decode()


def _rate(name: str, value: object) -> str | None:
    if value is None or isinstance(value, str):
        return value and _text(name, value)
    if callable(value):
        raise ValueError(f'{name} is a function; it must be a number, or an expression as text, such as "2*x".')
    number = _values.number(name, value)
    if not 0 <= number < math.inf:
        raise ValueError(f"{name} is {number}; it must be finite, and zero or more.")
    return repr(number)


class _Balance:
    """A balance's arguments, converted."""

    def __init__(
        self, dynamics: object, method: object, parameters: object, aggregation: object, breakage: object
    ) -> None:
        if not isinstance(dynamics, str | Bubble | None):
            raise ValueError(f"dynamics is {dynamics!r:.80}; it must be an expression as text, a bubble or None.")
        if not isinstance(parameters, Mapping | None):
            raise ValueError(f"parameters is {parameters!r:.80}; it must map names to numbers or arrays.")
        settings = {}
        self._bubble, text = "", dynamics
        if isinstance(dynamics, Bubble):
            settings = {field.name: getattr(dynamics, field.name) for field in dataclasses.fields(dynamics)}
            self._bubble = dynamics._kind
            text = settings.pop("pressure") if isinstance(dynamics.pressure, str) else None
        self._text = _text("dynamics", text) if isinstance(text, str) else None
        self._method = method_number(method)
        self._rates = _rate("aggregation", aggregation), _rate("breakage", breakage)
        self._settings = {name: self._parameter(name, value) for name, value in settings.items()}
        self._parameters = {
            _text("parameters", name): self._parameter(f"parameters[{name!r}]", value)
            for name, value in (parameters or {}).items()
        }

    @staticmethod
    def _parameter(name: str, value: AnyArray) -> AnyArray:
        return float(value) if isinstance(value, Real) else _arrays.floats(name, value)

    def start(
        self, m: AnyArray, array: AnyArray, options: _core.InversionOptions, device: DeviceLike, memory: MemoryLike
    ) -> tuple[Call, _core.Balance]:
        groups = self._settings, self._parameters
        arrays = [value for group in groups for value in group.values() if not isinstance(value, float)]
        call = Call(m, [array, *arrays], device, memory)
        exported = iter(call.arguments[1:])
        settings, parameters = (
            {name: value if isinstance(value, float) else next(exported) for name, value in group.items()}
            for group in groups
        )
        return call, _core.Balance(self._method, self._bubble, self._text, settings, parameters, *self._rates, options)


def evolve_rhs(
    dynamics: Dynamics,
    m: AnyArray,
    *,
    method: str,
    t: float = 0.0,
    parameters: Mapping[str, AnyArray] | None = None,
    aggregation: float | str | None = None,
    breakage: float | str | None = None,
    nodes: int | None = None,
    variant: str | None = None,
    max_skewness: float = 30.0,
    min_mass: float = 0.0,
    adaptive: bool = False,
    rmin: float = 1e-8,
    eabs: float = 1e-8,
    errors: str = "raise",
    device: DeviceLike = None,
    memory: MemoryLike = None,
) -> AnyArray:
    """Return dm/dt at time `t`, in the type of `m`. The arguments are those of `evolve`.

    A rate that is not finite is a `LinAlgError`, unless ``errors="flag"``.

    Examples
    --------
    >>> import headrace as hr
    >>> hr.moments.evolve_rhs("-k*x", [1, 2, 5], method="hyqmom", parameters={"k": 3})
    array([  0.,  -6., -30.])
    """
    try:
        array, time = _arrays.floats("m", m), _values.number("t", t)
        balance = _Balance(dynamics, method, parameters, aggregation, breakage)
        options = inversion_options(nodes, variant, max_skewness, min_mass, adaptive, rmin, eabs, errors)
        call, held = balance.start(m, array, options, device, memory)
    except ValueError as error:
        raise named("moments.evolve_rhs", error) from None
    _core.evolve_rhs(held, call.arguments[0], time, call.context)
    return call.result


def evolve(
    dynamics: Dynamics,
    m: AnyArray,
    times: AnyArray,
    *,
    method: str,
    parameters: Mapping[str, AnyArray] | None = None,
    aggregation: float | str | None = None,
    breakage: float | str | None = None,
    scheme: str = "rk23",
    dt: float | None = None,
    project: bool = False,
    rtol: float = 1e-6,
    atol: float | None = None,
    first_step: float = FIRST_STEP,
    max_steps: int = 1_000_000,
    t_start: float = 0.0,
    nodes: int | None = None,
    variant: str | None = None,
    max_skewness: float = 30.0,
    min_mass: float = 0.0,
    adaptive: bool = False,
    rmin: float = 1e-8,
    eabs: float = 1e-8,
    errors: str = "raise",
    device: DeviceLike = None,
    memory: MemoryLike = None,
) -> Evolution:
    """Integrate each system's moments in float64, and return them at each of `times`.

    Parameters
    ----------
    dynamics
        dx/dt for one coordinate, and the acceleration for two ("chyqmom"): a bubble, None, or an expression in x, xdot,
        t and the parameters, with ``+ - * / **``, exp, log, sqrt, sin, cos, tanh, abs and pi.
    m
        (M, *systems), at the time `t_start`. The systems broadcast with the parameters.
    method
        As for `invert`, whose options apply.
    parameters
        For each name a number, or one for each system.
    aggregation, breakage
        For QMOM, x being a volume: the kernel, a number or an expression in x and y; and the rate of breaking into two
        uniformly distributed pieces, in x.
    scheme
        "rk23" adapts each system's step, from `first_step` on. "euler", "ssprk2" and "ssprk3" take steps of `dt`.
    rtol, atol
        A step's error in a moment stays below `rtol` times its natural size, plus `atol` times the mass. By default
        `atol` is 1e-12, in units of each direction's initial root mean square where that is below 0.01.
    project
        Whether each stage starts from `realize` of its moments. Its jumps defeat the error estimate.
    errors
        "raise" names a system that stops in a `LinAlgError`, once all have ended. "flag" gives it NaN and a status.

    Examples
    --------
    >>> import headrace as hr
    >>> run = hr.moments.evolve("-x", [1, 1, 2], [1.0], method="hyqmom")
    >>> run.moments[0].round(4)
    array([1.    , 0.3679, 0.2707])
    """
    try:
        array, wanted = _arrays.floats("m", m), _values.numbers("times", times, or_one=True)
        balance = _Balance(dynamics, method, parameters, aggregation, breakage)
        options = inversion_options(nodes, variant, max_skewness, min_mass, adaptive, rmin, eabs, errors)
        steps = (
            scheme_number(scheme),
            _values.optional_number("dt", dt),
            _values.flag("project", project),
            _values.number("rtol", rtol),
            _values.optional_number("atol", atol),
            _values.number("first_step", first_step),
            _values.integer("max_steps", max_steps),
            _values.number("t_start", t_start),
        )
        call, held = balance.start(m, array, options, device, memory)
    except ValueError as error:
        raise named("moments.evolve", error) from None
    _core.evolve(held, call.arguments[0], wanted, *steps, call.context)
    moments, final, status, t_end, next_step, accepted, evaluations = map(call.for_caller, call.raw_results)
    return Evolution(np.array(wanted, float), moments, status, t_end, accepted, evaluations, final, next_step)

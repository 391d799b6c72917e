"""From the arguments that the calls share to the core's types."""

from __future__ import annotations

from types import TracebackType

from headrace import _core, _values

_METHODS = ("qmom", "hyqmom", "chyqmom")
_VARIANTS = ("cumulants", "recurrence")
_SCHEMES = ("euler", "ssprk2", "ssprk3", "rk23")
_LARGEST_INT = 2**31 - 1


class Naming:
    """Puts the call's name before a `ValueError` of the block, as the core does with its own."""

    def __init__(self, call: str) -> None:
        self._call = call

    def __enter__(self) -> None:
        pass

    def __exit__(self, kind: object, error: BaseException | None, traceback: TracebackType | None) -> None:
        if isinstance(error, ValueError):
            raise ValueError(f"moments.{self._call}: {error}") from None


def method_number(method: object) -> int:
    return _METHODS.index(_values.choice("method", method, _METHODS))


def scheme_number(scheme: object) -> int:
    return _SCHEMES.index(_values.choice("scheme", scheme, _SCHEMES))


def small_integer(name: str, value: object) -> int:
    return _values.integer(name, value, largest=_LARGEST_INT)


def optional_number(name: str, value: object) -> float | None:
    return None if value is None else _values.number(name, value)


def raises(errors: object) -> bool:
    return _values.choice("errors", errors, ("raise", "flag")) == "raise"


def inversion_options(
    nodes: object = None,
    variant: object = None,
    max_skewness: object = 30.0,
    min_mass: object = 0.0,
    adaptive: object = False,
    rmin: object = 0.0,
    eabs: object = 0.0,
    errors: object = "raise",
) -> _core.InversionOptions:
    return _core.InversionOptions(
        None if nodes is None else small_integer("nodes", nodes),
        None if variant is None else _VARIANTS.index(_values.choice("variant", variant, _VARIANTS)),
        _values.number("max_skewness", max_skewness),
        _values.number("min_mass", min_mass),
        _values.flag("adaptive", adaptive),
        _values.number("rmin", rmin),
        _values.number("eabs", eabs),
        raises(errors),
    )

"""From the arguments that the calls share to the core's types."""

from __future__ import annotations

import functools

from headrace import _core, _values

_METHODS = ("qmom", "hyqmom", "chyqmom")
_VARIANTS = ("cumulants", "recurrence")
_SCHEMES = ("euler", "ssprk2", "ssprk3", "rk23")

_shared_options = functools.lru_cache(maxsize=64)(_core.InversionOptions)  # They cannot change.


def method_number(method: object) -> int:
    return _values.position("method", method, _METHODS)


def scheme_number(scheme: object) -> int:
    return _values.position("scheme", scheme, _SCHEMES)


def inversion_options(
    nodes: object = None,
    variant: object = None,
    max_skewness: object = 30.0,
    min_mass: object = 0.0,
    adaptive: object = False,
    rmin: object = 1e-8,
    eabs: object = 1e-8,
    errors: object = "raise",
) -> _core.InversionOptions:
    return _shared_options(
        None if nodes is None else _values.small_integer("nodes", nodes),
        None if variant is None else _values.position("variant", variant, _VARIANTS),
        _values.number("max_skewness", max_skewness),
        _values.number("min_mass", min_mass),
        _values.flag("adaptive", adaptive),
        _values.number("rmin", rmin),
        _values.number("eabs", eabs),
        _values.raises(errors),
    )

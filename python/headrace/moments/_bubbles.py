"""Models of a gas bubble in a liquid, without dimensions, as `dynamics` for `evolve`."""

from __future__ import annotations

from dataclasses import dataclass
from typing import ClassVar

from headrace._arrays import AnyArray


@dataclass(frozen=True, kw_only=True, eq=False)
class Bubble:
    """The settings of all models. Each is a number, or an array with one for each system.

    Attributes
    ----------
    pressure
        In the liquid, and 1 at rest. It may also be an expression in t.
    r0
        The radius at rest.
    gamma
        The polytropic index.
    ca, inv_re, inv_we
        The cavitation number, and the inverses of Reynolds's and Weber's.
    """

    _kind: ClassVar[str]

    pressure: AnyArray | str = 1.0
    r0: AnyArray = 1.0
    gamma: AnyArray = 1.4
    ca: AnyArray = 1.0
    inv_re: AnyArray = 0.0
    inv_we: AnyArray = 0.0


@dataclass(frozen=True, kw_only=True, eq=False)
class RayleighPlesset(Bubble):
    """A bubble in an incompressible liquid.

    Examples
    --------
    >>> import headrace as hr
    >>> bubble = hr.moments.RayleighPlesset(pressure=1.5)
    >>> float(hr.moments.evolve_rhs(bubble, [1, 1, 0, 1, 0, 0], method="chyqmom")[2])
    -0.5
    """

    _kind = "rayleigh_plesset"


@dataclass(frozen=True, kw_only=True, eq=False)
class LinearBubble(Bubble):
    """`RayleighPlesset`, linearized about its rest.

    Examples
    --------
    >>> import headrace as hr
    >>> float(hr.moments.evolve_rhs(hr.moments.LinearBubble(gamma=1), [1, 2, 0, 4, 0, 0], method="chyqmom")[2])
    -3.0
    """

    _kind = "linear"


@dataclass(frozen=True, kw_only=True, eq=False)
class KellerMiksis(Bubble):
    """A bubble that radiates sound. A `pressure` that depends on t is differentiated exactly.

    Examples
    --------
    >>> import headrace as hr
    >>> bubble = hr.moments.KellerMiksis(pressure="1 + t", sound_speed=4)
    >>> float(hr.moments.evolve_rhs(bubble, [1, 1, 0, 1, 0, 0], method="chyqmom")[2])
    -0.25
    """

    _kind = "keller_miksis"

    sound_speed: AnyArray

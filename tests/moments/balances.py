"""Population balances, each with the oracle's version of it.

A GPU compiles each pair of dynamics and closure, so tests that run there keep to these and to the reference cases.
"""

from dataclasses import dataclass, field

import numpy as np
from cells import CHYQMOM4, CHYQMOM9, HYQMOM2, HYQMOM3, Closure, qmom, recurrence

import headrace as hr
from headrace.bench import _moments_balance_oracle as oracle
from headrace.bench import _moments_data as data


@dataclass(frozen=True)
class Balance:
    """`options` go to the library with `dynamics`, and `laws` to the oracle with `g`."""

    closure: Closure
    dynamics: object
    g: object
    options: dict = field(default_factory=dict)
    laws: dict = field(default_factory=dict)

    @property
    def rate(self):
        return oracle.rate(self.closure.method, self.g, variant=self.closure.variant, **self.laws)

    def start(self, n):
        """Positive sizes. With two coordinates, radii near 1 and small velocities."""
        if self.closure.dims == 1:
            return data.random_sizes(self.closure.count, n)
        factored = data.random_factors(self.closure.count, n)
        factored[1:6] *= 0.05
        factored[1] += 1
        return data.moments_of(factored)

    def _settings(self, options):
        return {"method": self.closure.method, "variant": self.closure.variant} | self.options | options

    def rhs(self, m, **options):
        return hr.moments.evolve_rhs(self.dynamics, m, **self._settings(options))

    def evolve(self, m, times, **options):
        return hr.moments.evolve(self.dynamics, m, times, **self._settings(options))

    def scale(self, moments):
        """Of (times, M, systems...)."""
        return np.array([oracle.tolerance_scale(m, self.closure.method) for m in moments])


def logistic(closure):
    return Balance(closure, "a*x - b*x**2", lambda x, t: 0.8 * x - 0.3 * x**2, {"parameters": {"a": 0.8, "b": 0.3}})


def oscillator(closure):
    return Balance(closure, "-k*x - c*xdot", lambda x, v, t: -2 * x - 0.5 * v, {"parameters": {"k": 2, "c": 0.5}})


def bubbles(model, closure, pressure=1.2, **settings):
    """A pressure of None is a sound wave."""
    if pressure is None:
        text, laws = "1.0 + 0.3*sin(1.5*t)", (lambda t: 1 + 0.3 * np.sin(1.5 * t), lambda t: 0.45 * np.cos(1.5 * t))
    else:
        text, laws = pressure, (lambda t: pressure,)
    dynamics = getattr(hr.moments, model)(pressure=text, **settings)
    return Balance(closure, dynamics, oracle.bubble(model, *laws, **settings))


LIQUID = {"r0": 1.1, "gamma": 1.3, "ca": 0.9, "inv_re": 0.02, "inv_we": 0.07}
OSCILLATOR = oscillator(CHYQMOM4)
BALANCES = {
    "logistic-qmom1": logistic(qmom(1)),
    "logistic-qmom3": logistic(qmom(3)),
    "logistic-hyqmom2": logistic(HYQMOM2),
    "logistic-hyqmom4": logistic(recurrence(4)),
    "functions-hyqmom3": Balance(
        HYQMOM3,
        "(exp(-x)*sin(pi*t) + log(1 + x**2) - sqrt(abs(x) + 1)*cos(x + t) + tanh(x)/(2 + x*x)**1.5) / 4",
        lambda x, t: (
            (
                np.exp(-x) * np.sin(np.pi * t)
                + np.log(1 + x**2)
                - np.sqrt(abs(x) + 1) * np.cos(x + t)
                + np.tanh(x) / (2 + x * x) ** 1.5
            )
            / 4
        ),
    ),
    "oscillator-4": OSCILLATOR,
    "oscillator-9": oscillator(CHYQMOM9),
    "rayleigh-plesset-4": bubbles("RayleighPlesset", CHYQMOM4, **LIQUID),
    "rayleigh-plesset-9": bubbles("RayleighPlesset", CHYQMOM9, **LIQUID),
    "keller-miksis-4": bubbles("KellerMiksis", CHYQMOM4, None, sound_speed=20.0, **LIQUID),
    "linear-bubble-4": bubbles("LinearBubble", CHYQMOM4, None, **LIQUID),
    "growth-aggregation-breakage": Balance(
        qmom(2),
        "0.1*x**(2/3)",
        lambda x, t: 0.1 * x ** (2 / 3),
        {"aggregation": "b*(x**(1/3) + y**(1/3))**3", "breakage": "0.2*x**2", "parameters": {"b": 0.02}},
        {"aggregation": lambda x, y: 0.02 * (np.cbrt(x) + np.cbrt(y)) ** 3, "breakage": lambda x: 0.2 * x**2},
    ),
}

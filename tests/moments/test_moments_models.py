"""Bubbles, aggregation and breakage, against what is known of them."""

import dataclasses

import numpy as np
import pytest
from balances import BALANCES, LIQUID, bubbles
from cells import CHYQMOM4
from reference import assert_within

import headrace as hr
from headrace.bench import _moments_balance_oracle as oracle
from headrace.bench import _moments_data as data
from headrace.moments import KellerMiksis, LinearBubble, RayleighPlesset, Stop

MODELS = {"RayleighPlesset": {}, "LinearBubble": {}, "KellerMiksis": {"sound_speed": 20.0}}
BUBBLES = BALANCES["rayleigh-plesset-4"]


def acceleration(model, radius, velocity, t=0):
    """Of a single bubble."""
    m = data.gaussian_cells(6, np.array([radius, velocity], float), np.zeros(2))
    return hr.moments.evolve_rhs(model, m, method="chyqmom", t=t, device="cpu")[2]


@pytest.mark.parametrize("model", MODELS)
def test_the_defaults(model):
    case, m = bubbles(model, CHYQMOM4, 1.0, **MODELS[model]), BUBBLES.start(9)
    found = hr.moments.evolve_rhs(getattr(hr.moments, model)(**MODELS[model]), m, method="chyqmom", device="cpu")
    assert_within(found, case.rate(m, 0), 1e-13)


@pytest.mark.parametrize("model", MODELS)
def test_a_bubble_at_rest_stays_so(model):
    dynamics = getattr(hr.moments, model)(**LIQUID, **MODELS[model])
    assert abs(acceleration(dynamics, LIQUID["r0"], 0)) < 1e-14 < 0.1 < acceleration(dynamics, 1, 0)


@pytest.mark.parametrize("model", MODELS)
def test_every_setting_may_differ_between_systems(model):
    rng, m = np.random.default_rng(0), BUBBLES.start(21)
    settings = {name: value * rng.uniform(0.9, 1.1, 21) for name, value in (LIQUID | MODELS[model]).items()}
    case = bubbles(model, CHYQMOM4, rng.uniform(1, 1.5, 21), **settings)
    assert_within(case.rhs(m, device="cpu"), case.rate(m, 0), 1e-13)


def test_a_spread_of_rest_radii(main_device):
    r0 = np.exp(0.1 * np.polynomial.hermite_e.hermegauss(5)[0])
    case, m = bubbles("RayleighPlesset", CHYQMOM4, **LIQUID | {"r0": r0}), BUBBLES.start(1)
    expected = oracle.solve(case.rate, np.repeat(m, 5, axis=1), [1.0], rtol=1e-8)
    assert_within(case.evolve(m[:, 0], [1.0], device=main_device).moments, expected, 1e-4 * case.scale(expected))


def test_keller_miksis_tends_to_rayleigh_plesset():
    limit = acceleration(RayleighPlesset(pressure=1.3, **LIQUID), 0.8, 0.4)
    near, nearer = (acceleration(KellerMiksis(pressure=1.3, sound_speed=c, **LIQUID), 0.8, 0.4) for c in (1e4, 1e6))
    assert (near - limit) / (nearer - limit) == pytest.approx(100, rel=1e-2)


@pytest.mark.parametrize(
    ("text", "slope"),
    [
        ("1/0.7", lambda t: 0),
        ("t**3 - 2*t + t/(1 + t)", lambda t: 3 * t**2 - 2 + 1 / (1 + t) ** 2),
        ("exp(-t*t) + log(t)", lambda t: -2 * t * np.exp(-t * t) + 1 / t),
        ("sqrt(t)*cos(2*t)", lambda t: np.cos(2 * t) / (2 * np.sqrt(t)) - 2 * np.sqrt(t) * np.sin(2 * t)),
        ("tanh(3*t) + abs(t - 1)", lambda t: 3 / np.cosh(3 * t) ** 2 - 1),
        ("2**t + t**t + t**-1.5", lambda t: 2**t * np.log(2) + t**t * (np.log(t) + 1) - 1.5 * t**-2.5),
        ("(t - 1)**2", lambda t: 2 * (t - 1)),
    ],
)
def test_the_pressure_is_differentiated_exactly(text, slope):
    """At rest the wall feels 1 - p - (dp/dt) / c."""
    level = acceleration(RayleighPlesset(pressure=text), 1, 0, t=0.7)
    found = acceleration(KellerMiksis(pressure=text, sound_speed=1), 1, 0, t=0.7)
    assert level - found == pytest.approx(slope(0.7), abs=1e-14)


def test_a_radius_that_is_not_positive_stops_its_system(device):
    m = data.gaussian_cells(6, np.array([[1.0, 1], [0, 0]]), np.array([[0.05, 1.5], [0.05, 0.05]]))
    run = BUBBLES.evolve(m, [0.5], errors="flag", device=device)
    assert run.status.tolist() == [Stop.NONE, Stop.NOT_FINITE] and run.t_end.tolist() == [0.5, 0]
    with pytest.raises(np.linalg.LinAlgError):
        BUBBLES.evolve(m, [0.5], device=device)


def test_a_step_that_overshoots_the_center_is_tried_again(device):
    m = data.gaussian_cells(6, np.array([1.0, -0.5]), np.array([0.05, 0.05]))
    careful, bold = (BUBBLES.evolve(m, [3.0], first_step=step, device=device) for step in (1e-5, 3.0))
    assert bold.evaluations > 3 * bold.steps
    assert_within(bold.moments, careful.moments, 1e-4 * BUBBLES.scale(careful.moments))


@pytest.mark.parametrize("model", [RayleighPlesset, LinearBubble])
def test_models_are_frozen_and_take_keywords(model):
    with pytest.raises(TypeError):
        model(1.2)
    with pytest.raises(dataclasses.FrozenInstanceError):
        model().r0 = 2


@pytest.mark.parametrize("n", [1, 2, 4])
def test_aggregation_and_breakage_keep_the_volume(n):
    m, t = data.random_sizes(2 * n, 3), 0.5
    for options, number in [
        ({"aggregation": 2}, m[0] / (1 + m[0] * t)),
        ({"aggregation": "x + y"}, m[0] * np.exp(-m[1] * t)),
        ({"breakage": 0.7}, m[0] * np.exp(0.7 * t)),
        ({"breakage": "x"}, m[0] + m[1] * t),
    ]:
        run = hr.moments.evolve(None, m, [t], method="qmom", rtol=1e-8, device="cpu", **options)
        np.testing.assert_allclose(run.final[0], number, rtol=1e-6)
        np.testing.assert_allclose(run.final[1], m[1], rtol=1e-12)


def test_a_kernel_need_not_be_symmetric():
    m, laws = data.random_sizes(6, 5), {"aggregation": lambda x, y: x * x / y}
    found = hr.moments.evolve_rhs(None, m, method="qmom", aggregation="x*x/y", device="cpu")
    expected = oracle.rate("qmom", None, **laws)(m, 0)
    assert_within(found, expected, 1e-10 * abs(expected).max(axis=0))

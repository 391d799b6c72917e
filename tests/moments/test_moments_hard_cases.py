"""Ordinary problems on which the plain algorithms go wrong without a sign, against exact solutions."""

import numpy as np
import pytest
from cells import CHYQMOM9, CHYQMOM27, HYQMOM3
from scipy.integrate import solve_ivp
from scipy.linalg import expm

import headrace as hr
from headrace.moments import Stop
from support import least_budget

PATHS = {
    "-x": lambda x: x * np.exp(-3),
    "1": lambda x: x + 3,
    "1/x": lambda x: np.sqrt(x * x + 6),
    "4*x - 2*x**2": lambda x: 2 * x / (x + (2 - x) * np.exp(-12)),
}


def gaussian(mean, sigma, method, nodes):
    return hr.moments.gaussian_moments(mean, sigma, hr.moments.indices(method, nodes), device="cpu")


@pytest.mark.parametrize("law", PATHS)
@pytest.mark.parametrize("nodes", [2, 3, 5])
def test_narrow_distributions_follow_their_nodes(device, law, nodes):
    m = gaussian(np.ones((1, 26)), [[0, *np.logspace(-7, -1, 25)]], "qmom", nodes)
    q, orders = hr.moments.invert(m, "qmom", device="cpu"), np.arange(2 * nodes)[:, None, None]
    expected = (q.weights * PATHS[law](q.abscissas[0]) ** orders).sum(axis=1)
    np.testing.assert_allclose(hr.moments.evolve(law, m, [3], method="qmom", device=device).final, expected, rtol=3e-4)


def test_a_narrow_oscillator_decays(device):
    m = gaussian([[1.1] * 3, [0.1] * 3], [[0, 1e-3, 3e-3]] * 2, "chyqmom", 4)
    turn = expm(15 * np.array([[0, 1], [-1, -1]]))
    expected = np.einsum("ij,jkn,lk->iln", turn, m[[[3, 4], [4, 5]]], turn)[[0, 0, 1], [0, 1, 1]]
    found = hr.moments.evolve("-x - xdot", m, [15], method="chyqmom", device=device).final[3:]
    np.testing.assert_allclose(found, expected, rtol=1e-3)


def test_a_single_bubble_stays_one(main_device):
    def wall(t, y):
        return y[1], (y[0] ** -4.2 - 3 - 1.5 * y[1] ** 2) / y[0]

    end = solve_ivp(wall, (0, 3), [1, 0], "DOP853", rtol=1e-11, atol=1e-13).y[:, -1]
    bubble, m = hr.moments.RayleighPlesset(pressure=3), gaussian([1, 0], [0, 0], "chyqmom", 9)
    run = hr.moments.evolve(bubble, m, [3], method="chyqmom", device=main_device)
    np.testing.assert_allclose(run.final, gaussian(end, [0, 0], "chyqmom", 9), atol=1e-4)


@pytest.mark.parametrize("size", [1e-6, 1e-9, 1e-18])
def test_small_units_keep_their_error_control(main_device, size):
    m = gaussian([size], [size / 10], "qmom", 3)
    found = hr.moments.evolve("-x", m, [3], method="qmom", device=main_device).final
    np.testing.assert_allclose(found, m * np.exp(-3 * np.arange(6)), rtol=1e-4)


def test_a_late_start_and_a_step_longer_than_the_run(main_device):
    options = {"method": "qmom", "device": main_device}
    assert hr.moments.evolve("-x", [1, 1], [1e10 + 1], t_start=1e10, **options).final[1] == pytest.approx(
        1 / np.e, 1e-4
    )
    assert hr.moments.evolve("1", [1, 1], [0.5], scheme="euler", dt=1e9, **options).final[1] == 1.5
    assert hr.moments.flow(HYQMOM3.cells(9), dx=100.0, times=[0.5], dt=1e9, device=main_device).steps == 1


def test_a_mass_that_turns_negative_stops_its_system(main_device):
    options = {"aggregation": 1, "scheme": "euler", "dt": 10, "errors": "flag", "device": main_device}
    run = hr.moments.evolve(None, [1, 1, 2, 6], [10], method="qmom", **options)
    assert (run.status, run.t_end) == (Stop.NOT_FINITE, 0)


def test_rates_that_are_not_finite_are_named(main_device):
    m, options = [[1, 1], [2, -2]], {"method": "qmom", "device": main_device}
    with pytest.raises(np.linalg.LinAlgError, match=r"1 of 2 systems.*system\[1\]"):
        hr.moments.evolve_rhs("log(x)", m, **options)
    np.testing.assert_allclose(hr.moments.evolve_rhs("log(x)", m, errors="flag", **options)[1], [np.log(2), np.nan])


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("systems", [1, 7, 16, 67, 130])
def test_an_invalid_system_spoils_no_other_rate(main_device, dtype, systems):
    """Under dx/dt = -k x, moment l decays at the rate l k."""
    k = np.linspace(1, 2, systems, dtype=dtype)
    m = (np.outer([1, 1, 2, 6], k) * 3).astype(dtype)
    expected = -np.arange(4)[:, None] * k * m
    options = {"method": "qmom", "parameters": {"k": k}, "device": main_device}
    np.testing.assert_allclose(hr.moments.evolve_rhs("-k*x", m, **options), expected, rtol=1e-6)
    for row, value, spoiled in (0, -1, np.s_[::5]), (3, np.nan, np.s_[3::11]), (1, np.inf, np.s_[-1]):
        m[row, spoiled], expected[:, spoiled] = value, np.nan
    np.testing.assert_allclose(hr.moments.evolve_rhs("-k*x", m, errors="flag", **options), expected, rtol=1e-6)


def oblique_beams(dtype):
    m = np.zeros((16, 16, 16, 16), dtype)
    for block, velocity in (slice(2, 5), [1, 0.7, 0.3]), (slice(8, 12), [-0.6, -0.9, -0.2]):
        m[:, block, block, block] = gaussian(velocity, [0.0] * 3, "chyqmom", 27)[:, None, None, None]
    return m


@pytest.mark.filterwarnings("error")
def test_an_unstable_projection_is_reported(main_device):
    options = {"dx": 1 / 16, "times": [1], "speed_limit": 1, "device": main_device}
    with pytest.warns(RuntimeWarning, match="project=False"):
        hr.moments.flow(oblique_beams(np.float32), **options)
    plain, exact = (
        hr.moments.flow(oblique_beams("f4"), project=False, **options),
        hr.moments.flow(oblique_beams(float), **options),
    )
    np.testing.assert_allclose(plain.moments[0, 0], exact.moments[0, 0], atol=1e-4)


def test_a_step_that_shrinks_to_nothing_ends_the_run(main_device, dtype):
    with pytest.raises(np.linalg.LinAlgError, match="speed_limit"):
        hr.moments.flow(oblique_beams(dtype), dx=1 / 16, times=[1], device=main_device)


def test_a_flagged_cell_spoils_only_what_it_reaches(main_device):
    m, options = HYQMOM3.cells(100), {"dx": 1.0, "dt": 0.1, "times": [0.2], "min_mass": 0, "device": main_device}
    expected = hr.moments.flow(m, **options).moments
    m[2, 50], far = np.nan, abs(np.arange(100) - 50) > 4
    found = hr.moments.flow(m, errors="flag", **options).moments
    assert np.isnan(found[..., ~far]).all()
    np.testing.assert_array_equal(found[..., far], expected[..., far])


@pytest.mark.parametrize("name", ["flow", "flow_rhs", "project", "evolve"])
def test_the_least_budget_that_is_named_is_enough(main_device, name):
    m = np.asfortranarray(CHYQMOM27.cells(300))
    calls = {
        "flow": lambda **on: hr.moments.flow(m, dx=1.0, times=[0.1], **on).moments,
        "flow_rhs": lambda **on: hr.moments.flow_rhs(m, dx=1.0, **on),
        "project": lambda **on: hr.moments.project((m[:9] ** 2, np.stack([m[:9], m[7:]])), CHYQMOM9.exponents, **on),
        "evolve": lambda **on: hr.moments.evolve("k", m[:2], [0.1], method="qmom", parameters={"k": m[0]}, **on).final,
    }
    least = least_budget(lambda memory: calls[name](device=main_device, memory=memory))
    with hr.memory_usage() as usage:
        found = calls[name](device=main_device, memory=least)
    assert usage.peak <= least
    np.testing.assert_array_equal(found, calls[name](device=main_device))

"""The oracle that the other tests trust gives the reference cases."""

from types import SimpleNamespace

import numpy as np
import pytest
import reference

from headrace.bench import _moments_balance_oracle as balance_oracle
from headrace.bench import _moments_data as data
from headrace.bench import _moments_flow_oracle as flow_oracle
from headrace.bench import _moments_oracle as oracle


def invert(m, method, *, variant=None, errors=None, **options):
    q = (oracle.wheeler if method == "qmom" or variant else oracle.invert)(m, **options)
    return SimpleNamespace(**vars(q), nodes=q.used)


ORACLE = SimpleNamespace(invert=invert, flow=flow_oracle.flow, flow_rhs=flow_oracle.flow_rhs)


@pytest.mark.parametrize("name", reference.METHODS)
def test_inversion(data_dir, name):
    known = reference.case(data_dir, "inversion", name)
    np.testing.assert_array_equal(oracle.exponents(len(known["moments"])), known["indices"])
    reference.check_known_quadratures(data_dir, ORACLE, name, np.float32)
    reference.check_known_quadratures(data_dir, ORACLE, name, np.float64)
    reference.check_edge_cases(data_dir, ORACLE, name)


def test_the_recurrence(data_dir):
    for n in reference.GAUSS_TOLERANCES:
        reference.check_gauss_rules(data_dir, ORACLE, n)
    reference.check_atoms(data_dir, ORACLE)
    reference.check_adaptive(data_dir, ORACLE)


def test_cell_nuclei(data_dir):
    for n, name in (3, "chyqmom9"), (5, "chyqmom27"):
        reference.check_nuclei_sizes(data_dir, ORACLE, n)
        reference.check_nuclei_shapes(data_dir, ORACLE, name)


def test_flow(data_dir):
    for dims in 1, 2, 3:
        reference.check_fluxes(data_dir, ORACLE, dims)
    reference.check_inflow(data_dir, ORACLE)
    reference.check_jets(data_dir, ORACLE, 1)


def reference_rate(name, parameters):
    a, b = parameters[:2]
    match name:
        case "logistic":
            return "qmom", balance_oracle.rate("qmom", lambda x, t: a * x - b * x**2)
        case "oscillator":
            return "chyqmom", balance_oracle.rate("chyqmom", lambda x, xdot, t: -a * x - b * xdot)
        case "aggregation":
            return "qmom", balance_oracle.rate("qmom", None, aggregation=lambda x, y: a, breakage=lambda x: b)
    *constants, p0, amplitude, omega = parameters
    wall = balance_oracle.bubble(
        "KellerMiksis",
        lambda t: p0 + amplitude * np.sin(omega * t),
        lambda t: amplitude * omega * np.cos(omega * t),
        **dict(zip(("r0", "gamma", "ca", "inv_re", "inv_we", "sound_speed"), constants, strict=True)),
    )
    return "chyqmom", balance_oracle.rate("chyqmom", wall)


@pytest.mark.parametrize("name", reference.BALANCES)
def test_balances(data_dir, name):
    known = reference.case(data_dir, "ode", name)
    (method, rate), m = reference_rate(name, known["parameters"]), known["moments"][0]
    reference.check_balance(known, method, rate(m, 0), balance_oracle.solve(rate, m, known["times"]))


@pytest.mark.parametrize("count", reference.METHODS.values())
def test_random_cells_are_the_moments_of_their_factors(count):
    factored = data.random_factors(count, 50)
    m = data.moments_of(factored)
    np.testing.assert_allclose(oracle.project(*oracle.expand(factored), oracle.exponents(count)), m, atol=1e-13)
    np.testing.assert_allclose(oracle.invert(m).factored, factored, atol=1e-12)

"""The reference cases, on every processor."""

import numpy as np
import pytest
import reference

import headrace as hr

pytestmark = pytest.mark.filterwarnings("error")


@pytest.fixture
def solver(device):
    with hr.config(device=device):
        yield hr.moments


@pytest.mark.parametrize("name", reference.METHODS)
def test_known_quadratures(data_dir, solver, name, dtype):
    reference.check_known_quadratures(data_dir, solver, name, dtype)


@pytest.mark.parametrize("name", reference.METHODS)
def test_indices(data_dir, name):
    known = reference.case(data_dir, "inversion", name)
    found = hr.moments.indices(reference.method_of(name), len(known["weights"]))
    np.testing.assert_array_equal(found, known["indices"], strict=True)


@pytest.mark.parametrize("name", reference.METHODS)
def test_edge_cases(data_dir, solver, name):
    reference.check_edge_cases(data_dir, solver, name)


@pytest.mark.parametrize("n", reference.GAUSS_TOLERANCES)
def test_gauss_rules(data_dir, solver, n):
    reference.check_gauss_rules(data_dir, solver, n)


def test_atoms(data_dir, solver):
    reference.check_atoms(data_dir, solver)


def test_adaptive(data_dir, solver):
    reference.check_adaptive(data_dir, solver)


@pytest.mark.parametrize("n", [3, 5])
def test_nuclei_sizes(data_dir, solver, n):
    reference.check_nuclei_sizes(data_dir, solver, n)


@pytest.mark.parametrize("name", ["chyqmom9", "chyqmom27"])
def test_nuclei_shapes(data_dir, solver, name):
    reference.check_nuclei_shapes(data_dir, solver, name)


@pytest.mark.parametrize("dims", [1, 2, 3])
def test_fluxes(data_dir, solver, dims):
    reference.check_fluxes(data_dir, solver, dims)


@pytest.mark.filterwarnings("ignore::headrace.moments.ClippingWarning")
def test_inflow(data_dir, solver):
    reference.check_inflow(data_dir, solver)


@pytest.mark.filterwarnings("ignore::headrace.moments.ClippingWarning")
@pytest.mark.parametrize(("dims", "dtype"), [(1, np.float32), (1, np.float64), (2, np.float64), (3, np.float64)])
def test_jets(data_dir, solver, dims, dtype):
    reference.check_jets(data_dir, solver, dims, dtype)


@pytest.mark.parametrize("dims", [1, 2, 3])
def test_the_start_of_the_jets(data_dir, dims):
    expected = reference.case(data_dir, "flow", f"jets{dims}")["initial"]
    np.testing.assert_allclose(hr.moments.crossing_jets(200, dims), expected, rtol=1e-14, strict=True)


def balance(name, parameters):
    """The dynamics, and the options that go with them."""
    a, b = parameters[:2].tolist()
    match name:
        case "logistic":
            return "a*x - b*x**2", {"method": "qmom", "parameters": {"a": a, "b": b}}
        case "oscillator":
            return "-k*x - c*xdot", {"method": "chyqmom", "parameters": {"k": a, "c": b}}
        case "aggregation":
            return None, {"method": "qmom", "aggregation": a, "breakage": b}
    *constants, sound_speed, p0, amplitude, omega = parameters.tolist()
    settings = dict(zip(("r0", "gamma", "ca", "inv_re", "inv_we"), constants, strict=True))
    if name.startswith("rayleigh"):
        return hr.moments.RayleighPlesset(pressure=p0, **settings), {"method": "chyqmom"}
    pressure = f"{p0} + {amplitude}*sin({omega}*t)"
    return hr.moments.KellerMiksis(pressure=pressure, sound_speed=sound_speed, **settings), {"method": "chyqmom"}


@pytest.mark.parametrize("name", reference.BALANCES)
def test_balances(data_dir, solver, name):
    known = reference.case(data_dir, "ode", name)
    (dynamics, options), m = balance(name, known["parameters"]), known["moments"][0]
    run = solver.evolve(dynamics, m, known["times"], **options)
    reference.check_balance(known, options["method"], solver.evolve_rhs(dynamics, m, **options), run.moments)
    assert (run.status, run.t_end) == (0, known["times"][-1])

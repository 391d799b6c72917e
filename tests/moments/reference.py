"""The reference cases and their tolerances, as checks that both the library and the oracle must pass.

Each takes the folder of cases and `solver`, which has the calls of `hr.moments`.
"""

import functools

import numpy as np

from headrace.bench import _moments_balance_oracle as balance_oracle
from headrace.bench import _moments_oracle as oracle

METHODS = {"hyqmom2": 3, "hyqmom3": 5, "chyqmom4": 6, "chyqmom9": 10, "chyqmom27": 16}
GAUSS_TOLERANCES = {2: 1e-10, 3: 1e-10, 4: 1e-10, 5: 1e-8, 6: 1e-8, 8: 1e-5}
BALANCES = ("logistic", "oscillator", "rayleigh_plesset4", "rayleigh_plesset9", "keller_miksis4", "aggregation")


@functools.cache
def _load(path):
    with np.load(path) as file:
        return dict(file)


def case(folder, file, prefix):
    arrays = _load(folder / "moments" / f"{file}.npz")
    return {key.removeprefix(f"{prefix}_"): value for key, value in arrays.items() if key.startswith(f"{prefix}_")}


def assert_within(found, expected, bound):
    """NaN must be where it is expected, and nowhere else."""
    assert np.shape(found) == np.shape(expected)
    np.testing.assert_array_equal(np.isnan(found), np.isnan(expected))
    error, bound = np.broadcast_arrays(abs(np.asarray(found, float) - expected), bound)
    wrong = ~np.isnan(expected) & ~(error <= bound)
    assert not wrong.any(), (
        f"{wrong.sum()} of {wrong.size} are off; the first, at {np.argwhere(wrong)[0].tolist()}, "
        f"by {error[wrong][0]:.2e} with {bound[wrong][0]:.2e} allowed; the worst by {error[wrong].max():.2e}"
    )


def method_of(name):
    return name.rstrip("0123456789")


def check_known_quadratures(folder, solver, name, dtype):
    known, tolerance = case(folder, "inversion", name), {np.float32: 1e-4, np.float64: 1e-11}[dtype]
    q = solver.invert(known["moments"].astype(dtype), method_of(name))
    assert not q.status.any()
    assert_within(q.weights, known["weights"], tolerance * known["moments"][0])
    assert_within(q.abscissas, known["abscissas"], tolerance * known["unit"][:, None])


def check_edge_cases(folder, solver, name):
    known = case(folder, "edge_cases", name)
    q = solver.invert(known["moments"], method_of(name), errors="flag")
    assert dict(zip(known["names"], q.status, strict=True)) == dict(zip(known["names"], known["status"], strict=True))
    assert_within(q.weights, known["weights"], 1e-9 * abs(known["moments"][0]))
    assert_within(q.abscissas, known["abscissas"], 1e-6 * abs(known["abscissas"]).max(axis=(0, 1)))


def check_gauss_rules(folder, solver, n):
    known, tolerance = case(folder, "qmom", f"n{n}"), GAUSS_TOLERANCES[n]
    m = known["moments"]
    for prefix, q in ("", solver.invert(m, "qmom")), ("hyqmom_", solver.invert(m[:-1], "hyqmom", variant="recurrence")):
        x = known[f"{prefix}abscissas"]
        assert not q.status.any() and (q.nodes == n).all()
        assert_within(q.weights, known[f"{prefix}weights"], tolerance * m[0])
        assert_within(q.abscissas[0], x, tolerance * abs(x).max(axis=0))


def check_atoms(folder, solver):
    known = case(folder, "qmom", "atoms")
    q = solver.invert(known["moments"], "qmom")
    np.testing.assert_array_equal(q.nodes, known["nodes"])
    assert (q.status == oracle.REDUCED).all()
    np.testing.assert_allclose(q.weights, known["weights"], rtol=1e-7)
    np.testing.assert_allclose(q.abscissas[0], known["abscissas"], rtol=1e-7)


def check_adaptive(folder, solver):
    known = case(folder, "qmom", "adaptive")
    assert solver.invert(known["moments"], "qmom").nodes == 3
    q = solver.invert(known["moments"], "qmom", adaptive=True)
    assert (q.nodes, q.status) == (2, oracle.REDUCED)
    np.testing.assert_allclose(q.weights, known["weights"], rtol=1e-10)
    np.testing.assert_allclose(q.abscissas[0], known["abscissas"], rtol=1e-10)


def check_nuclei_sizes(folder, solver, n):
    known, tolerance = case(folder, "cell_nuclei", f"qmom{n}"), {3: 1e-9, 5: 1e-5}[n]
    q = solver.invert(known["moments"], "qmom")
    np.testing.assert_allclose(q.weights, known["weights"], rtol=tolerance)
    np.testing.assert_allclose(q.abscissas[0], known["abscissas"], rtol=tolerance)


def check_nuclei_shapes(folder, solver, name):
    known = case(folder, "cell_nuclei", name)
    m, x = known["moments"], known["abscissas"]
    q, powers = solver.invert(m, "chyqmom"), oracle.exponents(len(m))
    np.testing.assert_array_equal(q.status, known["status"])
    assert_within(q.weights, known["weights"], 1e-7 * m[0])
    assert_within(q.abscissas, x, 1e-7 * abs(x).max(axis=1, keepdims=True))
    promised = (powers.sum(axis=1) <= 2)[:, None] | (q.status == 0)
    bound = np.where(promised, 1e-13 * oracle.error_scale(m), np.inf)
    assert_within(oracle.project(q.weights, q.abscissas, powers), m, bound)


def check_fluxes(folder, solver, dims):
    known = case(folder, "flow", f"rhs{dims}")
    assert_within(solver.flow_rhs(known["moments"], dx=1 / 48), known["expected"], 1e-12 * abs(known["expected"]).max())


def check_inflow(folder, solver):
    known = case(folder, "flow", "inflow")
    dx, dt, steps = (known[name].item() for name in ("dx", "dt", "steps"))
    boundary = (known["left"], "outflow")
    run = solver.flow(known["initial"], dx=dx, dt=dt, times=[steps * dt], boundary=boundary, max_skewness=30)
    assert run.steps == steps
    assert_within(run.moments[0], known["final"], 1e-9)


def check_jets(folder, solver, dims, dtype=np.float64):
    known, steps = case(folder, "flow", f"jets{dims}"), case(folder, "flow", "jets")
    dt, count, rows = steps["dt"].item(), steps["steps"].item(), known["rows"]
    run = solver.flow(known["initial"].astype(dtype), dx=1 / 200, dt=dt, times=[count * dt])
    assert run.steps == count
    assert_within(run.moments[0][rows], known["final"][rows], {np.float32: 2e-3, np.float64: 1e-9}[dtype])


def check_balance(known, method, rate, moments):
    """`rate` is dm/dt at the start, and `moments` are those at the case's times."""
    assert_within(rate, known["rhs0"], 1e-10 * abs(known["rhs0"]).max())
    assert_within(moments, known["moments"], 3e-4 * balance_oracle.tolerance_scale(known["moments"].T, method).T)

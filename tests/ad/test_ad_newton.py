"""Newton's method, its linear solvers and its failures."""

import re

import numpy as np
import pytest
import scipy.sparse.linalg
from jets import assert_close

import headrace as hr
from headrace.bench._ad_problems import PROBLEMS

pytestmark = pytest.mark.usefixtures("here")

# The largest error, and the steps, at n = 31, 63 and 127.
TABLE = {
    "bratu": [(3.0893e-4, 5), (7.7193e-5, 5), (1.9296e-5, 5)],
    "minimal_surface": [(4.7462e-5, 5), (1.1903e-5, 6), (2.9809e-6, 6)],
    "monge_ampere": [(9.5980e-4, 12), (2.4042e-4, 18), (6.0134e-5, 23)],
}


def laplacian(u, h=1.0, **options):
    return hr.ad.diff2(u, np.eye(u.ndim, dtype=int), h, uniform=True, **{"fill": 0.0, **options}).sum(axis=0)


@pytest.mark.parametrize("name", TABLE)
@pytest.mark.parametrize("column", range(3))
def test_the_error_table(name, column):
    problem, (error, steps) = PROBLEMS[name], TABLE[name][column]
    grid = problem.grid(2 ** (5 + column) - 1)
    result = hr.ad.newton(problem.scheme, grid.start, args=(grid,), **problem.options(grid))
    assert abs(result.x - grid.exact).max() == pytest.approx(error, rel=1e-4)
    assert abs(result.n_iter - steps) <= (4 if name == "monge_ampere" else 0)
    assert (result.reason, result.solver) == ("residual", "multigrid") and 0 < max(result.linear_iterations) <= 15
    assert len(result.residuals) - 1 == len(result.steps) == len(result.linear_iterations) == result.n_iter
    assert result.residuals[-1] == pytest.approx(abs(problem.scheme(result.x, grid)).max(), abs=1e-10)


@pytest.mark.parametrize("damping", [None, "armijo"])
@pytest.mark.parametrize("n", [31, 63])
def test_lost_convexity_is_singular(n, damping):
    grid = PROBLEMS["monge_ampere"].grid(n)
    with pytest.raises(np.linalg.LinAlgError, match=r"singular: its row \d+ is empty"):
        hr.ad.newton(PROBLEMS["monge_ampere"].scheme, grid.start, args=(grid,), damping=damping)


def on_a_disc(u):
    axes = [np.linspace(-1, 1, n) for n in u.shape]
    disc = hr.ad.Dirichlet(lambda p: np.linalg.norm(p, axis=0) - 0.93, 1.0, axes)
    return np.where(disc.inside, -laplacian(u, axes[0][1] - axes[0][0], boundary=disc), u)


def with_rows_of_its_own(u):
    r = u.copy()
    r[1:-1, 1:-1] = laplacian(u, 0.01)[1:-1, 1:-1]
    return r


# The grid, the operator, and the most iterations that it may take.
OPERATORS = {
    "even": ((100, 150), lambda u: -laplacian(u), 6),
    "one axis": ((3000,), lambda u: laplacian(u), 6),
    "three axes": ((20, 33, 17), lambda u: -laplacian(u), 6),
    "narrow": ((3, 1, 200), lambda u: -laplacian(u), 6),
    "tiny": ((3, 4), lambda u: -laplacian(u), 2),
    "huge entries": ((40, 40), lambda u: -laplacian(u, 1e-100), 6),
    "periodic": ((64, 65), lambda u: 1e-3 * u - laplacian(u, fill=None), 10),
    "free sides": ((128, 127), lambda u: 1e-4 * u - laplacian(np.pad(u, 1, mode="edge"))[1:-1, 1:-1], 8),
    "fourth order": ((63, 63), lambda u: -laplacian(u, order=4), 6),
    "advection": ((127, 127), lambda u: -laplacian(u) - 0.2 * hr.ad.diff_upwind(u, [1, 1], 1.0, fill=0.0), 6),
    "disc": ((129, 129), on_a_disc, 6),
    "boundary rows": ((101, 101), with_rows_of_its_own, 8),
}


@pytest.mark.parametrize("name", OPERATORS)
def test_multigrid_against_superlu(name):
    shape, operator, most = OPERATORS[name]
    b = np.random.default_rng(0).random(shape)
    system = operator(hr.ad.variable(np.zeros(shape))) - b
    expected = scipy.sparse.linalg.spsolve(system.to_csr().tocsc(), -system.value.ravel()).reshape(shape)
    size = abs(expected).max()
    result = hr.ad.newton(lambda u: operator(u) - b, np.zeros(shape), solver="multigrid", max_iter=1, errors="flag")
    assert result.linear_iterations[0] <= most
    assert np.linalg.norm(operator(result.x) - b) <= 1e-6 * np.linalg.norm(system.value)
    for solver in "auto", "direct":
        assert_close(system.solve(solver=solver) / size, expected / size, 1e-9)


@pytest.mark.parametrize("operator", [lambda u: -laplacian(u) - 1.37 * u, lambda u: 2 * u + np.roll(u, 20, 0)])
def test_the_fallback(operator):
    def F(u):
        return operator(u) - np.sin(np.arange(u.size) ** 2).reshape(u.shape)

    result = hr.ad.newton(F, np.zeros((60, 60)))
    assert (result.solver, result.linear_iterations) == ("direct", [0]) and abs(F(result.x)).max() < 1e-8
    with pytest.raises(np.linalg.LinAlgError, match="linear_solver: multigrid"):
        hr.ad.newton(F, np.zeros((60, 60)), solver="multigrid")


def test_tuples_and_a_global_constraint():
    source = np.cos(np.arange(400.0)).reshape(20, 20) + 3
    seen = []

    def F(unknowns):
        u, multiplier = unknowns
        return -laplacian(u, fill=None) + multiplier - source, u.mean() - 1

    result = hr.ad.newton(F, (np.zeros((20, 20)), 0.0), admissible=lambda y, values: not seen.append((y, values)))
    assert_close(result.x[1], source.mean())
    assert_close(result.x[0].mean(), 1)
    assert [[np.shape(part) for part in arrays] for arrays in seen[0]] == [[(20, 20), ()]] * 2


def test_trials_have_no_derivatives_and_are_damped():
    widths = []
    result = hr.ad.newton(lambda x: widths.append(x.coef.shape[-1]) or np.arctan(x), [10.0])
    assert result.converged and result.steps[0] < 1 and widths[:3] == [1, 0, 0]
    assert hr.ad.newton(np.log, [9.0], damping=None).steps[0] == 0.25


def test_the_step_test_ends_what_rounding_would_not():
    result = hr.ad.newton(lambda x: 1e12 * (x**2 - 2), [1.0])
    assert result.reason == "step" and result.x[0] == pytest.approx(2**0.5, rel=1e-15)


def test_float32():
    single, double = (
        hr.ad.newton(lambda u: -laplacian(u, 1 / 32) - np.exp(u), np.zeros((31, 31), kind)) for kind in "fd"
    )
    assert single.x.dtype == np.float32
    assert_close(single.x, double.x, 1e-5)


def test_a_shift_and_a_solver_of_ones_own():
    seen = []

    def solver(J, b):
        seen.append(J.toarray())
        return scipy.sparse.linalg.spsolve(J, b)

    result = hr.ad.newton(lambda x: 10 * x - 1, np.zeros(2), shift=[1.0, 2.0], solver=solver)
    assert result.solver == "callable" and result.converged and seen[0].tolist() == [[11, 0], [0, 12]]


FAILURES = {
    "nonfinite": [(np.log, [-1.0], {}), (lambda x: np.sqrt(x) - 1, [0.0], {})],
    "singular": [(lambda x: x**2 + 1, [0.0], {}), (lambda x: x.sum() - np.array([1, 2]), [0.0, 0], {})],
    "linear_solver": [(np.sin, [1.0], {"solver": lambda J, b: b * np.nan})],
    "line_search": [(np.sin, [1.0], {"admissible": lambda y, F: False})],
    "max_iter": [(np.exp, [0.0], {"max_iter": 3})],
}


@pytest.mark.parametrize("reason", FAILURES)
def test_failures_are_told_apart(reason):
    for F, start, options in FAILURES[reason]:
        with pytest.raises(np.linalg.LinAlgError, match=f"^ad.newton: {reason}: "):
            hr.ad.newton(F, start, **options)
        result = hr.ad.newton(F, start, errors="flag", **options)
        assert (result.converged, result.reason) == (False, reason)
        assert result.x.tolist() == ([-3] if reason == "max_iter" else start)


def test_an_error_in_the_function_passes():
    with pytest.raises(ZeroDivisionError):
        hr.ad.newton(lambda x: x + 1 // 0, [1.0])


@pytest.mark.parametrize("solver", ["multigrid", "direct", scipy.sparse.linalg.spsolve])
def test_minimize_leaves_a_maximum(solver):
    def energy(u):
        return np.sum((u**2 - 1) ** 2) + np.sum(np.diff(u, axis=0) ** 2) + np.sum(np.diff(u, axis=1) ** 2)

    result = hr.ad.minimize(energy, np.random.default_rng(0).uniform(0.01, 0.02, (24, 24)), solver=solver)
    assert_close(abs(result.x), np.ones((24, 24)), 1e-8)


def test_minimize_from_a_flat_start():
    assert_close(hr.ad.minimize(lambda x: x**4 - 4 * x, [0.0]).x, [1], 1e-8)


def test_stationary_points_and_weak_forms():
    u, v = hr.ad.variables(np.zeros(4), np.zeros(4), order=2)
    A, b = np.triu(np.ones((4, 4))) + 2 * np.eye(4), np.arange(4.0)
    assert_close((v @ (A @ u - b)).solve_weak_form(), np.linalg.solve(A, b))
    assert_close(((A @ u - b) ** 2 - (v - 1) ** 2).solve_stationary(), np.r_[np.linalg.solve(A, b), np.ones(4)])
    with pytest.raises(ValueError, match="not linear in v"):
        (u * v + v * v).solve_weak_form()


def test_rows_and_unknowns_in_any_units():
    A = np.array([[2.0, 1], [1, 3]]) * [[1e-150], [1e100]] * [1e-20, 1e30]
    assert_close((A @ hr.ad.variable([1e20, 1e-30])).solve() / [1e20, 1e-30], [-1, -1])


@pytest.mark.parametrize("shape", [(300, 301), (40, 41, 42)])
def test_the_budget(shape):
    def solve(memory):
        return hr.ad.newton(lambda u: laplacian(u) + 1, np.zeros(shape), memory=memory)

    with pytest.raises(MemoryError, match="at least") as refusal:
        solve("1MB")
    least = int(re.search(r"at least (\d+)", str(refusal.value))[1])
    with hr.memory_usage() as usage:
        assert solve(least).solver == "multigrid"
    assert least / 2 < usage.peak <= least


def test_the_bits_do_not_depend_on_the_threads():
    grid, results = PROBLEMS["minimal_surface"].grid(301), []
    for threads in 1, 3:
        with hr.config(threads=threads):
            results.append(hr.ad.newton(PROBLEMS["minimal_surface"].scheme, grid.start, args=(grid,)).x)
    np.testing.assert_array_equal(*results)


@pytest.mark.parametrize("penalty", [1e-20, 1e8, 1e15, 1e30])
@pytest.mark.parametrize("coupling", [0, 1])
def test_rows_of_very_different_sizes(penalty, coupling):
    edge = np.pad(np.zeros((65, 65), bool), 1, constant_values=True)

    def F(u):
        inner = -laplacian(u, 1 / 64) - 1
        return np.where(edge, penalty * (u - 2) + coupling * inner, inner)

    system = F(hr.ad.variable(np.zeros(edge.shape)))
    expected = system.solve(solver="direct")
    assert_close(system.solve(), expected, 1e-10)
    assert_close(hr.ad.newton(F, np.zeros(edge.shape)).x, expected, 1e-6)


@pytest.mark.parametrize(
    ("energy", "start", "expected"),
    [
        (np.cos, [0.1], [np.pi]),
        (lambda x: (x * x - 1) ** 2, np.full((16, 16), 0.1), np.ones((16, 16))),
        (lambda x: (x[0] ** 2 - 1) ** 2 + x[1] ** 2, [0.1, 1.0], [1, 0]),
        (lambda x: x**4 - 4 * x, [0.0, 2.0], [1, 1]),
        (lambda x: x**4 - 4 * x, [1e-6, 2.0], [1, 1]),
        (lambda x: 1e10 * (x[0] - 1) ** 2 + (x[1] - 3) ** 2 + x[2] ** 4, np.zeros(3), [1, 3, 0]),
        (lambda x: x[0] * np.log(x[0]) + (x[1] - 1) ** 2, [1e-14, 1.0], [1 / np.e, 1]),
    ],
)
def test_awkward_energies(energy, start, expected):
    assert_close(hr.ad.minimize(energy, start).x, expected, 1e-8)


def test_a_short_step_is_not_always_convergence():
    assert hr.ad.newton(lambda x: x - 5, np.ones(2), solver=lambda J, b: 0 * b, errors="flag").reason == "linear_solver"
    assert not hr.ad.minimize(lambda x: 1e14 * np.cos(x[0]) + (x[1] - 5) ** 2, [0, 1.0], errors="flag").converged
    assert hr.ad.newton(lambda x: x * x, np.zeros(3), atol=0).reason == "residual"


@pytest.mark.parametrize(
    ("shape", "dtype"), [((63, 63), np.float32), ((255, 255), np.float32), ((50_000,), np.float64)]
)
@pytest.mark.parametrize("is_careful", [True, False])
def test_grids_so_fine_that_rounding_is_the_residual(shape, dtype, is_careful):
    h, axes = 1 / (shape[0] + 1), np.eye(len(shape), dtype=int)

    def F(u):
        plain = (hr.ad.shift(u, axes, 0) + hr.ad.shift(u, -axes, 0) - 2 * u).sum(axis=0) / h**2
        return -(laplacian(u, h) if is_careful else plain) - np.exp(u)

    result = hr.ad.newton(F, np.zeros(shape, dtype))
    assert result.x.max() == pytest.approx(0.0781 if len(shape) == 2 else 0.14054, abs=3e-5)


def test_singular_in_float32():
    random = np.random.default_rng(0)
    A = (random.normal(size=(5, 4)) @ random.normal(size=(4, 5))).astype(np.float32)
    assert hr.ad.newton(lambda x: A @ x - 1, np.zeros(5, np.float32), damping=None, errors="flag").reason == "singular"
    line = (laplacian(hr.ad.variable(np.zeros(9999, np.float32))) + 2).solve()
    assert line.max() == pytest.approx(5000**2)


@pytest.mark.parametrize("shape", [(100_000,), (150, 150)])
def test_a_global_constraint_does_not_fill_the_factors(shape):
    source = np.random.default_rng(0).random(shape)
    u, multiplier = hr.ad.variables(np.zeros(shape), 0.0)
    system = np.hstack([(multiplier - laplacian(u, fill=None) - source).ravel(), u.mean() - 1])
    d = system.solve()
    assert_close(d[-1], source.mean(), 1e-9)
    assert_close(system.jvp(d), -system.value, 1e-8)


@pytest.mark.parametrize("solve", [hr.ad.newton, hr.ad.minimize])
def test_a_forgotten_fill_is_hinted_at_unless_the_start_is_to_blame(solve):
    with pytest.raises(np.linalg.LinAlgError, match=r"nan \(if it takes differences, give them a fill=\)"):
        solve(lambda u: hr.ad.diff2(u, [1], 0.1) ** 2, np.ones(5))
    with pytest.raises(np.linalg.LinAlgError, match=r"nan\. That is after 0 steps"):
        solve(lambda u: u**2, np.full(5, np.nan))

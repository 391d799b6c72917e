"""Plans against evaluation operation by operation, which the other files hold to independent oracles."""

import numpy as np
import pytest
import scipy.sparse
import scipy.special
from formulas import FORMS, KEYS, OPERATIONS, UNARY, X, Y, random_step
from jets import assert_close
from plans import assert_call, assert_planned, matrix_of

import headrace as hr
from headrace.bench._ad_problems import PROBLEMS

pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")

U, V = np.random.default_rng(0).uniform(-1, 1, (2, 13, 37))


@pytest.mark.parametrize("form", ["ramps", "mixed"])
@pytest.mark.parametrize("number", range(len(OPERATIONS)))
def test_operations(here, form, number):
    assert_planned(lambda u: OPERATIONS[number](FORMS[form](*u)), (X, Y))


@pytest.mark.parametrize("number", range(len(KEYS)))
def test_subscripts_and_assignments(here, dtype, number):
    def scheme(u):
        a, key = FORMS["ramps"](*u), KEYS[number]
        b = a.copy()
        b[key] = np.flip(a[key]) * 2
        return a[key], b

    assert_planned(scheme, (X.astype(dtype), Y.astype(dtype)), fused=True)


@pytest.mark.parametrize("seed", range(40))
def test_random_expressions(here, seed):
    def scheme(u):
        random, duals = np.random.default_rng(seed), list(u)
        for _ in range(8):
            i, j = random.integers(max(len(duals) - 3, 0), len(duals)), random.integers(len(duals))
            duals.append(random_step(random, duals[i].shape)(duals[i], duals[j]))
        return duals[-1]

    random = np.random.default_rng(seed)
    assert_planned(scheme, tuple(random.uniform(-1, 1, random.integers(1, 6, random.integers(4))) for _ in range(2)))


def random_local_step(random, a, b, f):
    """Something that a scheme on a grid might do next."""
    d, axis, fill = a.ndim, int(random.integers(a.ndim)), [0.3, None][random.integers(2)]
    e, mask = random.integers(-2, 3, d), random.random(a.shape) < 0.5
    inner, mode = (slice(1, -1),) * d, ["edge", "wrap", "reflect", "symmetric"][random.integers(4)]

    def with_sides(side):
        result = a.copy()
        result[side] = b[side] * 2
        return result

    return [
        lambda: hr.ad.shift(a, e, fill) * b,
        lambda: hr.ad.diff2(a, e, 2.0, fill=fill) + f,
        lambda: np.maximum(hr.ad.diff_upwind(a, e, 1.0, fill=fill), 0) ** 2 - b,
        lambda: np.where(a > 0.1, np.sqrt(a) * np.log(a), b),
        lambda: np.where((a < f) & ~(b > 0.2) | mask, np.sin(a), np.tanh(b) * np.sign(a)),
        lambda: np.pad(a, 1, mode)[tuple(slice(k % 3, k % 3 + n) for k, n in zip(e, a.shape, strict=True))] - b,
        lambda: np.roll(a, e[0], axis) / (2 + np.cos(b)),
        lambda: np.stack([a, b * 0.9, np.flip(a, axis) + 0.01], axis).min(axis),
        lambda: np.concatenate([np.diff(a, axis=axis), np.take(b, [0], axis)], axis),
        lambda: with_sides(inner),
        lambda: with_sides((slice(None),) * axis + (-1,)),
        lambda: (a.ravel() * b.ravel()).reshape(a.shape) + b.value,
        lambda: np.hypot(a, b + 3) * a[(1,) * d] + a[(slice(None),) * axis + (slice(0, 1),)],
    ][random.integers(13)]()


def random_scheme(seed, steps=5):
    def scheme(u, f):
        random, duals = np.random.default_rng(seed), list(u)
        for _ in range(steps):
            duals.append(random_local_step(random, duals[-1], duals[random.integers(len(duals))], f))
        a, b = duals[-1], duals[-2]
        return [a, (a, b), np.stack([a, b]), np.stack([a, b], -1), np.concatenate([a, b], axis=None)][seed % 5]

    random = np.random.default_rng(seed)
    shape = [(301,), (19, 23), (7, 9, 11)][seed % 3]
    dtype = np.float32 if seed % 4 == 0 else np.float64
    f, *u = random.uniform(-1, 1, (2 + seed // 2 % 2, *shape)).astype(dtype)
    return scheme, tuple(u), f


@pytest.mark.parametrize("seed", range(120))
def test_random_schemes_on_grids(here, seed):
    assert_planned(*random_scheme(seed), fused=True)


@pytest.mark.parametrize("seed", range(1, 60, 2))
def test_random_energies_take_the_same_step(here, seed):
    scheme, u, f = random_scheme(seed, steps=2)

    def energy(u):
        terms = np.concatenate([scheme(u, f)] if seed % 5 != 1 else scheme(u, f), axis=None if seed % 5 == 1 else 0)
        return -(3 - np.sum(np.sin(terms)) / 4) + sum(2 * (part**2).mean() for part in u)

    def first_system(fuses):
        systems = []
        solver = lambda H, b: systems.append((H.toarray(), b)) or b  # noqa: E731
        result = hr.ad.minimize(energy, u, solver=solver, max_iter=1, damping=None, errors="flag", compile=fuses)
        assert result.compiled == fuses, result.why_not_compiled
        return systems[0]

    for found, expected in zip(first_system(True), first_system(False), strict=True):
        assert_close(found, expected)


def test_functions_on_every_target(everywhere, dtype):
    functions = [*(getattr(np, name) for name in UNARY.split()), scipy.special.erf, abs, np.square, np.reciprocal]
    steps = np.sign, np.floor, np.ceil, np.trunc, np.rint, np.isnan, np.isinf, np.isfinite

    def scheme(u):
        x, y = u
        pairs = (
            x**y,
            x / y,
            np.hypot(x, y),
            np.arctan2(x, y),
            x**-3,
            2**x,
            x**0.5,
            -x * (x == y),
            y * (x != y) * (x <= y),
        )
        return np.stack([*(f(x + (f is np.arccosh)) for f in functions), *(y * f(9 * x) for f in steps), *pairs], -1)

    assert_planned(scheme, tuple(np.linspace(0.2, 0.8, 14, dtype=dtype).reshape(2, 7)), fused=True)


EDGES = {
    "a clamp": lambda x: np.sqrt(np.maximum(x, 0)),
    "a branch not taken": lambda x: np.where(x > 0, np.sqrt(x) * np.log(x), 0),
    "a part shared by two": lambda x: np.where(x > 0, (y := np.sqrt(x)), 1) * np.where(x > 1, y, x),
    "a zero coefficient": lambda x: np.sqrt(x * x) + np.sqrt(x - x),
    "an infinite slope": lambda x: 0 * np.sqrt(abs(x) + x),
    "powers": lambda x: x**0 + x**1 + abs(x) ** 1.875 + abs(x) ** (x * 0),
    "ties": lambda x: np.maximum(x, 2 * x) + np.minimum(3 * x, -x) + np.stack([x, 5 * x, -x]).max(0),
    "a forgotten boundary": lambda x: hr.ad.shift(x, [1]) * x + np.stack([x, np.log(x), -x]).min(0),
}


@pytest.mark.parametrize("name", EDGES)
def test_edges(everywhere, name):
    assert_planned(EDGES[name], np.tile([-1.0, 0, -0.0, 0.5, 2, np.nan, np.inf], 11), fused=True)


def test_float32_takes_the_same_branches_among_float64(here):
    x = np.arange(100, dtype=np.float32) / 10
    assert_planned(lambda u, c: np.floor(u * c * 100) * u + (u * 3 == x * 3) * u.astype(float), x, 0.1, fused=True)


@pytest.mark.parametrize("name", PROBLEMS)
@pytest.mark.parametrize("n", [1, 2, 5, 33, 259])
def test_values_are_the_same_bits_and_ties_break_alike(everywhere, name, n):
    problem, grid = PROBLEMS[name], PROBLEMS[name].grid(n)
    plan = hr.ad.compile(problem.scheme, grid.start, grid)
    (value, data), expected = plan(grid.exact, grid), problem.scheme(hr.ad.variable(grid.exact), grid)
    np.testing.assert_array_equal(value, expected.value)
    assert abs(matrix_of(plan, data) - expected.to_csr()).max() <= 1e-13 * abs(data).max()


@pytest.mark.parametrize("shape", [(), (0,), (3, 0), (1, 1)])
def test_tiny_arrays(here, shape):
    assert_planned(lambda u: np.pad(u * u, 1) if shape else u * u, np.full(shape, 3.0), fused=True)
    assert_planned(lambda u: np.zeros_like(u), np.full(shape, 3.0), fused=True)


def test_a_curved_boundary(here):
    x = np.linspace(-1, 1, 21)
    disc = hr.ad.Dirichlet(lambda p: np.hypot(*p) - 0.9, lambda p: p[0], [x, x])

    def scheme(u, disc):
        return np.where(disc.inside, np.prod(hr.ad.diff2(u, np.eye(2, dtype=int), 0.1, boundary=disc), axis=0), u)

    assert_planned(scheme, np.cos(np.outer(x, x + 2)), disc, fused=True)


SPARSE = scipy.sparse.random_array((50, U.size), density=0.02, rng=0, format="csr")
UNFUSED = {
    "long sum": lambda u: np.maximum(u, 0) * u.mean(),
    "scatter_add": lambda u: hr.ad.scatter_add(np.maximum(u, 0) ** 2, (V * 5).astype(int) + 5, 11),
    "sparse product": lambda u: hr.ad.matmul(SPARSE, abs(u).ravel()),
    "extremum": lambda u: u.max(axis=1),
    "cumsum": lambda u: np.cumsum(np.minimum(u, 0), axis=0),
    "compose": lambda u: hr.ad.compose(np.exp(u.value), [np.exp(u.value)], [u]),
    "joins": lambda u: np.stack([u[k % 13] ** 2 for k in range(200)]),
    "chains": lambda u: sum(np.sin(u) for _ in range(600)),
    "derivatives": lambda u: u.reshape(13, 37)[:, :30].sum(axis=1).sum(),
}


@pytest.mark.parametrize("why", UNFUSED)
def test_what_cannot_be_fused_keeps_a_fixed_pattern(here, why):
    assert why in assert_planned(UNFUSED[why], U, fused=False).why_not_fused


def test_a_global_maximum_does_not_make_the_pattern_dense(here):
    u = np.cos(np.arange(10_000.0))
    plan = hr.ad.compile(lambda u: u * u.max(), u)
    value, data = plan(-u)
    assert len(data) == len(plan.indices) == 2 * len(u) - 1
    assert_close(value, u * u.min())


@pytest.mark.parametrize("join", [tuple, np.stack])
def test_many_species(here, join):
    def scheme(u):
        return join([hr.ad.diff2(a, [1], 1.0, fill=0) * b for a, b in zip(u, u[::-1], strict=True)])

    assert_planned(scheme, tuple(np.cos(np.arange(20 * 70.0)).reshape(20, 70)), fused=True)


def test_a_result_has_its_own_type(here):
    assert_planned(lambda u: u[1] * 2, (U, V.astype(np.float32)), fused=True)


def test_one_long_row_does_not_widen_the_others(here):
    def scheme(u):
        assigned = u * u
        assigned[0] = u.sum()
        return assigned, np.where(np.arange(u.size) == 1, u.sum(), u)

    assert len(assert_planned(scheme, U.ravel()).indices) == 4 * U.size - 2


@pytest.mark.parametrize(
    "scheme",
    [
        lambda u: hr.ad.shift(u, np.stack([np.where(u > 0, 1, -1), np.zeros(u.shape, int)]), 0.0),
        lambda u: hr.ad.shift(u, np.rint(2 * np.stack([u.value, u.value])).astype(int), None),
        lambda u: np.take_along_axis(u**2, np.argmin(u, axis=1, keepdims=True), axis=1),
        lambda u: np.sort(u, axis=1),
        lambda u: hr.ad.compose(np.exp2(u.value), [np.log(2) * np.exp2(u.value)], [u]),
    ],
)
def test_stencils_that_move_with_the_data(here, scheme):
    plan = hr.ad.compile(scheme, U)
    assert not plan.fused
    assert plan.indices.tolist() == scheme(hr.ad.variable(U)).to_csr().indices.tolist()
    for u in V, U:
        assert_call(plan, scheme, u)


def test_what_has_no_derivatives_is_made_beforehand(here):
    assert_planned(lambda u, f: u * abs(u.value).max() + (f - f.mean())[::-1] * f[[0]] * u, U, V, fused=True)

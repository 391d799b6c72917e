"""The reference cases: values from agd, JAX and mpmath."""

import itertools

import numpy as np
import pytest
import scipy.sparse
import scipy.special
from jets import assert_close
from merges import assert_same
from plans import assert_planned, matrix_of

import headrace as hr
from headrace.bench._ad_problems import PROBLEMS

TOLERANCE = {np.float32: 1e-5, np.float64: 1e-12}


@pytest.fixture
def load(data_dir):
    return lambda name: np.load(data_dir / "ad" / f"{name}.npz", allow_pickle=False)


def assert_matrix(found, case, name, tolerance=1e-12):
    expected = scipy.sparse.csr_array(
        tuple(case[f"{name}_{part}"] for part in ("data", "indices", "indptr")), found.shape
    )
    assert abs(found - expected).max() <= tolerance * max(abs(expected).max(), 1)


def test_simplify(everywhere, load):
    case = load("simplify")
    for name in case["cases"]:
        atol, rtol = (None if np.isnan(value) else value for value in case[f"{name}_tol"])
        for kind in "out", "keep":
            found = hr.ad.simplify(
                case[f"{name}_coef"], case[f"{name}_index"], atol=atol, rtol=rtol, drop_zeros=kind == "out"
            )
            expected = [case[f"{name}_{kind}_{part}"] for part in ("coef", "index", "count")]
            assert_same(found, [*expected[:2], expected[2].astype(np.int32)])


def test_functions(everywhere, load):
    for name, table in load("ufuncs").items():
        count = 1 if len(table) == 4 else 2
        y = (scipy.special.erf if name == "erf" else getattr(np, name))(*hr.ad.variables(*table[:count], order=2))
        H, n = y.hessian(), table.shape[1]
        second = [H.diagonal()] if count == 1 else [H.diagonal()[:n], H.diagonal(n), H.diagonal()[n:]]
        found = [y.value, *y.gradient().reshape(count, n), *second]
        np.testing.assert_allclose(found, table[count:], rtol=1e-13, atol=1e-60, err_msg=name)


def test_expressions(everywhere, dtype, load):
    case = load("expressions")
    x, y = hr.ad.variables(case["x"].astype(dtype), case["y"].astype(dtype), order=2)
    for j, formula in enumerate(case["expressions"]):
        result = eval(formula, {"xp": np, "x": x, "y": y, "c": case["c"].astype(dtype), "k": case["k"]})
        assert result.dtype == dtype
        assert_close(result.value, case[f"value_{j}"], TOLERANCE[dtype])
        assert_close(result.to_dense(), case[f"jacobian_{j}"], TOLERANCE[dtype])
        assert_close((case[f"weight_{j}"] * result).hessian().toarray(), case[f"hessian_{j}"], TOLERANCE[dtype])


def test_expressions_as_plans(everywhere, dtype, load):
    case = load("expressions")
    u, c, k = (case["x"].astype(dtype), case["y"].astype(dtype)), case["c"].astype(dtype), case["k"]
    for j, formula in enumerate(case["expressions"]):

        def scheme(u, c, formula=formula):
            return eval(formula, {"xp": np, "x": u[0], "y": u[1], "c": c, "k": k})

        plan = hr.ad.compile(scheme, tuple(map(np.ones_like, u)), 2 * c)
        pattern = plan.indptr.copy(), plan.indices.copy()
        value, data = plan(u, c)
        assert value.dtype == data.dtype == dtype
        assert_close(value, case[f"value_{j}"], TOLERANCE[dtype])
        assert_close(matrix_of(plan, data).toarray(), case[f"jacobian_{j}"], TOLERANCE[dtype])
        assert_same((plan.indptr, plan.indices), pattern)


def test_differences(here, dtype, load):
    case = load("differences")
    functions = {"upwind": hr.ad.diff_upwind, "centered": hr.ad.diff_centered, "second": hr.ad.diff2}
    u, h = case["u"].astype(dtype), float(case["h"])
    for name in case["cases"]:
        kind, order, fill, offset = name.split("_")
        offsets = [case[offset], case["e2"]] if kind == "cross" else [case[offset]]
        options = {"order": int(order), "fill": {"nan": np.nan, "const": 0.5, "wrap": None}[fill]}
        plain, result = (
            functions.get(kind, hr.ad.diff_cross)(x, *offsets, h, **options) for x in (u, hr.ad.variable(u))
        )
        for values in plain, result.value:
            assert_close(values, case[f"{name}_value"], TOLERANCE[dtype])
        assert_close(result.to_dense(), case[f"{name}_jacobian"], TOLERANCE[dtype])
        function = functions.get(kind, hr.ad.diff_cross)
        assert_planned(lambda u, f=function, e=offsets, o=options: f(u, *e, h, **o), u, fused=True)

    axis, radius = np.linspace(-1, 1, 13), float(case["disc_radius"])
    disc = hr.ad.Dirichlet(lambda p: np.hypot(*p) - radius, lambda p: np.sin(p[0]) + p[1] ** 2, [axis, axis])
    assert (disc.inside == case["disc_inside"]).all()
    for kind, function in functions.items():
        result = function(hr.ad.variable(case["disc_u"].astype(dtype)), case["e"], 1 / 6, boundary=disc)
        assert np.isnan(result.value[~disc.inside]).all()
        assert_close(result[disc.inside].value, case[f"disc_{kind}_value"], TOLERANCE[dtype])
        assert_close(result[disc.inside].to_dense(), case[f"disc_{kind}_jacobian"], TOLERANCE[dtype])


@pytest.mark.parametrize("name", PROBLEMS)
def test_equations(everywhere, load, name):
    case, problem = load("pde"), PROBLEMS[name]
    grid = problem.grid(31)
    residual = problem.scheme(hr.ad.variable(case[f"{name}_u"]), grid)
    assert_close(residual.value, case[f"{name}_residual"])
    assert_matrix(residual.to_csr(), case, f"{name}_jacobian")
    plan = hr.ad.compile(problem.scheme, grid.start, grid)
    value, data = plan(case[f"{name}_u"], grid)
    assert plan.fused and np.diff(plan.indptr).max() == {"bratu": 5, "minimal_surface": 9, "monge_ampere": 17}[name]
    assert_close(value, case[f"{name}_residual"])
    assert_matrix(matrix_of(plan, data), case, f"{name}_jacobian")
    for solver, fuses in itertools.product(("multigrid", "direct"), (True, False)):
        result = hr.ad.newton(
            problem.scheme, grid.start, args=(grid,), solver=solver, compile=fuses, **problem.options(grid)
        )
        assert result.compiled == fuses
        assert_close(result.x, case[f"{name}_solution"], 1e-9)


def test_image(here, load):
    case = load("image")
    f = case["image"] / 255

    def energy(u):
        across, along = u[1:, :-1] - u[:-1, :-1], u[:-1, 1:] - u[:-1, :-1]
        return np.sum((u - f) ** 2) / 2 + 0.1 * np.sum(np.sqrt(across**2 + along**2 + 0.05**2))

    at_start = energy(hr.ad.variable(f, order=2))
    assert_close(at_start.value, case["energy"])
    assert_close(at_start.gradient(), case["gradient"].ravel())
    assert_matrix(at_start.hessian(), case, "hessian")
    for solver, used in ("auto", "multigrid"), ("direct", "direct"):
        result = hr.ad.minimize(energy, f, solver=solver)
        assert result.compiled and result.solver == used and result.n_iter <= 12
        assert_close(result.x, case["minimiser"], 1e-7)
        assert_close(energy(result.x), case["minimum"])


def test_mesh(here, load):
    case = load("mesh")
    corners, area, basis = case["triangles"], case["area"], case["basis_gradient"]

    def slopes(u):
        return (basis @ u[corners][..., None])[..., 0]

    energy = np.sum(area * (1 + np.sum(slopes(hr.ad.variable(case["u"], order=2)) ** 2, axis=1)) ** 1.5) / 3
    assert_close(energy.value, case["energy"])
    assert_close(energy.gradient(), case["gradient"])
    assert_matrix(energy.hessian(), case, "hessian")

    def residual(u):
        q = slopes(u)
        flux = (area * np.sqrt(1 + np.sum(q**2, axis=1)))[:, None] * (q[:, None] @ basis)[:, 0]
        return hr.ad.scatter_add(flux, corners, len(case["u"]))

    plan = hr.ad.compile(residual, np.zeros_like(case["u"]))
    (value, data), direct = plan(case["u"]), residual(hr.ad.variable(case["u"]))
    for values, matrix in (direct.value, direct.to_csr()), (value, matrix_of(plan, data)):
        assert_close(values, case["gradient"])
        assert_matrix(matrix, case, "hessian")

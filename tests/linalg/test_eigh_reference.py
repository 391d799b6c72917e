"""The reference cases: eigenvalues, functions and gradients from LAPACK and from 60-digit arithmetic."""

import numpy as np
import pytest
from spectra import (
    BASIS_KEPT,
    METHODS,
    adjoint,
    breaches,
    distance,
    each_method,
    mirrored,
    spacing,
    wide,
)

import headrace as hr
from support import assert_none, must_converge

pytestmark = must_converge

each_double_format = pytest.mark.parametrize("form", ["f64", "c128"])


def load(data_dir, name):
    with np.load(data_dir / "eigh" / f"{name}.npz", allow_pickle=False) as file:
        return dict(file)


def pairs(cases):
    """The name, the matrices and the eigenvalues of each batch."""
    found = [(key[2:], a, cases[f"w_{key[2:]}"]) for key, a in cases.items() if key.startswith("a_")]
    assert found
    return found


def faults_of(name, a, expected, **options):
    """Many of the matrices have zeros above the diagonal."""
    whole = mirrored(a)
    found = breaches(whole, *hr.linalg.eigh(a, **options), expected)
    found += [f"eigvalsh {line}" for line in breaches(whole, hr.linalg.eigvalsh(a, **options), None, expected)]
    return [f"{name}: {line}" for line in found]


@each_method
@pytest.mark.parametrize("file", ["lapack_types", "edge", "graded", "covariance"])
def test_the_contract(device, data_dir, file, method):
    batches = [batch for batch in pairs(load(data_dir, file)) if method == "direct" or batch[1].shape[-1] < 512]
    assert_none([line for batch in batches for line in faults_of(*batch, method=method, device=device)])


@pytest.mark.parametrize(
    ("method", "orders"),
    [("direct", range(1000)), ("direct", range(1000, 3000)), ("jacobi", range(210))],
    ids=["small", "large", "jacobi"],
)
def test_hard_tridiagonal_matrices(main_device, data_dir, dtype, method, orders):
    cases, found = load(data_dir, "tridiagonal"), []
    names = [key[2:] for key, d in cases.items() if key.startswith("d_") and len(d) in orders]
    assert names
    for name in names:
        d, e, expected = (cases[f"{part}_{name}"] for part in "dew")
        # Rounding to float32 moves an eigenvalue by at most u max|w|, a thirtieth of what is allowed.
        scale = 2.0 ** -np.frexp(max(np.abs(d).max(), np.abs(e).max()))[1] if dtype == np.float32 else 1
        a = (np.diag(scale * d) + np.diag(scale * e, -1)).astype(dtype)
        found += faults_of(name, a, scale * expected, method=method, device=main_device)
    assert_none(found)


def test_graded_matrices_keep_every_digit(device, data_dir):
    for name, a, expected in pairs(load(data_dir, "graded")):
        for w in (hr.linalg.eigh(a, tol=0, device=device)[0], hr.linalg.eigvalsh(a, tol=0, device=device)):
            np.testing.assert_allclose(w, expected, rtol=50 * spacing(a.dtype), err_msg=name)


def test_a_moving_average_from_its_old_basis(device, data_dir):
    cases = load(data_dir, "warm_start")
    a, basis = mirrored(cases["a"]), np.broadcast_to(cases["basis"], cases["a"].shape)

    def solve(**options):
        return hr.linalg.eigh(cases["a"], errors="flag", report=True, device=device, **options)

    for method in METHODS:
        assert_none(breaches(a, *solve(method=method)[:2], cases["w"]))
        assert_none(breaches(a, *solve(method=method, basis=basis)[:2], cases["w"], phases=False))
    measured = solve(basis=basis, method="jacobi", max_sweeps=0)[2].residual
    np.testing.assert_allclose(measured, cases["initial_residual"], rtol=0, atol=1e-6)
    assert list(solve(basis=basis, tol=0.02)[2].method == BASIS_KEPT) == [True, True, False]
    assert (solve(basis=basis, method="jacobi")[2].sweeps < solve(method="jacobi")[2].sweeps).all()


@each_double_format
def test_functions_and_their_gradients(main_device, data_dir, form):
    cases = load(data_dir, "functions")
    a, g = cases[f"a_{form}"], cases[f"g_{form}"]
    for k, name in enumerate(map(str, cases["names"])):
        function, f = ("inverse_root", int(name[-1])) if name.startswith("inv_root") else ("matrix_function", name)
        x = getattr(hr.linalg, function)(a, f, device=main_device)
        grad = getattr(hr.linalg, f"{function}_backward")(a, f, g, device=main_device)
        for result, expected in [(x, cases[f"f_{form}"][:, k]), (grad, cases[f"grad_f_{form}"][:, k])]:
            assert distance(result[:-1], expected[:-1]) <= 1e-12, name
            assert distance(result[-1], expected[-1]) <= 1e-8, name


@each_double_format
def test_the_gradient_of_a_decomposition(main_device, data_dir, form):
    cases = load(data_dir, "backward")
    a, w, v, grad_w, grad_v, grad_a = (cases[f"{key}_{form}"] for key in ("a", "w", "v", "grad_w", "grad_v", "grad_a"))
    ours = hr.linalg.eigh(a, device=main_device)
    assert_none(breaches(mirrored(a), *ours, w))
    assert distance(ours[1], v) <= 1e-12
    for pair in [(w, v), ours]:
        assert distance(hr.linalg.eigh_backward(*pair, grad_w, grad_v, device=main_device), grad_a) <= 1e-12


@each_double_format
def test_the_gradient_of_a_projector_on_equal_eigenvalues(main_device, data_dir, form):
    cases = load(data_dir, "backward")
    a, g, grad_a = (cases[f"repeated_{key}_{form}"] for key in ("a", "g", "grad_a"))
    w, v = hr.linalg.eigh(a, device=main_device)
    assert_none(breaches(mirrored(a), w, v))
    grad_v = (g + adjoint(g)) @ wide(v) * (np.arange(len(a)) < 3)
    assert distance(hr.linalg.eigh_backward(w, v, None, grad_v, device=main_device), grad_a) <= 1e-12

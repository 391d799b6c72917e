"""torch tensors get autograd, and operators that ``torch.compile`` traces without a break."""

import numpy as np
import pytest
from spectra import (
    adjoint,
    arrays_of,
    assert_same,
    distance,
    each_format,
    noise,
    on_host,
    positive,
    spacing,
    torch_for,
    two_formats,
    with_spectra,
)

import headrace as hr
from support import run_python

double_formats = pytest.mark.parametrize("dtype", [np.float64, np.complex128])

CALLS = {
    "eigh": lambda a: hr.linalg.eigh(a),
    "upper and descending": lambda a: hr.linalg.eigh(a, "U", sort="descending", method="jacobi"),
    "subset": lambda a: hr.linalg.eigh(a, subset_by_index=(1, 3)),
    "descending subset": lambda a: hr.linalg.eigh(a, subset_by_index=(0, 3), sort="descending"),
    "eigvalsh": lambda a: hr.linalg.eigvalsh(a, subset_by_index=(2, 4)),
    "inverse_root": lambda a: hr.linalg.inverse_root(a, 4, eps=0.1),
    "matrix_function": lambda a: hr.linalg.matrix_function(a, "log"),
    "list": lambda a: hr.linalg.inverse_root([a[0], a[1, :3, :3], a[1]], 2),
}


@pytest.fixture
def torch(main_device):
    return torch_for(main_device)


@pytest.fixture
def leaf(torch, main_device):
    return lambda array: torch.tensor(array, device=main_device, requires_grad=True)


def loss_of(results):
    return sum((part.real + 0.3).cos().sum() for part in arrays_of(results))


@each_format
def test_tensors_give_tensors_with_the_bits_of_arrays(main_device, torch, leaf, dtype):
    a = positive(2, 9, dtype)
    for name, call in CALLS.items():
        with hr.config(device=main_device):
            expected, plain, tracked = call(a), call(leaf(a).detach()), call(leaf(a))
        assert_same(plain, expected, name)
        assert all(part.device.type == main_device and not part.requires_grad for part in arrays_of(plain)), name
        assert all(part.device.type == main_device and part.requires_grad for part in arrays_of(tracked)), name
        for left, right in zip(arrays_of(tracked), arrays_of(plain), strict=True):
            torch.testing.assert_close(left, right, rtol=0, atol=200 * spacing(dtype))


def test_other_types_and_lazy_views(main_device, torch):
    a = torch.tensor(np.round(8 * positive(2, 5, np.float32)), device=main_device)
    for given, taken in [(torch.float16, a), (torch.bfloat16, a), (torch.int32, a.double())]:
        assert_same(hr.linalg.eigh(a.to(given)), hr.linalg.eigh(taken), given)
    z = torch.tensor(positive(2, 5, np.complex64), device=main_device)
    for view in (z.conj(), z.mH, z.conj().imag):
        assert_same(hr.linalg.eigh(view), hr.linalg.eigh(view.resolve_conj().resolve_neg().contiguous()))
    half = a.bfloat16().requires_grad_()
    hr.linalg.eigvalsh(half).sum().backward()
    torch.testing.assert_close(half.grad, torch.eye(5).to(half).expand(2, 5, 5), rtol=0, atol=1e-2)


@double_formats
@pytest.mark.parametrize("name", CALLS)
def test_gradcheck(torch, leaf, dtype, name):
    """Through the Hermitian part, since a call reads one triangle and its gradient fills both."""
    assert torch.autograd.gradcheck(
        lambda x: tuple(arrays_of(CALLS[name]((x + x.mH) / 2))), leaf(positive(2, 4, dtype))
    )


@double_formats
def test_gradcheck_at_equal_eigenvalues_and_from_a_basis(torch, leaf, dtype):
    a = with_spectra([[-1, 0.5, 2, 2]], dtype)
    basis = leaf(np.linalg.eigh(a).eigenvectors)

    def calls(x):
        x = (x + x.mH) / 2
        top = hr.linalg.eigh(x, basis=basis, subset_by_index=(2, 4))[1]
        root = hr.linalg.inverse_root(x, 2, eps=0.5, negative="shift", basis=basis)
        return top @ top.mH, root, hr.linalg.matrix_function(x, "exp")

    assert torch.autograd.gradcheck(calls, leaf(a))


@two_formats
@pytest.mark.parametrize("UPLO", "LU")
def test_the_gradient_is_hermitian_whichever_triangle_is_read(leaf, dtype, UPLO):
    a, g = positive(2, 40, dtype), noise(1, (2, 40, 40), dtype)
    x = leaf(np.tril(a) if UPLO == "L" else np.triu(a))
    root, report = hr.linalg.inverse_root(x, 4, UPLO=UPLO, report=True)
    root.backward(leaf(g).detach())
    assert not any(part.requires_grad for part in report)
    assert np.array_equal(on_host(x.grad), adjoint(on_host(x.grad)))
    assert distance(on_host(x.grad), hr.linalg.inverse_root_backward(a, 4, g, device="cpu")) <= 500 * spacing(dtype)


def test_faults_pass_through_the_operators(leaf):
    a = positive(2, 9, np.float32)
    with pytest.warns(hr.ConvergenceWarning):
        hr.linalg.eigh(leaf(a), method="jacobi", max_sweeps=1)
    with pytest.raises(ValueError, match="subset_by_index"):
        hr.linalg.eigh(leaf(a), subset_by_index=(0, 10))
    a[0, 3, 1] = np.nan
    with pytest.raises(np.linalg.LinAlgError, match=r"a\[0\]"):
        hr.linalg.inverse_root(leaf(a), 2)
    x = leaf(a)
    loss_of(hr.linalg.eigh(x, errors="flag")).backward()
    assert x.grad[0].isnan().all() and x.grad[1].isfinite().all()


def test_a_second_derivative_is_refused(torch, leaf):
    x = leaf(positive(1, 4, np.float64))
    for name in ("eigh", "inverse_root"):
        (grad,) = torch.autograd.grad(loss_of(CALLS[name](x)), x, create_graph=True)
        with pytest.raises(RuntimeError, match="autograd"):
            grad.sum().backward()


@two_formats
def test_opcheck(torch, leaf, dtype):
    """On each operator that a forward and a backward pass reach, with the arguments that they give it."""
    from torch.utils._python_dispatch import TorchDispatchMode

    seen = {}

    class Recorder(TorchDispatchMode):
        def __torch_dispatch__(self, operator, types, arguments=(), options=None):
            if operator.namespace == "headrace":
                seen[operator] = arguments
            return operator(*arguments, **(options or {}))

    x = leaf(positive(2, 4, dtype))
    with Recorder():
        for name in ("eigh", "inverse_root", "matrix_function"):
            loss_of(CALLS[name](x)).backward()
    # Autograd never reaches eigvalsh, as the gradient needs the vectors.
    a, basis, upper, sort, _, *rest = seen[torch.ops.headrace.eigh.default]
    seen[torch.ops.headrace.eigvalsh.default] = (a, basis, upper, sort, [1, 3], *rest)
    assert len(seen) == 7
    for operator, arguments in seen.items():
        is_tracked = not operator.name().endswith(("backward", "eigvalsh"))
        arguments = [x.detach().clone().requires_grad_(is_tracked) if torch.is_tensor(x) else x for x in arguments]
        assert set(torch.library.opcheck(operator, tuple(arguments)).values()) == {"SUCCESS"}


@pytest.mark.parametrize("tracked", [False, True], ids=["inference", "training"])
def test_compiled_calls_have_no_graph_break(torch, leaf, tracked):
    def everything(a):
        flagged = hr.linalg.eigh(a, basis=torch.eye(a.shape[-1]).to(a).expand_as(a), errors="flag", report=True)
        return [call(a) for call in CALLS.values()], flagged[:2], flagged[2].residual

    torch.compiler.reset()
    compiled = torch.compile(everything, fullgraph=True, backend="aot_eager")
    for count, n in [(2, 5), (3, 9)]:  # The second is traced with symbolic sizes.
        x, y = (leaf(positive(count, n, np.float32)).requires_grad_(tracked) for _ in range(2))
        results, expected = compiled(x), everything(y)
        assert_same(results, expected)
        if tracked:
            (loss_of(results) + loss_of(expected)).backward()
            assert distance(on_host(x.grad), on_host(y.grad)) <= 1e-5


@pytest.mark.usefixtures("torch")
def test_the_first_call_of_a_process_may_be_a_compiled_one(main_device):
    script = """
        import sys
        import torch
        import headrace as hr

        @torch.compile(fullgraph=True, backend="aot_eager")
        def step(a):
            return hr.linalg.eigh(a)[0].sum() + hr.linalg.inverse_root(a, 2).trace()

        a = torch.tensor([[4.0, 0.0], [0.0, 16.0]], device=sys.argv[1], requires_grad=True)
        loss = step(a)
        loss.backward()
        print(loss.item(), *a.grad.flatten().tolist())
    """
    printed = run_python(script, main_device, timeout=180)
    np.testing.assert_allclose(np.array(printed.split(), float), [20.75, 1 - 1 / 16, 0, 0, 1 - 1 / 128], atol=1e-5)


def test_asking_for_a_gradient_changes_no_result(torch):
    a = positive(1, 3, np.float64)[0]
    basis = np.linalg.eigh(a).eigenvectors[:, ::-1]
    options = {"sort": None, "subset_by_index": (0, 3), "tol": 1e-12, "report": True}
    expected = hr.linalg.eigh(a, basis=basis, **options)
    for given in (basis, basis.tolist()):
        assert_same(hr.linalg.eigh(torch.tensor(a, requires_grad=True), basis=given, **options), expected)


@pytest.mark.filterwarnings("ignore:.*torch.jit.trace")
def test_a_traced_function_follows_its_input(torch, main_device):
    a = torch.tensor(positive(2, 4, np.float64), device=main_device)
    assert_same(torch.jit.trace(lambda a: hr.linalg.eigvalsh(a), a)(2 * a), hr.linalg.eigvalsh(2 * a))


def test_shapes_are_checked_without_data(torch):
    with pytest.raises(ValueError, match="square"):
        hr.linalg.eigh(torch.empty(3, 4, device="meta"))

"""Arrays of torch, CuPy and JAX: results come back in their type, on their device, and in their streams' order."""

import concurrent.futures

import numpy as np
import pytest
import scipy.sparse
from jets import assert_close
from merges import assert_same, by_loop

import headrace as hr
from headrace import _arrays
from headrace.bench._ad_problems import PROBLEMS

RANDOM = np.random.default_rng(0)


@pytest.fixture(params=["torch", "cupy", "jax"])
def put(request, main_device):
    library = pytest.importorskip(request.param)
    if request.param == "torch":
        yield lambda array: library.as_tensor(np.asarray(array), device=main_device)
    elif request.param == "jax":
        target = library.devices("gpu" if main_device == "cuda" else "cpu")[0]
        with library.enable_x64(True):
            yield lambda array: library.device_put(np.asarray(array), target)
    elif main_device == "cpu":
        pytest.skip("CuPy has no host arrays")
    else:
        yield library.asarray


def host(array, like):
    assert type(array) is type(like) and _arrays.on_gpu(array) == _arrays.on_gpu(like)
    return _arrays.to_numpy(array)


@pytest.mark.parametrize(("rows", "width"), [(50, 9), (3000, 100), (3, 5000), (4, 0)])
def test_simplify(put, rows, width):
    coef, index = (
        RANDOM.integers(-3, 4, (rows, width)).astype(np.float32),
        RANDOM.integers(0, 70, (rows, width), np.int32),
    )
    given = put(coef), put(index)
    for device in None, "cpu":
        assert_same([host(part, given[0]) for part in hr.ad.simplify(*given, device=device)], by_loop(coef, index))


def test_operations(put):
    values, factor, places = RANDOM.random((4, 5)), RANDOM.random(5), np.array([3, -1])

    def formula(put):
        x = hr.ad.variable(put(values), order=2)
        y = np.where(x > put(factor), put(factor) * np.exp(x), factor - x**2)[put(places)]
        y[y > 0.5] = hr.ad.shift(x, put([1, 0]), fill=0).sum()
        matrix, second = y.to_csr(), y.hessian()
        assert matrix.shape == (10, 20)
        plain = y < 0, np.argmax(y), y.jvp(put(values.ravel())), hr.ad.matmul(matrix, put(values.ravel()))
        return y.value, y.to_dense(), y.gradient(), matrix.data, matrix.indices, matrix.indptr, second.data, *plain

    for found, expected in zip(formula(put), formula(np.asarray), strict=True):
        assert host(found, put(values)).dtype == expected.dtype
        assert_close(host(found, put(values)), expected)
    with pytest.raises(IndexError, match="is 4"):
        hr.ad.variable(put(values))[put([4])]


@pytest.mark.parametrize("device", [None, "cpu"])
def test_plans(put, device):
    def scheme(u, f, mask, c):
        return np.where((u > 0.5) & mask, c * f * hr.ad.diff2(u, [1, 0], 0.5, fill=None), 2 * f - u**2)

    u, f = RANDOM.random((2, 13, 37))
    plan = hr.ad.compile(scheme, put(u * 0), put(f * 0), put(f < 0), 0.0, device=device)
    expected = scheme(hr.ad.variable(u), f, f > 0.3, 2.0)
    value, data = plan(put(u.T.copy()).T, put(f), put(f > 0.3), 2.0)
    parts = tuple(host(part, put(u)) for part in (data, plan.indices, plan.indptr))
    assert plan.fused
    assert_close(host(value, put(u)), expected.value)
    assert_close(scipy.sparse.csr_array(parts, plan.shape).toarray(), expected.to_dense())


@pytest.mark.parametrize("device", [None, "cpu"])
def test_newton(put, device):
    problem = PROBLEMS["monge_ampere"]
    grid = problem.grid(31, put)
    result = hr.ad.newton(problem.scheme, grid.start, args=(grid,), device=device, **problem.options(grid))
    assert abs(host(result.x, grid.start) - problem.grid(31).exact).max() == pytest.approx(9.598e-4, rel=1e-4)
    own = hr.ad.newton(lambda x: x**2 - 4, put([1.0]), solver=lambda J, b: b / J.data, device=device)
    assert_close(host(own.x, grid.start), [2], 1e-8)


def test_behind_a_slow_kernel_on_a_side_stream(main_gpu):
    torch = pytest.importorskip("torch")
    values, factor = (torch.zeros(1 << 20, device=main_gpu) for _ in range(2))
    index = torch.zeros((1 << 17, 8), dtype=torch.int32, device=main_gpu)
    torch.cuda.synchronize()
    with torch.cuda.stream(torch.cuda.Stream()):
        torch.cuda._sleep(10**8)
        x = hr.ad.variable(values.fill_(2))
        torch.cuda._sleep(10**8)
        y = x * factor.fill_(3)
        factor.fill_(0)
        torch.cuda._sleep(10**8)
        sums, _, _ = hr.ad.simplify(values.fill_(5).reshape(-1, 8), index)
        assert (y.value == 6).all() and (y.to_csr().data == 3).all() and (sums == 40).all()


def test_more_than_2_to_the_31_entries_on_the_device(main_gpu):
    torch = pytest.importorskip("torch")
    coef = torch.ones((2**27 + 3, 16), device=main_gpu)
    index = torch.zeros_like(coef, dtype=torch.int32)
    index[-1, 3] = 9
    sums, places, count = hr.ad.simplify(coef, index)
    assert (sums[-1].tolist(), places[-1].tolist(), int(count.sum())) == ([15, 1], [0, 9], len(coef) + 1)


def test_threads_share_arrays(here):
    x = hr.ad.variable(RANDOM.random((200, 200)))

    def work(k):
        return (np.sin(x * k) + hr.ad.shift(x, [k, 0], fill=0)).to_csr().data

    with concurrent.futures.ThreadPoolExecutor(4) as pool:
        for k, found in enumerate(pool.map(work, range(12))):
            np.testing.assert_array_equal(found, work(k))


@pytest.mark.parametrize(
    ("shape", "solver", "moves"),
    [((40, 40), "auto", False), ((400, 400), "auto", True), ((400, 400), "direct", False), ((160_000,), "auto", False)],
)
def test_auto_moves_a_solve_only_if_multigrid_has_a_large_grid(main_gpu, shape, solver, moves):
    seen = []

    def scheme(u):
        seen.append(u.device)
        return u**3 + u - 2 - hr.ad.diff2(u, np.eye(u.ndim, dtype=int), 1.0, fill=1.0).sum(axis=0)

    with hr.config(device="auto", threads=16):
        result = hr.ad.newton(scheme, np.zeros(shape), solver=solver)
    np.testing.assert_allclose(result.x, 1, atol=1e-8)
    assert isinstance(result.x, np.ndarray) and seen[-1] == ("cuda:0" if moves else "cpu")


def test_auto_leaves_a_function_that_reads_values_on_the_cpu(main_device):
    def scheme(u):
        v = u.value
        return hr.ad.array(v**3, 3 * v[..., None] ** 2 * u.coef, u.index, n_vars=u.n_vars) + u - 2

    with hr.config(device="auto"):
        np.testing.assert_allclose(hr.ad.newton(scheme, np.zeros((400, 400))).x, 1, atol=1e-8)

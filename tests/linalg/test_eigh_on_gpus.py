"""Arrays that lie on the GPU: the caller's stream, no waiting under ``errors="flag"``, and CUDA graphs."""

import functools
import gc

import numpy as np
import pytest
from spectra import (
    NOT_FINITE,
    arrays_of,
    assert_same,
    breaches,
    gaussian,
    on_host,
    orders_on,
    positive,
    resident,
    torch_for,
)

import headrace as hr
from support import assert_none

SLOW_CYCLES = 100_000_000  # A twentieth of a second: far longer than a call takes to reach its first launch.
COUNT = 5


def backward_pass(a, basis, **options):
    w, v = hr.linalg.eigh(a, **options)
    return hr.linalg.eigh_backward(w, v, w, basis)


# The limit on the sweeps keeps their launches within the driver's queue, which blocks the host when it is full.
CALLS = {
    "direct": lambda a, basis, **options: hr.linalg.eigh(a, report=True, **options),
    "values": lambda a, basis, **options: hr.linalg.eigvalsh(a, subset_by_index=(1, 3), **options),
    "jacobi": lambda a, basis, **options: hr.linalg.eigh(a, method="jacobi", tol=1e-2, max_sweeps=10, **options),
    "basis": lambda a, basis, **options: hr.linalg.eigh(a, basis=basis, tol=1e-2, report=True, **options),
    "inverse_root": lambda a, basis, **options: hr.linalg.inverse_root(a, 4, **options),
    "gradient": lambda a, basis, **options: hr.linalg.inverse_root_backward(a, 4, basis, **options),
    "eigh_backward": backward_pass,
    "list": lambda a, basis, **options: hr.linalg.eigh([a[0], a[1, :2, :2], a[2], a[3:], a[4, 1:, 1:]], **options),
}
each_call = pytest.mark.parametrize("name", CALLS)

SHAPES = [
    *((n, np.float32) for n in orders_on("cuda")),
    *((n, np.float64) for n in (7, 29, 70, 270)),
    (3, np.complex64),
    (29, np.complex128),
    (100, np.complex64),
]


@functools.cache
def operands(n, dtype, seed=0):
    """The basis is kept for one matrix and ignored for another. The seed says which."""
    a = positive(COUNT, n, dtype, seed)
    basis = np.tile(np.linalg.eigh(a[seed]).eigenvectors, (COUNT, 1, 1))
    basis[seed + 1] = 0
    return a, basis


def on_gpu(arrays):
    return [resident(array, "cuda") for array in arrays]


@pytest.fixture
def torch(main_gpu):
    return torch_for(main_gpu)


@pytest.mark.parametrize("library", ["torch", "cupy", "jax"])
def test_device_arrays_give_device_arrays_with_the_same_bits(main_gpu, library):
    module = torch_for(main_gpu) if library == "torch" else pytest.importorskip(library)
    if library == "jax" and module.default_backend() != "gpu":
        pytest.skip("this JAX has no GPU support")

    def put(array):
        if library == "torch":
            return resident(array, main_gpu)
        return module.device_put(array) if library == "jax" else module.asarray(array)

    for n, dtype in [(3, np.float32), (20, np.complex64), (70, np.float32)]:
        given = operands(n, dtype)
        a, basis = map(put, given)
        for name, call in CALLS.items():
            with hr.config(device=main_gpu):
                expected = call(*given)
            for errors in ("raise", "flag"):
                results = call(a, basis, errors=errors)
                assert all(type(part) is type(a) and part.device == a.device for part in arrays_of(results)), name
                assert_same(results, expected, f"n={n} {name} {errors}")
        assert_same((a, basis), given)


def test_the_cpu_may_solve_what_lies_on_the_gpu(main_gpu):
    a = gaussian(COUNT, 20, np.complex64)
    results = hr.linalg.eigh(resident(a, main_gpu), report=True, device="cpu")
    assert all(part.is_cuda for part in arrays_of(results))
    assert_same(results, hr.linalg.eigh(a, report=True, device="cpu"))


@each_call
@pytest.mark.parametrize("errors", ["raise", "flag"])
def test_a_side_stream_behind_a_slow_kernel(torch, name, errors):
    """The input holds NaN until the slow kernel ends, and again once the call's work is over."""
    for n in (7, 70):
        source, basis = on_gpu(operands(n, np.float32))
        a = torch.full_like(source, np.nan)
        torch.cuda.synchronize()
        with torch.cuda.stream(torch.cuda.Stream()):
            # A first call loads code and grows pools, which synchronises the device and would hide a race.
            expected = [on_host(part) for part in arrays_of(CALLS[name](source, basis, errors=errors))]
            CALLS[name](2 * source, basis, errors=errors)  # Leaves other numbers in the memory that is used again.
            torch.cuda._sleep(SLOW_CYCLES)
            a.copy_(source)
            results = CALLS[name](a, basis, errors=errors)
            a.fill_(np.nan)
            assert_same(results, expected, f"n={n}")


def test_a_side_stream_of_cupy(main_gpu):
    cupy = pytest.importorskip("cupy")
    body = f"for (const long long start = clock64(); clock64() - start < {SLOW_CYCLES};) {{}}"
    spin = cupy.RawKernel(f'extern "C" __global__ void spin() {{ {body} }}', "spin")
    matrices = gaussian(COUNT, 70, np.float32)
    with cupy.cuda.Stream(non_blocking=True) as stream:
        source, a = cupy.asarray(matrices), cupy.asarray(0 * matrices)
        hr.linalg.eigh(a, errors="flag")
        spin((1,), (1,), ())
        a.data.copy_from_device_async(source.data, source.nbytes, stream)
        assert_none(breaches(matrices, *map(on_host, hr.linalg.eigh(a, errors="flag"))))


def test_calls_on_two_streams_do_not_share_their_workspace(torch):
    """The first stream's call has returned, but not begun, when the second stream's is made."""
    batches = on_gpu(positive(64, 130, np.float32, seed) for seed in range(2))
    expected = [hr.linalg.inverse_root(a, 4) for a in batches]
    streams, results = [torch.cuda.Stream(), torch.cuda.Stream()], []
    torch.cuda.synchronize()
    for _ in range(3):
        for stream, a in zip(streams, batches, strict=True):
            with torch.cuda.stream(stream):
                torch.cuda._sleep(SLOW_CYCLES // 4)
                results.append(hr.linalg.inverse_root(a, 4, errors="flag"))
    torch.cuda.synchronize()
    assert_same(results, expected * 3)


def returns_before_a_slow_kernel_ends(torch, call):
    """A busy host may miss a short kernel, so longer ones follow. A call that waits outlasts them all."""
    call()
    for cycles in (SLOW_CYCLES // 4, 4 * SLOW_CYCLES, 20 * SLOW_CYCLES):
        torch.cuda.synchronize()
        torch.cuda._sleep(cycles)
        ended = torch.cuda.current_stream().record_event()
        call()
        if not ended.query():
            return True
    return False


@each_call
def test_a_flagging_call_does_not_wait(torch, name):
    for n, dtype in SHAPES:
        given = on_gpu(operands(n, dtype))
        assert returns_before_a_slow_kernel_ends(torch, lambda given=given: CALLS[name](*given, errors="flag")), n


def test_autograd_does_not_wait(torch):
    a = resident(positive(COUNT, 70, np.float32), "cuda").requires_grad_()

    def step():
        w, v = hr.linalg.eigh(a, errors="flag")
        (w.sum() + v.sum() + hr.linalg.inverse_root(a, 4, errors="flag").sum()).backward()

    assert returns_before_a_slow_kernel_ends(torch, step)


def captured(torch, call):
    """The graph, and the arrays that a replay fills. A first call loads the code."""
    call()
    gc.collect()  # Another library's garbage, freed in mid-capture, would spoil it.
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        results = call()
    return graph, results


@each_call
def test_a_graph_replays_on_new_input(gpu, name):
    """One graph holds a call of every shape. Between replays, other calls use and free the library's memory."""
    torch, inputs = torch_for(gpu), [on_gpu(operands(*shape)) for shape in SHAPES]

    def calls():
        return [CALLS[name](*given, errors="flag") for given in inputs]

    graph, results = captured(torch, calls)
    for seed in (1, 2):
        for (a, basis), shape in zip(inputs, SHAPES, strict=True):
            for target, source in zip((a, basis), on_gpu(operands(*shape, seed)), strict=True):
                target.copy_(source)
            if seed == 1:
                a[0, 1, :1].fill_(np.nan)
        expected = calls()
        torch.cuda.synchronize()
        hr.empty_cache()
        graph.replay()
        for found, eager, shape in zip(results, expected, SHAPES, strict=True):
            assert_same(found, eager, f"{shape}, replay {seed}")


def test_tiles_cross_the_link_after_a_graph_has_used_its_lanes(torch):
    given = on_gpu(operands(20, np.float32))
    a = positive(1, 600, np.float64, 0)[0]
    captured(torch, lambda: CALLS["list"](*given, errors="flag"))
    factor = hr.linalg.cholesky(a, device="cuda")
    np.testing.assert_allclose(factor @ factor.T, a, atol=1e-12 * a.max())


def test_a_graph_of_the_largest_clusters(torch):
    matrices = [gaussian(2, n, np.float32) for n in (512, 1025)]
    inputs = on_gpu(np.full_like(a, np.nan) for a in matrices)
    graph, results = captured(torch, lambda: [hr.linalg.eigh(a, errors="flag", report=True) for a in inputs])
    graph.replay()
    assert all((report.status == NOT_FINITE).all() for *_, report in results)
    for target, source in zip(inputs, on_gpu(matrices), strict=True):
        target.copy_(source)
    graph.replay()
    for a, (w, v, report) in zip(matrices, results, strict=True):
        assert_none(breaches(a, on_host(w), on_host(v)))
        assert not report.status.any()


@pytest.mark.parametrize("name", ["direct", "inverse_root", "list"])
def test_a_call_that_must_wait_is_refused_and_leaves_the_capture_whole(torch, name):
    given = on_gpu(operands(20, np.float32))
    expected, graph = CALLS[name](*given), torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        with pytest.raises(ValueError, match='captured; pass errors="flag"'):
            CALLS[name](*given)
        results = CALLS[name](*given, errors="flag")
    graph.replay()
    assert_same(results, expected)

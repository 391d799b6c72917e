"""Beside another library on the GPU: its memory, its graphs and its settings."""

import gc
import os

import numpy as np
import pytest
from calls import HERE, runs

import headrace as hr
from support import run_python

CELLS = np.array([1.0, 1, 2, 4, 10]) * np.linspace(1, 2, 999)[:, None]


@pytest.fixture
def torch(main_gpu):
    return pytest.importorskip("torch")


@pytest.mark.skipif("PYTEST_XDIST_WORKER" in os.environ, reason="it takes the whole card from the other tests")
@pytest.mark.parametrize("warm", [False, True], ids=["cold", "warm"])
def test_when_another_library_holds_the_memory(torch, warm):
    """With more and more left free, each call says so or is right. Cold, it has yet to load its code and libraries."""
    script = """
        import sys, numpy as np, torch
        import headrace as hr
        from calls import CALLS, memory_in_use

        def attempt(name):
            try:
                return CALLS[name]()
            except MemoryError as error:
                assert "Free some" in str(error), (name, error)

        torch.zeros(1, device="cuda")
        for name in CALLS if sys.argv[1] == "True" else ():
            attempt(name)
        hr.empty_cache()
        held, seen = [], []
        for size in 2**33, 2**29, 2**25, 2**21:
            try:
                while True:
                    held.append(torch.empty(size, dtype=torch.uint8, device="cuda"))
            except torch.OutOfMemoryError:
                pass
        for count in 0, 16, 8, len(held):
            del held[len(held) - min(count, len(held)) :]
            torch.cuda.empty_cache()
            seen.append({name: attempt(name) for name in CALLS})
            assert memory_in_use() == 0
        final = seen.pop()
        assert all(result is not None for result in final.values())
        print(sum(result is None for result in seen[0].values()) > len(CALLS) / 2)
        print([name for own in seen for name, x in own.items() if x is not None and not np.array_equal(x, final[name])])
    """
    assert run_python(script, warm, HEADRACE_DEVICE="cuda", timeout=120, **HERE) == "True\n[]"


def test_inversions_in_a_graph_give_their_results_and_not_their_scratch(torch):
    def calls(m):
        plain, factored = (hr.moments.invert(m[:count], "hyqmom", errors="flag") for count in (5, 3))
        wheeler = hr.moments.invert(m[:4], "qmom", errors="flag")
        speeds, realized = hr.moments.wave_speeds(m, errors="flag"), hr.moments.realize(m, "hyqmom", errors="flag")
        assert plain.nodes is None and factored.nodes is None
        return plain.abscissas, wheeler.nodes, speeds, realized

    m, graph = torch.tensor(CELLS, device="cuda").T, torch.cuda.CUDAGraph()
    calls(m)
    gc.collect()
    with torch.cuda.graph(graph):
        results = calls(m)
    m *= 2
    graph.replay()
    assert all(map(torch.equal, results, calls(m)))


def test_a_graph_survives_our_garbage_and_a_refused_call(torch):
    X, Y = (torch.tensor(array, device="cuda") for array in runs(50))
    garbage = [hr.operators.KernelOperator().fit(X, Y), hr.pinned_empty(99), hr.ad.variable(X) ** 2]
    expected, graph = hr.kernel.Gaussian(1.0).mmv(X, X, Y), torch.cuda.CUDAGraph()
    gc.collect()
    with torch.cuda.graph(graph):
        doubled = X * 2
        garbage.clear()
        with pytest.raises(ValueError, match="a CUDA graph is being captured"):
            hr.kernel.Gaussian(1.0).mmv(X, X, Y)
    graph.replay()
    assert torch.equal(doubled, X * 2) and torch.equal(hr.kernel.Gaussian(1.0).mmv(X, X, Y), expected)


def test_a_list_of_stacks_while_torch_fills_new_arrays(torch):
    stacks = [torch.randn(count, n, n, device="cuda") for count, n in ((16, 512), (4, 8), (4, 20))]
    expected = hr.linalg.eigvalsh(stacks)
    torch.use_deterministic_algorithms(True)
    try:
        assert all(map(torch.equal, hr.linalg.eigvalsh(stacks), expected))
    finally:
        torch.use_deterministic_algorithms(False)


def test_a_call_with_arrays_of_two_libraries_waits(torch):
    cupy, a = pytest.importorskip("cupy"), torch.randn(9, 40, 40, device="cuda", dtype=torch.float64)
    basis = cupy.asarray(hr.linalg.eigh(a)[1])
    torch.cuda.synchronize()
    with torch.cuda.stream(stream := torch.cuda.Stream()):
        torch.cuda._sleep(200_000_000)
        hr.linalg.eigh(a, basis=basis, errors="flag")
        assert stream.query()

"""However a batch is cut up, the bits are the same, and the working memory does not follow its size."""

import functools
import time
import tracemalloc
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from balances import OSCILLATOR
from cells import CHYQMOM9, CHYQMOM27, HYQMOM2, assert_same_bits, each, each_family, qmom, recurrence

import headrace as hr
from support import least_budget, run_python

CELLS = 40_009


@functools.cache
def batch(closure, dtype=np.float32):
    return closure.mixed(CELLS, dtype)


def copies(device, count):
    return ["cuda:0" if device == "cuda" else device] * count


def pinned(array):
    copy = hr.pinned_empty(array.shape, array.dtype)
    copy[...] = array
    return copy


@each(HYQMOM2, CHYQMOM9, CHYQMOM27, qmom(3), recurrence(4))
def test_every_split(main_device, dtype, closure):
    m = batch(closure, dtype)
    for form in ("nodes", "factored")[: 1 + closure.has_factors]:
        expected = closure.invert(m, form=form, device=main_device)
        for count, streams, threads, memory in (2, 3, 2, None), (1, 1, 1, "1MB"), (3, 2, 3, "2MB"), (1, 7, 2, "3MB"):
            with hr.config(device=copies(main_device, count), streams=streams, threads=threads, memory=memory):
                assert_same_bits(closure.invert(m, form=form), expected)


@each_family
@pytest.mark.parametrize("n", [0, 1, 2, 5, 257])
def test_fewer_cells_than_workers(main_device, closure, n):
    m = closure.mixed(n)
    with hr.config(streams=4):
        assert_same_bits(closure.invert(m, device=copies(main_device, 3)), closure.invert(m, device=main_device))


@each_family
def test_the_other_calls_split_alike(main_device, closure):
    m, shared = batch(closure), {"device": copies(main_device, 2), "memory": "1MB"}
    q = closure.invert(m, device=main_device)
    for call in (
        functools.partial(closure.realize, m),
        functools.partial(hr.moments.project, q, closure.exponents + 1),
        functools.partial(hr.moments.wave_speeds, batch(recurrence(3))),
        functools.partial(hr.moments.gaussian_moments, m[1:3], abs(m[3:5]), [[2, 3], [0, 1]]),
    ):
        np.testing.assert_array_equal(call(**shared), call(device=main_device), strict=True)


@each(CHYQMOM27, qmom(3))
@pytest.mark.parametrize("memory", [None, "2MB"])
@pytest.mark.parametrize("pins", ["input", "output", "input output", "input weights"])
def test_pinned_and_pageable_memory(main_device, closure, pins, memory):
    expected = closure.invert(batch(closure), device=main_device)
    m = pinned(batch(closure)) if "input" in pins else batch(closure)
    out = [np.full_like(part, 77) for part in (expected.weights, expected.abscissas, expected.status)]
    out = [pinned(part) if "output" in pins or ("weights" in pins and i == 0) else part for i, part in enumerate(out)]
    assert_same_bits(closure.invert(m, out=tuple(out), device=main_device, memory=memory), expected)


def test_a_memory_map(main_device, tmp_path):
    np.save(tmp_path / "cells.npy", batch(CHYQMOM9).T.copy())
    mapped, expected = np.load(tmp_path / "cells.npy", mmap_mode="r").T, batch(CHYQMOM9)
    assert_same_bits(
        CHYQMOM9.invert(mapped, device=main_device, memory="1MB"), CHYQMOM9.invert(expected, device=main_device)
    )


def test_a_cpu_and_a_gpu_may_share_a_batch(main_gpu):
    m = CHYQMOM9.cells(CELLS)
    found, expected = (CHYQMOM9.invert(m, device=device, memory="1MB") for device in (["cpu", "cuda:0"], main_gpu))
    np.testing.assert_allclose(found.abscissas, expected.abscissas, atol=1e-11)


def test_a_cpu_and_a_gpu_divide_a_batch_alike_every_time(main_gpu):
    """The recurrence rounds differently on the two."""
    first, *others = (qmom(3).invert(batch(qmom(3)), device=["cpu", "cuda:0"] * 2, memory="2MB") for _ in range(4))
    for found in others:
        assert_same_bits(found, first)


@pytest.mark.parametrize("workers", [1, 3])
@pytest.mark.parametrize("order", "CF")
def test_progress_counts_the_cells_of_all_workers(main_device, workers, order):
    m, calls = np.asarray(batch(CHYQMOM9), order=order), []
    with hr.config(progress=lambda *call: calls.append(call), memory="1MB"):
        CHYQMOM9.invert(m, device=copies(main_device, workers))
    assert calls == sorted(set(calls))
    assert calls[-1] == ("cells", CELLS, CELLS)


@pytest.mark.parametrize(("systems", "workers"), [(1, 3), (2, 5), (129, 1), (129, 3)])
def test_progress_ends_once_and_leaves_out_the_checks(main_device, systems, workers):
    m, calls = np.ones((2, systems)), []
    options = {"method": "qmom", "parameters": {"k": np.ones(systems)}, "device": copies(main_device, workers)}
    with hr.config(progress=lambda *call: calls.append(call)):
        hr.moments.evolve_rhs("-k*x", m, **options)
    assert calls == sorted(set(calls))
    assert calls[-1] == ("cells", systems, systems)


@pytest.mark.parametrize(("cells", "workers"), [(1000, 1), (1000, 3), (7, 3)])
@pytest.mark.parametrize("order", "CF")
def test_the_least_budget_is_enough_to_name_an_invalid_cell(main_device, cells, workers, order):
    m = np.array(np.outer([1, 1, 2, 6], np.ones(cells)), order=order)
    m[0, 5] = -1

    def invert(memory):
        return hr.moments.invert(m, "qmom", memory=memory, device=copies(main_device, workers))

    with pytest.raises(ValueError, match=rf"1 of {cells} cells is invalid, the first being m\[:, 5\]"):
        invert(least_budget(invert))


def test_others_take_the_cells_of_a_worker_that_is_held_up(main_device):
    """The first worker, which alone reports, waits in its first report until nearly all cells are done."""
    m, reports = np.asfortranarray(CHYQMOM9.cells(CELLS)), []
    out = np.empty(m.shape), np.full(CELLS, 255, np.uint8)

    def hold_up(stage, done, total):
        reports.append(done)
        deadline = time.monotonic() + 30
        while np.count_nonzero(out[1] == 255) > CELLS // 8 and time.monotonic() < deadline:
            time.sleep(0.001)
        assert np.count_nonzero(out[1] == 255) <= CELLS // 8

    with hr.config(progress=hold_up, memory="1MB"):
        q = CHYQMOM9.invert(m, form="factored", out=out, device=copies(main_device, 2))
    assert reports[-1] == CELLS
    assert_same_bits(q, CHYQMOM9.invert(m, form="factored", device=main_device))


def test_auto_keeps_host_data_off_the_link(main_gpu):
    m = np.tile(batch(CHYQMOM9), 25)
    with hr.memory_usage() as usage:
        q = CHYQMOM9.invert(m, device="auto")
    assert usage.peak < m.nbytes / 10
    assert_same_bits(q, CHYQMOM9.invert(m, device="cpu"))


@each_family
def test_invalid_cells_are_counted_over_all_chunks(main_device, closure):
    m = batch(closure).copy()
    m[2, 20_011::1500] = np.inf
    with pytest.raises(ValueError, match=r"(?=.*\b14\b)(?=.*\b20,?011\b)"):
        closure.invert(m, device=copies(main_device, 2), memory="1MB")


@each_family
def test_the_budget_holds_for_more_data_than_it(main_device, closure):
    m = np.tile(batch(closure), 6)
    with hr.memory_usage() as usage:
        q = closure.invert(m, device=main_device, memory=1_000_000)
    assert usage.peak <= 1_000_000 < m.nbytes / 5
    np.testing.assert_array_equal(q.weights[:, -CELLS:], q.weights[:, :CELLS])


def test_too_small_a_budget_says_what_is_needed(main_gpu):
    m = batch(CHYQMOM27)[:, :3001]
    needed = least_budget(lambda memory: CHYQMOM27.invert(m, device=main_gpu, memory=memory))
    with hr.memory_usage() as usage:
        q = CHYQMOM27.invert(m, device=main_gpu, memory=needed)
    assert usage.peak <= needed < 1_000_000
    assert_same_bits(q, CHYQMOM27.invert(m, device=main_gpu))


def working_memory(call):
    """The library's own, and that of any array that Python makes on the way."""
    tracemalloc.start()
    try:
        with hr.memory_usage() as usage:
            result = call()
        kept, peak = tracemalloc.get_traced_memory()
        del result
        return usage.peak + peak - kept
    finally:
        tracemalloc.stop()


CALLS = {
    "invert": CHYQMOM9.invert,
    "qmom": lambda m: qmom(2).invert(m[:4]),
    "realize": CHYQMOM9.realize,
    "flow_rhs": lambda m: hr.moments.flow_rhs(m, dx=1.0),
    "evolve_rhs": lambda m: OSCILLATOR.rhs(m[:6]),
    "evolve": lambda m: OSCILLATOR.evolve(m[:6], [1e-5]),
}


@pytest.mark.parametrize("call", CALLS.values(), ids=CALLS)
@pytest.mark.parametrize("order", "CF")
def test_working_memory_does_not_grow_with_the_cells(call, order):
    small, large = (np.asarray(np.tile(CHYQMOM9.cells(1000), count), order=order) for count in (100, 300))
    with hr.config(device="cpu", threads=1):
        call(small[:, :9])
        assert working_memory(lambda: call(large)) < working_memory(lambda: call(small)) + 50_000


@pytest.mark.parametrize("scheme", ["euler", "ssprk2", "ssprk3"])
@pytest.mark.parametrize("across", [(), (10,)], ids=["line", "plane"])
def test_flow_holds_only_its_stages(main_device, scheme, across):
    """The nodes alone would take seven times as much as the moments."""
    small, large = (np.tile(CHYQMOM27.cells(1000, np.float32), count).reshape(16, -1, *across) for count in (20, 60))
    call = functools.partial(hr.moments.flow, dx=1.0, times=[0.1], scheme=scheme, device=main_device)
    growth = working_memory(lambda: call(large)) - working_memory(lambda: call(small))
    assert growth <= 3.1 * (large.nbytes - small.nbytes)


def test_calls_from_several_threads(main_device):
    calls = [
        functools.partial(CHYQMOM9.invert, batch(CHYQMOM9)),
        functools.partial(qmom(3).invert, batch(qmom(3))),
        functools.partial(hr.moments.flow, CHYQMOM9.cells(1031), dx=1.0, times=[1.0]),
        functools.partial(OSCILLATOR.evolve, OSCILLATOR.start(67), [1.0]),
    ]
    expected = [call(device=main_device) for call in calls]
    with ThreadPoolExecutor(4) as pool:
        found = list(pool.map(lambda call: call(device=main_device), calls * 3))
    for result, wanted in zip(found, expected * 3, strict=True):
        assert_same_bits(result, wanted)


def test_ctrl_c_stops_a_call_and_leaves_the_library_usable(main_device):
    """Each call would run far beyond the time limit."""
    script = """
        import os, signal, sys, threading
        import numpy as np
        import headrace as hr

        signal.signal(signal.SIGINT, signal.default_int_handler)
        device, m = sys.argv[1], np.array([1, 1, 0, 1.01, 0, 0.01])
        pair = ["cuda:0" if device == "cuda" else device] * 2
        grid = np.repeat(m[:, None], 1000, axis=1)
        law, spring = "-k*x - c*xdot", {"method": "chyqmom", "parameters": {"k": 1, "c": 0}, "device": device}

        def small():
            return hr.moments.evolve(law, m, [1.0], **spring).moments

        calls = [
            lambda: hr.moments.flow(grid, dx=1.0, times=[1e9], device=device),
            lambda: hr.moments.flow(grid.reshape(6, 40, 25), dx=1.0, dt=0.1, times=[1e9], device=pair),
            lambda: hr.moments.evolve(law, m, [1e9], max_steps=10**12, **spring),
            lambda: hr.moments.evolve(law, grid, [1e6], scheme="euler", dt=1e-6, max_steps=10**15, **spring),
        ]
        if device == "cpu":
            sizes = np.broadcast_to(np.linspace(1, 2, 10_000)[:, None], (1, 10_000, 1_000_000))
            calls.append(lambda: hr.moments.project((sizes[0], sizes), [[0.3]], device=device))
        expected = small()
        for call in calls:
            threading.Timer(0.15, os.kill, (os.getpid(), signal.SIGINT)).start()
            try:
                call()
            except KeyboardInterrupt:
                print(np.array_equal(small(), expected))
    """
    assert run_python(script, main_device, timeout=30).split() == ["True"] * (5 if main_device == "cpu" else 4)

"""A matrix gets the same bits in any company, and a batch of any size stays within its memory."""

import functools
import itertools

import numpy as np
import pytest
from spectra import (
    METHODS,
    arrays_of,
    assert_same,
    breaches,
    each_format,
    each_method,
    gaussian,
    mixed_batch,
    noise,
    on_host,
    orders_on,
    positive,
    resident,
    two_formats,
)

import headrace as hr
from support import assert_none, least_budget, run_python

# Each takes positive definite matrices, and another array like them.
CALLS = {
    "eigh": lambda a, x, **options: hr.linalg.eigh(a, report=True, **options),
    "eigvalsh": lambda a, x, **options: hr.linalg.eigvalsh(a, **options),
    "jacobi": lambda a, x, **options: hr.linalg.eigh(a, method="jacobi", report=True, **options),
    "basis": lambda a, x, **options: hr.linalg.eigh(a, basis=x, report=True, **options),
    "inverse_root": lambda a, x, **options: hr.linalg.inverse_root(a, 4, **options),
    "inverse_root_backward": lambda a, x, **options: hr.linalg.inverse_root_backward(a, 4, x, **options),
    "eigh_backward": lambda a, x, **options: hr.linalg.eigh_backward(a[:, 0].real, x, a[:, 1].real, a, **options),
}


def operands(count, n, dtype):
    """The second is a basis that serves two matrices in three."""
    a = positive(count, n, dtype)
    basis = np.linalg.eigh(a + 0.01 / n * gaussian(count, n, dtype)).eigenvectors
    basis[::3] = 0
    return a, basis


@each_format
@each_method
def test_a_matrix_does_not_depend_on_its_neighbours(device, dtype, method):
    for n in orders_on(device):
        a, options = mixed_batch(n, dtype).a, {"method": method, "report": True, "device": device}
        # With repeats, so that a batch ends inside a group of lanes and spans several blocks.
        shuffled = np.random.default_rng(n).permutation(np.arange(301 if n < 32 else len(a) + 3) % len(a))
        for function in (hr.linalg.eigh, hr.linalg.eigvalsh):
            expected = arrays_of(function(a, **options))
            for chosen in (shuffled, [len(a) - 1], [len(a) - 3]):
                assert_same(function(a[chosen], **options), [part[chosen] for part in expected], f"n={n}")


def test_more_large_matrices_than_a_gpu_runs_at_once(gpu, dtype):
    for count, n in [(3001, 40), (701, 130), (150, 300), (70, 512)]:
        a, chosen = gaussian(3, n, dtype), np.arange(count) % 3
        expected = hr.linalg.eigh(a, device=gpu)
        assert_none(breaches(a, *expected))
        results = hr.linalg.eigh(resident(a, gpu)[chosen.tolist()], device=gpu)
        for result, part in zip(results, expected, strict=True):
            assert (result == resident(part, gpu)[chosen.tolist()]).all(), n


def check_small_budgets(call, expected, note):
    """``call(memory)`` works with what it asks for, and stays within it."""
    with hr.memory_usage() as usage:
        assert_same(call(None), expected, note)
    least = least_budget(call) if usage.peak else 1
    for budget in (least, 3 * least):
        with hr.memory_usage() as usage:
            results = call(budget)
        assert usage.peak <= budget, note
        assert_same(results, expected, f"{note}, {budget} bytes")


@two_formats
@pytest.mark.parametrize("name", CALLS)
def test_the_least_budget_and_a_list_of_devices_give_the_same_bits(main_device, dtype, name):
    for n in orders_on(main_device):
        given = operands(37 if n < 32 else 5, n, dtype)
        expected = CALLS[name](*given, device=main_device)
        for a, x in [given, [resident(part, main_device) for part in given]] if main_device == "cuda" else [given]:
            call, note = functools.partial(CALLS[name], a, x), f"n={n} {type(a).__name__}"
            assert_same(call(device=[main_device] * 3), expected, f"{note}, three workers")
            check_small_budgets(lambda memory, call=call: call(device=main_device, memory=memory), expected, note)


def test_the_least_budget_covers_the_packing_of_scattered_matrices(main_device):
    a = resident(gaussian(24, 70, np.float32).reshape(4, 6, 70, 70), main_device)[::2, 1:5]
    expected = hr.linalg.eigh(on_host(a).copy(), device=main_device)
    check_small_budgets(lambda memory: hr.linalg.eigh(a, device=main_device, memory=memory), expected, "scattered")


def test_the_number_of_threads_changes_no_bit():
    for (count, n), name in itertools.product([(3001, 3), (101, 20), (5, 70)], CALLS):
        a, x = operands(count, n, np.float32)
        with hr.config(device="cpu", threads=1):
            expected = CALLS[name](a, x)
        with hr.config(device="cpu", threads=3):
            assert_same(CALLS[name](a, x), expected, f"n={n} {name}")


@pytest.mark.parametrize("on_device", [False, True], ids=["host-array", "device-array"])
def test_both_processors_share_a_batch(main_gpu, on_device):
    for count, n in [(20011, 3), (301, 40), (7, 130)]:
        a = gaussian(count, n, np.float32)
        results = hr.linalg.eigh(resident(a, main_gpu) if on_device else a, device=[main_gpu, "cpu"])
        assert_none(breaches(a, *map(on_host, results)))


def test_three_million_matrices(main_device):
    """Against the closed form. A prime number of distinct ones shows any slip of an index."""
    count, distinct = 3_000_000, gaussian(10007, 2, np.float32)
    chosen = np.arange(count) % len(distinct)
    w, v = hr.linalg.eigh(distinct[chosen], device=main_device)
    p, q, r = distinct.astype(np.float64).reshape(-1, 4).T[[0, 2, 3]]
    expected = (p + r)[:, None] / 2 + np.hypot((p - r) / 2, q)[:, None] * [-1, 1]
    assert_none(breaches(distinct, w[: len(distinct)], v[: len(distinct)], expected))
    assert np.array_equal(w, w[chosen]) and np.array_equal(v, v[chosen])


def test_offsets_past_32_bits(main_gpu):
    """The input is one matrix, broadcast; the vectors take 8.6 GB."""
    a, count = gaussian(1, 8, np.float32), 2**25 + 1001
    w, v = hr.linalg.eigh(resident(a, main_gpu).expand(count, 8, 8))
    assert_none(breaches(a, on_host(w[-1:]), on_host(v[-1:])))
    assert (w == w[-1]).all()
    assert all((part == v[-1]).all() for part in v.split(2**22))


@each_format
def test_tiny_orders_need_no_workspace(main_device, dtype):
    for n, method in itertools.product(range(1, 9), METHODS):
        a = resident(gaussian(1001, n, dtype), main_device)
        with hr.memory_usage() as usage:
            hr.linalg.eigh(a, method=method, errors="flag", device=main_device)
            hr.linalg.eigvalsh(a, method=method, errors="flag", device=main_device)
        assert usage.peak == 0, (n, method)


@pytest.mark.parametrize("name", CALLS)
def test_the_workspace_is_at_most_four_times_the_input(main_device, name):
    for n in (9, 40, 130, 300)[: 4 if main_device == "cuda" else 3]:
        count = 500_000 // n**2
        a, x = (resident(np.resize(part, (count, n, n)), main_device) for part in operands(3, n, np.float32))
        with hr.memory_usage() as usage:
            CALLS[name](a, x, device=main_device)
        assert usage.peak <= 4 * a.nbytes, n


def test_progress_is_reported_and_its_exception_passes_through(main_device):
    a, reports, error = noise(1, (12, 70, 70), np.float32), [], KeyError("enough")
    least = least_budget(lambda memory: hr.linalg.eigh(a, device=main_device, memory=memory))
    options = {"device": main_device, "memory": least}
    with hr.config(progress=lambda *report: reports.append(report)):
        expected = hr.linalg.eigh(a, **options)
    done = [report[1] for report in reports]
    assert done == sorted(done) and done[0] < 12 and reports[-1] == ("linalg.eigh", 12, 12)

    def fail(*report):
        raise error

    with pytest.raises(KeyError) as caught, hr.config(progress=fail):
        hr.linalg.eigh(a, **options)
    assert caught.value is error
    assert_same(hr.linalg.eigh(a, **options), expected)


def test_ctrl_c_stops_a_batch_and_leaves_the_library_usable(main_device):
    """The call would outlast the script's time limit. The timer can fire only if the call has released the GIL."""
    script = """
        import os, signal, sys, threading
        import numpy as np
        import headrace as hr

        signal.signal(signal.SIGINT, signal.default_int_handler)
        a, device = np.random.default_rng(0).random((200, 200)), sys.argv[1]
        expected = hr.linalg.eigvalsh(a, device=device)
        threading.Timer(0.3, os.kill, (os.getpid(), signal.SIGINT)).start()
        try:
            hr.linalg.eigvalsh(np.broadcast_to(a, (10**7, 200, 200)), subset_by_index=(0, 1), device=device)
        except KeyboardInterrupt:
            print("stopped")
        assert np.array_equal(hr.linalg.eigvalsh(a, device=device), expected)
    """
    assert run_python(script, main_device, timeout=30) == "stopped"


def test_packed_copies_count_towards_the_workspace(main_device):
    a, x = (np.resize(part, (120, 2, 40, 40)) for part in operands(3, 40, np.float32))
    a, x = (resident(part, main_device).swapaxes(0, 1) for part in (a, x))
    with hr.memory_usage() as usage:
        hr.linalg.matrix_function_backward(a, 2, x, basis=x, device=main_device)
    assert usage.peak <= 4 * a.nbytes

"""A curve's result has the same bits whatever its batch, the budget and the workers. Batches may be streamed."""

import itertools
import weakref
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from searches import (
    BLS,
    PEAK_FIELDS,
    SEARCHES,
    assert_same_bits,
    concatenated,
    each_precision,
    each_search,
    each_variant,
    even_grid,
    run,
    spectrum_faults,
    star,
    stars,
)

import headrace as hr
from support import assert_none, least_budget, run_python

CURVES = stars(33, 6, 700, 64, 2500, 129, 33)
READ_AHEAD = 8

each_output = pytest.mark.parametrize("output", [{}, {"peaks": 3}], ids=["spectra", "peaks"])


@each_variant
@each_precision
@each_output
def test_neighbors_and_order_change_no_bit(main_device, search, options, precision, output):
    settings = {"frequency": even_grid(70), "precision": precision, "device": main_device, **options, **output}
    together = run(search, concatenated(CURVES), **settings)
    assert_same_bits(together, run(search, CURVES[::-1], **settings), slice(None, None, -1))
    for i, curve in enumerate(CURVES):
        assert_same_bits(together, run(search, *curve, **settings), i)


@each_variant
@each_output
def test_the_budget_and_the_workers_change_no_bit(main_device, search, options, output):
    def call(memory=None, device=main_device):
        return run(search, curves, frequency=even_grid(2100), device=device, memory=memory, **options, **output)

    curves = stars(33, 6, 300, 64, 129, 33, 20)
    expected, least = call(), least_budget(call)
    for budget in least, 3 * least + 1:
        with hr.memory_usage() as usage:
            assert_same_bits(call(budget), expected)
        assert 0 < usage.peak <= budget
    for threads in 1, 3:
        with hr.config(threads=threads):
            assert_same_bits(call(), expected)
    for workers in 2, 3:
        assert_same_bits(call(device=[main_device] * workers), expected)


@each_search
@each_output
def test_one_long_curve_on_several_workers(main_device, search, output):
    def call(memory=None, device=main_device):
        return run(search, *star(5000), frequency=even_grid(4500, step=1e-3), device=device, memory=memory, **output)

    expected = call()
    assert_same_bits(call(least_budget(call)), expected)
    assert_same_bits(call(device=[main_device] * 2), expected)
    with hr.config(threads=1):
        assert_same_bits(call(), expected)


@each_search
def test_more_curves_than_sixteen_bits_count(main_device, search):
    few, copies = stars(5, 9, 6, 7, 8, 5, 11), 10_000
    settings = {"frequency": even_grid(3), "peaks": 1, "device": main_device} | ({"qmin": 0.2} if search == BLS else {})
    t, y, dy = (np.tile(np.concatenate(column), copies) for column in zip(*few, strict=True))
    offsets = np.append(0, np.tile([len(curve[0]) for curve in few], copies).cumsum())
    many, expected = run(search, hr.period.Curves(t, y, dy, offsets), **settings), run(search, few, **settings)
    np.testing.assert_array_equal(many.value, np.tile(expected.value, (copies, 1)))


@each_search
@pytest.mark.parametrize("count", [0, 1])
def test_a_batch_keeps_its_axis(main_device, search, count):
    t, y, dy = (column[: 40 * count] for column in star(40))
    curves, settings = (
        hr.period.Curves(t, y, dy, [0, 40][: count + 1]),
        {"frequency": even_grid(9), "device": main_device},
    )
    whole, top = run(search, curves, **settings), run(search, curves, peaks=2, **settings)
    assert (whole.power.shape, np.shape(whole.frequency)) == ((count, 9), (9,))
    assert {getattr(top, name).shape for name in PEAK_FIELDS} == {(count, 2)}
    for per_curve in whole.best_period, whole.t_ref, whole.status, whole.n_dropped, top.t_ref, top.status:
        assert per_curve.shape == (count,)


@each_search
@pytest.mark.parametrize("errors", ["none", "shared", "each"])
def test_shared_times(main_device, search, errors):
    (t, _, dy), rng = star(50), np.random.default_rng(0)
    y, settings = rng.normal(size=(5, 50)), {"frequency": even_grid(70), "device": main_device}
    dy = {"none": None, "shared": dy, "each": rng.uniform(0.5, 2, y.shape)}[errors]
    together = run(search, t, y, dy, **settings)
    for i in range(5):
        assert_same_bits(together, run(search, t, y[i], dy[i] if errors == "each" else dy, **settings), i)


@each_search
def test_an_array_of_fdot_adds_an_axis(main_device, search):
    curves, fdot, grid = stars(40, 70), np.array([0, 3e-4, -1e-3]), even_grid(33)
    whole = run(search, curves, frequency=grid, fdot=fdot, device=main_device)
    top = run(search, curves, frequency=grid, fdot=fdot, peaks=2, device=main_device)
    assert (whole.power.shape, whole.best_period.shape, whole.t_ref.shape) == ((2, 3, 33), (2, 3), (2,))
    assert run(search, *curves[0], frequency=grid, fdot=fdot[:1], device=main_device).power.shape == (1, 33)
    for i, j in itertools.product(range(2), range(3)):
        assert_none(spectrum_faults(search, curves[i], np.asarray(grid), whole.power[i, j], fdot=fdot[j]))
        alone = run(search, *curves[i], frequency=grid, fdot=fdot[j], peaks=2, device=main_device)
        for name in PEAK_FIELDS:
            np.testing.assert_array_equal(getattr(top, name)[i, j], getattr(alone, name), name)


@each_search
@each_output
def test_an_iterator_gives_each_batchs_result_in_order(main_device, search, output):
    batches = [CURVES[:2], concatenated(CURVES[2:4]), CURVES[5:6], concatenated(CURVES[:1])] * 3
    settings = {"frequency": even_grid(70), "device": main_device, **output}
    results = run(search, iter(batches), **settings)
    assert iter(results) is results
    for batch, result in zip(batches, list(results), strict=True):
        assert_same_bits(result, run(search, batch, **settings))
    assert list(run(search, iter([]), **settings)) == []


def test_an_endless_iterator_is_read_a_little_ahead_and_let_go(main_device):
    drawn, alive = [], weakref.WeakValueDictionary()

    def source():
        for i in itertools.count():
            batch = concatenated(CURVES[:4])
            drawn.append(i)
            alive[i] = batch.y
            yield batch

    results, peaks = hr.period.lomb_scargle(source(), frequency=even_grid(500), peaks=2, device=main_device), []
    for count in 20, 200:
        with hr.memory_usage() as usage:
            for _ in range(count):
                next(results)
                assert len(alive) <= READ_AHEAD + 2
        peaks.append(usage.peak)
    assert len(drawn) <= 220 + READ_AHEAD
    assert 0 < peaks[1] <= 3 * peaks[0]  # How many batches overlap is a matter of timing.


def test_an_iterator_that_fails_gives_what_came_before(main_device):
    def source():
        yield CURVES[:2]
        raise OSError("the disk is gone")

    t, y, dy = CURVES[0]
    for batches, error in (source(), OSError), (iter([CURVES[:2], [(t, y, -dy)], CURVES[:2]]), ValueError):
        results = hr.period.pdm(batches, frequency=even_grid(9), device=main_device)
        assert next(results).power.shape == (2, 9)
        with pytest.raises(error):
            next(results)


def test_calls_from_several_threads(main_device):
    def job(search):
        return run(search, CURVES[:4], frequency=even_grid(1100), peaks=3, device=main_device)

    alone = [job(search) for search in SEARCHES]
    with ThreadPoolExecutor(4) as pool:
        for result, expected in zip(pool.map(job, SEARCHES * 3), alone * 3, strict=True):
            assert_same_bits(result, expected)


def test_ctrl_c_stops_a_search_and_leaves_the_library_usable(main_device):
    """Each call would outlast the script's time limit. The timer can fire only if the call has released the GIL."""
    script = """
        import os, signal, sys, threading, time
        import numpy as np
        import headrace as hr

        signal.signal(signal.SIGINT, signal.default_int_handler)
        device, rng = sys.argv[1], np.random.default_rng(0)
        t, y = rng.uniform(0, 100, 1000), rng.normal(size=(4096 if device == "cuda" else 16, 1000))
        settings = {"frequency": hr.period.Grid(0.1, 1e-4, 2**30), "peaks": 1, "device": device}

        long, crowded = rng.uniform(0, 100, (2, 65_000)), hr.period.Grid(0, 1e-12, 2**26)

        def small():
            return hr.period.pdm(t, y[:2], frequency=[0.3, 0.4], device=device).power

        expected = small()
        for call in (
            lambda: hr.period.lomb_scargle(t, y, **settings),
            lambda: hr.period.conditional_entropy(t, y, **settings),
            lambda: hr.period.pdm(t, y, kind="binless_tophat", **settings),
            lambda: hr.period.bls(t, y, **settings),
            # Every frequency is redone in float64.
            lambda: hr.period.lomb_scargle(*long, nterms=4, **settings | {"frequency": crowded}),
            lambda: next(hr.period.pdm(iter([[(t, row, None) for row in y]] * 3), **settings)),
        ):
            threading.Timer(0.3, os.kill, (os.getpid(), signal.SIGINT)).start()
            start = time.monotonic()
            try:
                call()
            except KeyboardInterrupt:
                assert np.array_equal(small(), expected)
                print(time.monotonic() - start < 3)
    """
    assert run_python(script, main_device, timeout=30).split() == ["True"] * 6

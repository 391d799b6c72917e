"""After any fault in any call, the next call gives the same bits, and no memory is left behind."""

import itertools
import signal
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from calls import CALLS, HERE, memory_in_use

import headrace as hr
from layouts import LAYOUTS
from support import run_python

pytestmark = pytest.mark.filterwarnings("ignore::headrace.ConvergenceWarning")
each_call = pytest.mark.parametrize("name", CALLS)


@pytest.fixture
def here(main_device):
    with hr.config(device=main_device):
        yield main_device


@each_call
def test_any_layout_gives_the_same_answer_and_is_left_alone(here, name):
    call = CALLS[name]
    expected, given = call(), call.inputs(call.small)
    for layout, change in LAYOUTS.items():
        changed = [change(np.array(array)) for array in given]
        # A layout may change the order of a sum.
        tolerance = (1e-4 if expected.dtype in (np.float32, np.complex64) else 1e-7) * abs(expected).max()
        np.testing.assert_allclose(call.run(*changed), expected, rtol=0, atol=tolerance, err_msg=layout)
        assert all(map(np.array_equal, changed, given)), layout


class StopError(Exception):
    pass


def failing_at(turn, fail):
    """A callback that calls `fail` at that turn."""
    count = itertools.count()
    return lambda *arguments: fail() if next(count) == turn else None


def stop():
    raise StopError


@each_call
def test_an_exception_at_any_report_of_progress(here, name):
    reports = []
    with hr.config(progress=lambda *report: reports.append(report)):
        expected = CALLS[name]()
    before = memory_in_use()
    for turn in range(0, len(reports), 1 + len(reports) // 8):
        with pytest.raises(StopError), hr.config(progress=failing_at(turn, stop)):
            CALLS[name]()
        assert memory_in_use() <= before
    np.testing.assert_array_equal(CALLS[name](), expected)


X, U = np.linspace(0, 1, 600).reshape(-1, 2), np.zeros((20, 20))
HOOKS = {
    "kernel": lambda hook: (
        hr.kernel.KernelRidge(
            lambda a, b: hook() or np.exp(-((a[:, None] - b) ** 2).sum(2)), centers=X[::30], random_state=0
        )
        .fit(X, X[:, 0])
        .coef_
    ),
    "callback": lambda hook: (
        hr.kernel.KernelLogistic(centers=X[::30], random_state=0, callback=hook).fit(X, X[:, 0] > 0.3).coef_
    ),
    "batches": lambda hook: [
        found.best_period for found in hr.period.pdm(hook() or [(*X.T, X[:, 0] + 1)] for _ in range(3))
    ],
    "scheme": lambda hook: hr.ad.newton(lambda u: hook() or np.exp(u) - 2, U, compile=False).x,
    "admissible": lambda hook: hr.ad.newton(lambda u: np.exp(u) - 2, U, admissible=lambda *_: not hook()).x,
    "solver": lambda hook: hr.ad.newton(lambda u: 2 * u - 1, U, solver=lambda J, b: hook() or b / 2).x,
}


@pytest.mark.parametrize("name", HOOKS)
@pytest.mark.parametrize(
    ("fail", "error"), [(stop, StopError), (lambda: signal.raise_signal(signal.SIGINT), KeyboardInterrupt)]
)
def test_an_exception_at_any_call_of_a_users_function(here, name, fail, error):
    turns = []
    expected = HOOKS[name](lambda *_: turns.append(None))
    before, handler = memory_in_use(), signal.signal(signal.SIGINT, signal.default_int_handler)
    try:
        assert turns
        for turn in range(0, len(turns), 1 + len(turns) // 8):
            with pytest.raises(error):
                HOOKS[name](failing_at(turn, fail))
            assert memory_in_use() <= before
    finally:
        signal.signal(signal.SIGINT, handler)
    np.testing.assert_array_equal(HOOKS[name](lambda *_: None), expected)


@pytest.mark.parametrize("name", [name for name, call in CALLS.items() if call.long])
def test_ctrl_c(main_device, name):
    """Signals keep coming, and the second that is heard within one call of the core stops it: a deaf one hears one."""
    script = """
        import collections, signal, sys
        import numpy as np
        from calls import CALLS, memory_in_use

        def hear(number, frame, heard=collections.Counter()):
            heard[frame, frame.f_lasti] += 1
            if heard[frame, frame.f_lasti] == 2 and "headrace" in frame.f_globals["__name__"]:
                signal.default_int_handler(number, frame)

        call = CALLS[sys.argv[1]]
        expected, inputs = call(), call.inputs(call.long)
        signal.signal(signal.SIGALRM, hear)
        signal.setitimer(signal.ITIMER_REAL, 0.02, 0.02)
        try:
            call.run(*inputs)
        except KeyboardInterrupt:
            print("stopped")
        signal.setitimer(signal.ITIMER_REAL, 0)
        print(memory_in_use(), np.array_equal(call(), expected))
    """
    assert run_python(script, name, HEADRACE_DEVICE=main_device, **HERE) == "stopped\n0 True"


def test_eight_threads_at_once(main_device):
    def run(name):
        with hr.config(device=main_device):
            return CALLS[name]()

    alone = {name: run(name) for name in CALLS}
    before = memory_in_use()
    names = [name for name in CALLS for _ in range(4)] + list(CALLS) * 2
    with ThreadPoolExecutor(8) as pool:
        results = list(pool.map(run, names))
    assert [name for name, result in zip(names, results, strict=True) if not np.array_equal(result, alone[name])] == []
    assert memory_in_use() <= before


def test_faults_leave_nothing_on_the_heap(main_device):
    """The C library's own count sees what the library's ledger cannot. A leak of 100 bytes a call would show."""
    script = """
        import contextlib, ctypes, gc, os
        import headrace as hr
        from calls import CALLS

        class Heap(ctypes.Structure):
            _fields_ = [("counts", ctypes.c_size_t * 10)]

        mallinfo = ctypes.CDLL(None).mallinfo2
        mallinfo.restype = Heap

        def after_faults(rounds):
            for call in list(CALLS.values()) * rounds:
                with contextlib.suppress(ZeroDivisionError), hr.config(progress=lambda *report: 1 / 0):
                    call()
            gc.collect()
            hr.empty_cache()
            counts = mallinfo().counts
            return counts[4] + counts[7], len(os.listdir("/proc/self/task")) + len(os.listdir("/proc/self/fd"))

        (bytes_before, handles_before), (bytes_after, handles_after) = after_faults(10), after_faults(20)
        print((bytes_after - bytes_before) // (20 * len(CALLS)), handles_after - handles_before)
    """
    leaked, handles = map(int, run_python(script, HEADRACE_DEVICE=main_device, timeout=200, **HERE).split())
    assert leaked < 100 and handles <= 0


POOLS = {
    "multiprocessing": "multiprocessing.get_context('fork').Pool(2).map(run, CALLS)",
    "joblib": "joblib.Parallel(2, backend='multiprocessing')(map(joblib.delayed(run), CALLS))",
    "torch": "torch.utils.data.DataLoader(list(CALLS), None, num_workers=2, collate_fn=run)",
}


@pytest.mark.parametrize("library", POOLS)
def test_forks_after_use_and_beside_a_busy_thread(main_device, library):
    pytest.importorskip(library)
    script = f"""
        import itertools, sys, threading, {library}
        import numpy as np
        import headrace as hr
        from calls import CALLS

        def run(name, device="cpu"):
            with hr.config(device=device, threads=2):
                return CALLS[name]()

        def keep_busy():
            for name in itertools.takewhile(lambda _: not done.is_set(), itertools.cycle(CALLS)):
                run(name)

        expected, done = list(map(run, CALLS)), threading.Event()
        before = run("kernel.ridge", sys.argv[1])
        threading.Thread(target=keep_busy).start()
        try:
            results = list({POOLS[library]})
        finally:
            done.set()
        print([name for name, *both in zip(CALLS, results, expected, strict=True) if not np.array_equal(*both)])
        print(np.array_equal(run("kernel.ridge", sys.argv[1]), before))
    """
    assert run_python(script, main_device, timeout=200, **HERE) == "[]\nTrue"


NEIGHBORS = {
    "scipy": "import scipy.linalg; assert scipy.linalg.eigvalsh([[2, 0], [0, 1]])[0] == 1",
    "torch": "import torch; a = torch.ones(300, 300, device=DEVICE); assert (a @ a)[0, 0] == 300",
    "jax": "import jax.numpy as jnp; a = jnp.ones((300, 300)); assert (a @ a)[0, 0] == 300",
}


@pytest.mark.parametrize("library", NEIGHBORS)
def test_the_order_of_imports_does_not_matter(main_device, library):
    pytest.importorskip(library)
    names = "kernel.ridge", "linalg.eigh", "moments.evolve", "ad.newton"
    ours = f"from calls import CALLS; print(hashlib.sha1(b''.join(CALLS[n]().tobytes() for n in {names})).hexdigest())"
    start, theirs = f"import hashlib; DEVICE = '{main_device}'", NEIGHBORS[library]
    printed = [
        run_python("\n".join(lines), HEADRACE_DEVICE=main_device, timeout=200, **HERE)
        for lines in ([start, ours, theirs, ours], [start, theirs, ours, theirs])
    ]
    assert len(set("\n".join(printed).split())) == 1

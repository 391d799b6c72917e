"""What belongs to the program around us stays as it was, and the libraries that we call cannot crash it."""

import re
import subprocess

import pytest

from support import run_python

DISSECT = """
import ctypes, os, signal, sys, threading, time
import numpy as np
import headrace as hr

libc = ctypes.CDLL(None)

def dissect(runs):
    X = np.random.default_rng(0).random((runs, 2))
    options = {"ordering": "dissection", "density": 60 / runs, "nugget": 1e-6, "shape": "fixed", "device": "cpu"}
    return hr.operators.KernelOperator(**options).fit(X, X).factor_nnz_

def handler(number=signal.SIGABRT):
    action = (ctypes.c_uint64 * 19)()
    libc.sigaction(int(number), None, action)
    return action[0]

signal.signal(signal.SIGTERM, lambda *_: print("heard", flush=True))
ours = handler()

def wait_for_metis():
    while handler() == ours:
        time.sleep(0.0005)
"""


def test_an_ordering_leaves_signal_handlers_and_rand_alone():
    script = """
libc.srand(7)
expected = libc.rand()
libc.srand(7)
dissect(1000)
for _ in range(2):
    signal.raise_signal(signal.SIGTERM)
print(libc.rand() == expected)
"""
    assert run_python(DISSECT + script).split() == ["heard", "heard", "True"]


@pytest.mark.parametrize("target", ["threading.main_thread().ident", "threading.get_ident()"])
def test_a_sigterm_during_an_ordering_reaches_the_programs_handler(target):
    script = f"""
send = lambda: (wait_for_metis(), time.sleep(0.002), signal.pthread_kill({target}, signal.SIGTERM))
threading.Thread(target=send).start()
print(dissect(15_000) > 0)
"""
    assert run_python(DISSECT + script).split() == ["heard", "True"]


def test_a_fork_during_an_ordering():
    script = """
threading.Thread(target=dissect, args=(15_000,)).start()
wait_for_metis()
if os.fork() == 0:
    signal.alarm(30)
    os._exit(dissect(500) == 0 or handler() != ours)
print(os.wait()[1])
"""
    assert run_python(DISSECT + script) == "0"


def test_a_fork_under_an_openmp_that_cannot_end_its_threads(tmp_path):
    """As the one that torch 2.5 loads."""
    (tmp_path / "old.c").write_text("int omp_get_num_procs(void) { return 3; }")
    subprocess.run(["cc", "-shared", "-fPIC", "-o", tmp_path / "old.so", tmp_path / "old.c"], check=True)
    script = """
        import ctypes, os, signal, sys
        ctypes.CDLL(sys.argv[1], ctypes.RTLD_GLOBAL)
        import numpy as np
        import headrace as hr

        a = np.random.default_rng(0).random((500, 32, 32))
        expected = hr.linalg.eigvalsh(a, device="cpu")
        if os.fork() == 0:
            signal.alarm(20)
            os._exit(not np.array_equal(hr.linalg.eigvalsh(a, device="cpu"), expected))
        print(hr.info().threads, os.wait()[1])
    """
    assert run_python(script, tmp_path / "old.so", OMP_NUM_THREADS="") == "3 0"


LOCKED = {
    "weights": "partial(hr.operators.DivergenceFree(X[:500]).at(X).jacobian, X[:500])",
    "factor": "partial(copy.deepcopy(hr.operators.KernelOperator(**FIXED).fit(X[:3000], X[:3000])).predict, X[:5])",
}


@pytest.mark.parametrize("name", LOCKED)
def test_a_fork_while_another_thread_makes_what_an_object_keeps(name):
    script = f"""
        import copy, os, signal, threading
        from functools import partial
        import numpy as np
        import headrace as hr

        X = np.random.default_rng(0).random((10_000, 2))
        FIXED = dict(density=0.2, nugget=1e-6, shape="fixed", evaluation="lagrange")
        work = {LOCKED[name]}

        (thread := threading.Thread(target=work)).start()
        while thread.is_alive() and hr._core.MemoryUsage.held() == 0:  # Until it is at work.
            pass
        if os.fork() == 0:
            signal.alarm(30)
            os._exit(not np.isfinite(work()).all())
        print(os.wait()[1])
    """
    assert run_python(script, HEADRACE_DEVICE="cpu") == "0"


@pytest.mark.parametrize(
    "work", ["plan(X)", "hr.kernel.KernelRidge().fit(X, X)", "hr.kernel.Laplacian(1).mmv(*[tall] * 3)"]
)
def test_the_program_may_end_while_a_daemon_thread_is_in_a_call(main_device, work):
    script = f"""
        import threading, time
        import numpy as np
        import headrace as hr

        tall = np.random.default_rng(0).random((10**6, 2))
        X = tall[:300]
        plan = hr.ad.compile(np.sin, X)

        def work():
            while True:
                {work}

        threading.Thread(target=work, daemon=True).start()
        time.sleep(0.3)
        print("ended")
    """
    assert run_python(script, HEADRACE_DEVICE=main_device) == "ended"


def test_a_handler_at_exit_may_wait_for_a_daemon_threads_calls():
    script = """
        import atexit, queue, threading
        jobs = queue.Queue()
        atexit.register(lambda: (jobs.put([[2.0]]), jobs.join()))
        import headrace as hr

        threading.Thread(target=lambda: (print(hr.linalg.eigvalsh(jobs.get())), jobs.task_done()), daemon=True).start()
    """
    assert run_python(script) == "[2.]"


def test_a_direct_solve_that_runs_out_of_memory_at_any_point():
    script = """
        import os, resource
        import numpy as np
        import headrace as hr

        random, u = np.random.default_rng(0), hr.ad.variable(np.ones(2500))
        residual = 5 * u - sum(u[random.permutation(2500)] for _ in range(3))
        for megabytes in *range(4, 44, 3), 200:
            if os.fork() == 0:
                used = int(open("/proc/self/statm").read().split()[0]) * resource.getpagesize()
                resource.setrlimit(resource.RLIMIT_AS, (used + megabytes * 2**20,) * 2)
                try:
                    os._exit(not np.allclose(residual.solve(solver="direct"), -1))
                except MemoryError:
                    os._exit(2)
            print(os.waitstatus_to_exitcode(os.wait()[1]))
    """
    assert re.fullmatch("2+0+", "".join(run_python(script, HEADRACE_DEVICE="cpu", OMP_NUM_THREADS="1").split()))


def test_a_factor_of_more_than_2_to_the_31_entries_is_counted_right():
    script = """
        import resource
        resource.setrlimit(resource.RLIMIT_AS, (2**32, 2**32))
        import numpy as np
        import headrace as hr

        random = np.random.default_rng(0)
        others = [random.permutation(121_616) for _ in range(5)]
        try:
            hr.ad.minimize(lambda u: (u * u).sum() + sum(((u - u[k]) ** 2).sum() for k in others), others[0] / 1)
        except MemoryError as error:
            print(error)
    """
    printed = run_python(script, HEADRACE_DEVICE="cpu", OMP_NUM_THREADS="1", OPENBLAS_NUM_THREADS="1", timeout=200)
    assert int(re.search(r"whose factor needs (\d+) bytes", printed)[1]) > 16 * 2**31

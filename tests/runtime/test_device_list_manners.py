"""Workers stop together and leave nothing behind. Each case runs in a process whose time limit catches a hang."""

import textwrap

from support import run_python

PREAMBLE = """
    import os, signal, sys, threading
    import numpy as np
    import headrace as hr

    devices, kernel = [sys.argv[1]] * 3, hr.kernel.Gaussian(2.0)
    X = np.random.default_rng(0).standard_normal((900, 4))
    y = np.sign(X[:, 0])

    def model(estimator=hr.kernel.KernelRidge, **options):
        settings = dict(kernel=kernel, penalty=1e-3, centers=np.arange(40), random_state=0, device=devices)
        return estimator(**settings | options)

    def gaussian(rows, centers):
        return np.exp(-((rows[:, None] - centers) ** 2).sum(2) / 8)

    def raised_by(call):
        try:
            call()
        except BaseException as error:
            return error
"""


def run(script, device):
    return run_python(textwrap.dedent(PREAMBLE) + textwrap.dedent(script), device).splitlines()


def test_an_exception_in_one_worker_passes_through_unchanged(main_device):
    script = """
        expected = model().fit(X, y).coef_
        for estimator in (hr.kernel.KernelRidge, hr.kernel.KernelLogistic):
            for error in (KeyError("mine"), MemoryError("mine"), KeyboardInterrupt()):
                for row, patience in [(100, 0), (450, 0), (899, 0), (450, 2), (899, 2)]:

                    def fragile(rows, centers):
                        global patience
                        if X[row, 0] in rows[:, 0] and (patience := patience - 1) < 0:
                            raise error
                        return gaussian(rows, centers)

                    failed = model(estimator, kernel=fragile, store_kernel=False, preconditioner="centers")
                    assert raised_by(lambda: failed.fit(X, y)) is error
                    assert not hasattr(failed, "coef_")
                    patience = 10**6
                    failed.fit(X[:90], y[:90])
                    patience = 0
                    assert raised_by(lambda: failed.predict(X)) is error
        print(np.array_equal(model().fit(X, y).coef_, expected))
    """
    assert run(script, main_device) == ["True"]


def test_an_exception_at_any_report_of_progress_passes_through_unchanged(main_device):
    script = """
        error = KeyError("enough")
        for estimator in (hr.kernel.KernelRidge, hr.kernel.KernelLogistic):
            for preconditioner in ("centers", "sketch"):
                fit, threads = lambda: model(estimator, preconditioner=preconditioner).fit(X, y), []
                with hr.config(progress=lambda *report: threads.append(threading.get_ident())):
                    fit()
                print(set(threads) == {threading.get_ident()})
                for patience in [*range(min(len(threads), 8)), len(threads) - 1]:

                    def progress(stage, done, total):
                        global patience
                        if (patience := patience - 1) < 0:
                            raise error

                    with hr.config(progress=progress):
                        assert raised_by(fit) is error
    """
    assert run(script, main_device) == ["True"] * 4


def test_ctrl_c_stops_every_worker(main_device):
    """Each call would outlast the script's time limit."""
    script = """
        signal.signal(signal.SIGINT, signal.default_int_handler)
        kernel = hr.kernel.Laplacian(1.0)
        many = np.random.default_rng(0).random((10_000_000 if devices[0] == "cuda" else 1_000_000, 2), np.float32)
        endless = model(penalty=1e-9, centers=3000, tol=0, max_iter=10**6, preconditioner="centers")
        expected = model().fit(X, y).coef_
        for call in (
            lambda: kernel.mmv(many, many, many[:, 0], device=devices),
            lambda: kernel.dmmv(many, many, many[:, 0], device=devices),
            lambda: kernel.mmv_grad(many, many, many[:, 0], many[:, 0], device=devices),
            lambda: endless.fit(many, many[:, 0]),
        ):
            threading.Timer(0.3, os.kill, (os.getpid(), signal.SIGINT)).start()
            print(type(raised_by(call)).__name__)
            assert np.array_equal(model().fit(X, y).coef_, expected)
    """
    assert run(script, main_device) == ["KeyboardInterrupt"] * 4


def test_a_hundred_fits_leave_no_more_threads_or_memory_than_one(main_device):
    script = """
        bad = X.copy()
        bad[-1, 0] = np.nan

        def fits(count):
            with hr.memory_usage() as usage, hr.config(threads=6):
                for _ in range(count):
                    assert isinstance(raised_by(lambda: model().fit(bad, y)), ValueError)
                    model().fit(X, y).predict(X)
            return usage

        def threads():
            return len(os.listdir("/proc/self/task"))

        one = fits(1)
        # A pool of threads may grow until as many workers as there are have been busy at once.
        most = threads() + 6
        hundred = fits(100)
        print(threads() <= most)
        # The workers' peaks need not coincide in any one fit.
        print(hundred.peak <= len(devices) * one.peak, hundred.held <= len(devices) * one.held)
        with hr.memory_usage() as emptied:
            hr.empty_cache()
        print(emptied.peak, emptied.held)
    """
    assert run(script, main_device) == ["True", "True True", "0 0"]


def test_a_hundred_fits_on_one_device_hold_exactly_what_one_does(main_device):
    script = """
        def usage_of(count):
            with hr.memory_usage() as usage:
                for _ in range(count):
                    model(device=devices[:1]).fit(X, y)
            return usage.peak, usage.held

        print(usage_of(1) == usage_of(100))
    """
    assert run(script, main_device) == ["True"]


def test_a_forked_child_has_workers_of_its_own(main_device):
    script = """
        def work(device):
            with hr.config(threads=6):
                factor = hr.linalg.cholesky(gaussian(X[:300], X[:300]) + np.eye(300), device=device)
                return model(device=device).fit(X, y).coef_.tobytes(), factor.tobytes()

        expected, own = work(["cpu"] * 3), work(devices)
        if (child := os.fork()) == 0:
            signal.alarm(20)
            os._exit(0 if work(["cpu"] * 3) == expected else 1)
        print(os.waitpid(child, 0)[1], work(devices) == own)
    """
    assert run(script, main_device) == ["0 True"]

"""Living in someone else's process: repeatable bits, threads, forks, interrupts, exceptions, silence, light imports."""

import pickle
import random
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import headrace as hr
from support import PRECONDITIONERS, PREDICTION, PRODUCTS, assert_none, random_products, regression, run_python


@pytest.mark.parametrize("shape", [(3001, 2053, 28, 1), (4099, 257, 90, 17)], ids=["one-target", "many-targets"])
def test_products_repeat_bit_for_bit(device, dtype, shape):
    case = random_products("laplacian", *shape)
    operands = case.operands(dtype)
    for product in PRODUCTS:
        first = case.apply(product, operands, device=device)
        # Other work leaves other bytes in the pool, which a result must not depend on.
        assert_none(random_products("polynomial", 263, 137, 9, 3).faults(dtype, device=device))
        assert np.array_equal(case.apply(product, operands, device=device), first), product


@pytest.mark.parametrize("preconditioner", PRECONDITIONERS)
def test_fits_repeat_bit_for_bit(device, dtype, preconditioner):
    case = regression(n=2053, m=257, t=2, weighted=True)
    first = case.fit(dtype, centers=257, preconditioner=preconditioner, device=device)
    hr.empty_cache()
    second = case.fit(dtype, centers=257, preconditioner=preconditioner, device=device)
    np.testing.assert_array_equal(second.coef_, first.coef_)
    assert (second.n_iter_, second.residual_) == (first.n_iter_, first.residual_)


def test_calls_from_several_threads(main_device):
    case, problem = random_products("gaussian", 4099, 257, 90, 17), regression(n=2053, m=257)
    shared = problem.fit(np.float32, device=main_device)
    jobs = [
        lambda: case.apply("dmmv", case.operands(np.float32), device=main_device),
        lambda: case.apply("mmv", case.operands(np.float64), device=main_device),
        lambda: problem.fit(np.float32, preconditioner="centers", device=main_device).coef_,
        lambda: problem.fit(np.float64, preconditioner="sketch", device=main_device).coef_,
        lambda: shared.predict(problem.X),
    ]
    alone = [job() for job in jobs]
    with ThreadPoolExecutor(4) as pool:
        together = list(pool.map(lambda job: job(), jobs * 4))
    for result, expected in zip(together, alone * 4, strict=True):
        np.testing.assert_array_equal(result, expected)


def test_a_forked_child_computes_on_the_cpu(main_device):
    script = """
        import os, signal, sys
        import numpy as np
        import headrace as hr

        X = np.random.default_rng(0).standard_normal((3000, 5))

        def fit(device):
            with hr.config(threads=2):
                return hr.kernel.KernelRidge(centers=300, random_state=0, device=device).fit(X, X[:, 0]).predict(X)

        expected = fit("cpu")
        fit(sys.argv[1])
        if (child := os.fork()) == 0:
            signal.alarm(20)
            assert np.array_equal(fit("cpu"), expected)
            if sys.argv[1] == "cuda":
                assert np.array_equal(fit("auto"), expected)
                try:
                    fit("cuda")
                except RuntimeError:
                    print("refused", flush=True)
            os._exit(0)
        print("child ended with", os.waitpid(child, 0)[1])
        assert np.allclose(fit(sys.argv[1]), expected, atol=0.05)
    """
    assert run_python(script, main_device) == ("refused\n" if main_device == "cuda" else "") + "child ended with 0"


def test_ctrl_c_stops_a_call_and_leaves_the_library_usable(main_device):
    """Each call would outlast the script's time limit. The timer can fire only if the call has released the GIL."""
    script = """
        import os, signal, sys, threading
        import numpy as np
        import headrace as hr

        signal.signal(signal.SIGINT, signal.default_int_handler)
        device, kernel = sys.argv[1], hr.kernel.Laplacian(1.0)
        X = np.random.default_rng(0).random((10_000_000 if device == "cuda" else 1_000_000, 2), dtype=np.float32)
        model = hr.kernel.KernelRidge(
            kernel, penalty=1e-9, centers=3000, tol=0, max_iter=10**6, preconditioner="centers", device=device
        )

        def small():
            return kernel.dmmv(X[:500], X[:300], X[:300, 0], device=device)

        expected = small()
        for call in (lambda: kernel.dmmv(X, X, X[:, 0], device=device), lambda: model.fit(X, X[:, 0])):
            threading.Timer(0.5, os.kill, (os.getpid(), signal.SIGINT)).start()
            try:
                call()
            except KeyboardInterrupt:
                print("stopped")
            assert np.array_equal(small(), expected)
    """
    assert run_python(script, main_device, timeout=25) == "stopped\nstopped"


class StopError(Exception):
    pass


@pytest.mark.parametrize("hook", ["callback", "progress"])
@pytest.mark.parametrize("error", [StopError("enough"), KeyboardInterrupt()], ids=["error", "interrupt"])
def test_an_exception_in_a_hook_passes_through_unchanged(main_device, hook, error):
    def fail(*arguments):
        raise error

    case = regression()
    model = case.model(np.float32, callback=fail if hook == "callback" else None, device=main_device)
    with pytest.raises(type(error)) as caught, hr.config(progress=fail if hook == "progress" else False):
        model.fit(case.X, case.y)
    assert caught.value is error
    assert not hasattr(model, "coef_")
    assert case.error(model.set_params(callback=None).fit(case.X, case.y), np.float32) <= PREDICTION[np.float32]


def test_a_callback_may_call_the_library(main_device):
    case, errors = regression(), []
    model = case.model(np.float32, device=main_device)

    def monitor(step, coef, residual):
        predicted = model.kernel.mmv(case.X_test, case.X[: case.m], coef, device=main_device)
        errors.append(np.linalg.norm(predicted - case.expected) / np.linalg.norm(case.expected))

    model.set_params(callback=monitor).fit(case.X, case.y)
    assert errors[-1] <= PREDICTION[np.float32] < errors[0]


def test_nothing_is_printed_and_no_global_generator_moves(main_device, capfd, tmp_path):
    def generators():
        return pickle.dumps((np.random.get_state(), random.getstate()))  # noqa: NPY002

    before = generators()
    assert_none(random_products("gaussian", 263, 137, 9, 3).faults(np.float32, device=main_device))
    for preconditioner in PRECONDITIONERS:
        model = regression().fit(
            np.float32, centers=50, random_state=None, preconditioner=preconditioner, device=main_device
        )
        model.save(tmp_path / "model")
        hr.load(tmp_path / "model")
    assert capfd.readouterr() == ("", "")
    assert generators() == before


def test_importing_and_computing_on_the_cpu_load_nothing_heavy():
    script = r"""
        import re, sys
        import headrace as hr

        def heavy():
            modules = {"scipy", "sklearn", "pyarrow", "pandas", "torch", "cupy", "jax", "matplotlib", "typer", "rich"}
            with open("/proc/self/maps") as maps:
                names = {line.rpartition("/")[2].strip() for line in maps}
            libraries = {name for name in names if re.search(r"cuda|cublas|cusolver|nvrtc", name)}
            return sorted(modules & set(sys.modules) | libraries)

        print(heavy())
        hr.kernel.KernelRidge(device="cpu").fit([[0], [1], [2]], [0, 1, 0]).score([[0], [1]], [0, 1])
        hr.kernel.KernelRidgeClassifier(device="cpu").fit([[0], [1], [2]], ["a", "b", "a"]).predict([[0]])
        print(heavy())
    """
    assert run_python(script) == "[]\n[]"

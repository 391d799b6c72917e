"""Checks that every rank runs, against what one process gets from all the data. The argument names one."""

import itertools
import sys
import warnings

import numpy as np
import pandas as pd
import pytest
import scipy.sparse
from mpi4py import MPI

import headrace as hr
from headrace.kernel import KernelLogistic, KernelRidge, KernelRidgeClassifier

COMM = MPI.COMM_WORLD
IS_LAST = COMM.rank == COMM.size - 1
RANDOM = np.random.default_rng(0)
X = RANDOM.normal(size=(1500, 3))
X = X[np.argsort(X[:, 0])]  # So that no rank's rows are like another's.
Y = np.stack([np.sin(X[:, 0]) * X[:, 1], 1000 + X[:, 2]], axis=1)
LABELS = np.array(["low", "middle", "high"])[np.digitize(X[:, 0] + 0.3 * RANDOM.normal(size=len(X)), [-0.6, 0.6])]
WEIGHTS = RANDOM.integers(0, 3, len(X)).astype(float)


def shares(n):
    """This rank's slice: of even ones, of uneven ones, and with each rank empty in turn."""
    cuts = {
        1: [[]],
        2: [[n // 2], [1], [0], [n]],
        3: [[n // 3, 2 * n // 3], [1, n - 2], [0, n // 2], [n // 2] * 2, [n, n]],
    }
    return [slice(*[0, *sorted(np.clip(cut, 0, n)), n][COMM.rank : COMM.rank + 2]) for cut in cuts[COMM.size]]


def assert_same_fit(make, x, y, weights=None, tolerance=1e-7):
    alone = make().fit(x, y, weights)
    method = "decision_function" if hasattr(alone, "classes_") else "predict"
    expected = getattr(alone, method)(x)
    for own in shares(len(y)):
        model = make().fit(x[own], y[own], None if weights is None else weights[own], comm=COMM)
        assert abs(model.centers_ - alone.centers_).max() == 0 and model.converged_ == alone.converged_
        np.testing.assert_array_equal(getattr(model, "classes_", 0), getattr(alone, "classes_", 0))
        np.testing.assert_allclose(getattr(model, method)(x), expected, rtol=0, atol=tolerance * abs(expected).max())
        assert len({coef.tobytes() for coef in COMM.allgather(model.coef_)}) == 1
        assert model.n_iter_ <= 2 * alone.n_iter_ + 2


def maker(kind, *kernel, **options):
    return lambda: kind(*kernel, **{"centers": 40, "penalty": 1e-4, "tol": 1e-10, "random_state": 1} | options)


def ridge():
    for preconditioner, weights in itertools.product(("auto", "centers", "sketch"), (None, WEIGHTS)):
        assert_same_fit(maker(KernelRidge, preconditioner=preconditioner, fit_intercept=True), X, Y, weights)
    assert_same_fit(
        maker(KernelRidge, penalty=[1e-2, 1e-5], preconditioner="sketch", centers=300, tol=1e-7),
        X,
        Y[:, 0],
        tolerance=1e-6,
    )
    assert_same_fit(maker(KernelRidge, hr.kernel.Polynomial(degree=2), centers=8), X, Y, tolerance=1e-6)
    assert_same_fit(maker(KernelRidge, centers=X[::50] + 0.1), X, Y)
    assert_same_fit(maker(KernelRidge, centers=np.array([1499, 0, 700, 3])), X, Y, WEIGHTS)
    assert_same_fit(maker(KernelRidge, centers=None), X[::300], Y[::300])
    assert_same_fit(maker(KernelRidge, tol=1e-4), X.astype(np.float32), Y[:, 0], tolerance=2e-3)
    assert_same_fit(maker(KernelRidge, tol=1e-6), scipy.sparse.csr_array(X * (X > 0)), Y, tolerance=1e-5)
    assert_same_fit(maker(KernelRidge, lambda a, b: np.exp(-((a[:, None] - b) ** 2).sum(2))), X, Y)
    rows = np.arange(0, 1500, 60)
    assert_same_fit(maker(KernelRidge, "precomputed", centers=rows), hr.kernel.Gaussian(1.0)(X, X[rows]), Y)
    # The same steps, and not just the same end.
    assert_same_fit(maker(KernelRidge, tol=0, max_iter=4, preconditioner="centers"), X, Y, WEIGHTS, 1e-9)


@hr.config(threads=1, device="cpu")
def shared_factors():
    """With so many centers for one thread, ranks on CPUs factor and solve together."""
    narrow = hr.kernel.Gaussian(0.15)
    for options in {"preconditioner": "centers"}, {"preconditioner": "sketch"}, {"penalty": [1e-2, 1e-4]}:
        assert_same_fit(maker(KernelRidge, narrow, centers=1290, tol=1e-9, **options), X, Y, tolerance=1e-6)
    assert_same_fit(maker(KernelRidge, narrow, centers=1290, tol=0, max_iter=2, preconditioner="centers"), X, Y)
    smooth = maker(KernelRidge, centers=1290, penalty=1e-12, tol=1e-7, preconditioner="sketch")  # It is whitened.
    assert_same_fit(smooth, X, Y, tolerance=1e-4)
    for preconditioner in "centers", "sketch":
        own, messages = shares(len(X))[0], []
        for rows, comm in (slice(None), None), (own, COMM):
            model = maker(KernelRidge, hr.kernel.Sigmoid(), centers=1290, preconditioner=preconditioner)()
            with pytest.raises(np.linalg.LinAlgError, match="leading minor of order") as caught:
                model.fit(X[rows], Y[rows], comm=comm)
            messages.append(str(caught.value))
        assert messages[0] == messages[1]


def classifiers():
    for preconditioner in "centers", "sketch":
        options = {"preconditioner": preconditioner, "fit_intercept": True, "tol": 1e-9}
        assert_same_fit(maker(KernelLogistic, class_weight="balanced", **options), X, LABELS, WEIGHTS, 1e-6)
    assert_same_fit(maker(KernelLogistic, tol=1e-9), X, X[:, 0] > 0.5, tolerance=1e-6)
    assert_same_fit(maker(KernelRidgeClassifier, class_weight={"low": 2}), X, LABELS)


def unlike_ranks():
    """They have their own budgets, threads and vectors, no seed, and one has a callback."""
    own, targets = shares(len(X))[0], hr.info().simd_targets
    hr._core.set_simd_target(targets[COMM.rank % len(targets)])
    for kind, y in (KernelRidge, Y), (KernelLogistic, LABELS):
        options = {"centers": 200, "tol": 1e-6, "warm_start": True, "device": "cpu" if COMM.rank == 1 else None}
        with hr.config(threads=1 + COMM.rank):
            model = kind(penalty=1e-3, memory="200MB" if COMM.rank == 1 else None, **options).fit(
                X[own], y[own], comm=COMM
            )
            first = model.n_iter_
            assert model.converged_ and model.fit(X[own], y[own], comm=COMM).n_iter_ < first
        assert len({coef.tobytes() for coef in COMM.allgather(model.coef_)}) == 1
    labels = np.array([5, 2**60, 2**60 + 1], np.uint64 if IS_LAST else np.int64)
    assert KernelRidgeClassifier().fit(X[own][:3], labels, comm=COMM).classes_.tolist() == labels.tolist()
    stopped = KernelRidge(centers=40, tol=1e-12, callback=(lambda step, *_: step == 2) if IS_LAST else None)
    assert stopped.fit(X[own], Y[own], comm=COMM).n_iter_ == 2


def jets(dims, cells):
    line = (
        hr.moments.crossing_jets(max(cells[0], 8), dims)[:, : cells[0]] + hr.moments.crossing_jets(8, dims)[:, :1] / 9
    )
    return line.reshape(line.shape + (1,) * (len(cells) - 1)) * np.random.default_rng(1).uniform(0.5, 1, cells)


def flows():
    grids = (1, (301,)), (2, (160, 9)), (3, (7, 5, 6)), (2, (2, 4)), (1, (1,))
    for (dims, cells), scheme, dtype in itertools.product(grids, ("euler", "ssprk3"), (np.float32, np.float64)):
        m = jets(dims, cells).astype(dtype)
        inflow = m.reshape(len(m), -1)[:, 0] * 2
        for ends, dt in (
            ("periodic", 0.02),
            ([(inflow, "outflow")] + ["periodic"] * (len(cells) - 1), 0.02),
            ("outflow", None),
        ):
            options = {
                "dx": 0.1,
                "times": [0, 0.05, 0.13],
                "dt": dt,
                "scheme": scheme,
                "boundary": ends,
                "speed_limit": 2,
            }
            alone = hr.moments.flow(m, **options)
            for own in shares(cells[0]):
                run = hr.moments.flow(m[:, own], comm=COMM, **options)
                np.testing.assert_array_equal(run.moments, alone.moments[:, :, own], strict=True)
                assert (run.steps, run.dt, run.times.tolist()) == (alone.steps, alone.dt, alone.times.tolist())
                assert run.clipped == pytest.approx(alone.clipped, rel=1e-3)


def failures():
    """Only the last rank is at fault. Each call after the first also shows that the ranks are still in step."""
    own, m = shares(len(X))[0], jets(2, (30, 4))[:, shares(30)[0]]

    def spoiled(array, value):
        array = array.copy()
        array.flat[1] = value
        return array

    def fit(x=X[own], y=Y[own], weights=None, kind=KernelRidge, **options):
        kind(**{"centers": 40} | options).fit(x, y, weights, comm=COMM)

    def flow(m=m, **options):
        hr.moments.flow(m, comm=COMM, **{"dx": 0.1, "times": [0.2]} | options)

    def logistic(y=LABELS[own], **options):
        fit(y=y, kind=KernelLogistic, **options)

    def with_progress(call, progress=None):
        with hr.config(progress=progress):
            call()

    def divide(*_):
        return 1 / 0

    faults = [
        (fit, {"x": spoiled(X[own], np.nan)}, ValueError, r"X\[0, 1\] is NaN"),
        (fit, {"y": spoiled(Y[own], np.inf)}, ValueError, r"y\[0, 1\] is inf"),
        (fit, {"y": Y[own][1:]}, ValueError, "rows"),
        (fit, {"y": None}, ValueError, "y is None"),
        (fit, {"x": "text"}, ValueError, "X is not an array"),
        (fit, {"penalty": -1.0}, ValueError, "penalty is -1"),
        (fit, {"memory": 1000}, MemoryError, "memory"),
        (fit, {"device": "cuda:99"}, RuntimeError, "cuda:99"),
        (fit, {"callback": divide}, (ZeroDivisionError, RuntimeError), "division by zero"),
        (logistic, {"y": spoiled(LABELS[own].astype(object), None)}, ValueError, r"y\[1\] is NaN"),
        (flow, {"m": spoiled(m, -1)}, ValueError, "invalid"),
        (flow, {"m": m[1:]}, ValueError, "first axis must hold"),
        (flow, {"scheme": "rk9"}, ValueError, "scheme"),
        (flow, {"memory": 1000}, MemoryError, "memory"),
        (
            lambda **k: with_progress(flow, **k),
            {"progress": divide},
            (ZeroDivisionError, RuntimeError),
            "division by zero",
        ),
    ]
    disagreements = [
        (fit, {"x": X[own, :2]}, "columns, precision"),
        (fit, {"x": X[own].astype(np.float32)}, "columns, precision"),
        (fit, {"x": pd.DataFrame(X[own], columns=list("abc"))}, "names of X's columns"),
        (fit, {"y": Y[own, 0]}, "columns of y"),
        (lambda names="ab": fit(y=pd.DataFrame(Y[own], columns=list(names))), {"names": "ba"}, "names of y's columns"),
        (lambda scale=1: fit(kernel=lambda a, b: scale * (a @ b.T + 1)), {"scale": 1.01}, "the kernel function"),
        (fit, {"y": LABELS[own], "kind": KernelLogistic}, "out of step"),
        (fit, {"weights": WEIGHTS[own]}, "sample_weight"),
        (fit, {"penalty": 1e-3}, "differ in penalty"),
        (fit, {"kernel": hr.kernel.Gaussian(2.0)}, "differ in kernel"),
        (fit, {"centers": 41}, "differ in centers"),
        (lambda shift=0: fit(centers=X[:9] + shift), {"shift": 1}, "differ in centers"),
        (lambda shift=0: fit(centers=np.arange(9) + shift), {"shift": 1}, "differ in centers"),
        (logistic, {"y": np.arange(len(X[own])) % 2}, "text on some ranks"),
        (logistic, {"class_weight": {"low": 2}}, "differ in class_weight"),
        (flow, {"m": m[:, :, :3]}, "shape"),
        (flow, {"times": [0.3]}, "differ in times"),
        (flow, {"boundary": "outflow"}, "differ in boundary"),
    ]
    faults += [(call, change, ValueError, message) for call, change, message in disagreements if COMM.size > 1]
    for call, change, error, message in faults:
        with pytest.raises(error, match=message):
            call(**change if IS_LAST else {})
    with pytest.raises(ValueError, match="X has no rows"):
        fit(X[:0], Y[:0])
    with pytest.raises(ValueError, match="communicator of mpi4py"):
        KernelRidge().fit(X, Y, comm=3)
    fit()


class Counting(MPI.Intracomm):
    """The messages and bytes that this rank hands over."""

    sent = np.zeros(2, int)

    def Dup(self):
        return Counting(super().Dup())

    def Allreduce(self, send, values, op):
        Counting.sent += 1, values.nbytes
        super().Allreduce(send, values, op)

    def Bcast(self, values, root):
        Counting.sent += 1, values.nbytes
        super().Bcast(values, root)

    def Isend(self, values, peer):
        Counting.sent += 1, values.nbytes
        return super().Isend(values, peer)


def traffic():
    """What docs/cluster.md says of a step, whatever the number of rows."""

    def of_one_step(call):
        totals = []
        for steps in 3, 4:
            Counting.sent[:] = 0
            call(steps)
            totals.append(Counting.sent.copy())
        return (totals[1] - totals[0]).tolist()

    comm, (m, t) = Counting(COMM), (40, 2)
    for rows in 100, 1500:
        model = KernelRidge(centers=m, tol=0, preconditioner="centers")
        found = of_one_step(lambda steps, a=model, n=rows: a.set_params(max_iter=steps).fit(X[:n], Y[:n], comm=comm))
        assert found == [14, 16 * m * t + 32 * t + 176], found
    grid = jets(2, (20, 7))
    found = of_one_step(lambda steps: hr.moments.flow(grid, dx=1, dt=0.01, times=[1], max_steps=steps, comm=comm))
    assert found == [7, 2 * 2 * grid[:, 0].nbytes + 304 * 2 + 72], found


if __name__ == "__main__":
    warnings.simplefilter("error")
    globals()[sys.argv[1]]()
    print("passed")

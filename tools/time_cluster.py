"""Times ranks against threads, and Dask against one process.

python tools/time_cluster.py ranks [COUNT]     fits and flows on COUNT ranks of one thread, and on one of COUNT threads
python tools/time_cluster.py dask [CURVES]     a catalogue's search with and without --scheduler local
"""

import json
import os
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

import headrace as hr

REPEATS = 5


def cases(comm: Any) -> Iterator[tuple[str, Callable[[], Any]]]:
    """Each gives its steps, and a number by which the two runs can be compared."""
    shared = comm if comm.size > 1 else None
    random = np.random.default_rng(0)
    X = random.standard_normal((1_000_000, 10), np.float32)
    y = np.sin(X[:, 0]) + X[:, 1] * X[:, 2] + random.standard_normal(len(X), np.float32) / 2

    def fit(kind: Any, rows: int, centers: int, targets: Any) -> tuple[int, float]:
        own = slice(rows * comm.rank // comm.size, rows * (comm.rank + 1) // comm.size)
        model = kind(centers=centers, random_state=0, device="cpu").fit(X[own], targets[own], comm=shared)
        return model.n_iter_, getattr(model, "decision_function", model.predict)(X[:1000]).std()

    yield "ridge, 1e6 x 10, 1000 centers", partial(fit, hr.kernel.KernelRidge, 1_000_000, 1000, y)
    yield "ridge, 2e5 x 10, 4000 centers", partial(fit, hr.kernel.KernelRidge, 200_000, 4000, y)
    yield "logistic, 2e5 x 10, 500 centers", partial(fit, hr.kernel.KernelLogistic, 200_000, 500, y > 0)

    def flow(m: Any, steps: int) -> tuple[int, float]:
        run = hr.moments.flow(m, dx=1, dt=0.2, times=[0.2 * steps], speed_limit=2, comm=shared, device="cpu")
        return run.steps, comm.allreduce(run.moments[0, 1].sum())

    for dims, cells, steps in (1, (1_000_000,), 100), (2, (1024, 1024), 20), (3, (128, 128, 128), 4):
        line = hr.moments.crossing_jets(cells[0], dims) + hr.moments.crossing_jets(8, dims)[:, :1] / 9
        own = np.array_split(line, comm.size, axis=1)[comm.rank]
        m = own.reshape(own.shape + (1,) * (dims - 1)) * np.ones(cells[1:])
        yield f"flow, {' x '.join(map(str, cells))}", partial(flow, m, steps)


def measure() -> None:
    from mpi4py import MPI

    comm, results = MPI.COMM_WORLD, {}
    for name, call in cases(comm):
        times = []
        for _ in range(REPEATS):
            comm.Barrier()
            start = time.perf_counter()
            steps, check = call()
            times.append(time.perf_counter() - start)
        results[name] = statistics.median(times), steps, float(check)
        if comm.rank == 0:
            print(f"{comm.size} x {hr.info().threads}: {name}: {results[name][0]:.2f} s", file=sys.stderr, flush=True)
    if comm.rank == 0:
        print(json.dumps(results))


def ranks(count: int = 8) -> None:
    def run(processes: int, threads: int) -> Any:
        command = f"mpirun --allow-run-as-root --oversubscribe --bind-to none -n {processes}".split()
        environment = os.environ | {"OMP_NUM_THREADS": str(threads), "OPENBLAS_NUM_THREADS": "1"}
        return json.loads(
            subprocess.check_output(
                [*command, sys.executable, __file__, "measure"], env=environment, stdin=subprocess.DEVNULL
            )
        )

    threaded, shared = run(1, count), run(count, 1)
    for name, (seconds, steps, check) in threaded.items():
        other, other_steps, other_check = shared[name]
        print(
            f"{name}: {count} threads {seconds:.2f} s ({steps} steps), {count} ranks {other:.2f} s ({other_steps}), "
            f"ratio {other / seconds:.2f}, results differ by {abs(other_check / check - 1):.0e}"
        )


def dask(curves: int = 64_000) -> None:
    import pandas as pd

    points, partitions, random = 300, 32, np.random.default_rng(0)
    with tempfile.TemporaryDirectory() as folder:
        catalogue = Path(folder, "catalogue")
        catalogue.mkdir()
        for k, ids in enumerate(np.array_split(np.arange(curves), partitions)):
            t, period = random.uniform(0, 1000, (len(ids), points)), random.uniform(0.2, 9, (len(ids), 1))
            mag = np.sin(2 * np.pi * t / period) + random.normal(size=t.shape)
            table = {"oid": ids.repeat(points), "mjd": t.ravel(), "mag": mag.ravel(), "magerr": 1.0}
            pd.DataFrame(table).to_parquet(catalogue / f"part.{k}.parquet")

        def timed(*arguments: object) -> float:
            options = "--group", "oid", "--min-period", "0.05", "--device", "cpu"
            start = time.perf_counter()
            subprocess.run(
                [sys.executable, "-m", "headrace", "period", *map(str, arguments), *options],
                check=True,
                capture_output=True,
            )
            return time.perf_counter() - start

        alone = timed(*sorted(catalogue.iterdir()), "-o", Path(folder, "peaks.csv"))
        shared = timed(catalogue, "--scheduler", "local", "-o", Path(folder, "peaks"))
    print(
        f"{curves:,} curves on {hr.info().threads} cores: one process {alone:.1f} s, "
        f"Dask {shared:.1f} s, ratio {shared / alone:.2f}"
    )


if __name__ == "__main__":
    {"ranks": ranks, "dask": dask, "measure": measure}[sys.argv[1]](*map(int, sys.argv[2:]))

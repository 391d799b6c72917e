"""What is past a limit, or cannot fit, is refused by name in 4 GB of address space and two seconds of a processor."""

import re

import pytest

from support import run_python

NEEDS = r"MemoryError: .*\b{} bytes"
REQUESTS = {
    "kernel.Gaussian(1.0)(tall, tall)": NEEDS.format(8 * 400_000**2),
    "kernel.KernelRidge(centers=30_000).fit(tall, tall[:, 0])": NEEDS.format(8 * 30_000**2),
    "kernel.KernelLogistic(centers=30_000).fit(tall, tall[:, 0] > 0.5)": NEEDS.format(8 * 30_000**2),
    "kernel.KernelRidgeClassifier().fit(tall, np.arange(400_000))": "y has 400000 classes; the limit is 32768",
    "kernel.KernelRidge(penalty=ones(10**9)).fit(X, t)": "penalty has 1000000000 entries; the limit is 1000000",
    "linalg.eigh(ones(10**9, 20, 20))": NEEDS.format(8 * 20 * 10**9),
    "linalg.eigh(ones(40_000, 40_000))": "the largest order is 32768",
    "linalg.eigvalsh(ones(30_000, 30_000))": NEEDS.format(r"72\d{8}"),
    "linalg.cholesky(ones(10**6, 10**6))": NEEDS.format(8 * 10**12),
    "linalg.lauum(ones(10**6, 10**6))": NEEDS.format(8 * 10**12),
    "linalg.solve_triangular(ones(10**5, 10**5), ones(10**5, 10**5))": NEEDS.format(8 * 10**10),
    "period.lomb_scargle(t, t, frequency=period.Grid(1, 1e-9, 2 * 10**9))": NEEDS.format(8 * 10**9),
    "period.autofrequency(t, samples_per_peak=1e12)": "over 1099511627776 frequencies",
    "period.transit_grid(t, samples_per_peak=1e9)": "over 134217728 frequencies",
    "period.bls(t, t, frequency=[0.1], qmin=1e-12, qmax=0.1)": "limit of 67108864 cells",
    "moments.invert(ones(4, 10**11), 'qmom')": NEEDS.format(16 * 10**11),
    "moments.flow(ones(16, 3000, 3000, 3000), dx=1, times=[1])": NEEDS.format(8 * 16 * 3000**3),
    "moments.flow(ones(3, 9), dx=1, times=ones(10**9))": "times has 1000000000 entries; the limit is 1000000",
    "moments.evolve('x', ones(2, 10**6), np.arange(10**4), method='qmom')": NEEDS.format(16 * 10**10),
    "moments.evolve('x' + '+x' * 10**7, [1, 1], [1], method='qmom')": "an expression may have 10000",
    "moments.evolve('(' * 4000 + 'x' + ')' * 4000, [1, 1], [1], method='qmom')": "nested more than 100 deep",
    "operators.KernelOperator(kernel='matern').fit(tall, tall)": NEEDS.format(r"64\d{10}"),
    "operators.KernelOperator(radius=1).fit(X, t[:, None] * ones(9999)).predict(tall)": NEEDS.format(
        8 * 9999 * 400_000
    ),
    "operators.DivergenceFree(X, times=ones(10**9))": "times has 1000000000 entries; the limit is 1000000",
    "operators.KernelOperator(log_scales=range(10**9)).fit(X, X)": "log_scales has 1000000000 entries; the limit",
    "operators.DivergenceFree(tall, stencil_size=300_000)": "from 2 to 2000",
    "ad.variable(tall[:, 0]).to_dense()": NEEDS.format(r"1\d{12}"),
    "ad.newton(lambda u: u - u.mean() ** 2, tall)": NEEDS.format(r"5\d{12}"),
    "ad.simplify(X, np.ones(X.shape, int), width=10**10)": NEEDS.format(8 * 50 * 10**10),
    "pinned_empty(10**12)": NEEDS.format(8 * 10**12),
}
SCRIPT = """
import math, resource, sys, time
resource.setrlimit(resource.RLIMIT_AS, (2**32, 2**32))
import numpy as np
from headrace import *

tall = np.random.default_rng(0).random((400_000, 2))
X, t, ones = tall[:50], np.sort(tall[:50, 0]) * 100, lambda *shape: np.broadcast_to(1.0, shape)
resource.setrlimit(resource.RLIMIT_CPU, (math.ceil(time.process_time()) + 2,) * 2)
try:
    eval(sys.argv[1])
except (MemoryError, ValueError) as error:
    print(type(error).__name__ + ":", error)
"""


@pytest.mark.parametrize("request_", REQUESTS)
def test_a_refusal(request_):
    printed = run_python(SCRIPT, request_, HEADRACE_DEVICE="cpu", OMP_NUM_THREADS="1", OPENBLAS_NUM_THREADS="1")
    assert re.search(REQUESTS[request_], printed), printed

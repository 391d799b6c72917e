"""One model from rows that no rank holds all of:  mpirun -n 4 python fit.py [MODEL.hr]"""

import sys

import numpy as np
from mpi4py import MPI

import headrace as hr

comm = MPI.COMM_WORLD
random = np.random.default_rng(comm.rank)  # Here each rank would read its own files.
X = random.uniform(-3, 3, size=(20_000, 2))
y = np.sin(X[:, 0]) * X[:, 1] + 0.1 * random.normal(size=len(X))

model = hr.kernel.KernelRidge(centers=300, random_state=0).fit(X, y, comm=comm)
if comm.rank == 0:
    print(f"{comm.size} ranks: R^2 = {model.score(X, y):.2f}")
    if sys.argv[1:]:
        model.save(sys.argv[1])

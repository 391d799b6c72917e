"""Crossing jets, with the cells shared out:  mpirun -n 4 python flow.py"""

import numpy as np
from mpi4py import MPI

import headrace as hr

comm, n = MPI.COMM_WORLD, 2000
own = np.array_split(hr.moments.crossing_jets(n, 2), comm.size, axis=1)[comm.rank]
run = hr.moments.flow(own, dx=1 / n, times=[0.1, 0.2], speed_limit=1, comm=comm)
mass = comm.allreduce(run.moments[-1, 0].sum()) / n
if comm.rank == 0:
    print(f"{comm.size} ranks: {run.steps} steps, mass {mass:.9f}")

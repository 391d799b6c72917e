import os
import shutil
import subprocess
import sys

import pytest


@pytest.fixture
def mpirun():
    """Runs Python on so many ranks of this machine, and gives what they printed."""
    pytest.importorskip("mpi4py")
    if shutil.which("mpirun") is None:
        pytest.skip("there is no mpirun")

    def run(ranks, *arguments, **environment):
        options = "--oversubscribe --allow-run-as-root --bind-to none --mca oob_tcp_if_include lo --mca btl self,tcp"
        options += " --mca btl_tcp_if_include lo --mca pml ob1 --mca mpi_yield_when_idle 1 --timeout 240"
        command = ["mpirun", "-n", str(ranks), *options.split(), sys.executable, "-m", "mpi4py", *map(str, arguments)]
        done = subprocess.run(
            command,
            env=os.environ | {"OMP_NUM_THREADS": "1", "OPENBLAS_NUM_THREADS": "1"} | environment,
            capture_output=True,
            text=True,
        )
        assert done.returncode == 0, done.stdout + done.stderr
        return done.stdout

    return run

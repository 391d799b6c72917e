"""Fixtures that run one suite on every processor present. Whatever needs a GPU has ``cuda`` in its id."""

import contextlib
import os
from pathlib import Path

import numpy as np
import pytest

import headrace as hr
from headrace import _core

pytest.register_assert_rewrite("oracle", "support")

# JAX would otherwise take three quarters of the GPU in every test process.
os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")

INFO = hr.info()
CPU_PATHS = [f"cpu-{target}" for target in INFO.simd_targets]
ONLY_PORTABLE = os.environ.get("HEADRACE_CUDA_PORTABLE") == "1"  # Then every test on a GPU takes those kernels.
GPU_PATHS = [] if not INFO.gpus else ["cuda"] if ONLY_PORTABLE else ["cuda", "cuda-portable"]


@contextlib.contextmanager
def code_path(name):
    """Selects one implementation and gives the ``device=`` that reaches it."""
    device, _, variant = name.partition("-")
    with pytest.MonkeyPatch.context() as patch:
        if variant == "portable" or (device == "cuda" and ONLY_PORTABLE):
            patch.setenv("HEADRACE_CUDA_PORTABLE", "1")
        elif device == "cuda":
            patch.delenv("HEADRACE_CUDA_PORTABLE", raising=False)
        else:
            _core.set_simd_target(variant)
        try:
            yield device
        finally:
            _core.set_simd_target("")


@pytest.fixture(params=CPU_PATHS + GPU_PATHS)
def device(request):
    """Every SIMD target and both families of GPU kernels."""
    with code_path(request.param) as name:
        yield name


@pytest.fixture(params=["cpu", *GPU_PATHS[:1]])
def main_device(request):
    """The best code for each processor: for heavy cases, and for logic that lies above the hot loops."""
    with code_path(request.param) as name:
        yield name


@pytest.fixture(params=GPU_PATHS or ["cuda"])
def gpu(request):
    """Both families of GPU kernels."""
    if not INFO.gpus:
        pytest.skip(f"no GPU: {INFO.gpu_status}")
    with code_path(request.param) as name:
        yield name


@pytest.fixture(params=["cuda"])
def main_gpu(request):
    """The best code for the GPU."""
    if not INFO.gpus:
        pytest.skip(f"no GPU: {INFO.gpu_status}")
    with code_path(request.param) as name:
        yield name


@pytest.fixture(params=[np.float32, np.float64], ids=["float32", "float64"])
def dtype(request):
    return request.param


@pytest.fixture(scope="session")
def data_dir():
    """The folder of reference cases, which is kept outside the project."""
    folder = os.environ.get("HEADRACE_TEST_DATA")
    if not folder or not Path(folder).is_dir():
        pytest.skip("HEADRACE_TEST_DATA does not name the folder of reference cases")
    return Path(folder).resolve()

"""What this build can do on this machine."""

from __future__ import annotations

import os
from dataclasses import dataclass

from headrace import _core


@dataclass(frozen=True)
class GpuInfo:
    """A usable GPU. `device` is its name for ``device=``, `memory` is in bytes, and `capability` is 90 for 9.0."""

    device: str
    name: str
    memory: int
    capability: int


@dataclass(frozen=True)
class Info:
    """`simd` is the instruction set in use; `gpu_status` says why `gpus` is empty."""

    version: str
    simd: str
    simd_targets: tuple[str, ...]
    blas: str
    threads: int
    gpus: tuple[GpuInfo, ...]
    gpu_status: str


def info() -> Info:
    """Describe the processors and libraries in use. This starts CUDA, if there is a GPU.

    Examples
    --------
    >>> import headrace as hr
    >>> hr.info().simd in hr.info().simd_targets
    True
    """
    found = _core.info()
    gpus = tuple(GpuInfo(gpu.device, gpu.name, gpu.memory, gpu.capability) for gpu in found.gpus)
    return Info(found.version, found.simd, tuple(found.simd_targets), found.blas, found.threads, gpus, found.gpu_status)


def default_device() -> str:
    """What the environment asks for. The core reads it too, for each call that names no device."""
    return os.environ.get("HEADRACE_DEVICE") or "auto"

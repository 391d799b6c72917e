"""What this build can do on this machine."""

from __future__ import annotations

from dataclasses import dataclass

from headrace import _core


@dataclass(frozen=True)
class Gpu:
    """A usable GPU. `device` is its name for ``device=``, and `memory` is in bytes."""

    device: str
    name: str
    memory: int
    capability: str


@dataclass(frozen=True)
class Info:
    """`simd` is the instruction set in use; `gpu_status` says why `gpus` is empty."""

    version: str
    simd: str
    simd_targets: tuple[str, ...]
    blas: str
    threads: int
    gpus: tuple[Gpu, ...]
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
    gpus = tuple(
        Gpu(gpu.device, gpu.name, gpu.memory, f"{gpu.capability // 10}.{gpu.capability % 10}") for gpu in found.gpus
    )
    return Info(found.version, found.simd, tuple(found.simd_targets), found.blas, found.threads, gpus, found.gpu_status)

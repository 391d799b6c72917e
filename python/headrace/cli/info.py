"""`headrace info`: what this build can use on this machine."""

from dataclasses import asdict

import headrace as hr
from headrace.cli import options
from headrace.cli.terminal import print_json, print_rows


def info(*, json: options.Json = False) -> None:
    """Show the version, and the processors and libraries in use."""
    found = hr.info()
    if json:
        print_json(asdict(found))
        return
    gpus = [
        ("GPU", f"{gpu.device}: {gpu.name}, {gpu.memory / 2**30:.1f} GiB, compute capability {gpu.capability / 10}")
        for gpu in found.gpus
    ]
    print_rows(
        [
            ("headrace", found.version),
            ("SIMD", f"{found.simd} (available: {', '.join(found.simd_targets)})"),
            ("BLAS", found.blas),
            ("Threads", str(found.threads)),
            *(gpus or [("GPU", f"none: {found.gpu_status}")]),
        ]
    )

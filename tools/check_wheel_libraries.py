"""Fail unless an unpacked wheel carries every library that it needs, but for manylinux's and NVIDIA's."""

import json
import os
import re
import subprocess
import sys
from collections.abc import Collection, Iterator
from importlib import resources
from pathlib import Path

NVIDIA = re.compile(r"lib(cuda|cudart|cublas|cublasLt|cusolver|cusparse|cufft|nvrtc|nvJitLink)\b")
CUDA_EXTRA = Path("nvidia/cu13/lib")  # Where pip puts the extra [cuda13], from the wheel's root.
LOADER = "ld-linux-x86-64.so.2"


def manylinux_libraries(wheel: Path) -> set[str]:
    """What the wheel's tag lets it expect of every system."""
    tags = next(wheel.glob("*.dist-info/WHEEL")).read_text(encoding="utf-8")
    policies = json.loads((resources.files("auditwheel") / "policy" / "manylinux-policy.json").read_bytes())
    lists = [set(policy["lib_whitelist"]) for policy in policies if f"-{policy['name']}_" in tags]
    return set.intersection(*lists) | {LOADER}


def needs_and_paths(library: Path) -> tuple[list[str], list[str]]:
    text = subprocess.check_output(["readelf", "--dynamic", library], text=True)
    paths = re.findall(r"\((?:RPATH|RUNPATH)\).*\[(.*)\]", text)
    return re.findall(r"\(NEEDED\).*\[(.*)\]", text), [path for line in paths for path in line.split(":")]


def faults(wheel: Path, system: Collection[str]) -> Iterator[str]:
    for library in sorted(wheel.rglob("*.so*")):
        name = library.relative_to(wheel)
        if NVIDIA.match(library.name):
            yield f"{name} is NVIDIA's, and must not be carried"
        needs, paths = needs_and_paths(library)
        folders = []
        for path in paths:
            folder = Path(os.path.normpath(path.replace("$ORIGIN", str(library.parent))))
            if path.startswith("$ORIGIN") and folder.is_relative_to(wheel):
                folders.append(folder)
            else:
                yield f"{name} searches '{path}', which is outside the wheel"
        for need in needs:
            if NVIDIA.match(need):
                if wheel / CUDA_EXTRA not in folders:
                    yield f"{name} needs {need}, but does not search {CUDA_EXTRA}"
            elif need not in system and not any((folder / need).is_file() for folder in folders):
                yield f"{name} needs {need}, which it does not find in the wheel"


if __name__ == "__main__":
    root = Path(sys.argv[1]).resolve()
    sys.exit("\n".join(faults(root, manylinux_libraries(root))) or None)

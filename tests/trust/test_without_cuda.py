"""The package works on a machine that has none of NVIDIA's libraries."""

import os
import shutil
from pathlib import Path

import headrace as hr
from support import run_python

SCRIPT = """
import headrace as hr

print(hr.info().gpus, hr.linalg.eigvalsh([[2.0, 0], [0, 1]]), hr.kernel.Linear().mmv([[1.0]], [[3.0]], [2.0]))
try:
    hr.linalg.eigvalsh([[2.0]], device="cuda")
except RuntimeError as error:
    print(error)
"""


def test_with_cudas_libraries_hidden(tmp_path):
    """In a copy of the package, each library asks for NVIDIA's by names that no machine has."""
    package = Path(hr._core.__file__).parent
    shutil.copytree(package, tmp_path / "headrace", ignore=shutil.ignore_patterns("*.pyc"))
    (tmp_path / "headrace.libs").symlink_to(package.with_suffix(".libs"))  # What a wheel carries.
    for library in (tmp_path / "headrace").rglob("*.so"):
        content = library.read_bytes()
        for name in b"libcublas", b"libcuda", b"libnvrtc":
            content = content.replace(name + b".so", name + b".no")
        library.write_bytes(content)
    libraries = os.pathsep.join([str(tmp_path / "headrace" / "lib"), os.environ.get("LD_LIBRARY_PATH", "")])
    printed = run_python(SCRIPT, PYTHONPATH=str(tmp_path), LD_LIBRARY_PATH=libraries, HEADRACE_DEVICE="auto")
    computed, refusal = printed.splitlines()
    assert computed.endswith("[1. 2.] [6.]") and computed.startswith(("[]", "()"))
    assert "cuda:0 cannot be used: no NVIDIA driver is installed" in refusal

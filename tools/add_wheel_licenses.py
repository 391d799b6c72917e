"""Add to an unpacked wheel the licences of all the code in it, from the packages that it was built with."""

import os
import platform
import re
import shutil
import subprocess
import sys
from collections.abc import Callable, Sequence
from functools import partial
from importlib import metadata
from pathlib import Path
from typing import NamedTuple

SHARE = Path("/usr/share")


class Part(NamedTuple):
    name: str
    libraries: tuple[str, ...]  # Those that its code is in.
    text: Callable[[], str]


def read(path: Path) -> str:
    return path.read_text(encoding="utf-8")


def debian(package: str) -> str:
    """Debian's copyright file, and the common licences that it only points to."""
    text = read(SHARE / "doc" / package / "copyright")
    common = sorted(set(re.findall(r"common-licenses/([\w.-]*\w)", text)))
    source = subprocess.check_output(
        ["dpkg-query", "--show", "--showformat=${source:Package} ${source:Version}\n", package], text=True
    ).splitlines()[0]
    system = platform.freedesktop_os_release()["PRETTY_NAME"]
    heading = f"Source: the package {source} of {system}. Its terms follow, for parts that are not used here too."
    return "\n\n".join([heading, text, *(read(SHARE / "common-licenses" / name) for name in common)])


def python(package: str) -> str:
    files = [file for file in metadata.files(package) or () if file.parts[1:2] == ("licenses",)]
    return "\n\n".join(file.read_text(encoding="utf-8") for file in files)


def opening_comment(header: Path) -> str:
    """The notice of code that comes without a licence file."""
    comment = re.match(r"/\*.*?\*/|(//[^\n]*\n)+", read(header), re.DOTALL)
    if not comment or "Copyright" not in comment[0]:
        raise FileNotFoundError(f"{header} does not open with a notice")
    return comment[0]


def robin_map() -> str:
    header = metadata.distribution("nanobind").locate_file("nanobind/ext/robin_map/include/tsl/robin_map.h")
    return opening_comment(Path(str(header)))


def in_toolkit(*patterns: str) -> Path:
    """The first match in the CUDA toolkit that CMake finds."""
    toolkit = Path(shutil.which(os.environ.get("CUDACXX", "nvcc")) or "/usr/local/cuda/bin/nvcc").resolve().parents[1]
    for pattern in patterns:
        for path in toolkit.glob(pattern):
            return path
    raise FileNotFoundError(f"{toolkit} has no {' or '.join(patterns)}")


def cuda_runtime() -> str:
    return read(in_toolkit("EULA.txt", "**/nvidia_cuda_runtime-*.dist-info/licenses/License.txt"))


def cccl() -> str:
    headers = ("cub/cub.cuh", "thrust/version.h", "cuda/std/version")
    notices = [opening_comment(in_toolkit(f"include/cccl/{header}", f"include/{header}")) for header in headers]
    return "\n\n".join([*notices, read(SHARE / "common-licenses" / "Apache-2.0")])


OURS = ("_core", "libheadrace", "libheadrace_cuda")
PARTS = (
    Part("Highway", ("libhwy",), partial(debian, "libhwy-dev")),
    Part("SLEEF", ("libsleef",), partial(debian, "libsleef-dev")),
    Part("fmt", ("libfmt",), partial(debian, "libfmt-dev")),
    Part("SuiteSparse", ("libamd", "libsuitesparseconfig"), partial(debian, "libsuitesparse-dev")),
    Part("METIS", ("libmetis",), partial(debian, "libmetis-dev")),
    Part("GCC", ("libgomp",), partial(debian, "libgomp1")),
    Part("OpenBLAS", ("libscipy_openblas",), partial(python, "scipy-openblas32")),
    Part("nlohmann-json", ("libheadrace",), partial(debian, "nlohmann-json3-dev")),
    Part("xxHash", ("libheadrace",), partial(debian, "libxxhash-dev")),
    Part("Eigen", ("libheadrace",), partial(debian, "libeigen3-dev")),
    Part("nanoflann", ("libheadrace",), partial(debian, "libnanoflann-dev")),
    Part("LBFGSpp", ("libheadrace",), partial(debian, "liblbfgspp-dev")),
    Part("nanobind", ("_core",), partial(python, "nanobind")),
    Part("robin-map", ("_core",), robin_map),
    Part("CUDA-runtime", ("libheadrace_cuda",), cuda_runtime),
    Part("CCCL", ("libheadrace_cuda",), cccl),
)


def add_licenses(wheel: Path, parts: Sequence[Part] = PARTS) -> None:
    # auditwheel renames libhwy.so.1 to libhwy-<hash>.so.1.
    carried = {re.split(r"[-.]", library.name)[0] for library in wheel.rglob("*.so*")}
    if unknown := carried.difference(OURS, *(part.libraries for part in parts)):
        sys.exit(f"No licence is known for {', '.join(sorted(unknown))}. Add it to PARTS in {__file__}.")
    folder = next(wheel.glob("*.dist-info")) / "licenses" / "third-party"
    folder.mkdir(parents=True, exist_ok=True)
    for part in parts:
        if not (holders := sorted(carried.intersection(part.libraries))):
            continue
        try:
            text = part.text()
        except (FileNotFoundError, metadata.PackageNotFoundError) as error:
            sys.exit(f"The licence of {part.name} is missing: {error}")
        if not text.strip():
            sys.exit(f"The licence of {part.name} is missing: its package has no text")
        (folder / f"{part.name}.txt").write_text(f"{part.name}, in {' and '.join(holders)}\n\n{text}", encoding="utf-8")


if __name__ == "__main__":
    add_licenses(Path(sys.argv[1]))

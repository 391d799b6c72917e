"""Which of the library's kernels a set of launches leaves out."""

import collections
import re
import subprocess
from collections.abc import Iterable
from pathlib import Path

# No input launches these: their numbers always fit in shared memory.
UNREACHABLE = (
    "hr::period::cuda::by_frequency<hr::period::LeastSquares,128,0>",
    "hr::period::cuda::turn<float,0,0>",
    "hr::period::cuda::turn<float,1,0>",
)


def mangled_in(library: Path) -> list[str]:
    """The names under which the library registers its kernels are the only mangled ones among its constants."""
    sections = subprocess.run(["readelf", "-SW", library], capture_output=True, text=True, check=True).stdout
    ((offset, size),) = re.findall(r" \.rodata +\w+ +\w+ (\w+) (\w+)", sections)
    constants = library.read_bytes()[int(offset, 16) :][: int(size, 16)]
    return sorted({name.decode() for name in re.findall(rb"_ZN2hr\w+", constants)})


def plain(name: str) -> str:
    """Without all that demanglers spell differently: parameters, casts, anonymous namespaces and suffixes."""
    name = re.sub(r"\(instance (\d+)\)", r"#\1", name.removeprefix("void "))
    name = name.replace("(anonymous namespace)::", "").replace("<unnamed>::", "")
    while (shorter := re.sub(r"\([^()]*\)", "", name)) != name:
        name = shorter
    name = re.sub(r"\b(\d+)[ul]+\b", r"\1", name)
    name = re.sub(r"\btrue\b", "1", re.sub(r"\bfalse\b", "0", name))
    return re.sub(r"[\s{}\[\]]", "", name)


def plain_names(names: Iterable[str]) -> set[str]:
    """Of names that are mangled or not."""
    text = subprocess.run(["c++filt"], input="\n".join(names), capture_output=True, text=True, check=True).stdout
    return set(map(plain, text.splitlines()))


def by_template(names: Iterable[str]) -> dict[str, list[str]]:
    groups = collections.defaultdict(list)
    for name in sorted(names):
        groups[name.partition("<")[0]].append(name)
    return dict(groups)

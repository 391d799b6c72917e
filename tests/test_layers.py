"""Dependencies point one way, in the C++ includes and in the Python imports."""

import ast
import re
from pathlib import Path

ROOT = Path(__file__).parents[1]
PACKAGE = ROOT / "python" / "headrace"

SOLVERS = ("ad", "kernel", "moments", "operators", "period")
BELOW = {"runtime": set(), "linalg": {"runtime"}, "expr": {"runtime"}} | {
    solver: {"runtime", "linalg", "expr"} for solver in SOLVERS
}
ABOVE_ALL = ("src/info.cpp", "include/headrace/headrace.h")
HEADER_OWNERS = {"divergence": "operators", "eigh": "linalg"}  # Of public headers that start with another word.
INCLUDE = re.compile(r'\s*#\s*include\s*["<]([^">]+)[">]')

PYTHON_PARTS = {"_core", *(path.stem for path in PACKAGE.iterdir())}
PYTHON_SOLVERS = {*SOLVERS, "linalg"}
PYTHON_ABOVE_SOLVERS = {"__init__", "_load"}
PYTHON_TOP = {"__main__", "bench", "cli"}


def includes_of(text):
    """Each included name, and whether only CUDA's compiler sees it."""
    branches = []
    for line in text.splitlines():
        if re.match(r"\s*#\s*if", line):
            branches.append(bool(re.match(r"\s*#\s*if(def | defined\()__CUDACC__\)?\s*(//|$)", line)))
        elif re.match(r"\s*#\s*el", line):
            branches[-1] = False
        elif re.match(r"\s*#\s*endif", line):
            branches.pop()
        elif found := INCLUDE.match(line):
            yield found[1], any(branches)


def layer_of(name):
    """Of a name as it is included. None for another library's."""
    first, *_ = name.split("/")
    if first != "headrace":
        return first if first in BELOW else None
    word = re.split(r"[_.]", Path(name).name)[0]
    return HEADER_OWNERS.get(word, word if word in BELOW else "runtime")


def include_faults(path, text):
    own = layer_of(path.split("/", 1)[1])
    if own is None and path not in ABOVE_ALL:
        yield f"{path} is in no layer"
        return
    for name, only_cuda in includes_of(text):
        layer = layer_of(name)
        if path not in ABOVE_ALL and (f"include/{name}" in ABOVE_ALL or layer not in {None, own, *BELOW[own]}):
            yield f"{path} includes {name}, which is not below it"
        elif "/cuda/" in name and "/cuda/" not in path and not only_cuda:
            yield f"{path} includes {name}, which is CUDA's"
        elif path.startswith("include/") and not re.fullmatch(r"headrace/.*|\w+|mpi\.h", name) and not only_cuda:
            yield f"{path} includes {name}, which is not public"


def imports_of(node, deferred=False):
    """The part of the package that each import reaches, and whether it waits for a call or a type checker."""
    if isinstance(node, ast.Import | ast.ImportFrom):
        assert getattr(node, "level", 0) == 0, "imports are absolute"
        for alias in node.names:
            package, *parts = (f"{node.module}.{alias.name}" if hasattr(node, "module") else alias.name).split(".")
            if package == "headrace":
                yield parts[0] if parts and parts[0] in PYTHON_PARTS else "__init__", deferred
    waits = isinstance(node, ast.FunctionDef) or (isinstance(node, ast.If) and "TYPE_CHECKING" in ast.dump(node.test))
    for child in ast.iter_child_nodes(node):
        yield from imports_of(child, deferred or waits)


def import_faults(path, text):
    own = Path(path).parts[0].removesuffix(".py")
    for part, deferred in imports_of(ast.parse(text)):
        if own in PYTHON_TOP:
            allowed = (own, part) != ("bench", "cli")
        elif own in PYTHON_ABOVE_SOLVERS:
            allowed = part not in PYTHON_TOP
        elif part in PYTHON_SOLVERS:
            allowed = part == own or (deferred and own not in PYTHON_SOLVERS)
        else:
            allowed = part not in PYTHON_TOP | PYTHON_ABOVE_SOLVERS
        if not allowed:
            yield f"{path} imports {part}"


def test_includes_point_down():
    files = [path for folder in ("src", "include") for path in (ROOT / folder).rglob("*")]
    sources = {str(path.relative_to(ROOT)): path for path in files if path.suffix in (".h", ".cpp", ".cu", ".cuh")}
    assert len(sources) > 100
    assert [fault for name, path in sources.items() for fault in include_faults(name, path.read_text())] == []


def test_imports_point_down():
    sources = {str(path.relative_to(PACKAGE)): path for path in PACKAGE.rglob("*.py")}
    assert len(sources) > 100
    assert [fault for name, path in sources.items() for fault in import_faults(name, path.read_text())] == []


def test_wrong_includes_are_seen():
    for path, text in [
        ("src/kernel/a.cpp", '#include "period/request.h"'),
        ("src/kernel/a.cpp", '#include "headrace/divergence_free.h"'),
        ("src/runtime/a.cpp", '#include "headrace/eigh.h"'),
        ("src/expr/a.cpp", '#include "linalg/dense.h"'),
        ("src/ad/a.h", '#ifdef __CUDACC__\n#else\n#include "runtime/cuda/launch.h"\n#endif'),
        ("include/headrace/ad.h", "#include <hwy/highway.h>"),
        ("include/headrace/ad.h", '#include "ad/shapes.h"'),
    ]:
        assert list(include_faults(path, text)), text
    assert not list(include_faults("src/ad/a.h", '#ifdef __CUDACC__\n#include "runtime/cuda/launch.h"\n#endif'))


def test_wrong_imports_are_seen():
    for path, text in [
        ("moments/_a.py", "import headrace as hr"),
        ("moments/_a.py", "from headrace import info"),
        ("moments/_a.py", "def f():\n    from headrace import linalg"),
        ("moments/_a.py", "def f():\n    from headrace.bench.kernel import run"),
        ("_a.py", "from headrace.kernel import Gaussian"),
    ]:
        assert list(import_faults(path, text)), text
    assert not list(import_faults("plot/a.py", "def f():\n    from headrace.period import fold"))

"""The checks of `make dist`, on a made-up wheel of empty libraries."""

import runpy
import subprocess
from pathlib import Path

import pytest

TOOLS = Path(__file__).parents[1] / "tools"
faults = runpy.run_path(str(TOOLS / "check_wheel_libraries.py"))["faults"]
LICENSES = runpy.run_path(str(TOOLS / "add_wheel_licenses.py"))
add_licenses, Part = LICENSES["add_licenses"], LICENSES["Part"]


def link(path, *needs, search=None):
    path.parent.mkdir(parents=True, exist_ok=True)
    options = [f"-Wl,-soname,{path.name}", "-Wl,--no-as-needed", *([f"-Wl,-rpath,{search}"] if search else [])]
    subprocess.run(["g++", "-shared", "-nostdlib", "-o", path, *options, *needs, "-xc++", "/dev/null"], check=True)
    return path


@pytest.fixture
def wheel(tmp_path):
    root = tmp_path / "wheel"
    (root / "headrace-1.dist-info").mkdir(parents=True)
    carried = link(root / "headrace.libs/libhwy-0123abcd.so.1")
    link(root / "headrace/lib/libheadrace.so", carried, "-lc", search="$ORIGIN/../../headrace.libs")
    return root


def found(wheel):
    return list(faults(wheel, {"libc.so.6", "ld-linux-x86-64.so.2"}))


def test_a_library_must_be_carried_where_it_is_looked_for(wheel):
    assert found(wheel) == []
    (wheel / "headrace.libs").rename(wheel / "elsewhere")
    (fault,) = found(wheel)
    assert "libheadrace.so needs libhwy-0123abcd.so.1" in fault


@pytest.mark.parametrize("search", ["/usr/local/cuda/lib64", "$ORIGIN/../..", "lib"])
def test_no_path_may_leave_the_wheel(wheel, search):
    link(wheel / "headrace/_core.so", search=f"$ORIGIN/lib:{search}")
    assert found(wheel) == [f"headrace/_core.so searches '{search}', which is outside the wheel"]


def test_nvidias_libraries_come_from_the_extra(wheel, tmp_path):
    ours, cublas = wheel / "headrace/lib/libheadrace_cuda.so", link(tmp_path / "libcublas.so.13")
    link(ours, cublas, search="$ORIGIN")
    (fault,) = found(wheel)
    assert "does not search nvidia/cu13/lib" in fault
    link(ours, cublas, search="$ORIGIN/../../nvidia/cu13/lib")
    assert found(wheel) == []
    link(wheel / "headrace.libs/libcublas-0123abcd.so.13")
    (fault,) = found(wheel)
    assert "must not be carried" in fault


def test_the_licences_are_those_of_the_code_in_the_wheel(wheel):
    parts = [Part(name, (f"lib{name}",), lambda: "terms") for name in ("hwy", "headrace", "headrace_cuda")]
    add_licenses(wheel, parts)
    texts = {path.name: path.read_text() for path in wheel.glob("*.dist-info/licenses/third-party/*")}
    assert texts == {"hwy.txt": "hwy, in libhwy\n\nterms", "headrace.txt": "headrace, in libheadrace\n\nterms"}


def test_a_library_of_unknown_licence_stops_the_build(wheel):
    link(wheel / "headrace.libs/libcholmod-0123abcd.so.3")
    with pytest.raises(SystemExit, match="No licence is known for libcholmod"):
        add_licenses(wheel)


@pytest.mark.parametrize(
    "text",
    [
        lambda: "",
        lambda: LICENSES["debian"]("headrace-absent"),
        lambda: LICENSES["python"]("headrace-absent"),
        lambda: LICENSES["opening_comment"](Path(__file__)),
    ],
)
def test_a_missing_text_stops_the_build(wheel, text):
    with pytest.raises(SystemExit, match="The licence of Highway is missing"):
        add_licenses(wheel, [Part("Highway", ("libhwy",), text)])

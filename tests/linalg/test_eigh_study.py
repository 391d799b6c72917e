"""The study of time and error over Jacobi's settings: the function, its files, and the command."""

import csv
import json
import sys
from pathlib import Path

import numpy as np
import pytest

import headrace as hr
from headrace import _processor
from headrace.cli import main
from headrace.linalg import _study
from headrace.plot import error_against_time, time_over_settings
from support import normal, run_python

COLUMNS = (
    "batch_size,n,dtype,tol,max_sweeps,mean_time,std_time,median_time,mean_error,max_error,method,mean_sweeps,"
    "converged_fraction,orthogonality"
)
FILES = ["batch_eigendecomp_stats.csv", "eigendecomp_performance.png", "error_vs_time.png"]
QUICK = {"tols": [1e-3], "max_sweeps": [1, 20], "repeats": 1}

pytestmark = pytest.mark.filterwarnings("error::headrace.ConvergenceWarning", "error::RuntimeWarning")


def symmetric(*shape, dtype=np.float32):
    x = normal(1, *shape, shape[-1]).astype(dtype)
    return x + x.swapaxes(-1, -2)


def errors_of(table):
    return [figure for row in table.rows for figure in (row.mean_error, row.max_error, row.orthogonality)]


def test_the_default_grid():
    *rows, direct = hr.linalg.eigh_study(symmetric(2, 3), repeats=1).rows
    tols = [1e-1, 1e-3, 1e-5, 1e-7, 1e-9, 1e-11]
    assert [(row.method, row.tol, row.max_sweeps) for row in rows] == [
        ("jacobi", tol, 2**k) for tol in tols for k in range(1, 7)
    ]
    assert (direct.method, direct.tol, direct.max_sweeps, direct.mean_sweeps) == ("direct", None, None, 0)


def test_figures_cover_the_whole_batch(main_device, dtype, monkeypatch):
    monkeypatch.setattr(_study, "_CHECKED_ENTRIES", 4 * 9 * 9)
    a = symmetric(2, 3, 9, dtype=dtype)
    a[0, 0], a[-1, -1] = np.eye(9), 64 * a[-1, -1]
    row = hr.linalg.eigh_study(a, tols=[1e-4], max_sweeps=[2], repeats=1, device=main_device).rows[0]
    options = {"method": "jacobi", "tol": 1e-4, "max_sweeps": 2, "errors": "flag", "device": main_device}
    w, v, report = hr.linalg.eigh(a, report=True, **options)
    v = v.astype(np.float64)
    errors = np.abs(a - np.einsum("...ik,...k,...jk->...ij", v, w, v)).max((-1, -2))
    assert row[:5] == (6, 9, np.dtype(dtype).name, 1e-4, 2)
    assert (row.mean_error, row.max_error) == pytest.approx((errors.mean(), errors[-1, -1]))
    assert (row.mean_sweeps, row.converged_fraction) == (report.sweeps.mean(), 1 / 6)
    loss = np.linalg.norm(np.eye(9) - v.swapaxes(-1, -2) @ v, 1, axis=(-2, -1)).max()
    assert row.orthogonality == pytest.approx(loss / (9 * np.finfo(dtype).eps), rel=0.5)


def test_times_leave_out_the_first_call(monkeypatch):
    durations, now = iter([100, 1, 2, 6] * 2), [0]

    def slow(*arguments, **options):
        now[0] += next(durations)
        return hr.linalg.eigh(*arguments, **options)

    monkeypatch.setattr(_study, "eigh", slow)
    monkeypatch.setattr(_study.time, "perf_counter", lambda: now[0])
    for row in hr.linalg.eigh_study(symmetric(2, 3), tols=[0.1], max_sweeps=[2], repeats=3).rows:
        assert (row.mean_time, row.std_time, row.median_time) == pytest.approx((3, (14 / 3) ** 0.5, 2))


def test_only_what_the_solver_reads_counts(main_device):
    x = normal(1, 3, 6, 6) + 1j * normal(2, 3, 6, 6)
    x[:, 0, 5] = np.nan
    direct = hr.linalg.eigh_study(x, **QUICK, device=main_device).rows[-1]
    assert (direct.dtype, direct.max_error < 1e-5, direct.orthogonality < 10) == ("complex64", True, True)


@pytest.mark.parametrize("library", ["torch", "cupy"])
def test_other_libraries(library, main_device):
    if (library, main_device) == ("cupy", "cpu"):
        pytest.skip("CuPy has no arrays on the host")
    module, a = pytest.importorskip(library), symmetric(5, 12)
    given = module.tensor(a, device=main_device, requires_grad=True) if library == "torch" else module.asarray(a)
    expected = hr.linalg.eigh_study(a, **QUICK, device=main_device)
    assert errors_of(hr.linalg.eigh_study(given, **QUICK)) == pytest.approx(errors_of(expected), rel=1e-3)


def test_progress_counts_rows():
    seen = []
    with hr.config(progress=lambda *event: seen.append(event)):
        hr.linalg.eigh_study(symmetric(2, 3), **QUICK)
    assert seen == [("measuring", done, 3) for done in range(4)]


@pytest.mark.parametrize(
    ("name", "value"),
    [
        *(("tols", value) for value in ([], [0.1, -1], [np.nan], [np.inf], 0.1, ["tight"])),
        *(("max_sweeps", value) for value in ([], [-1], [2.5])),
        *(("repeats", value) for value in (0, 1.5)),
        *(("a", np.ones(shape)) for shape in (3, (2, 3), (0, 2, 2), (2, 0, 0))),
    ],
)
def test_bad_arguments_are_named(name, value):
    with pytest.raises(ValueError, match=rf"\b{name}(\[\d\])? (is|has)"):
        hr.linalg.eigh_study(**{"a": np.eye(2), name: value})


def test_a_bad_matrix_is_named():
    with pytest.raises(np.linalg.LinAlgError, match=r"a\[1\]\. Mend the input\.$"):
        hr.linalg.eigh_study([[[1.0]], [[np.nan]]])


def test_the_table_as_text_and_as_csv(tmp_path):
    table = hr.linalg.eigh_study(symmetric(4, 5), **QUICK)
    title, _, *lines = repr(table).splitlines()
    assert title.endswith("4 float32 matrices of order 5")
    assert [line.split()[0] for line in lines] == ["jacobi", "jacobi", "direct"]
    table.to_csv(str(tmp_path / "t.csv"))
    header, *lines = (tmp_path / "t.csv").read_text().splitlines()
    assert header == COLUMNS
    assert list(csv.reader(lines)) == [["" if cell is None else str(cell) for cell in row] for row in table.rows]


def test_what_the_plots_show():
    table = hr.linalg.eigh_study(symmetric(4, 9), tols=[1e-2], max_sweeps=[8, 2], repeats=1)
    points = np.log10([(row.mean_time, row.mean_error) for row in table.rows])
    (dots,) = time_over_settings(table).axes[0].collections
    np.testing.assert_allclose(dots.get_offsets(), [(3, -2), (1, -2)])
    np.testing.assert_allclose(dots.get_array(), points[:2, 0])
    dots, star = error_against_time(table).axes[0].collections
    np.testing.assert_allclose([*dots.get_offsets(), *star.get_offsets()], points)
    np.testing.assert_allclose(dots.get_array(), [3, 1])


@pytest.mark.parametrize("a", [np.eye(2), np.array([[1, 0.5], [0.5, 1]])], ids=["all exact", "some exact"])
def test_zeros_have_ticks_of_their_own(a):
    table = hr.linalg.eigh_study(a, tols=[0, 1e-3], max_sweeps=[0, 1], repeats=1)
    table = hr.linalg.EighStudy((*table.rows[:-1], table.rows[-1]._replace(mean_error=0.0)))
    settings, errors = time_over_settings(table).axes[0], error_against_time(table).axes[0]
    lowest = [axis.get_ticklabels()[0].get_text() for axis in (settings.xaxis, settings.yaxis, errors.yaxis)]
    assert lowest == ["no sweeps", "tol = 0", "error = 0"]
    assert len(np.unique(settings.collections[0].get_offsets(), axis=0)) == 4
    assert all(np.isfinite(np.asarray(points.get_offsets())).all() for points in errors.collections)


def test_the_study_imports_nothing_heavy():
    script = """
        import sys, headrace as hr
        repr(hr.linalg.eigh_study([[1.0]], repeats=1, device="cpu"))
        print(*sys.modules)
    """
    assert not {"matplotlib", "pyarrow", "scipy", "torch"}.intersection(run_python(script).split())


@pytest.fixture
def command(tmp_path, monkeypatch, capfd):
    monkeypatch.chdir(tmp_path)
    return lambda line: (main(f"eigh study --batch 3 --size 6 --repeats 1 {line}".split()), *capfd.readouterr())


def test_the_command(command, main_device):
    line = f"--dtype float64 --tol 1e-2 --tols 0,1e-9 --max-sweeps 30 --device {main_device} -o new/folder --json"
    status, out, err = command(line)
    assert (status, err) == (0, "")
    result = json.loads(out)
    assert [Path(path).name for path in (result["output"], *result["plots"])] == FILES
    assert sorted(path.name for path in Path("new/folder").iterdir()) == FILES
    assert all(Path(path).read_bytes().startswith(b"\x89PNG") for path in result["plots"])
    assert [row["tol"] for row in result["rows"]] == [1e-2, 0, 1e-9, None]
    assert ",".join(result["rows"][-1]) == COLUMNS
    assert result["rows"][-1]["max_error"] < 1e-13


def test_the_command_without_a_gpu_array_library(command, main_gpu, monkeypatch):
    monkeypatch.setattr(_processor, "installed", lambda _: None)
    status, _, err = command(f"--tols 0.1 --max-sweeps 2 --device {main_gpu} -o out")
    assert (status, "include the copies" in err) == (0, True)


def test_the_command_prints_the_table(command):
    status, out, _ = command("--tols 0.1 --max-sweeps 2 --device cpu -o .")
    assert status == 0
    assert all(text in out for text in ("3 float32 matrices of order 6", "direct", *FILES))


@pytest.mark.parametrize(
    ("line", "named"),
    [
        *((f"--tols {text}", "--tols") for text in ("tight", "-1", "nan", "inf", "0.1,")),
        *((f"--max-sweeps {text}", "--max-sweeps") for text in ("2.5", "-1")),
        *((f"{option} 0", option) for option in ("--batch", "--size", "--repeats")),
        (f"--size {sys.maxsize}", "--size"),
        ("--dtype float16", "--dtype"),
        ("--device cuda:99", "cuda:99"),
        ("--memory lots", "lots"),
        ("-o file", "it is a file"),
        ("-o file/below", "file/below"),
    ],
)
def test_the_command_refuses_in_one_line(command, line, named):
    Path("file").touch()
    status, out, err = command(f"-o out {line}")
    assert (status, out, err.count("\n")) == (2, "", 1)
    assert named in err
    assert list(Path().iterdir()) == [Path("file")]

"""The sweep: its rows, its file, and the check that it makes of every size."""

import csv

import numpy as np
import pytest

import headrace as hr
from headrace.moments import sweep

COLUMNS = "method,nodes,dtype,device,streams,form,cells,trial,kernel_ms,total_ms"
FACTORED = [("hyqmom", 2), ("hyqmom", 3), ("chyqmom", 4), ("chyqmom", 9), ("chyqmom", 27)]


@pytest.fixture
def path(tmp_path):
    return tmp_path / "sweep.csv"


def sizes_in(path):
    return [int(row["cells"]) for row in csv.DictReader(path.read_text().splitlines())]


def after_inverting(monkeypatch, cells, action):
    """Calls `action` with the arrays of each result of that size."""
    invert = hr.moments.invert

    def watched(m, method, **options):
        result = invert(m, method, **options)
        if m.shape[1] == cells:
            action(options["out"])
        return result

    monkeypatch.setattr("headrace.moments._sweep.timer.invert", watched)


def test_rows_and_file(path):
    with hr.config(streams=2):
        table = sweep("chyqmom", 9, sizes=[99.9, 10, 10.5, 99], trials=3, path=path, device="cpu")
    labels = ("chyqmom", 9, "float32", "cpu", 2, "nodes")
    assert [row[:8] for row in table.rows] == [(*labels, cells, trial) for cells in (10, 99) for trial in range(3)]
    assert all(0 < row.kernel_ms == row.total_ms for row in table.rows)
    assert path.read_text().splitlines() == [COLUMNS, *(",".join(map(str, row)) for row in table.rows)]
    cells, _, total_ms = table.medians()
    assert (cells.tolist(), total_ms[1]) == ([10, 99], sorted(row.total_ms for row in table.rows[3:])[1])


@pytest.mark.filterwarnings("ignore:.*kernel_ms is NaN")
@pytest.mark.parametrize(
    ("method", "nodes", "form"),
    [
        *((*closure, form) for closure in FACTORED for form in ("nodes", "factored")),
        *(("qmom", nodes, "nodes") for nodes in (1, 2, 5, 16)),
        *(("hyqmom", nodes, "nodes") for nodes in (4, 16)),
    ],
)
def test_every_closure_passes_the_check(main_device, dtype, method, nodes, form):
    rows = sweep(method, nodes, sizes=[1, 4100], trials=1, dtype=dtype, form=form, device=main_device).rows
    assert [(row.cells, row.dtype, row.form) for row in rows] == [(n, dtype.__name__, form) for n in (1, 4100)]


def test_a_gpu_has_two_times(main_gpu):
    pytest.importorskip("torch")
    table = sweep("chyqmom", 9, sizes=[10**6], trials=3, device=main_gpu)
    _, kernel_ms, total_ms = table.medians()
    assert table.rows[0].device == "cuda:0" and 0 < kernel_ms[0] < total_ms[0]
    assert [line.get_label() for line in table.plot().axes[0].lines] == ["host to host", "on the device"]


def test_the_rows_name_the_devices(monkeypatch):
    assert sweep("hyqmom", 2, sizes=10, trials=1, device=["cpu", "cpu"]).rows[0].device == "cpu+cpu"
    monkeypatch.setenv("HEADRACE_DEVICE", "cpu")
    assert sweep("hyqmom", 2, sizes=10, trials=1).rows[0].device == "cpu"


def test_each_size_has_one_call_that_is_not_timed(monkeypatch):
    calls = []
    after_inverting(monkeypatch, 50, calls.append)
    assert len(sweep("hyqmom", 3, sizes=[50], trials=4, device="cpu").rows) == len(calls) - 1 == 4


@pytest.mark.parametrize("form", ["nodes", "factored"])
@pytest.mark.parametrize("factor", [1.01, np.nan])
def test_a_wrong_cell_ends_the_sweep(path, monkeypatch, form, factor):
    def spoil(out):
        out[0][:, 39_999] *= factor

    after_inverting(monkeypatch, 40_000, spoil)
    with pytest.raises(np.linalg.LinAlgError, match="cell 39,999 of 40,000"):
        sweep("chyqmom", 9, sizes=[10, 40_000], trials=1, form=form, path=path, device="cpu")
    assert sizes_in(path) == [10]


def test_finished_sizes_are_in_the_file_while_the_next_runs(path, monkeypatch):
    seen = []
    after_inverting(monkeypatch, 30, lambda _: seen.append(sizes_in(path)))
    sweep("hyqmom", 3, sizes=[10, 20, 30], trials=2, path=path, device="cpu")
    assert seen[0] == [10, 10, 20, 20]


def test_the_plot_shows_the_medians():
    table = sweep("hyqmom", 3, sizes=[10, 1000], trials=3, device="cpu")
    (calls,), (each,) = (panel.lines for panel in table.plot().axes)
    np.testing.assert_array_equal(calls.get_ydata(), table.medians()[2])
    np.testing.assert_allclose(each.get_ydata(), calls.get_ydata() * [1e5, 1e3])


@pytest.mark.parametrize(
    ("options", "error", "message"),
    [
        ({"method": "cqmom"}, ValueError, "method"),
        ({"nodes": 5}, ValueError, "nodes"),
        ({"sizes": []}, ValueError, "sizes has shape"),
        ({"sizes": [10, 0.5]}, ValueError, r"sizes\[1\] is 0.5"),
        ({"sizes": [np.nan]}, ValueError, r"sizes\[0\] is nan"),
        ({"sizes": [1e15]}, MemoryError, "1e\\+15 cells need"),
        ({"trials": 0}, ValueError, "trials is 0"),
        ({"dtype": "int32"}, ValueError, "dtype is 'int32'"),
        ({"form": "points"}, ValueError, "form"),
        ({"method": "qmom", "form": "factored"}, ValueError, "factored"),
    ],
)
def test_bad_input_leaves_an_earlier_file_alone(path, options, error, message):
    path.write_text("earlier")
    with pytest.raises(error, match=f"^moments.sweep: .*{message}|^{message}"):
        sweep(**{"method": "chyqmom", "nodes": 9, "sizes": [10], "path": path, "device": "cpu"} | options)
    assert path.read_text() == "earlier"

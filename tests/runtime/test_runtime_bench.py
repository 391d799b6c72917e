"""The logic of the runtime's benchmark and of the ceilings, on sizes small enough to take no time."""

from dataclasses import replace

import pytest

import headrace as hr
from headrace._processor import Processor, choose_processor
from headrace.bench import _ceilings, runtime
from headrace.bench._ceilings import Ceilings, Floor
from headrace.bench._kernel_data import Shape
from headrace.bench._kernel_floor import dmmv_floor
from headrace.bench._measurement import Measurement, with_floor

SIZES = {"eigh": 2, "lomb_scargle": 2, "operator fit": 300, "newton": 70}


@pytest.fixture
def workloads(monkeypatch):
    small = [replace(w, ladder=(SIZES.get(w.name, 200),), threaded=SIZES.get(w.name, 200)) for w in runtime.WORKLOADS]
    monkeypatch.setattr(runtime, "WORKLOADS", small)
    return small


def test_overhead(monkeypatch):
    monkeypatch.setattr(runtime, "_TINY_REPEATS", 1)
    rows = list(runtime.run(["overhead"], repeats=1))
    assert len(rows) == 10 and rows[-1].operation == "import headrace"
    assert all(row.seconds > 0 and row.error is None for row in rows)


def test_auto(workloads, main_device):
    if main_device != "cpu":
        pytest.importorskip("torch")
    rows = list(runtime.run(["auto"], device=main_device, repeats=1))
    assert [row.operation.split(",")[0] for row in rows] == [workload.name for workload in workloads]
    for row in rows:
        assert row.error < 1e-4 and f"{1 / row.ratio:.2f} times the better" in row.note, row


def test_threads_go_as_far_as_the_cores(workloads):
    counts = [1, *(count for count in (2, 4, 8, 16) if count <= hr.info().threads)]
    rows = list(runtime.run(["threads"], repeats=1))
    assert [int(row.operation.split()[-2]) for row in rows] == counts * len(workloads)
    assert all(row.error < 1e-4 for row in rows if row.baseline)


def test_a_solver_that_fails_leaves_the_others_measured(workloads):
    workloads[:] = [replace(workloads[0], prepare=lambda size: 1 / 0), workloads[1]]
    rows = runtime.run(["auto"], device="cpu", repeats=1)
    assert next(rows).operation.startswith("cholesky")
    with pytest.raises(RuntimeError, match="dmmv: ZeroDivisionError"):
        next(rows)


def test_a_ceiling_is_measured_once_for_each_count_of_threads(monkeypatch):
    rates = iter([1e10, 3e10])
    monkeypatch.setattr(_ceilings, "_rates", {})
    monkeypatch.setattr(Ceilings, "_bandwidth", lambda self: next(rates))
    floors = [Ceilings(Processor(), threads).memory(6e10, "the rows") for threads in (1, 4, 1)]
    assert [floor.seconds for floor in floors] == [6, 2, 6]
    assert floors[0].reason == "memory: the rows, at 1e+10 B/s"


def test_a_ceiling_that_fails_costs_only_the_floor(monkeypatch):
    monkeypatch.setattr(_ceilings, "_rates", {})
    monkeypatch.setattr(Ceilings, "_bandwidth", lambda self: 1 / 0)
    with pytest.warns(UserWarning, match="memory could not be measured"):
        floor = Ceilings(Processor()).memory(1e9, "the rows")
    assert with_floor(Measurement("", "copy", "a CPU", 1.0, None, ""), floor).share is None


def test_stages_add_and_the_longer_names_the_floor():
    assert Floor(1, "flops: a") + Floor(2, "memory: b") == Floor(3, "memory: b; then flops: a")


@pytest.mark.parametrize(
    ("shape", "milliseconds", "limit"),
    [(Shape(10**6, 20_000, 28), 10.8, "exponentials"), (Shape(500_000, 20_000, 90), 14.6, "flops")],
)
def test_the_floor_of_a_product_on_known_ceilings(monkeypatch, shape, milliseconds, limit):
    gpu = Processor()
    gpu.device = "cuda:0"
    monkeypatch.setattr(_ceilings, "_rates", {("cuda:0", 1, "exponentials"): 3.7e12, ("cuda:0", 1, "float16"): 7.5e14})
    floor = dmmv_floor(Ceilings(gpu, 1), shape)
    assert floor.seconds * 1e3 == pytest.approx(milliseconds, abs=0.05) and floor.reason.startswith(limit)


def test_a_gpu_has_every_ceiling(main_gpu):
    pytest.importorskip("torch")
    ceilings = Ceilings(choose_processor(main_gpu))
    floors = [ceilings.memory(1, ""), ceilings.link(1, ""), ceilings.units(1, "exponentials", "")]
    floors += [ceilings.products(1, dtype, "") for dtype in ("float16", "float32", "float64")]
    assert all(floor.seconds > 0 for floor in floors)

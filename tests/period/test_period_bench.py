"""The logic of the period benchmark, on workloads small enough to take no time."""

import json
import sys
from dataclasses import replace

import numpy as np
import pytest

import headrace as hr
from headrace import _processor
from headrace.bench import _period_baselines
from headrace.bench import period as bench
from headrace.cli import main

WORKLOADS = dict(bench._WORKLOADS)
ROWS = {"ls": 3, "ce": 2, "pdm": 2, "bls": 3, "bls-tess": 1, "spectrum": 3, "host": 4, "latency": 4, "stream": 1}
ROWS |= {"neighbors": 8, "weighted-ce": 1, "tophat-pdm": 1, "gauss-pdm": 1, "linterp-pdm": 1}


@pytest.fixture(autouse=True)
def small_workloads(monkeypatch):
    monkeypatch.setattr(_processor, "SETTLE_SECONDS", 0)
    monkeypatch.setattr(bench, "_CPU_SHARE", 1)
    monkeypatch.setattr(bench, "_STREAMED_BATCHES", 11)
    monkeypatch.setattr(bench, "_SAMPLED_FREQUENCIES", 4)
    monkeypatch.setattr(bench, "_BASELINE_PAIRS", {"cpu": 20_000, "gpu": 20_000})
    sizes = {"curves": 3, "points": (40, 90), "days": 10.0, "steps_per_cycle_per_day": 47, "frequencies": 500}
    monkeypatch.setattr(bench, "_WORKLOADS", {name: replace(full, **sizes) for name, full in WORKLOADS.items()})


@pytest.mark.parametrize("case", ROWS)
def test_cases(case, main_device):
    if main_device != "cpu":
        pytest.importorskip("torch")
    rows = list(bench.run([case], device=main_device, repeats=1))
    assert len({row.operation for row in rows}) == len(rows) == ROWS[case]
    for row in rows:
        assert (row.case, row.per) == (case, "curve")
        assert row.seconds > 0 and 0 < row.error < 1e-4
        assert (row.baseline is None) == case.endswith(("-ce", "-pdm"))
        assert row.baseline is None or (row.baseline_seconds > 0 and row.baseline_error < 1e-4)


def test_the_cpu_runs_its_own_cases_by_default_and_names_an_absent_package(monkeypatch):
    monkeypatch.setenv(_period_baselines.PERIODFIND_PYTHON, "no-such-python")
    monkeypatch.setitem(sys.modules, "nifty_ls", None)
    rows = list(bench.run(device="cpu", repeats=1))
    assert [row.case for row in rows[::2]] == ["cpu-ls", "cpu-ce", "cpu-pdm", "cpu-bls"]
    assert all(row.operation.endswith("1 thread") and row.error < 1e-4 for row in rows)
    assert all("is absent" in row.baseline and row.baseline_seconds is None for row in rows[:6])


@pytest.mark.parametrize(("case", "package", "limit"), [("cpu-ls", "nifty_ls", 1e-6), ("cpu-bls", "astropy", 0.2)])
def test_other_packages(case, package, limit):
    pytest.importorskip(package)
    for row in bench.run([case], repeats=1):
        assert row.baseline_seconds > 0 and row.baseline_error < limit


def test_without_baselines():
    rows = bench.run(["ls-survey", "host", "cpu-ce"], device="cpu", repeats=1, baseline=False)
    assert {(row.baseline, row.baseline_seconds) for row in rows} == {(None, None)}


def test_the_error_sees_a_wrong_answer(monkeypatch):
    search = hr.period.pdm
    monkeypatch.setattr(hr.period, "pdm", lambda *data, **options: search(*data, nbins=11, **options))
    (row,) = bench.run(["pdm-survey"], device="cpu", repeats=1, baseline=False)
    assert row.error > 0.01


def test_the_workloads_have_their_stated_sizes():
    survey = WORKLOADS["survey"].draw(300)
    lengths = np.diff(survey.offsets)
    assert lengths.min() == 100 and 980 < lengths.max() <= 1000 and lengths.mean() == pytest.approx(390, abs=5)
    assert all((np.diff(t) >= 0).all() and 1800 < np.ptp(t) < 2000 for t, _, _ in survey)
    assert [len(WORKLOADS[name].draw(2).t) for name in ("tess", "kepler")] == [36_000, 130_000]
    counts = [len(WORKLOADS[name].grid("bls").frequency) for name in ("survey", "tess", "kepler")]
    assert counts == [329_415, 3636, 240_474]


def test_the_command(capfd):
    line = ["bench", "period", "--shapes", "ce-survey", "--repeats", "1", "--device", "cpu"]
    assert main(line) == 0
    assert capfd.readouterr().out.count(" us/curve") == 2
    assert main([*line, "--json"]) == 0
    row = json.loads(capfd.readouterr().out)
    assert (row["case"], row["per"], row["ratio"] > 0) == ("ce-survey", "curve", True)


def test_an_unknown_case_is_refused_at_once():
    with pytest.raises(ValueError, match=r'no case "ce-kepler".*ls-kepler'):
        bench.run(["ls", "ce-kepler"])

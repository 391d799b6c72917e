"""The examples, and the logic of the benchmark on problems that take no time."""

import runpy
from pathlib import Path

import pytest

from headrace import _processor
from headrace.bench import _ad_cases as cases
from headrace.bench import ad as bench
from headrace.cli import main

EXAMPLES = Path(__file__).parents[2] / "examples" / "ad"
ROWS = {
    "simplify": 6,
    "simplify64": 6,
    "neighbors": 9,
    "jacobian": 3,
    "compile": 3,
    "plan": 3,
    "solve": 4,
    "cpu-simplify": 4,
    "cpu-solve": 1,
}


@pytest.mark.parametrize(
    ("name", "error"), [("bratu", "1.9296e-05"), ("minimal_surface", "2.9809e-06"), ("monge_ampere", "6.0134e-05")]
)
def test_the_examples(here, capsys, name, error):
    runpy.run_path(str(EXAMPLES / f"{name}.py"))
    assert capsys.readouterr().out.endswith(f"largest error {error}\n")


@pytest.fixture
def small_problems(monkeypatch):
    monkeypatch.setattr(_processor, "SETTLE_SECONDS", 0)
    sizes = {
        "GPU_ENTRIES": 32768,
        "CPU_ENTRIES": 32768,
        "JACOBIAN_SIDE": 32,
        "SOLVE_SIDES": (31, 40),
        "QUICK_REPEATS": 1,
    }
    for name, size in sizes.items():
        monkeypatch.setattr(cases, name, size)


@pytest.mark.parametrize("case", ROWS)
def test_every_case(small_problems, main_device, case):
    if main_device != "cpu":
        pytest.importorskip("torch")
    rows = list(bench.run([case], device=main_device, repeats=1))
    assert [row.case for row in rows] == [case] * ROWS[case]
    for row in rows:
        assert row.seconds > 0 and row.error < (4e-4 if "solve" in case else 1e-5), row
        assert "simplify" not in case or row.baseline_seconds > 0


def test_the_command(small_problems, capsys):
    assert main(["bench", "ad", "--shapes", "cpu-simplify64", "--repeats", "1"]) == 0
    assert capsys.readouterr().out.count("SciPy's sum_duplicates") == 4

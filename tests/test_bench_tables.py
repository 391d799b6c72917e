"""tools/write_performance.py, on a few made-up lines."""

import json
import runpy
from dataclasses import asdict
from pathlib import Path

import pytest

from headrace import bench

TOOL = runpy.run_path(str(Path(__file__).parents[1] / "tools" / "write_performance.py"))


def origin(case):
    return {"solver": "kernel", "case": case, "device": "cuda:0", "command": f"headrace bench kernel --shapes {case}"}


def line(case, seconds, other):
    row = bench.Measurement(case, "dmmv, device data", "a GPU", seconds, 5e-8, "relative", "torch", other)
    return origin(case) | asdict(row) | {"ratio": row.ratio, "share": 0.5, "floor": "flops: distances"}


@pytest.fixture
def rows(tmp_path):
    lines = [line("higgs", 1.0, 0.2), line("taxi", 0.018, 0.009), origin("csr") | {"failure": "no room"}]
    lines += [line("csr", 0.012, 0.3), line("higgs", 0.016, 0.24), origin("msd") | {"failure": "no luck"}]
    (tmp_path / "gpu.jsonl").write_text("".join(json.dumps(line) + "\n" for line in lines))
    return TOOL["read"](tmp_path)


def test_a_table_has_the_latest_lines_and_marks_losses(rows):
    page = TOOL["rewritten"]("before\n<!-- table: kernel -->\nstale\n<!-- end -->\nafter\n", rows)
    assert page.startswith("before\n") and page.endswith("\nafter\n") and "stale" not in page
    assert "a GPU: `headrace bench kernel --shapes CASE`" in page
    assert "| `higgs` | dmmv | 16.0 ms | torch | 240 ms | 15 | 50% flops | 5e-8 |" in page
    assert page.count("▼") == 1 and "**0.50 ▼**" in page
    assert "no luck" in page and "no room" not in page
    assert TOOL["rewritten"](page, rows) == page


def test_the_ranking_puts_a_missed_bar_before_a_distant_goal(rows):
    lines = TOOL["ranking"](rows)
    assert [(line.split()[0], line.split()[-3]) for line in lines[1:4]] == [
        ("UNDER", "taxi:"),
        ("4.00", "csr:"),
        ("1.14", "higgs:"),
    ]
    assert "not measured: kernel msd" in lines


def test_the_chart_has_every_loss(rows, tmp_path):
    TOOL["draw"](rows, tmp_path / "chart.svg")
    chart = (tmp_path / "chart.svg").read_text()
    assert "dmmv, higgs" in chart and "0.50x" in chart


def test_every_target_is_a_default_case():
    for name in TOOL["SETTINGS"]["targets"]:
        solver, case = name.partition(":")[0].split()
        cases = getattr(bench, solver).CASES
        assert case in [*cases.gpu_default, *cases.on_cpu], name

"""The page of performance and the README's headlines are what the tool writes from the data in docs/benchmarks."""

import runpy
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]
TOOL = runpy.run_path(str(ROOT / "tools" / "write_performance.py"))


@pytest.mark.parametrize("name", ["docs/performance.md", "README.md"])
def test_the_page_is_written_from_the_data(name):
    page, rows = (ROOT / name).read_text(encoding="utf-8"), TOOL["read"](ROOT / "docs" / "benchmarks")
    assert rows and TOOL["TABLE"].search(page)
    assert page == TOOL["rewritten"](page, rows), "run tools/write_performance.py"

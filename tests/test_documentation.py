"""The examples in the docstrings, the README and the manual run as written."""

import doctest
import importlib
import pkgutil
import re
from pathlib import Path

import pytest

import headrace

ROOT = Path(__file__).parents[1]
PYTHON_BLOCK = re.compile(r"^```python\n(.*?)^```", re.DOTALL | re.MULTILINE)
PAGES = [
    page for page in (ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))) if PYTHON_BLOCK.search(page.read_text())
]


def modules_with_examples():
    names = [
        found.name
        for found in pkgutil.walk_packages(headrace.__path__, "headrace.")
        if not found.name.endswith(("__main__", "_torch"))  # The first runs, and the second needs torch.
    ]
    modules = [headrace, *map(importlib.import_module, names)]
    return [module for module in modules if any(test.examples for test in doctest.DocTestFinder().find(module))]


@pytest.mark.parametrize("module", modules_with_examples(), ids=lambda module: module.__name__)
def test_docstring_examples(module, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    assert doctest.testmod(module).failed == 0


@pytest.mark.filterwarnings("error::headrace.ConvergenceWarning")
@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_page_examples(page, tmp_path, monkeypatch):
    """Each `print(...)  # text` must print that text."""
    monkeypatch.chdir(tmp_path)
    code = "\n".join(PYTHON_BLOCK.findall(page.read_text()))
    printed = []
    exec(code, {"print": lambda *values: printed.append(" ".join(map(str, values)))})
    assert printed == re.findall(r"^print\(.*\)  # (.*)$", code, re.MULTILINE)
    assert printed

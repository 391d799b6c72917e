"""The examples in the docstrings and the manual run as written. Its shell lines are in test_manual_commands.py."""

import doctest
import importlib
import pkgutil
import re
import textwrap

import pytest

import headrace
from headrace.io import read_libsvm
from manual import PAGES, ROOT, anchors, blocks, fenced, headings, pages_with, prose, relative_links, text_of

KINDS = {"python", "sh", "yaml", "libsvm", "cpp", "cmake"}
# The build compiles the first, by way of the second, against an installed copy.
QUOTED = {"cpp": "examples/all_solvers.cpp", "cmake": "examples/CMakeLists.txt"}
SOLVER_PAGES = ["kernel", "eigh", "period", "moments", "operators", "ad"]


def each(pages):
    return pytest.mark.parametrize("page", pages, ids=lambda page: page.name)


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
@each(pages_with("python"))
def test_page_examples(page, tmp_path, monkeypatch):
    """Each `print(...)  # text` must print that text."""
    monkeypatch.chdir(tmp_path)
    code = "\n".join(blocks(page, "python"))
    printed = []
    exec(code, {"print": lambda *values: printed.append(" ".join(map(str, values)))})
    assert printed == re.findall(r"^print\(.*\)  # (.*)$", code, re.MULTILINE)
    assert printed


@each(pages_with("yaml"))
def test_configurations_run(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for code in blocks(page, "yaml"):
        (tmp_path / "run.yaml").write_text(code)
        assert headrace.moments.run_config("run.yaml").finished


@each(pages_with("libsvm"))
def test_libsvm_text_is_read(page, tmp_path):
    for code in blocks(page, "libsvm"):
        (tmp_path / "rows.svm").write_text(code)
        assert read_libsvm(tmp_path / "rows.svm").labels.tolist() == [
            float(row.split()[0]) for row in code.splitlines()
        ]


@pytest.mark.parametrize(
    ("kind", "page"),
    [(kind, page) for kind in QUOTED for page in pages_with(kind)],
    ids=lambda one: getattr(one, "name", one),
)
def test_quotations_are_of_compiled_files(kind, page):
    source = text_of(ROOT / QUOTED[kind])
    for code in blocks(page, kind):
        assert any("\n" + textwrap.indent(code, " " * depth) in source for depth in range(9)), code


@each(PAGES)
def test_no_block_goes_untested(page):
    """Blocks that are only indented are for formulas."""
    text = text_of(page)
    assert {kind for kind, _ in fenced(text)} <= KINDS
    assert not re.search("```|~~~", prose(text))
    indented = re.findall(r"\n\n((?: {4}.*\n)+)", prose(text))
    assert [line for block in indented for line in block.splitlines() if " = " not in line] == []


def broken_links(page, text):
    for link in relative_links(text):
        name, _, anchor = link.partition("#")
        target = page.parent / name if name else page
        if not target.exists() or (anchor and anchor not in anchors(target)):
            yield link


@each(PAGES)
def test_links_resolve(page):
    assert list(broken_links(page, text_of(page))) == []


def test_broken_links_are_seen():
    text = "[a](docs/none.md) [`b`](docs/ad.md#none) [c](#none) [d](docs/ad.md#newtons-method) `[e](f)`"
    assert list(broken_links(ROOT / "README.md", text)) == ["docs/none.md", "docs/ad.md#none", "#none"]


@each([ROOT / "docs" / f"{name}.md" for name in SOLVER_PAGES])
def test_solvers_have_the_same_sections(page):
    sections = [title.partition(" from ")[0] for level, title in headings(page) if level == 2]
    assert sections == ["Use", "Mathematics", "Options", "Limits", "Coming", "Credits"]

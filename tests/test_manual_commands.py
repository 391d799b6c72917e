"""Each line of the manual's shell blocks runs, or names a target or a preset that exists."""

import json
import re
import shlex
from pathlib import Path

import pytest

from headrace.cli import main
from manual import ROOT, blocks, pages_with
from manual_files import write_samples

PROGRAMS = ("headrace", ".venv/bin/headrace")
SCHEDULER = "tcp://head:8786"  # Stands for the reader's own.

# These build the project or run this suite, so they cannot run inside it. Each has what it names.
BUILDING = {
    r"make (\S+)": "targets",
    r"cmake --preset (\S+)": "configurePresets",
    r"cmake --build --preset (\S+)": "buildPresets",
    r"ctest --preset (\S+)": "testPresets",
    r"cmake --install (\S+) --prefix \S+": "folders",
}


def lines_of(page):
    lines = (shlex.split(line, comments=True) for code in blocks(page, "sh") for line in code.splitlines())
    return [words for words in lines if words]


def is_known_to_the_build(line):
    presets = json.loads((ROOT / "CMakePresets.json").read_text())
    names = {kind: [one["name"] for one in presets[kind]] for kind in presets if kind.endswith("Presets")}
    names["targets"] = re.findall(r"^(\w+):(?!=)", (ROOT / "Makefile").read_text(), re.MULTILINE)
    folder = presets["configurePresets"][0]["binaryDir"].removeprefix("${sourceDir}/")  # The others inherit it.
    names["folders"] = [folder.replace("${presetName}", name) for name in names["configurePresets"]]
    return any((found := re.fullmatch(form, line)) and found[1] in names[kind] for form, kind in BUILDING.items())


@pytest.fixture
def scheduler():
    distributed = pytest.importorskip("distributed")
    local = {"host": "127.0.0.1", "dashboard_address": None, "scheduler_kwargs": {"dashboard_address": "127.0.0.1:0"}}
    with distributed.LocalCluster(n_workers=1, threads_per_worker=1, **local) as cluster:
        yield cluster.scheduler_address


def expanded(word, request):
    if "://" in word:
        assert word == SCHEDULER
        return [request.getfixturevalue("scheduler")]
    return sorted(map(str, Path().glob(word))) if "*" in word else [word]


@pytest.mark.parametrize("page", pages_with("sh"), ids=lambda page: page.name)
def test_shell_lines(page, tmp_path, monkeypatch, capfd, request):
    """A page's lines run in order in one folder, so each may read what an earlier one wrote."""
    write_samples(tmp_path)
    monkeypatch.chdir(tmp_path)
    for words in lines_of(page):
        line = " ".join(words)
        if words[0] not in PROGRAMS:
            assert is_known_to_the_build(line), f"nothing covers: {line}"
            continue
        status = main([argument for word in words[1:] for argument in expanded(word, request)])
        said = capfd.readouterr()
        assert status == 0, f"{line}\n{said.err}"
        assert said.out, line
        assert "-o" not in words or Path(words[words.index("-o") + 1]).exists(), line


@pytest.mark.parametrize("line", ["make tests", "cmake --preset fast", "make test && ls", "python fit.py"])
def test_other_lines_are_not_covered(line):
    assert not is_known_to_the_build(line)

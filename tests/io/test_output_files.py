"""Output is written whole or not at all, and text stays text."""

import csv
import os

import numpy as np
import pytest

from headrace.io import check_output, whole_file, write_csv


def rows(path):
    with path.open(newline="", encoding="utf-8") as file:
        return list(csv.reader(file))


def test_numbers_keep_every_digit_across_blocks(tmp_path):
    values = np.random.default_rng(0).normal(size=70_000)
    write_csv(tmp_path / "out.csv", {"x": values})
    header, *body = rows(tmp_path / "out.csv")
    assert header == ["x"]
    assert [float(cell) for (cell,) in body] == values.tolist()


def test_text_does_not_become_a_formula(tmp_path):
    written = {
        "=1+1": "'=1+1",
        "+A1": "'+A1",
        "-2+3": "'-2+3",
        "@SUM(A1)": "'@SUM(A1)",
        "\t=1": "'\t'=1",
        "a\r=1": "a\n'=1",
        "-1": "-1",
        'é, "b"': 'é, "b"',
    }
    write_csv(tmp_path / "out.csv", {"=name": np.array(list(written))})
    assert rows(tmp_path / "out.csv") == [["'=name"], *([text] for text in written.values())]


@pytest.mark.parametrize("fault", [KeyboardInterrupt(), OSError(28, "No space left on device")])
def test_a_fault_leaves_the_old_file_and_nothing_else(tmp_path, fault):
    path = tmp_path / "out.csv"
    path.write_text("old")

    def write():
        with whole_file(path) as file:
            file.write(b"new")
            raise fault

    with pytest.raises(type(fault)):
        write()
    assert path.read_text() == "old"
    assert list(tmp_path.iterdir()) == [path]


def test_a_link_and_the_permissions_survive(tmp_path):
    path, link = tmp_path / "out.csv", tmp_path / "link.csv"
    path.touch(mode=0o600)
    link.symlink_to(path)
    write_csv(link, {"x": np.array([1])})
    assert link.is_symlink()
    assert (path.read_text(), path.stat().st_mode & 0o777) == ("x\n1\n", 0o600)


def test_bad_outputs_are_refused(tmp_path):
    source = tmp_path / "in.csv"
    source.touch()
    (tmp_path / "link.csv").symlink_to(source)
    os.mkfifo(tmp_path / "pipe")
    refusals = {"in.csv": "input", "link.csv": "input", ".": "folder", "pipe": "device", "absent/out.csv": "no folder"}
    for name, message in refusals.items():
        with pytest.raises(ValueError, match=message):
            check_output(tmp_path / name, inputs=[source])

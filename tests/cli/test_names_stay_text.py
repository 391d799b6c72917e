"""No name from a file is run by a spreadsheet, obeyed by a terminal, typeset by matplotlib or followed as a path."""

import csv
import io
import sys
from pathlib import Path

import numpy as np
import pytest
from matplotlib.figure import Figure

from headrace.cli.terminal import print_rows, progress_bar
from headrace.io import write_csv

MARKUP = "[red]$\\frac$[/b]\x1b[2J"
SHOWN = "[red]$\\frac$[/b]\\x1b[2J"


def save_stars(save, ids, value="mag"):
    t = np.tile(np.arange(20) ** 1.3, len(ids))
    save("stars.csv", {"oid": np.repeat(ids, 20), "t": t, value: np.sin(t)})


def test_formulas_get_an_apostrophe_and_numbers_do_not(tmp_path):
    cells = ["=1+1", "+a", "-a", "@a", "\t=a", "-1.5", -2, -np.inf]
    write_csv(tmp_path / "out.csv", {"=name": np.array(cells, dtype=object)})
    written = (tmp_path / "out.csv").read_text().split("\n")
    assert written == ["'=name", "'=1+1", "'+a", "'-a", "'@a", "'\t'=a", "-1.5", "-2", "-inf", ""]


@pytest.mark.parametrize("separator", ",;\t")
def test_no_formula_appears_where_a_spreadsheet_splits(tmp_path, separator):
    labels = np.array(["a;=1", "a; @b;+c", "a\t-b", 'a;"=1"', "a,=1", "a\n=1", ";=1"])
    write_csv(tmp_path / "out.csv", {"first;=1": labels, "second": labels})
    with (tmp_path / "out.csv").open(newline="") as file:
        cells = [cell for row in csv.reader(file, delimiter=separator) for cell in row]
    assert len(cells) > len(labels)
    assert [cell for cell in cells if cell.lstrip(' "').startswith(tuple("=+-@"))] == []


def test_other_text_is_written_as_it_is(tmp_path):
    write_csv(tmp_path / "out.csv", {"label": np.array(["a;b", "a=1;b-c", "a;"])})
    assert (tmp_path / "out.csv").read_text() == "label\na;b\na=1;b-c\na;\n"


def test_ids_in_peaks_and_plots(cli, save, monkeypatch):
    texts, savefig = [], Figure.savefig

    def spy(figure, *arguments, **options):
        texts.append((figure.get_suptitle(), figure.axes[1].get_ylabel()))
        savefig(figure, *arguments, dpi=20, **options)

    monkeypatch.setattr(Figure, "savefig", spy)
    ids = [MARKUP, "=1+1", "../out", str(Path("elsewhere").resolve()), "x" * 5000]
    save_stars(save, ids, value="$^$\x07")
    status, out, err = cli.run("period stars.csv --group oid --value 3 --min-period 2 -o peaks.csv --plot plots")
    assert (status, err, "\x1b" in out, SHOWN in out) == (0, "", False, True)
    assert (texts[0], texts[-1][0]) == ((SHOWN, "$^$\\x07"), "x" * 97 + "...")
    with Path("peaks.csv").open(newline="") as file:
        rows = list(csv.DictReader(file))
    assert [row["id"] for row in rows] == [MARKUP, "'=1+1", *ids[2:]]
    assert {Path(row["plot"]) for row in rows} == set(Path("plots").iterdir()) == set(Path().rglob("*.png"))


def test_reports_and_errors(cli, save, waves):
    save("named.csv", {MARKUP: waves["a"], "y": waves["y"]})
    save_stars(save, ["a"])
    printed = [
        cli.ok("fit named.csv --target y -o model.hr"),
        cli.ok("predict model.hr named.csv -o", "[red]$\\frac$\x1b[2J.csv"),
        cli.ok("period stars.csv -o", "[red]$\\frac$\x1b[2J.csv"),
        cli.refuses("predict model.hr waves.csv -o out.csv"),
        cli.refuses("moments run", MARKUP),
        cli.refuses("fit named.csv -o out.hr --target y --kernel", MARKUP),
    ]
    for text in printed:
        assert ("\x1b" in text, "[red]$" in text, "\\x1b[2J" in text) == (False, True, True)


def test_columns_are_as_wide_as_what_is_shown(capsys):
    print_rows([("\x1b", "1"), ("ab", "2")])
    assert capsys.readouterr().out == "\\x1b  1\nab    2\n"


def test_a_progress_bar(monkeypatch):
    screen = io.StringIO()
    screen.isatty = lambda: True
    monkeypatch.setattr(sys, "stderr", screen)
    monkeypatch.setenv("TERM", "xterm")
    with progress_bar() as progress:
        progress(MARKUP, 1, 2)
    assert SHOWN in screen.getvalue()

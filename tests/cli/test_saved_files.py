"""Every command gives the clean file's result for a file as people, Windows and spreadsheets save it."""

import bz2
import csv
import gzip
import io
import re
from pathlib import Path

import numpy as np
import pytest

CONFIG = """\
# Zürich
init_condition:
  mu: 1.5
  sigma: 0.25
qbmm:
  governing_dynamics: "-x"
  num_internal_coords: 1
  num_quadrature_nodes: 2
advancer:
  method: Euler
  time_step: 0.125
  final_time: 1
"""


def workbook(text):
    book, file = pytest.importorskip("openpyxl").Workbook(), io.BytesIO()
    for row in csv.reader(text.splitlines()):
        book.active.append([float(cell) if cell[-1].isdigit() else cell for cell in row])
    book.save(file)
    return file.getvalue()


ANY_TEXT = {
    "byte-order mark": lambda text: text.encode("utf-8-sig"),
    "utf-16 with crlf": lambda text: text.replace("\n", "\r\n").encode("utf-16"),
    "windows-1252": lambda text: text.encode("cp1252"),
    "empty rows": lambda text: text.replace("\n", "\n\n").encode(),
    "quoted numbers": lambda text: re.sub(r"-?\d+\.\d+", r'"\g<0>"', text).encode(),
    "fortran": lambda text: re.sub(r"(\d+)\.(\d+)", lambda n: f"0.{n[1]}{n[2]}D+0{len(n[1])}", text).encode(),
    "decimal commas": lambda text: text.replace(",", ";").replace(".", ",").encode(),
    "names retyped": lambda text: re.sub("mag|final_time|qbmm", lambda name: f"{name[0].upper()} ", text).encode(),
    "gzip": lambda text: gzip.compress(text.encode()),
    "fast bzip2": lambda text: bz2.compress(text.encode(), 1),
}
TABLES = ANY_TEXT | {"title": lambda text: ("Zürich, in May\n\n" + text).encode(), "xlsx": workbook}


def table():
    t = np.sort(np.random.default_rng(0).uniform(1, 30, 40))
    return "t,mag,größe\n" + "".join(f"{time:.4f},{15 + np.sin(2 * time):.4f},{time % 1:.2f}\n" for time in t)


def results(cli, content):
    Path("data.csv").write_bytes(content)
    score = cli.json("fit data.csv --target mag -o model.hr")["score"]
    cli.ok("period data.csv --min-period 1 -o peaks.csv")
    cli.ok("operator fit data.csv:t data.csv --N 30 --radius 2 --nugget 1e-8 --shape fixed -o operator.hr")
    cli.ok("operator predict operator.hr data.csv:t -o runs.npy")
    return score, cli.predictions("model.hr", "data.csv"), Path("peaks.csv").read_text(), np.load("runs.npy").tolist()


@pytest.mark.parametrize("form", TABLES)
def test_tables(cli, form):
    clean = results(cli, table().encode())
    assert float(clean[2].splitlines()[1].split(",")[2]) == pytest.approx(np.pi, rel=0.02)
    assert results(cli, TABLES[form](table())) == clean


@pytest.mark.parametrize(
    "line", ["fit data.csv --target t -o out.hr", "period data.csv -o out.csv", "operator fit data.csv data.csv -o out"]
)
def test_a_typo_names_its_cell(cli, line):
    Path("data.csv").write_text(table() + "31.5,15.O,0.5\n", encoding="utf-8")
    assert "data.csv: row 41, column 'mag': '15.O' is not a number" in cli.refuses(line)


@pytest.mark.parametrize("form", ANY_TEXT)
def test_configurations(cli, form):
    Path("run.yaml").write_bytes(ANY_TEXT[form](CONFIG))
    shrunk = 0.875**8
    assert cli.json("moments run run.yaml")["moments"][:2] == pytest.approx([1, 1.5 * shrunk], rel=1e-14)

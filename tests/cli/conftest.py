"""The command line, run in the test's own process and folder."""

import csv
import json
from pathlib import Path

import numpy as np
import pytest

from headrace.cli import main


class Command:
    """Runs `headrace`. Arguments are one string, split at spaces, and then any that hold spaces."""

    def __init__(self, capture):
        self.capture = capture

    def run(self, line, *more):
        status = main([*line.split(), *more])
        return status, *self.capture.readouterr()

    def ok(self, line, *more):
        status, out, err = self.run(line, *more)
        assert status == 0, err
        return out

    def json(self, line, *more):
        return json.loads(self.ok(line, *more, "--json"))

    def refuses(self, line, *more):
        """Checks for status 2, one line and no change to any file, and returns the line."""
        before = {path: path.read_bytes() for path in Path().iterdir() if path.is_file()}
        status, out, err = self.run(line, *more)
        assert (status, out, err.count("\n")) == (2, "", 1), err
        assert err.startswith("headrace: error: ")
        assert before == {path: path.read_bytes() for path in Path().iterdir() if path.is_file()}
        return err

    def predictions(self, model, table, options=""):
        self.ok(f"predict {model} {table} -o out.csv {options}")
        with Path("out.csv").open(newline="", encoding="utf-8") as file:
            return [row["prediction"] for row in csv.DictReader(file)]


@pytest.fixture
def cli(tmp_path, monkeypatch, capfd):
    monkeypatch.chdir(tmp_path)
    return Command(capfd)


@pytest.fixture
def save(cli):
    def save(name, columns):
        with Path(name).open("w", newline="", encoding="utf-8") as file:
            csv.writer(file).writerows([list(columns), *zip(*columns.values(), strict=True)])

    return save


@pytest.fixture
def waves(save):
    """A smooth function of two numbers and a category, without noise, saved as waves.csv."""
    rng = np.random.default_rng(0)
    a, b, shift = rng.uniform(-3, 3, 400), rng.uniform(-1, 1, 400), rng.integers(0, 3, 400)
    columns = {"a": a, "b": b, "kind": np.array(["low", "mid", "top"])[shift], "y": 100 + np.sin(2 * a) + b**2 + shift}
    save("waves.csv", columns)
    return columns

"""The picture of a learned flow, and the example of operator learning."""

import runpy
import sys
from pathlib import Path

import numpy as np
import pytest

from headrace.plot import truth_prediction_error

EXAMPLE = Path(__file__).parents[2] / "examples" / "operators" / "traveling_waves.py"


def test_the_picture_of_an_exact_prediction(tmp_path):
    x, y = np.linspace(0, 1, 4), np.linspace(0, 2, 6)
    u = np.stack(np.meshgrid(x, -y), axis=-1)
    figure = truth_prediction_error(x, y, u, u, title=r"$\frac{$")
    figure.savefig(tmp_path / "plot.png")
    assert figure.axes[2].get_title() == "Error: 0 of the norm"
    with pytest.raises(ValueError, match=r"both must be \(4, 6, 2\)"):
        truth_prediction_error(y, x, u, u)


def test_the_example(cli, main_device, monkeypatch):
    monkeypatch.setattr(sys, "argv", [EXAMPLE.name, "--device", main_device])
    runpy.run_path(str(EXAMPLE), run_name="__main__")
    at_nodes, between = (float(line.split()[-1]) for line in cli.capture.readouterr().out.splitlines())
    assert at_nodes < 1e-6 and between < 1e-4

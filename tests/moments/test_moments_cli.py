"""`headrace moments`, the pictures, and the examples that are programs."""

import csv
import json
import runpy
import shutil
import sys
from pathlib import Path

import numpy as np
import pytest
import scipy.integrate

import headrace as hr
from cli.conftest import Command
from headrace.plot import plot_evolution, plot_flow

EXAMPLES = Path(__file__).parents[2] / "examples" / "moments"
SWEEP = "moments sweep --device cpu -o sweep.csv"


@pytest.fixture
def cli(tmp_path, monkeypatch, capfd):
    """In a folder with the examples' configurations."""
    monkeypatch.chdir(tmp_path)
    for path in EXAMPLES.glob("*.yaml"):
        shutil.copy(path, tmp_path)
    return Command(capfd)


def edit(name, old, new):
    Path(name).write_text(Path(name).read_text().replace(old, new))


def is_png(name):
    return Path(name).read_bytes().startswith(b"\x89PNG")


def sweep_rows():
    return list(csv.DictReader(Path("sweep.csv").read_text().splitlines()))


@pytest.mark.parametrize("name", ["logistic", "oscillator", "jets"])
def test_the_examples_run_and_plot(cli, name):
    status, out, err = cli.run(f"moments run {name}.yaml --plot")
    stem = f"results/qbmm_state_{name}"
    assert (status, err, sorted(map(str, Path("results").iterdir()))) == (0, "", [f"{stem}.dat", f"{stem}.png"])
    assert f"{stem}.dat: {len(np.loadtxt(f'{stem}.dat'))} records" in out and is_png(f"{stem}.png")


def test_run_reports_the_last_moments(cli):
    report, table = cli.json("moments run oscillator.yaml"), np.loadtxt("results/qbmm_state_oscillator.dat")
    assert [report["time"], *report["moments"]] == table[-1].tolist()
    assert (report["records"], report["finished"], report["plot"]) == (len(table), True, None)
    assert cli.ok("moments run oscillator.yaml").splitlines()[2].split() == ["m10", f"{table[-1, 2]:.8g}"]
    assert cli.json("moments run jets.yaml")["moments"][0] == pytest.approx(1.5 / 8, rel=1e-13)


def test_a_run_that_ends_early_warns_in_one_line(cli):
    edit("logistic.yaml", "final_time: 2", "final_time: 2\n  num_steps: 3")
    status, out, err = cli.run("moments run logistic.yaml --json")
    assert (status, json.loads(out)["finished"], err.count("\n")) == (0, False, 1)
    assert err.startswith("headrace: warning: logistic.yaml, line 17: advancer.num_steps is 3")


def test_run_refuses(cli):
    assert "absent.yaml: No such file" in cli.refuses("moments run absent.yaml")
    assert "Is a directory" in cli.refuses("moments run .")
    assert "CONFIG.yaml" in cli.refuses("moments run")
    edit("logistic.yaml", "4*x - 2*x**2", "x**3")
    assert "nothing was written" in cli.refuses("moments run logistic.yaml --plot")
    edit("jets.yaml", "num_points", "points")
    assert "jets.yaml, line 10: domain.points is an unknown key" in cli.refuses("moments run jets.yaml")
    assert not Path("results").exists()


def test_sweep(cli):
    out = cli.ok(f"{SWEEP} --nodes 9 --sizes 5 --max-cells 1e5 --trials 2 --plot")
    assert [int(row["cells"]) for row in sweep_rows()] == [10**power for power in range(1, 6) for _ in range(2)]
    assert "chyqmom with 9 nodes in float32 on cpu" in out and "100,000" in out and is_png("sweep.png")


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        ("--nodes 1", "qmom 1 float32 cpu 3 nodes"),
        ("--nodes 3 --dtype float64", "hyqmom 3 float64 cpu 3 nodes"),
        ("--nodes 4 --method QMOM", "qmom 4 float32 cpu 3 nodes"),
        ("--nodes 27 --form factored --streams 2", "chyqmom 27 float32 cpu 2 factored"),
    ],
)
def test_the_options_of_a_sweep(cli, options, expected):
    report, (row,) = cli.json(f"{SWEEP} --sizes 1 --max-cells 70 --trials 1 {options}"), sweep_rows()
    assert list(row.values())[:7] == [*expected.split(), "70"]
    assert (report["cells"], report["total_ms"], report["plot"]) == (70, float(row["total_ms"]), None)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ("", "--nodes"),
        ("--nodes 17", "17"),
        ("--nodes 5 --method chyqmom", "5"),
        ("--nodes 5 --form factored", "factored"),
        ("--nodes 9 --max-cells 5", "--max-cells is 5"),
        ("--nodes 9 --max-cells nan", "--max-cells is nan"),
        ("--nodes 9 --max-cells 1e15", "cells need"),
        ("--nodes 9 --trials 0", "--trials"),
        ("--nodes 9 -o sweep.png --plot", "written as CSV"),
        ("--nodes 9 -o absent/sweep.csv", "there is no folder"),
    ],
)
def test_sweep_refuses(cli, options, message):
    Path("sweep.csv").write_text("earlier")
    assert message in cli.refuses(f"{SWEEP} {options}")


def test_the_bubble_example(cli, main_device, monkeypatch):
    """Against single bubbles from the same distribution, each followed by SciPy."""
    monkeypatch.setattr(sys, "argv", ["bubbles.py", "--device", main_device, "--plot", "bubbles.png"])
    runpy.run_path(str(EXAMPLES / "bubbles.py"), run_name="__main__")
    times, volume = np.loadtxt(cli.capture.readouterr().out.splitlines()[1:])[:, :2].T

    rules = [np.polynomial.hermite_e.hermegauss(points) for points in (101, 3, 3)]
    (size, radius, speed), shares = (np.reshape(np.meshgrid(*part), (3, -1)) for part in zip(*rules, strict=True))
    r0, share = np.exp(0.2 * size), shares.prod(axis=0)

    def rate(_, y):
        r, v = y.reshape(2, -1)
        return np.append(v, ((r0 / r) ** 4.2 - 0.04 * v / r - 1 / 0.7 - 1.5 * v**2) / r)

    start = np.append(r0 * (1 + 0.02 * radius), 0.02 * speed)
    r = scipy.integrate.solve_ivp(rate, (0, 12), start, "DOP853", times, rtol=1e-9, atol=1e-9).y[: len(r0)]
    np.testing.assert_allclose(volume, share @ r**3 / share.sum(), rtol=1e-3)  # The closure's error.
    assert np.ptp(volume) > 0.3 and is_png("bubbles.png")


def test_a_line_is_drawn_at_six_times_without_the_velocity_of_a_vacuum():
    run = hr.moments.flow(hr.moments.crossing_jets(40, 1), dx=0.1, times=np.arange(11) / 10)
    above, below = plot_flow(run, extent=(-2, 2)).axes
    assert [line.get_label() for line in above.lines] == [f"t = {t:g}" for t in (0, 0.2, 0.4, 0.6, 0.8, 1)]
    np.testing.assert_allclose(above.lines[-1].get_data(), [np.linspace(-1.95, 1.95, 40), run.moments[-1, 0]])
    np.testing.assert_allclose(below.lines[0].get_ydata(), [0.01] * 5 + [np.nan] * 30 + [1] * 5)


def test_a_long_line_is_averaged():
    (line,) = hr.moments.flow(hr.moments.crossing_jets(80_000, 1), dx=1.0, times=[0]).plot().axes[0].lines
    assert line.get_ydata().tolist() == [1] * 500 + [0] * 3000 + [0.5] * 500


@pytest.mark.parametrize("shape", [(5, 7), (5, 7, 3)], ids=str)
def test_a_grid_is_drawn_as_planes(shape):
    m = hr.moments.crossing_jets(8, 3)[:, 0].reshape(16, *[1] * len(shape)) * np.random.default_rng(0).random(shape)
    run = hr.moments.flow(m, dx=1.0, times=[0, 1])
    for panel, state in zip(run.plot().axes[:-1], run.moments, strict=True):
        np.testing.assert_allclose(panel.images[0].get_array().T, state[0].reshape(5, 7, -1).mean(axis=2))


def test_a_batch_is_drawn_by_some_of_its_systems(tmp_path):
    """The last of them blows up."""
    m = [np.ones((10, 10)), np.linspace(-1, 1, 100).reshape(10, 10)]
    run = hr.moments.evolve("x**2", m, [0, 0.5, 2], method="qmom", errors="flag")
    figure = plot_evolution(run, exponents=[[0], [1]])
    figure.savefig(tmp_path / "batch.png")
    assert [panel.get_title() for panel in figure.axes] == ["$m_{0}$", "$m_{1}$"]
    assert (figure.get_suptitle(), len(run.plot().axes[1].lines)) == ("30 of 100 systems", 30)
    np.testing.assert_array_equal(figure.axes[1].lines[-1].get_ydata(), run.moments[:, 1, -1, -1])

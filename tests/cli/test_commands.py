"""The smaller commands, and the manners that all commands share."""

import contextlib
import functools
import json
import os
import pty
import signal
import subprocess
import sys
import warnings
from pathlib import Path

import pytest

import headrace as hr
from headrace.plot import predicted_against_actual

PROGRAM = [sys.executable, "-m", "headrace"]
FIT = "fit waves.csv --target y -o m.hr"


def test_info(cli):
    found = cli.json("info")
    assert (found["version"], found["simd"], len(found["gpus"])) == (
        hr.__version__,
        hr.info().simd,
        len(hr.info().gpus),
    )
    assert hr.info().blas in cli.ok("info")
    assert cli.ok("--version") == f"headrace {hr.__version__}\n"


@pytest.mark.parametrize(
    "line",
    [
        "",
        "-h",
        "fit --help",
        "predict --help",
        "period --help",
        "demo --help",
        "bench kernel --help",
        "bench linalg --help",
    ],
)
def test_help(cli, line):
    assert cli.ok(line).startswith("Usage: headrace")


@pytest.mark.parametrize("line", ["fly", "fit", "fit t.csv -o m", "info --nope", "bench x", "bench kernel --repeats 0"])
def test_usage_errors(cli, line):
    assert "--help" in cli.refuses(line)


def test_info_imports_nothing_heavy():
    code = "import sys; from headrace.cli import main; main(['info']); print(*sys.modules)"
    loaded = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True).stdout.split()
    assert not {"pyarrow", "matplotlib", "scipy"}.intersection(loaded)


def test_a_convergence_warning_is_one_line(cli, waves, monkeypatch):
    fit = hr.kernel.KernelRidge.fit

    def stopping_short(self, x, y):
        warnings.warn("stopped\nshort", hr.ConvergenceWarning, stacklevel=1)
        return fit(self, x, y)

    monkeypatch.setattr(hr.kernel.KernelRidge, "fit", stopping_short)
    status, out, err = cli.run(f"{FIT} --json --penalty 1e-3")
    assert (status, err, json.loads(out)["rows"]) == (0, "headrace: warning: stopped short\n", 400)


def test_ctrl_c_exits_130_and_leaves_nothing(cli):
    os.mkfifo("waves.csv")
    # Opening a pipe waits for its reader, so the signal arrives while the command is at work.
    # A shell's background jobs ignore SIGINT, and their children inherit that.
    heed = functools.partial(signal.signal, signal.SIGINT, signal.SIG_DFL)
    with (
        subprocess.Popen([*PROGRAM, *FIT.split()], stderr=subprocess.PIPE, preexec_fn=heed) as process,
        Path("waves.csv").open("w"),
    ):
        process.send_signal(signal.SIGINT)
        assert process.communicate(timeout=60)[1] == b""
    assert process.returncode == 130
    assert list(Path().iterdir()) == [Path("waves.csv")]


def test_progress_shows_only_on_a_terminal(cli, waves):
    assert cli.run(f"{FIT} --penalty 1e-3")[2] == ""
    ours, theirs = pty.openpty()
    command, shown = [*PROGRAM, *FIT.split(), "--json"], b""
    with subprocess.Popen(
        command, stdout=subprocess.PIPE, stderr=theirs, env={**os.environ, "TERM": "xterm"}
    ) as process:
        os.close(theirs)
        with contextlib.suppress(OSError):  # how a terminal ends
            while chunk := os.read(ours, 4096):
                shown += chunk
        assert json.load(process.stdout)["rows"] == 400
    os.close(ours)
    assert b"reading" in shown


def test_a_plot_shows_names_as_they_are(tmp_path):
    broken = r"$\frac{$"
    figure = predicted_against_actual([1, 2], {broken: [1.5, 99]}, quantity=broken, title=broken)
    figure.savefig(tmp_path / "plot.png")
    assert figure.axes[0].collections[0].get_offsets().tolist() == [[1, 1.5], [2, 99]]
    assert figure.axes[0].texts[0].get_text() == "1 beyond the axes"


def test_bench_refuses_an_unknown_shape(cli):
    assert "nope" in cli.refuses("bench kernel --shapes nope")
    assert "float32" in cli.refuses("bench linalg --shapes nope")

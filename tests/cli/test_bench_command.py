"""`headrace bench` itself, on cases that measure nothing."""

import json

import pytest

from headrace import bench
from headrace.bench import Measurement
from headrace.bench._cases import Cases, Conditions

SOLVERS = ["kernel", "linalg", "eigh", "period", "moments", "operators", "ad", "runtime"]


@pytest.fixture
def trials(monkeypatch):
    """Gives every solver the case `small`, and `eigh` one before it that fails after a row."""
    seen = []

    def small(trial):
        seen.append(trial)
        floor = {"floor_seconds": 0.03, "floor": "memory: the rows"}
        yield Measurement("", "dmmv", "a CPU", 0.05, 1e-7, "relative", "NumPy", 0.2, 2e-7, **floor)
        yield Measurement("", "fit", "a CPU", 2.0, 0.07, "test MSE", note="3 steps")

    def broken(trial):
        yield Measurement("", "first", "a CPU", 1.0, None, "")
        raise KeyError("second")

    for solver in SOLVERS:
        cases = {"broken": broken, "small": small} if solver == "eigh" else {"small": small}
        monkeypatch.setattr(getattr(bench, solver), "CASES", Cases(solver, Conditions, {}, cases, []))
    return seen


def test_the_table(cli, trials):
    lines = cli.ok("bench kernel --shapes small --repeats 2 --no-baseline --device cpu --memory 1GB").splitlines()
    assert [(trial.memory, trial.repeats, trial.baseline) for trial in trials] == [("1GB", 2, False)]
    assert [" ".join(line.split()) for line in lines[2:]] == [
        "small dmmv 50.0 ms memory 60% 1e-07 relative NumPy 200 ms 2e-07 4.0x",
        "small fit (3 steps) 2.00 s 0.07 test MSE",
    ]


def test_a_line_has_the_command_that_runs_it_again(cli, trials):
    first, second = map(json.loads, cli.ok("bench ad --device cpu --no-baseline --memory 1GB --json").splitlines())
    assert (first["solver"], first["ratio"], first["share"], second["ratio"]) == ("ad", 4, 0.6, None)
    assert 0 <= first["case_seconds"] <= second["case_seconds"]
    cli.ok(first["command"].removeprefix("headrace"))
    assert [(trial.memory, trial.repeats, trial.baseline) for trial in trials] == [("1GB", 5, False)] * 2


def test_all_solvers_run_past_a_failure(cli, trials):
    status, out, err = cli.run("bench --device cpu --json")
    rows = list(map(json.loads, out.splitlines()))
    assert (status, err) == (1, "headrace: error: bench eigh: the case broken failed: KeyError: 'second'\n")
    assert [row["solver"] for row in rows if row.get("operation") == "fit"] == SOLVERS
    assert [row.get("failure") for row in rows if row["case"] == "broken"] == [None, "KeyError: 'second'"]
    assert [trial.repeats for trial in trials[:3]] == [5, 3, 11]


@pytest.mark.parametrize(
    ("line", "word"), [("bench --device tpu", "tpu"), ("bench --memory lots", "lots"), ("bench --json kernel", "after")]
)
def test_bad_options_stop_it_before_any_case(cli, trials, line, word):
    assert word in cli.refuses(line)
    assert not trials

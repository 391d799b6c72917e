"""`headrace operator fit`, `predict` and `cost`."""

import json
from pathlib import Path

import numpy as np
import pytest
import scipy.io

import headrace as hr

MODELS = ["fixed_no_poly", "trainable_no_poly", "fixed_affine", "trainable_affine"]
FIT = "operator fit d.npz:X d.npz:Y"
HELD = "--shape fixed --density 0.5 --nugget 1e-8"
TEST = "--test d.npz:Xt d.npz:Yt --repetitions 2"


@pytest.fixture
def data(cli):
    """Cells of a flow with two parameters, saved as d.npz. Yk has snapshots, which grow as 1 + t."""
    random = np.random.default_rng(0)
    nodes, points = random.uniform(0, 2 * np.pi, (300, 2)), random.uniform(1, 5, (7, 2))
    a, b = np.concatenate([random.uniform(1, 2, (2, 90, 1)), random.uniform(1.3, 1.7, (2, 10, 1))], axis=1)

    def flow(x, y):
        return a[..., None] ** 2 * np.stack([np.sin(x + b) * np.cos(y), -np.cos(x + b) * np.sin(y)], axis=-1)

    x, y, times = a + b * np.linspace(-1, 1, 6), flow(*nodes.T), np.array([0, 0.5, 1])
    arrays = {"X": x[:80], "Y": y[:80], "Xv": x[80:90], "Yv": y[80:90], "Xt": x[90:], "Yt": y[90:], "times": times}
    arrays |= {"nodes": nodes, "points": points, "truth": flow(*points.T)[90:]}
    arrays["Yk"] = y[:80, :, None] * (1 + times[:, None])
    np.savez("d.npz", **arrays)
    return arrays


def predicted(cli, line):
    cli.ok(f"operator predict {line} -o out.npy")
    return np.load("out.npy")


def lines(out):
    return [json.loads(line) for line in out.splitlines()]


@pytest.mark.parametrize("command", ["fit", "predict", "cost"])
def test_help(cli, command):
    assert "FILE:NAME" in cli.ok(f"operator {command} --help")


def test_fit_and_predict_as_python_does(cli, data, main_device):
    report = cli.json(f"{FIT} -o m.hr --validation d.npz:Xv d.npz:Yv --device {main_device}")
    model = hr.operators.KernelOperator(device=main_device)
    model.fit(data["X"], data["Y"], validation=(data["Xv"], data["Yv"]))
    assert (report["N"], report["rank"], report["output_shape"]) == (80, 2, [300, 2])
    assert report["validation_error"] == model.validation_error_
    assert np.array_equal(predicted(cli, f"m.hr d.npz:Xt --device {main_device}"), model.predict(data["Xt"]))


@pytest.mark.parametrize(
    "settings",
    [
        {"shape": "trainable", "mean": "none", "search": "published"},
        {"kernel": "matern", "radius": 2.0, "nugget": 1e-7, "output_tol": 1e-3},
        {"density": 0.3, "ordering": "amd", "evaluation": "lagrange", "output_tol": "auto"},
        {"max_density": 0.4},
    ],
)
def test_options_reach_the_model(cli, data, settings):
    given = " ".join(f"--{name.replace('_', '-')} {value}" for name, value in settings.items())
    assert "Saved" in cli.ok(f"{FIT} -o m.hr --N 40 {given}")
    model = hr.load("m.hr")
    assert model.n_runs_ == 40 and settings.items() <= model.get_params().items()


def test_amplitude_scaling(cli):
    np.save("x.npy", np.outer(np.linspace(1, 2, 20), [1, 2, 3]))
    np.save("q.npy", [10.0, 20, 30])
    cli.ok("operator fit x.npy x.npy -o m.hr --amplitude-scaling")
    assert hr.load("m.hr").amplitude_scaling
    np.testing.assert_allclose(predicted(cli, "m.hr q.npy"), [[10, 20, 30]])


@pytest.mark.parametrize("period", ["none", "0", "6.283185307179586"])
def test_points(cli, data, period):
    cli.ok(f"{FIT} -o m.hr {HELD} --nodes d.npz:nodes --period 6.283185307179586,{period}")
    assert hr.load("m.hr").field_.options["period"] == (2 * np.pi, 2 * np.pi if len(period) > 4 else None)
    np.testing.assert_allclose(predicted(cli, "m.hr d.npz:Xt --points d.npz:points"), data["truth"], atol=0.02)


@pytest.mark.parametrize("times", ["0,0.5,1", "d.npz:times"])
def test_times(cli, data, times):
    cli.ok(f"operator fit d.npz:X d.npz:Yk -o m.hr {HELD} --nodes d.npz:nodes --times {times}")
    assert predicted(cli, "m.hr d.npz:Xt --points d.npz:points").shape == (10, 7, 3, 2)
    found = predicted(cli, "m.hr d.npz:Xt --points d.npz:points --time 0.25")
    np.testing.assert_allclose(found, 1.25 * data["truth"], atol=0.03)


@pytest.mark.parametrize("vectors", ["row", "column"])
def test_matlab_vectors(cli, data, vectors):
    """A vector is many runs of one number, or one run, as the model needs."""
    t = np.linspace(0, 1, 40)
    arrays = {"t": t, "y": np.sin(t), "q": [0.3, 0.6], "run": data["Xt"][0], "point": data["points"][0]}
    scipy.io.savemat("v.mat", arrays, oned_as=vectors)
    cli.ok("operator fit v.mat:t v.mat:y -o m.hr")
    np.testing.assert_allclose(predicted(cli, "m.hr v.mat:q"), np.sin([0.3, 0.6]), rtol=1e-4)
    cli.ok(f"{FIT} -o m.hr {HELD} --nodes d.npz:nodes")
    np.testing.assert_allclose(predicted(cli, "m.hr v.mat:run --points v.mat:point"), data["truth"][:1, :1], atol=0.02)


def test_flagged_queries_and_none(cli, data):
    cli.ok(f"{FIT} -o m.hr {HELD}")
    np.savez("q.npz", odd=data["Xt"][:3] * [[1], [50], [1]], none=np.empty((0, 6)))
    status, out, err = cli.run("operator predict m.hr q.npz:odd -o out.npy --json")
    assert (status, json.loads(out)["flagged"], err.count("\n")) == (0, [1], 1)
    assert err.startswith("headrace: warning: 1 of 3 queries")
    assert cli.run("operator predict m.hr d.npz:Xt -o out.npy")[2] == ""
    assert predicted(cli, "m.hr q.npz:none").shape == (0, 300, 2)


@pytest.mark.parametrize(
    ("line", "words"),
    [
        (f"{FIT} -o d.npz", "it is the input"),
        (f"{FIT} -o absent/m.hr", "no folder"),
        ("operator fit d.npz d.npz:Y -o n.hr", "name one"),
        ("operator fit d.npz:X d.npz:Yt -o n.hr", "same runs"),
        ("operator fit bad.npz:x bad.npz:y -o n.hr", "move the last axis"),
        ("operator fit bad.npz:nan d.npz:Y -o n.hr", "X[0, 0]"),
        ("operator fit bad.npz:nan d.npz:Y -o new --all-models", "X[0, 0]"),
        (f"{FIT} -o n.hr --N 81", "only 80 runs"),
        (f"{FIT} -o n.hr --N 20 --N 40", "--all-models"),
        (f"{FIT} -o new --all-models --mean none", "leave out"),
        (f"{FIT} -o m.hr --all-models", "it is a file"),
        (f"{FIT} -o n.hr --period 1,1", "--nodes"),
        (f"{FIT} -o n.hr --nodes d.npz:nodes --period 1;1", "--period"),
        (f"{FIT} -o n.hr --nodes d.npz:nodes --period -1,0", "period"),
        ("operator fit d.npz:X d.npz:Yk -o n.hr --nodes d.npz:nodes", "--times"),
        (f"{FIT} -o n.hr --output-tol 2", "--output-tol"),
        (f"{FIT} -o n.hr --output-tol some", "--output-tol"),
        (f"{FIT} -o n.hr --amplitude-scaling", "--amplitude-scaling"),
        (f"{FIT} -o n.hr --memory 1KB", "--memory"),
        ("operator fit max_density.npy d.npz:Y -o n.hr", "max_density.npy is empty"),
        ("operator predict m.hr d.npz:Xt -o d.npz", "it is the input"),
        ("operator predict m.hr d.npz:Xt -o out.csv", ".npy"),
        ("operator predict m.hr d.npz:nodes -o out.npy", "shape"),
        ("operator predict m.hr d.npz:Xt -o out.npy --points d.npz:points", "--nodes"),
        ("operator predict ridge.hr d.npz:Xt -o out.npy", "use 'headrace predict'"),
        ("predict m.hr d.npz:Xt -o out.npy", "use 'headrace operator predict'"),
        (f"operator cost m.hr {TEST} --N 7", "their sizes are 80"),
        (f"operator cost m.hr {TEST} --compare-models best", "fixed_affine"),
        (f"operator cost absent.hr {TEST}", "absent.hr"),
        (f"operator cost ridge.hr {TEST}", "not an operator"),
        ("operator cost m.hr --test d.npz:Xt d.npz:Y", "m.hr: Y"),
    ],
)
def test_refusals(cli, data, line, words):
    cli.ok(f"{FIT} -o m.hr {HELD}")
    np.savez("bad.npz", nan=data["X"] * np.nan, x=data["X"].T, y=data["Y"].T)
    Path("max_density.npy").touch()
    hr.kernel.KernelRidge().fit([[0.0], [1.0]], [3.0, 5.0]).save("ridge.hr")
    assert words in cli.refuses(line)
    assert not Path("new").exists()


def test_a_campaign_and_its_costs(cli, data, main_device):
    reports = lines(cli.ok(f"{FIT} -o runs --all-models --N 80 --N 9 --json --device {main_device}"))
    assert [(row["N"], row["model"]) for row in reports] == [(size, name) for size in (9, 80) for name in MODELS]
    alone = hr.operators.KernelOperator(shape="trainable", mean="none", device=main_device)
    assert hr.load("runs/trainable_no_poly_N9.hr").radius_ == alone.fit(data["X"][:9], data["Y"][:9]).radius_

    cli.ok(f"{FIT} -o runs --all-models --N 80 --N 9 --nugget 1e-6")
    rows = lines(cli.ok(f"operator cost runs {TEST} --device {main_device}"))
    assert [row["case"] for row in rows] == [f"{name}_N{size}" for name in sorted(MODELS) for size in (9, 80)]
    for row in rows:
        assert row["case"] == f"{row['model']}_N{row['N']}" and len(row["warm_100query_seconds"]) == 2
        assert row["prediction_rel_diff"] < 1e-8
    assert rows[1]["test_error"] == pytest.approx(hr.load("runs/fixed_affine_N80.hr").error(data["Xt"], data["Yt"]))

    assert len(lines(cli.ok(f"operator cost runs {TEST} --N 80 --compare"))) == 16
    for name in *MODELS, "fixed_affine_N80":
        rows = lines(cli.ok(f"operator cost runs {TEST} --N 80 --rule default --compare-models {name}"))
        assert [row["model"] for row in rows if "/" in row["ordering"]] == [name.removesuffix("_N80")] * 4
        assert [row["ordering"] for row in rows].count("dissection") == 3
    assert "--N 5 matches no model" in cli.run(f"operator cost runs {TEST} --N 9 --N 5")[2]


def test_a_failing_model_loses_no_other(cli, data, monkeypatch):
    fit = hr.operators.KernelOperator.fit

    def failing(self, *arguments, **options):
        if (self.shape, self.mean) == ("trainable", "none"):
            raise np.linalg.LinAlgError("KernelOperator.fit: no factor.")
        return fit(self, *arguments, **options)

    monkeypatch.setattr(hr.operators.KernelOperator, "fit", failing)
    status, out, err = cli.run(f"{FIT} -o runs --all-models")
    assert (status, err) == (1, "headrace: error: runs/trainable_no_poly_N80.hr was not written: no factor.\n")
    assert len(list(Path("runs").iterdir())) == out.count(".hr") == 3


def test_changed_predictions_are_reported(cli, data, monkeypatch):
    report = hr.operators.cost_report

    def changing(*arguments, case, **options):
        if case == "a":
            raise np.linalg.LinAlgError("operators.cost_report: the ordering amd changes the predictions.")
        return report(*arguments, case=case, **options)

    monkeypatch.setattr(hr.operators, "cost_report", changing)
    for name in "ab":
        cli.ok(f"{FIT} -o {name}.hr {HELD}")
    status, out, err = cli.run(f"operator cost a.hr b.hr {TEST}")
    assert (status, [row["case"] for row in lines(out)]) == (1, ["b"])
    assert err == "headrace: error: a.hr: the ordering amd changes the predictions.\n"
    assert "changes" in cli.refuses(f"operator cost a.hr {TEST}")


@pytest.mark.parametrize("case", ["burgers", "darcy"])
def test_real_runs(cli, data_dir, case):
    Path("d.npz").symlink_to(data_dir / "operator" / f"{case}.npz")
    report = cli.json("operator fit d.npz:X_train d.npz:Y_train -o m.hr --validation d.npz:X_val d.npz:Y_val")
    with np.load("d.npz") as published:
        validation_error, test_error = published["affine_selection"][1, :2]
    assert report["validation_error"] <= 1.1 * validation_error
    assert cli.json("operator cost m.hr --test d.npz:X_test d.npz:Y_test")["test_error"] <= 1.2 * test_error

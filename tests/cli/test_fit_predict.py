"""`headrace fit` and `headrace predict` give the right numbers, and refuse bad input in one line."""

import json
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import headrace as hr
from headrace.cli.scoring import hold_out, least_squares

FIT = "fit waves.csv --target y -o m.hr --sigma 1"


def numbers(cells):
    return np.array(cells, dtype=float)


def design(waves, train):
    x = np.column_stack([waves["a"], waves["b"]])
    return np.column_stack([(x - x[train].mean(0)) / x[train].std(0), waves["kind"][:, None] == ["low", "mid", "top"]])


def test_regression_matches_a_direct_solve(cli, waves, main_device):
    report = cli.json(f"{FIT} --penalty 1e-4 --device {main_device}")
    predicted = numbers(cli.predictions("m.hr", "waves.csv"))

    train, test = hold_out(np.arange(400))
    x, y = design(waves, train), waves["y"]
    k = np.exp(-((x[:, None] - x[train]) ** 2).sum(2) / 2)
    expected = k @ np.linalg.solve(k[train] + 1e-4 * 320 * np.eye(320), y[train] - y[train].mean()) + y[train].mean()
    linear = x[test] @ np.linalg.lstsq(x[train], y[train], rcond=None)[0]
    np.testing.assert_allclose(predicted, expected, atol=0.02)
    assert report.pop("seconds") > 0
    assert report == {
        "metric": "rmse",
        "score": pytest.approx(np.sqrt(np.mean((predicted - y)[test] ** 2)), rel=1e-3),
        "linear_score": pytest.approx(np.sqrt(np.mean((linear - y[test]) ** 2)), rel=1e-5),
        "rows": 400,
        "dropped": 0,
        "sigma": 1,
        "penalty": 1e-4,
        "centers": 320,
    }


@pytest.mark.parametrize(("n", "d"), [(50, 7), (7, 50)])
def test_the_linear_model_is_least_squares(n, d):
    rng = np.random.default_rng(0)
    x, y, x_new = rng.normal(size=(n, d)), rng.normal(size=(n, 2)), rng.normal(size=(9, d))
    x[:, 1] = 1 - x[:, 0]
    weights = np.linalg.lstsq(x - x.mean(0), y - y.mean(0), rcond=None)[0]
    np.testing.assert_allclose(least_squares(x, y, x_new), (x_new - x.mean(0)) @ weights + y.mean(0), atol=1e-5)


def test_held_out_rows_do_not_reach_the_model(cli, save, waves):
    cli.ok(FIT)
    before = cli.predictions("m.hr", "waves.csv")
    held = np.isin(np.arange(400), hold_out(np.arange(400))[1])
    save("other.csv", {**waves, "a": waves["a"] + 1e3 * held, "y": waves["y"] - 1e3 * held})
    cli.ok(FIT.replace("waves", "other"))
    assert cli.predictions("m.hr", "waves.csv") == before


def test_a_category_seen_only_in_held_out_rows(cli, save, waves):
    kinds = list(waves["kind"])
    kinds[hold_out(np.arange(400))[1][0]] = "rare"
    save("waves.csv", {**waves, "kind": kinds})
    cli.ok(FIT)
    assert len(cli.predictions("m.hr", "waves.csv")) == 400


@pytest.mark.parametrize(("shift", "scale"), [(1e10, 1), (0, 1e-30), (0, 1e200)])
def test_units_do_not_matter(cli, save, waves, shift, scale):
    plain = cli.json(FIT)["score"]
    save("waves.csv", {**waves, "a": waves["a"] * scale + shift, "y": waves["y"] * scale + shift})
    assert cli.json(FIT)["score"] / scale == pytest.approx(plain, abs=2e-3)


@pytest.mark.parametrize("labels", [("in", "out"), ("=1+1", "[red]x", "é"), ("False", "True")])
def test_a_text_target_is_classified(cli, save, waves, labels):
    y = np.array(labels)[(np.abs(waves["a"]) / 3 * len(labels)).astype(int)]
    save("rings.csv", {"a": waves["a"], "y": y})
    report = cli.json("fit rings.csv --target y -o m.hr --sigma 0.5")
    assert report["metric"] == "accuracy"
    assert report["score"] > 0.9 > 0.7 > report["linear_score"]
    assert np.mean(np.array(cli.predictions("m.hr", "rings.csv")) == np.char.replace(y, "=", "'=")) > 0.95


def test_text_makes_classes_of_numbers(cli, save, waves):
    save("signs.csv", {"a": waves["a"], "y": np.sign(waves["a"]).astype(int)})
    assert cli.json("fit signs.csv --target y -o m.hr")["metric"] == "rmse"
    assert cli.json("fit signs.csv --target y --text y -o m.hr")["metric"] == "accuracy"
    save("new.csv", {"a": [2, -2]})
    assert cli.predictions("m.hr", "new.csv") == ["1", "-1"]


@pytest.mark.parametrize("kernel", ["gaussian", "laplacian", "matern", "linear", "polynomial"])
def test_kernels(cli, waves, kernel):
    report = cli.json(f"fit waves.csv --target y -o m.hr --kernel {kernel} --centers 100")
    with pytest.warns(UserWarning, match="takes encoded features"):
        model = hr.load("m.hr")
    assert type(model.kernel_).__name__.lower() == kernel
    assert (report["sigma"] is None) == (kernel in ("linear", "polynomial"))
    assert report["centers"] == 100
    assert report["score"] < 1.01 * report["linear_score"]


def test_formats_agree(cli, waves):
    pq.write_table(pa.table({**waves, "kind": pa.array(waves["kind"]).dictionary_encode()}), "waves.parquet")
    Path("waves.txt").write_text(Path("waves.csv").read_text().replace(",", "\t"))
    score = cli.json(FIT)["score"]
    assert cli.json(FIT.replace("csv", "parquet"))["score"] == score
    assert cli.json(FIT.replace("csv", "txt --format tsv"))["score"] == score
    assert cli.predictions("m.hr", "waves.parquet") == cli.predictions("m.hr", "waves.csv")


def test_the_order_of_columns_does_not_matter(cli, save, waves):
    score = cli.json(FIT)["score"]
    save("waves.csv", dict(reversed(waves.items())))
    assert cli.json(FIT)["score"] == score


def test_predict_matches_by_name_and_keeps_the_order(cli, save, waves):
    cli.ok(FIT)
    save("new.csv", {"KIND": waves["kind"][::-1], "unused": [""] * 400, " b": waves["b"][::-1], "a": waves["a"][::-1]})
    expected = numbers(cli.predictions("m.hr", "waves.csv"))[::-1]
    np.testing.assert_allclose(numbers(cli.predictions("m.hr", "new.csv")), expected, atol=1e-3)


def test_no_rows_give_no_predictions(cli, save, waves):
    cli.ok(FIT)
    save("new.csv", {"a": [], "b": [], "kind": []})
    assert cli.predictions("m.hr", "new.csv") == []


def test_missing_values(cli, save, waves):
    cli.ok(FIT)
    columns = {name: list(values) for name, values in waves.items()}
    columns["b"][6], columns["kind"][6], columns["kind"][8], columns["y"][20] = "", "", "", "NA"
    save("waves.csv", columns)
    assert "row 7, column 'b'" in cli.refuses(FIT)
    assert "row 7, column 'b'" in cli.refuses("predict m.hr waves.csv -o out.csv")
    report = cli.json(f"{FIT} --drop-missing")
    assert (report["rows"], report["dropped"]) == (397, 3)
    assert cli.json(f"{FIT} --drop-missing --features a")["dropped"] == 1


def test_constant_columns_and_tiny_tables(cli, save):
    save("flat.csv", {"x": [1] * 5, "c": ["a"] * 5, "y": [2.5] * 5})
    assert cli.json("fit flat.csv --target y -o m.hr --centers 50")["score"] == 0
    assert cli.predictions("m.hr", "flat.csv") == ["2.5"] * 5


def test_the_report_shows_names_as_they_are(cli, save, waves):
    save("odd.csv", {"[red]a[/red]\x1b[2J": waves["a"], "kind": waves["kind"], "y": waves["y"]})
    out = cli.ok("fit odd.csv --target y -o m.hr")
    assert "[red]a[/red]\\x1b[2J" in out
    assert "kind (3)" in out
    assert "320 to train, 80 held out" in out


@pytest.mark.parametrize(
    ("columns", "message"),
    [
        ({"x": [], "y": []}, "no rows"),
        ({"x": range(4), "y": range(4)}, "at least 5"),
        ({"y": range(9)}, "no column but the target"),
        ({"x": range(9), "y": ["a"] * 9}, "only class"),
        ({"x": range(9), "y": list("abcdefghi")}, "no class of 'y' has two rows"),
        ({"x": range(9), "y": ["2024-01-01"] * 9}, "holds dates"),
        ({"x": [""] * 9, "y": range(9)}, "whole column"),
        ({"x": [1, 2, "3..", 4, 5, 6], "y": range(6)}, "row 3, column 'x': '3..' is not a number"),
        ({"x": [f"id{i}" for i in range(99)], "y": range(99)}, "--features"),
    ],
)
def test_bad_tables(cli, save, columns, message):
    save("bad.csv", columns)
    assert message in cli.refuses("fit bad.csv --target y -o m.hr")


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ("--target z", "no column 'z'"),
        ("--features a,z", "no column 'z'"),
        ("--features a,Y", "has the target"),
        ("--features a,a", "both mean column 1"),
        ("--features ,", "--features"),
        ("--sigma 0", "--sigma"),
        ("--sigma wide", "--sigma"),
        ("--penalty nan", "--penalty"),
        ("--centers 0", "--centers"),
        ("--kernel linear", "no length scale"),
        ("--kernel cosine", "--kernel"),
        ("--format parquet", "not Parquet"),
        ("--memory 1kB", "Raise --memory"),
        ("--memory plenty", "plenty"),
        ("--device cuda:99", "cuda"),
        ("--device tpu", "tpu"),
        ("-o waves.csv", "is the input"),
        ("-o absent/m.hr", "no folder"),
    ],
)
def test_bad_options(cli, waves, options, message):
    assert message in cli.refuses(f"{FIT} {options}")


def test_bad_predictions(cli, save, waves):
    cli.ok(FIT)
    Path("cut.hr").write_bytes(Path("m.hr").read_bytes()[:-9])
    save("short.csv", {"a": [1], "kind": ["low"]})
    save("unseen.csv", {"a": [1, 1], "b": [1, 1], "kind": ["low", "sky"]})
    for line, message in {
        "m.hr absent.csv -o out.csv": "absent.csv",
        "absent.hr waves.csv -o out.csv": "absent.hr",
        "cut.hr waves.csv -o out.csv": "cut.hr",
        "waves.csv m.hr -o out.csv": "waves.csv",
        "m.hr short.csv -o out.csv": "no column 'b'",
        "m.hr unseen.csv -o out.csv": "row 2, column 'kind': 'sky'",
        "m.hr waves.csv -o waves.csv": "is the input",
        "m.hr waves.csv -o m.hr": "is the input",
        "m.hr waves.csv -o out.parquet": "as CSV",
        "m.hr waves.csv -o out.png": "as CSV",
    }.items():
        assert message in cli.refuses(f"predict {line}")


def test_an_encoding_that_does_not_fit_its_model(cli, waves):
    cli.ok(FIT)
    model = hr.load("m.hr")
    record = json.loads(model.metadata_["table_encoding"])
    del record["features"][0]
    for text, message in {json.dumps(record): "another model", "{": "damaged"}.items():
        model.save("odd.hr", metadata={"table_encoding": text})
        assert message in cli.refuses("predict odd.hr waves.csv -o out.csv")


def test_features_cannot_swap_the_columns_of_a_data_frame(cli, waves):
    frame = pytest.importorskip("pandas").DataFrame({"b": waves["b"], "a": waves["a"]})
    model = hr.kernel.KernelRidge(centers=50, random_state=0).fit(frame, waves["y"])
    model.save("m.hr")
    np.testing.assert_allclose(numbers(cli.predictions("m.hr", "waves.csv", "--features b,a")), model.predict(frame))
    assert "another order" in cli.refuses("predict m.hr waves.csv -o swapped.csv --features a,b")


def test_a_model_saved_from_python(cli, waves):
    x = np.column_stack([waves["b"], waves["a"]])
    model = hr.kernel.KernelRidge(centers=50, random_state=0).fit(x, waves["y"])
    model.save("m.hr")
    assert "--features" in cli.refuses("predict m.hr waves.csv -o out.csv")
    np.testing.assert_allclose(numbers(cli.predictions("m.hr", "waves.csv", "--features b,a")), model.predict(x))

    model.fit(x, x).save("m.hr")
    cli.ok("predict m.hr waves.csv -o out.csv --features b,a")
    written = np.genfromtxt("out.csv", delimiter=",", names=True)
    np.testing.assert_allclose(written["prediction_2"], model.predict(x)[:, 1])

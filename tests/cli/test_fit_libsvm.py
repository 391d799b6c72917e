"""`headrace fit` and `headrace predict` on LIBSVM text."""

from pathlib import Path

import numpy as np
import pytest
from scipy import sparse

import headrace as hr
from headrace.cli import scoring

FIT = "fit train.svm -o m.hr --sigma 2 --penalty 1e-3"


def write(name, x, labels, first=1):
    pairs = [" ".join(f"{j + first}:{row[j]}" for j in np.flatnonzero(row)) for row in x]
    Path(name).write_text("".join(f"{label} {row}\n" for label, row in zip(labels, pairs, strict=True)))


def draw(seed, n, d):
    rng = np.random.default_rng(seed)
    return rng.normal(size=(n, d)) * (rng.random((n, d)) < 0.6)


def ridge(x, y, new, kernel=lambda a, b: np.exp(-((a[:, None] - b) ** 2).sum(2) / 8)):
    """What FIT should predict from the training rows `x`."""
    return kernel(new, x) @ np.linalg.solve(kernel(x, x) + 1e-3 * len(x) * np.eye(len(x)), y - y.mean(0)) + y.mean(0)


@pytest.fixture
def rows(cli):
    x = draw(0, 100, 5)
    y = 50 + 10 * np.sin(x[:, 0]) + x[:, 4]
    write("train.svm", x, y)
    return x, y


def test_regression_matches_a_direct_solve(cli, rows, main_device):
    (x, y), (train, test) = rows, scoring.hold_out(np.arange(100))
    report = cli.json(f"{FIT} --device {main_device},{main_device}")
    expected = ridge(x[train], y[train], x)
    np.testing.assert_allclose(np.array(cli.predictions("m.hr", "train.svm"), float), expected, atol=0.02)
    ones = np.column_stack([x, np.ones(100)])
    linear = ones[test] @ np.linalg.lstsq(ones[train], y[train], rcond=None)[0]
    assert report["score"] == pytest.approx(scoring.rmse(expected[test], y[test]), rel=0.01)
    assert report["linear_score"] == pytest.approx(scoring.rmse(linear, y[test]))
    assert (report["metric"], report["rows"], report["centers"]) == ("rmse", 100, 80)
    np.testing.assert_array_equal(np.sort(hr.load("m.hr").centers_.toarray(), 0), np.sort(x[train], 0))


@pytest.mark.parametrize("kernel", ["gaussian", "polynomial"])
@pytest.mark.parametrize(("first", "last"), [(1, 3), (1, 8), (0, 5)])
def test_other_indices_than_in_training(cli, rows, kernel, first, last):
    (x, y), (train, _) = rows, scoring.hold_out(np.arange(100))
    cli.ok(f"fit train.svm -o m.hr --penalty 1e-3 --kernel {kernel}" + " --sigma 2" * (kernel == "gaussian"))
    new = draw(1, 20, last + 1 - first)
    write("new.txt", new, [0] * 20, first)
    padded = np.pad(x[train], [(0, 0), (1, 3)]), y[train], np.pad(new, [(0, 0), (first, 8 - last)])
    expected = ridge(*padded) if kernel == "gaussian" else ridge(*padded, lambda a, b: (a @ b.T + 1) ** 3)
    np.testing.assert_allclose(np.array(cli.predictions("m.hr", "new.txt"), float), expected, atol=0.05)
    assert ("all zero in the fit" in cli.run("predict m.hr new.txt -o out.csv")[2]) == (last != 3)


@pytest.mark.parametrize("labels", [("-1", "+1"), ("0.50", "1e1"), ("10", "9"), ("1", "02", "3.0")])
def test_classes_keep_their_spelling(cli, labels):
    codes = np.arange(60) % len(labels)
    x, spelled = 3 * np.eye(3)[codes] + 0.1 * draw(0, 60, 3), [labels[code] for code in codes]
    write("train.svm", x, spelled, first=0)
    report = cli.json(FIT + " --text label" * (len(labels) > 2))
    assert (report["metric"], report["score"], report["linear_score"]) == ("accuracy", 1, 1)
    assert cli.predictions("m.hr", "train.svm") == spelled
    write("new.svm", np.column_stack([x, np.ones(60)]), [""] * 60, first=0)
    assert cli.predictions("m.hr", "new.svm") == spelled


def test_several_whole_labels_are_regressed_with_a_hint(cli):
    write("train.svm", draw(0, 30, 3), np.arange(30) % 3)
    _, out, err = cli.run(FIT)
    assert "RMSE" in out
    assert "--text label" in err


def test_the_largest_index_stays_sparse(cli):
    Path("train.svm").write_text("".join(f"{i % 2} {2**31 - 1 - i % 2}:{1 + i / 99}\n" for i in range(30)))
    assert cli.json("fit train.svm -o m.hr --tune --memory 200MB")["score"] == 1
    assert cli.predictions("m.hr", "train.svm") == ["0", "1"] * 15


def test_heart_scale(cli, data_dir):
    path = data_dir / "kernel" / "heart_scale.txt"
    report = cli.json("fit --format libsvm --sigma 3 --penalty 1e-2 -o m.hr", str(path))
    assert (report["metric"], report["rows"]) == ("accuracy", 270)
    assert min(report["score"], report["linear_score"]) > 0.7
    actual = [line.split()[0] for line in path.read_text().splitlines()]
    assert np.mean(np.array(cli.predictions("m.hr", path)) == actual) > 0.83


def test_a_model_saved_from_python(cli, rows):
    x, y = rows
    model = hr.kernel.KernelRidge(hr.kernel.Gaussian(2.0), penalty=1e-3).fit(x, y)
    model.save("m.hr")
    np.testing.assert_allclose(np.array(cli.predictions("m.hr", "train.svm"), float), model.predict(x))
    Path("new.svm").write_text("0 1:1\n0 6:1\n")
    assert "row 2 has index 6" in cli.refuses("predict m.hr new.svm -o out.csv")


@pytest.mark.parametrize(("n", "d"), [(200, 30), (2000, 600), (50, 3000)])
def test_the_sparse_linear_model_is_least_squares(n, d):
    rng = np.random.default_rng(0)
    x, y = (rng.random((n, d)) < 0.05) * 10.0 ** rng.integers(-3, 6, d), rng.normal(size=(n, 2))
    ones = np.column_stack([x / np.maximum(x.max(0), 1e-3), np.ones(n)])
    expected = ones @ np.linalg.lstsq(ones, y, rcond=None)[0]
    actual = scoring.least_squares(sparse.csr_array(x), y, sparse.csr_array(x[:9]))
    np.testing.assert_allclose(actual, expected[:9], atol=1e-3)


@pytest.mark.parametrize(
    ("text", "options", "message"),
    [
        ("1 1:1\n2 1:x\n", "", "train.svm: row 2: '1:x'"),
        ("1 1:1\n\n1:2\n", "", "row 3 has no label"),
        ("1 1:1\n2 1:2\n", "", "at least 5"),
        ("+1 1:1\n" * 9, "", "label +1"),
        ("1\n2\n" * 9, "", "no row has a feature"),
        ("".join(f"{i} 1:1\n" for i in range(9)), "--text label", "too many"),
        *(("", option, option.split()[0]) for option in ["--target y", "--features a", "--drop-missing", "--text a"]),
    ],
)
def test_bad_input_is_one_line(cli, text, options, message):
    Path("train.svm").write_text(text)
    assert message in cli.refuses(f"{FIT} {options}")


@pytest.mark.usefixtures("rows", "waves")
def test_tables_and_libsvm_text_are_not_mixed_up(cli):
    cli.ok(FIT)
    cli.ok("fit waves.csv --target y -o table.hr")
    assert "fitted to LIBSVM" in cli.refuses("predict m.hr waves.csv -o out.csv")
    assert "not a label" in cli.refuses("predict m.hr waves.csv -o out.csv --format libsvm")
    assert "fitted to a table" in cli.refuses("predict table.hr train.svm -o out.csv")
    assert "--target" in cli.refuses("fit waves.csv -o m.hr")
    hr.load("m.hr").save("m.hr", metadata={"libsvm_encoding": '{"version": 1, "first_index": 7}'})
    assert "damaged" in cli.refuses("predict m.hr train.svm -o out.csv")

"""LIBSVM text is read as written, and a bad row is named."""

import bz2
import gzip
from pathlib import Path

import numpy as np
import pytest

from headrace.io import has_libsvm_suffix, libsvm, read_libsvm

TEXT = "+1 1:0.5 3:-2e1\n-1 2:+.25\n"


@pytest.fixture
def read(tmp_path):
    def read(data):
        path = tmp_path / "rows.svm"
        path.write_bytes(data if isinstance(data, bytes) else data.encode())
        return read_libsvm(path)

    return read


@pytest.mark.parametrize(
    "data",
    [
        TEXT,
        TEXT.rstrip(),
        TEXT.replace("\n", " \r\n"),
        TEXT.replace("\n", "\r"),
        TEXT.replace(" ", "\t  ").replace("\n", "\n "),
        TEXT.replace(" ", "\u00a0"),
        TEXT.replace("\n", " # größe 9:9\n").encode("cp1252"),
        "".join("\ufeff" + line for line in TEXT.splitlines(keepends=True)),
        TEXT.encode("utf-16"),
        gzip.compress(TEXT.encode(), mtime=0),
        bz2.compress(TEXT.encode()),
        "# header\n\n+1 qid:3 3:-20 1:0.5#tight\n  \n-1 qid:4 002:0.125 2:0.125\n",
    ],
)
def test_spellings_of_the_same_rows(read, data):
    rows = read(data)
    assert rows.features.toarray().tolist() == [[0, 0.5, 0, -20], [0, 0, 0.25, 0]]
    assert (rows.labels.tolist(), rows.spellings.to_pylist(), rows.first_index) == ([1, -1], ["+1", "-1"], 1)


def test_bare_labels_absent_labels_and_index_zero(read):
    rows = read("3\n\n0:2 1:1 1:1\n# no row\n4.\n")
    assert rows.features.toarray().tolist() == [[0, 0], [2, 2], [0, 0]]
    np.testing.assert_array_equal(rows.labels, [3, np.nan, 4])
    assert (rows.row_numbers.tolist(), rows.first_index, rows.row_of(0)) == ([1, 3, 5], 0, 3)
    assert [("repeated" in note, "skipped 2" in note) for note in rows.notes] == [(True, False), (False, True)]


@pytest.mark.parametrize("chunk", [1, 1 << 24])
@pytest.mark.parametrize(
    ("line", "reason"),
    [
        *((f"1 {token}", "not index:value") for token in ["2", "2:", ":2", "-2:1", "1.5:1", "a:1", "2:1,5", "1:2:3"]),
        *((line, "not finite") for line in ["1 2:nan", "1 2:-Inf", "NaN"]),
        *((line, "not a label") for line in ["spam", "1,2", "0x10"]),
        *((f"1 {index}:1", "index above") for index in [2**31, 10**30]),
        *((line, "beyond 1e") for line in ["1 2:1e999", "1 2:-1e200", "1e999"]),
    ],
)
def test_the_first_bad_token_is_named(read, monkeypatch, chunk, line, reason):
    monkeypatch.setattr(libsvm, "_CHUNK_BYTES", chunk)
    with pytest.raises(ValueError, match=reason) as error:
        read(f"# note\n1 1:1\n\n{line}\n1 oops\n")
    assert f"rows.svm: row 4: {line.split()[-1]!r}" in str(error.value)


@pytest.mark.parametrize("text", ["", "\n \n", "# only this\n"])
def test_a_file_without_rows(read, text):
    with pytest.raises(ValueError, match="no rows"):
        read(text)


@pytest.mark.parametrize("chunk", [1, 100, 1 << 24])
def test_random_rows_come_back_exactly(read, monkeypatch, chunk):
    monkeypatch.setattr(libsvm, "_CHUNK_BYTES", chunk)
    rng = np.random.default_rng(0)
    x, y = rng.normal(size=(61, 9)) * (rng.random((61, 9)) < 0.2), rng.normal(size=61)
    pairs = [" ".join(f"{j}:{row[j]}" for j in rng.permutation(np.flatnonzero(row))) for row in x]
    rows = read("".join(f"{label} {row}\n\n" for label, row in zip(y, pairs, strict=True)))
    np.testing.assert_array_equal(rows.features.toarray(), x)
    np.testing.assert_array_equal(rows.labels, y)
    np.testing.assert_array_equal(rows.row_numbers, np.arange(1, 122, 2))


def test_heart_scale_as_scikit_learn_reads_it(data_dir):
    path = data_dir / "kernel" / "heart_scale.txt"
    x, y = pytest.importorskip("sklearn.datasets").load_svmlight_file(path)
    rows = read_libsvm(path)
    np.testing.assert_array_equal(rows.features.toarray()[:, 1:], x.toarray())
    np.testing.assert_array_equal(rows.labels, y)


def test_suffixes():
    names = ["a.svm", "a.LibSVM", "a.svm.gz", "a.svm.csv", "svm", "a.txt"]
    assert [name for name in names if has_libsvm_suffix(Path(name))] == names[:3]

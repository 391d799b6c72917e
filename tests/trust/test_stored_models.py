"""Files of every format version still load and predict, and a failed save leaves the old file whole.

The files in tests/data/models are never written again: each is what an earlier release stored, and predictions.json has
what that release predicted from it.
"""

import json
import signal
import struct
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import headrace as hr
from headrace import _load
from headrace.cli import main
from support import run_python

FOLDER = Path(__file__).parents[1] / "data" / "models"
STORED = json.loads((FOLDER / "predictions.json").read_text())
RIDGE = FOLDER / "1" / "ridge.hr"


@pytest.mark.parametrize("name", STORED)
def test_a_stored_model_predicts_what_it_did(main_device, name, tmp_path):
    hr.load(FOLDER / name).save(tmp_path / "again")
    for path in FOLDER / name, tmp_path / "again":
        model, record = hr.load(path).set_params(device=main_device), STORED[name]
        assert (type(model).__name__, model.metadata_) == (record["kind"], {"note": "café"})
        for method, expected in record["results"].items():
            found = getattr(model, method)(np.array(record["X"]), **record["options"])
            if found.dtype.kind == "f":
                np.testing.assert_allclose(found, expected, rtol=0, atol=record["tol"] * np.abs(expected).max())
            else:
                assert found.tolist() == expected


@pytest.mark.parametrize(
    ("name", "rows", "expected"),
    [
        ("1/table.hr", "rows.csv", [52.255822645538494, 28.21958771417253, 38.39967759718109]),
        ("1/libsvm.hr", "rows.svm", [1.0, -1.0]),
    ],
)
def test_a_model_of_the_command_line_keeps_its_encoding(name, rows, expected, tmp_path):
    assert main(["predict", str(FOLDER / name), str(FOLDER / rows), "-o", str(tmp_path / "out.csv")]) == 0
    np.testing.assert_allclose(np.loadtxt(tmp_path / "out.csv", skiprows=1), expected, rtol=1e-5)


def test_every_kind_is_stored():
    assert {record["kind"] for record in STORED.values()} == {kind.__name__ for kind in _load._estimators()}


@pytest.mark.parametrize("name", STORED)
def test_damage_to_any_kind_is_refused(name, tmp_path):
    whole, path = (FOLDER / name).read_bytes(), tmp_path / "spoilt"
    for at in range(0, len(whole), 37):
        for content in whole[:at], whole[:at] + bytes([whole[at] ^ 1 << at % 8]) + whole[at + 1 :]:
            path.write_bytes(content)
            with pytest.raises(ValueError, match=r"spoilt (is |has format version)"):
                hr.load(path)


def test_a_later_version_asks_for_an_upgrade(tmp_path):
    (tmp_path / "later").write_bytes(RIDGE.read_bytes().replace(b'"version":"1"', b'"version":"2"'))
    with pytest.raises(ValueError, match=r"later has format version 2, but this headrace reads version 1; upgrade"):
        hr.load(tmp_path / "later")


@pytest.mark.parametrize(
    ("header", "length", "message"),
    [
        (b'{"weight": {"dtype": "F32"}}', None, "is not a headrace model file"),
        (b"{", 10**8 + 1, "has a header of 100000001 bytes; the limit is 100000000"),
        (b'{"a":' + b"[" * 10**6, None, "is damaged"),
        (b'{"a":[' + b"{}," * 10**6 + b"{}]}", None, "is not a headrace model file"),
    ],
    ids=["foreign", "long", "deep", "wide"],
)
def test_a_file_larger_than_any_memory_is_refused_by_its_header(tmp_path, header, length, message):
    with (tmp_path / "huge").open("wb") as file:
        file.write(struct.pack("<Q", length or len(header)) + header)
        file.truncate(2**42)  # It takes no room.
    with pytest.raises(ValueError, match=message):
        hr.load(tmp_path / "huge")


SAVE = """
import resource, signal, sys
import headrace as hr

model = hr.load(sys.argv[1])
signal.signal(signal.SIGXFSZ, getattr(signal, sys.argv[2]))
resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
resource.setrlimit(resource.RLIMIT_FSIZE, (100_000, 100_000))
try:
    model.save(sys.argv[1], metadata={"long": "x" * 200_000})
except OSError as error:
    print(error.strerror, error.filename == sys.argv[1])
"""


@pytest.fixture
def old(tmp_path):
    (tmp_path / "model").write_bytes(RIDGE.read_bytes())
    return tmp_path / "model"


def test_a_full_disk_leaves_the_old_file_and_nothing_else(old):
    assert run_python(SAVE, old, "SIG_IGN") == "File too large True"
    assert old.read_bytes() == RIDGE.read_bytes() and list(old.parent.iterdir()) == [old]


def test_a_kill_in_mid_write_leaves_the_old_file(old):
    """The system kills the process at the write that passes the limit."""
    assert subprocess.run([sys.executable, "-c", SAVE, old, "SIG_DFL"], check=False).returncode == -signal.SIGXFSZ
    assert old.read_bytes() == RIDGE.read_bytes()
    assert [path.stat().st_size for path in old.parent.glob(".headrace-*.tmp")] == [100_000]

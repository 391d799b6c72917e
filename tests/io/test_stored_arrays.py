"""Arrays named as FILE or FILE:NAME, as NumPy, h5py and MATLAB write them."""

import pickle
import sys
import zipfile
from pathlib import Path

import numpy as np
import pytest
import scipy.io
import scipy.sparse

from headrace.io import StoredArray

A = np.arange(24.0).reshape(2, 3, 4)


@pytest.fixture(autouse=True)
def _in_a_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def read(text):
    return StoredArray.find(text).read()


def refusal(text):
    with pytest.raises(ValueError) as caught:
        read(text)
    return str(caught.value)


def hdf5(path, mode="w", **options):
    return pytest.importorskip("h5py").File(path, mode, **options)


def save_hdf5(path, arrays):
    with hdf5(path) as file:
        for name, array in arrays.items():
            file[name] = array


def save_v73(path, arrays):
    """MATLAB's layout: its header in a user's block, the axes reversed, and the class as an attribute."""
    with hdf5(path, userblock_size=512) as file:
        file["#refs#/a"] = [0]
        for name, array in arrays.items():
            file[name] = np.atleast_2d(array).T
            file[name].attrs["MATLAB_class"] = np.bytes_("double")
    with Path(path).open("r+b") as file:
        file.write(b"MATLAB 7.3 MAT-file".ljust(124) + b"\x00\x02IM")


WRITERS = {
    "a.npz": lambda path, arrays: np.savez(path, **arrays),
    "packed.npz": lambda path, arrays: np.savez_compressed(path, **arrays),
    "a.h5": save_hdf5,
    "v5.mat": scipy.io.savemat,
    "v7.mat": lambda path, arrays: scipy.io.savemat(path, arrays, do_compression=True),
    "v73.mat": save_v73,
}
MATLAB = ["v5.mat", "v73.mat"]


@pytest.mark.parametrize("path", WRITERS)
def test_names(path):
    WRITERS[path](path, {"X": A})
    assert np.array_equal(read(path), A)
    WRITERS[path](path, {"X": A, "Y": -A})
    assert np.array_equal(read(f"{path}:Y"), -A)
    assert refusal(path) == f"{path} holds 2 arrays (X, Y); name one, as in {path}:X"
    assert refusal(f"{path}:Z") == f"{path}:Z is no array of that file; it has X, Y"
    Path(path).rename("no_suffix")
    assert np.array_equal(read("no_suffix:X"), A)


@pytest.mark.parametrize("path", ["a.npy", *WRITERS])
@pytest.mark.parametrize(
    ("stored", "promoted"), [(">f8", "f8"), (">f4", "f4"), ("f4", "f4"), (">i2", "f8"), ("?", "f8")]
)
def test_types_and_layouts(path, stored, promoted):
    array = np.asfortranarray(A.astype(stored))
    WRITERS.get(path, lambda path, _: np.save(path, array))(path, {"X": array})
    found = read(path)
    assert np.array_equal(found, array) and found.dtype == np.dtype(promoted) and found.flags.c_contiguous


@pytest.mark.parametrize("path", MATLAB)
def test_matlab_vectors_have_one_axis(path):
    WRITERS[path](path, {"row": [[1.0, 2, 3]], "column": [[1.0], [2], [3]], "one": 5.0, "field": A[:1]})
    assert read(f"{path}:row").tolist() == read(f"{path}:column").tolist() == [1, 2, 3]
    assert (read(f"{path}:one").shape, read(f"{path}:field").shape) == ((1,), (1, 3, 4))


def test_files_that_matlab_wrote():
    """SciPy ships one row vector as several versions saved it, on machines of both byte orders."""
    pytest.importorskip("h5py")
    folder = Path(scipy.io.matlab.__file__).parent / "tests" / "data"
    if not folder.is_dir():
        pytest.skip("this SciPy has no test files")
    for name in "testdouble_6.1_SOL2", "testdouble_7.4_GLNX86", "testhdf5_7.4_GLNX86":
        np.testing.assert_allclose(read(f"{folder / name}.mat"), np.arange(9) * np.pi / 4)


def test_colons_and_groups():
    save_hdf5("12:30.h5", {"run:1/u": A, "run:2/u": -A})
    with hdf5("12:30.h5", "r+") as file:
        file["latest"] = sys.modules["h5py"].SoftLink("/run:2/u")
    Path("12").write_text("a shorter start that is a file too")
    assert np.array_equal(read("12:30.h5:run:1/u"), A) and np.array_equal(read("12:30.h5:/run:2/u"), -A)
    assert np.array_equal(read("12:30.h5:latest"), -A)
    assert "it has run:1/u, run:2/u" in refusal("12:30.h5:run:1")
    np.save("a:b.npy", A)
    assert np.array_equal(read("a:b.npy"), A)
    assert "give the file alone" in refusal("a:b.npy:X")


@pytest.mark.parametrize("path", ["a.npz", "a.h5", "v5.mat"])
def test_what_is_not_real_numbers(path):
    WRITERS[path](path, {"z": A + 1j, "words": np.array([b"1", b"2"]), "table": np.zeros(2, "f8,f8")})
    assert "complex" in refusal(f"{path}:z")
    assert ("char" if path in MATLAB else "text") in refusal(f"{path}:words")
    assert ("struct" if path in MATLAB else "records") in refusal(f"{path}:table")


def test_matlab_v5_containers():
    sparse = scipy.sparse.csc_array(np.eye(3))
    scipy.io.savemat("a.mat", {"s": sparse, "mask": sparse.astype(bool), "c": np.array([A, 1], dtype=object)})
    assert "full(" in refusal("a.mat:s") and "full(" in refusal("a.mat:mask") and "cell" in refusal("a.mat:c")


def test_matlab_v73_containers():
    pair = np.zeros(3, [("real", "f8"), ("imag", "f8")])
    save_v73("a.mat", {"words": np.uint16([72, 105]), "none": np.uint64([0, 0]), "z": pair, "s/u": A, "m/data": A})
    with hdf5("a.mat", "r+") as file:
        for name, kind in {"words": "char", "s": "struct", "m": "double"}.items():
            file[name].attrs["MATLAB_class"] = np.bytes_(kind)
        file["none"].attrs["MATLAB_empty"], file["m"].attrs["MATLAB_sparse"] = 1, 3
    for name, word in {"words": "char", "s": "struct", "m": "full(", "z": "complex"}.items():
        assert word in refusal(f"a.mat:{name}")
    assert read("a.mat:none").size == 0 and np.array_equal(read("a.mat:s/u"), A)


def test_packed_numbers_are_not_taken_as_they_are():
    with hdf5("a.nc") as file:
        file.create_dataset("u", data=np.int16([1, 2])).attrs["scale_factor"] = [0.01]
    assert "scale_factor" in refusal("a.nc")


def test_pickles_are_never_loaded(monkeypatch):
    objects = np.array([{}, 1], dtype=object)
    np.save("a.npy", objects)
    np.savez("a.npz", X=objects, Y=A)
    Path("bare.npy").write_bytes(pickle.dumps(A))
    for name in "load", "loads":
        monkeypatch.setattr(pickle, name, lambda *_, **__: pytest.fail("a pickle was loaded"))
    assert "never loaded" in refusal("a.npy") and "never loaded" in refusal("a.npz:X")
    assert "is not a .npy" in refusal("bare.npy")
    assert np.array_equal(read("a.npz:Y"), A)


@pytest.mark.parametrize("path", ["a.npy", *WRITERS])
def test_a_file_cut_short(path):
    WRITERS.get(path, lambda path, _: np.save(path, A))(path, {"X": A})
    whole = Path(path).read_bytes()
    for size in range(0, len(whole) - 8, 7):
        Path(path).write_bytes(whole[:size])
        assert refusal(path).startswith(path)


def test_foreign_and_missing_files():
    Path("a.mat").write_text("# Created by Octave\n# name: X\n1 2 3\n")
    assert "save -v7" in refusal("a.mat:X")
    with zipfile.ZipFile("model.pt", "w") as archive:
        archive.writestr("data.pkl", b"")
    assert "holds no arrays" in refusal("model.pt")
    assert "folder" in refusal(".")
    with pytest.raises(FileNotFoundError, match=r"'absent\.npz'"):
        read("absent.npz:X")


@pytest.mark.parametrize("path", ["a.h5", "v73.mat"])
def test_without_h5py(path, monkeypatch):
    WRITERS[path](path, {"X": A})
    scipy.io.savemat("v5.mat", {"X": A})
    monkeypatch.setitem(sys.modules, "h5py", None)
    with pytest.raises(ImportError, match=r"headrace\[hdf5\]"):
        read(path)
    assert np.array_equal(read("v5.mat"), A)


@pytest.mark.parametrize(
    ("text", "name", "values"),
    [
        ("a;b\n1,5;2\n3;4\n", "", [[1.5, 2], [3, 4]]),
        ("a;b\n1,5;2\n3;4\n", "B", [2, 4]),
        ("# runs\n1.5e+00 2\n3 4\n", "", [[1.5, 2], [3, 4]]),
        ("1.5\n3\n", "", [1.5, 3]),
    ],
)
def test_a_table_is_an_array(tmp_path, text, name, values):
    (tmp_path / "runs.txt").write_text(text)
    assert StoredArray(tmp_path / "runs.txt", name).read().tolist() == values

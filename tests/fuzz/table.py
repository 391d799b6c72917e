"""Any bytes are read, or refused with a reason, by each of the readers of users' text. It takes libFuzzer's flags."""

import contextlib
import sys
import tempfile
import warnings
from pathlib import Path

import atheris

with atheris.instrument_imports(include=["headrace.io", "headrace.period", "headrace.moments"]):
    from headrace import io, period
    from headrace.moments._qbmm.read import read_config


def read_columns(path):
    table = io.read_table(path)
    for name in table.names[:8]:
        with contextlib.suppress(ValueError):
            assert len(table.column(name).values) == len(table.row_numbers)


def attempt(content, path):
    path.write_bytes(content)
    for read in read_columns, period.read, io.read_libsvm, read_config:
        try:
            read(path)
        except (ValueError, MemoryError) as error:
            assert path.name in str(error), "a refusal must name the file"


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    with tempfile.TemporaryDirectory() as folder:
        atheris.Setup(sys.argv, lambda content: attempt(content, Path(folder, "input")))
        atheris.Fuzz()

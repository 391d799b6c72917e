"""Internal. Users' files: readers of tables, LIBSVM text and arrays, their encodings as matrices, and output files.

Importing this package imports pyarrow, so the rest of headrace imports it only where it reads or writes.
"""

# ruff: noqa: E402
from headrace.io.room import choose_allocator, require_disk, require_memory

choose_allocator()

from headrace.io.arrays import StoredArray
from headrace.io.column import Column, Keys
from headrace.io.encoding import Encoding, Variable
from headrace.io.libsvm import LibsvmRows, has_libsvm_suffix, read_libsvm
from headrace.io.libsvm_encoding import LibsvmEncoding, select_columns
from headrace.io.output import append_csv, check_output, whole_file, write_csv
from headrace.io.table import Table, read_parquet_keys, read_table

__all__ = [
    "Column",
    "Encoding",
    "Keys",
    "LibsvmEncoding",
    "LibsvmRows",
    "StoredArray",
    "Table",
    "Variable",
    "append_csv",
    "check_output",
    "has_libsvm_suffix",
    "read_libsvm",
    "read_parquet_keys",
    "read_table",
    "require_disk",
    "require_memory",
    "select_columns",
    "whole_file",
    "write_csv",
]

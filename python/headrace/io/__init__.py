"""Users' files: the table reader, the encoding of a table as a matrix, and output written whole or not at all.

Importing this package imports pyarrow, so the rest of headrace imports it only where it reads or writes.
"""

from headrace.io.column import Column
from headrace.io.encoding import Encoding
from headrace.io.output import check_output, whole_file, write_csv
from headrace.io.table import Table, read_table

__all__ = ["Column", "Encoding", "Table", "check_output", "read_table", "whole_file", "write_csv"]

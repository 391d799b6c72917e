"""What `headrace fit` learns from: a table or LIBSVM text, as matrices of training and held-out rows."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal

import numpy as np
from numpy.typing import NDArray

from headrace._load import TABLE_KEY
from headrace.cli import scoring
from headrace.cli.terminal import counted

if TYPE_CHECKING:
    from headrace.io import Column, LibsvmRows, Table, Variable

#: As `TABLE_KEY`, for LIBSVM text.
LIBSVM_KEY = "libsvm_encoding"

#: The name of LIBSVM text's target.
LABEL = "label"

_LEAST_ROWS = 5  # so that a fifth of them is a row
_COLUMNS_SHOWN = 8
_MOST_CLASSES = 1000  # as in a table's column
_FEW_LABELS = 30  # whole numbers with no more values than this may well be classes

_CELL_BYTES = 12  # a value, and its feature
_ROW_BYTES = 48  # the indices of the split, the targets, and the copies that standardize a column


@dataclass(frozen=True)
class TrainingData:
    """Dense or CSR rows and their targets: numbers in the file's units or, with `labels`, places in that."""

    x: Any
    y: NDArray[np.float64]
    x_test: Any
    y_test: NDArray[np.float64]
    target: Variable
    labels: tuple[str, ...]
    dropped: int
    metadata: dict[str, str]
    summary: list[tuple[str, str]]
    notes: list[str]


def class_bytes(labels: Sequence[str]) -> int:
    """What a classifier holds for each row: a score for each class, and the label as NumPy stores text."""
    return 4 * len(labels) + 4 * max(map(len, labels))


def _check_header(names: list[str]) -> None:
    """For a fit to all columns: each but the target makes at least one feature."""
    from headrace.io.encoding import check_features

    check_features(sum(map(bool, names)) - 1)


def read(
    path: Path, target: str, features: list[str] | None, text: list[str], *, drop_missing: bool, **reading: Any
) -> TrainingData:
    """From a table, whose cells are freed before the fit. `reading` is for `read_table`."""
    from headrace.io import read_table

    def work(rows: int, width: int) -> int:
        return rows * (_ROW_BYTES + _CELL_BYTES * (len(features) + 1 if features else width))

    table = read_table(
        path,
        expected=[target, *(features or [])],
        check_header=None if features else _check_header,
        preview=lambda start: _read_columns(start, target, features, text),
        work=work,
        **reading,
    )
    return from_table(table, target, features, text, drop_missing=drop_missing)


def from_table(
    table: Table, target: str, features: list[str] | None, text: list[str], *, drop_missing: bool
) -> TrainingData:
    """Standardize and one-hot encode the columns, in float32."""
    from headrace.io import Encoding
    from headrace.io.room import require_memory

    answers, *columns = _read_columns(table, target, features, text)
    rows = _usable_rows(table, answers, columns, drop_missing=drop_missing)
    columns.sort(key=lambda column: column.name.casefold())  # the same bits, whatever the table's order
    classify = answers.kind == "text"
    train, test = scoring.hold_out(rows, answers.values[rows] if classify else None)
    encoding = Encoding.fit(table, columns, answers, rows=rows, train=train)
    if not len(test):
        raise ValueError(f"{table.path}: no class of {answers.name!r} has two rows, so none can be held out; add rows")
    needed = encoding.require_room(table, len(rows)) + scoring.least_squares_bytes(len(train), encoding.width)
    subject = f"{table.path}: the linear model of {encoding.width:,} features, which scores the fit, needs"
    require_memory(needed, subject, "choose fewer with --features")
    if classify:
        needed = encoding.require_room(table, len(rows)) + len(rows) * class_bytes(answers.labels)
        subject = f"{table.path}: {len(rows):,} rows of {len(answers.labels):,} classes need"
        require_memory(needed, subject, "use fewer rows, or merge some classes")

    summary = []
    for kind, heading in ("number", "Numbers"), ("date", "Dates"), ("text", "Categories"):
        names = [v.name + f" ({v.width:,})" * (kind == "text") for v in encoding.features if v.kind == kind]
        if names:
            rest = f" and {len(names) - _COLUMNS_SHOWN:,} more" if len(names) > _COLUMNS_SHOWN else ""
            summary.append((heading, ", ".join(names[:_COLUMNS_SHOWN]) + rest))
    return TrainingData(
        x=encoding.matrix(table, columns, train),
        y=answers.values[train],
        x_test=encoding.matrix(table, columns, test),
        y_test=answers.values[test],
        target=encoding.target,
        labels=tuple(answers.labels) if classify else (),
        dropped=len(table) - len(rows),
        metadata={TABLE_KEY: encoding.to_json()},
        summary=summary,
        notes=table.notes,
    )


def from_libsvm(rows: LibsvmRows, *, classify: bool) -> TrainingData:
    """Keep the features sparse and as they are, in float64 since nothing centers them. Two labels always classify."""
    from headrace.io import LibsvmEncoding, Variable, select_columns

    if (missing := np.isnan(rows.labels)).any():
        raise ValueError(f"{rows.path}: row {rows.row_numbers[missing.argmax()]} has no label; start it with one")
    if len(rows) < _LEAST_ROWS:
        raise ValueError(f"{rows.path}: the file has {counted(len(rows), 'row')}; fit needs at least {_LEAST_ROWS}")
    if not rows.features.nnz:
        raise ValueError(f"{rows.path}: no row has a feature; write them after the label, as in 1 3:0.5 7:2")
    values, firsts, codes = np.unique(rows.labels, return_index=True, return_inverse=True)
    if len(values) == 1:
        raise ValueError(f"{rows.path}: every row has the label {rows.spellings[0]}; fit needs different ones")
    if classify and len(values) > min(_MOST_CLASSES, len(rows) - 1):
        raise ValueError(f"{rows.path}: {len(values):,} different labels are too many for classes; leave out --text")

    classify = classify or len(values) == 2
    y = codes.astype(np.float64) if classify else rows.labels
    train, test = scoring.hold_out(np.arange(len(rows)), y if classify else None)
    if classify:
        target = Variable(LABEL, "text", categories=tuple(rows.spellings.take(firsts).to_pylist()))
    else:
        target = Variable.of_values(LABEL, "number", y[train])
        if len(values) <= min(_FEW_LABELS, len(rows) // 2) and (values == values.round()).all():
            rows.notes.append(
                f"its {len(values)} labels were fitted as numbers; if they are classes, pass --text label"
            )
    encoding = LibsvmEncoding(rows.first_index, rows.features.shape[1] - rows.first_index, target)
    x, _ = select_columns(rows, encoding.first_index, encoding.width)
    return TrainingData(
        x=x[train],
        y=y[train],
        x_test=x[test],
        y_test=y[test],
        target=target,
        labels=target.categories,
        dropped=0,
        metadata={LIBSVM_KEY: encoding.to_json()},
        summary=[("Features", f"{encoding.width:,}, sparse: {x.nnz / len(rows):,.1f} entries a row")],
        notes=rows.notes,
    )


def _read_columns(table: Table, target: str, features: list[str] | None, text: list[str]) -> list[Column]:
    """The target, and then the features."""
    (target,) = table.find([target])
    if features is None:
        features = [name for name in table.names if name and name != target]
        if unnamed := table.unnamed():
            table.notes.append(f"left out what has no name in the header: column {', '.join(map(str, unnamed))}")
    features = table.find(features)
    if target in features:
        raise ValueError(f"--features has the target, {target!r}; leave it out")
    if not features:
        raise ValueError(f"{table.path}: the table has no column but the target; add columns to predict it from")
    if not len(table):
        raise ValueError(f"{table.path}: the table has a header but no rows")
    kinds: dict[str, Literal["text"]] = dict.fromkeys(table.find(text), "text")
    return [table.column(name, kinds.get(name)) for name in [target, *features]]


def _usable_rows(table: Table, target: Column, features: list[Column], *, drop_missing: bool) -> NDArray[np.intp]:
    for column in [target, *features]:
        if np.isnan(column.values).all():
            instead = "choose another --target" if column is target else "choose other columns with --features"
            raise ValueError(f"{table.cell(0, column.name)} is a missing value, as is the whole column; {instead}")
    if target.kind == "date":
        raise ValueError(f"{table.path}: the target {target.name!r} holds dates; give it as a number, such as of days")
    advice = None if drop_missing else "fill it in, or pass --drop-missing"
    rows = table.complete_rows([target, *features], advice=advice)
    if len(rows) < _LEAST_ROWS:
        raise ValueError(
            f"{table.path}: the table has {counted(len(rows), 'complete row')}; fit needs at least {_LEAST_ROWS}"
        )
    if target.kind == "text" and np.ptp(target.values[rows]) == 0:
        raise ValueError(f"{table.cell(rows[0], target.name)} is the only class; classifying needs at least two")
    return rows

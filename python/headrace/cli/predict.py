"""`headrace predict`: a saved model's prediction for every row of a table or of LIBSVM text."""

from __future__ import annotations

import functools
import math
import time
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import numpy as np
import typer
from numpy.typing import NDArray

import headrace as hr
from headrace._load import TABLE_KEY, open_model
from headrace.cli import options
from headrace.cli.predict_libsvm import predict_rows
from headrace.cli.terminal import counted, print_json, print_line, tell
from headrace.cli.training_data import LIBSVM_KEY, class_bytes

if TYPE_CHECKING:
    from headrace.io import Encoding, LibsvmEncoding, LibsvmRows, Table
    from headrace.io.room import Work

_TABLES = (".csv", ".tsv", ".xlsx", ".parquet", ".pq")
_ROW_BYTES = 32  # a row's index, and the copies that standardize a column
_MISSING_ADVICE = "fill it in or delete the row, since every row gets a prediction"


def predict(
    model_path: Annotated[Path, typer.Argument(metavar="MODEL", help="A model file.")],
    path: Annotated[Path, typer.Argument(metavar="TABLE", help="A table with the model's columns, or LIBSVM text.")],
    *,
    output: Annotated[Path, typer.Option("--output", "-o", metavar="OUT.csv", help="The CSV file to write.")],
    features: Annotated[
        str | None, typer.Option(metavar="A,B", help="For a model saved from Python: its columns, in order.")
    ] = None,
    format: options.Format = None,
    decimal: options.Decimal = None,
    device: options.Device = None,
    memory: options.Memory = None,
    json: options.Json = False,
) -> None:
    """Predict every row of a table or of LIBSVM text with a saved model.

    Columns are matched by name. The output has one row for each row of the table, in a column named prediction.
    """
    from headrace.io import Encoding, LibsvmEncoding, check_output, read_libsvm, read_table, write_csv

    check_output(output, inputs=[model_path, path])
    options.require_csv(output, "predictions")
    names = [] if features is None else options.split_names("--features", features)

    with options.running_on(device, memory) as progress:
        progress("reading", 0, 0)
        model = open_model(model_path)
        if isinstance(model, hr.operators.KernelOperator):
            raise ValueError(f"{model_path} is an operator model; use 'headrace operator predict'")
        encoding = _stored_encoding(model, model_path)
        file_format = options.resolve_format(path, format)
        if file_format is None and isinstance(encoding, LibsvmEncoding) and path.suffix.lower() not in _TABLES:
            file_format = "libsvm"
        source: Table | LibsvmRows
        if file_format == "libsvm":
            if isinstance(encoding, Encoding):
                raise ValueError(f"{model_path} was fitted to a table; give it one with those columns, not LIBSVM text")
            options.refuse_for_libsvm(features=features, decimal=decimal)
            source = read_libsvm(path)
            compute = functools.partial(predict_rows, model, encoding, source)
        else:
            if isinstance(encoding, LibsvmEncoding):
                raise ValueError(f"{model_path} was fitted to LIBSVM text; if {path} is that, pass --format libsvm")
            if encoding is not None:
                if names:
                    raise ValueError(f"{model_path} names its own columns; leave out --features")
                names = [variable.name for variable in encoding.features]
            fitted = list(getattr(model, "feature_names_in_", []))
            if any(name in fitted and name != own for name, own in zip(names, fitted, strict=False)):
                raise ValueError(
                    f"--features has the columns of {model_path} in another order than its fit had; "
                    "leave the option out, and they are matched by name"
                )
            names = names or fitted
            preview, work = None if encoding is None else encoding.read, _work(model, encoding)
            source = read_table(path, format=file_format, decimal=decimal, expected=names, preview=preview, work=work)
            x = _plain_matrix(source, names, model) if encoding is None else _encoded_matrix(source, encoding)
            compute = functools.partial(model.predict, x)

        start = time.perf_counter()
        predicted = np.asarray(compute())
        seconds = time.perf_counter() - start
        if encoding is not None and encoding.target.kind != "text":
            predicted = encoding.target.restore(predicted)
        progress("writing", 0, 0)
        write_csv(output, _named(predicted))

    for note in source.notes:
        tell("note", f"{path}: {note}")
    if json:
        print_json({"rows": len(source), "output": str(output), "seconds": seconds})
    else:
        print_line(f"Wrote {counted(len(source), 'prediction')} to {output}")


def _stored_encoding(model: Any, path: Path) -> Encoding | LibsvmEncoding | None:
    from headrace.io import Encoding, LibsvmEncoding

    encoding: Encoding | LibsvmEncoding
    try:
        if TABLE_KEY in model.metadata_:
            encoding = Encoding.from_json(model.metadata_[TABLE_KEY])
        elif LIBSVM_KEY in model.metadata_:
            encoding = LibsvmEncoding.from_json(model.metadata_[LIBSVM_KEY])
        else:
            return None
    except ValueError as error:
        raise ValueError(f"{path}: {error}") from None
    if encoding.width != model.n_features_in_ or (encoding.target.kind == "text") != hasattr(model, "classes_"):
        raise ValueError(f"{path}: its encoding belongs to another model; fit the model again")
    return encoding


def _work(model: Any, encoding: Encoding | None) -> Work:
    """The columns' values, the matrix and the predictions."""
    inputs = 16 * model.n_features_in_ if encoding is None else 8 * len(encoding.features) + 4 * encoding.width
    if hasattr(model, "classes_"):
        outputs = class_bytes([str(label) for label in model.classes_]) * (2 if encoding is None else 1)
    else:
        outputs = 8 * math.prod(model.coef_.shape[1:])
    return lambda rows, _: rows * (_ROW_BYTES + inputs + outputs)


def _encoded_matrix(table: Table, encoding: Encoding) -> NDArray[np.float32]:
    columns = encoding.read(table)
    return encoding.matrix(table, columns, table.complete_rows(columns, advice=_MISSING_ADVICE))


def _plain_matrix(table: Table, names: list[str], model: Any) -> NDArray[np.float64]:
    """For a model that was fitted to an array: the table's numbers as they are."""
    chosen = table.find(names or [name for name in table.names if name])
    if len(chosen) != model.n_features_in_:
        raise ValueError(
            f"the model was saved without column names and takes {counted(model.n_features_in_, 'number')} a row, "
            f"not {len(chosen):,}; name its columns of {table.path}, in order, with --features"
        )
    if not names:
        table.notes.append("the model was saved without column names, so the columns were taken in order")
    columns = [table.column(name, "number") for name in chosen]
    table.complete_rows(columns, advice=_MISSING_ADVICE)
    return np.column_stack([column.values for column in columns])


def _named(predicted: NDArray[Any]) -> dict[str, NDArray[Any]]:
    if predicted.ndim == 1 or predicted.shape[1] == 1:
        return {"prediction": predicted.ravel()}
    return {f"prediction_{number}": column for number, column in enumerate(predicted.T, 1)}

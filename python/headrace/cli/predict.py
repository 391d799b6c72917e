"""`headrace predict`: a saved model's prediction for every row of a table."""

from __future__ import annotations

import time
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import numpy as np
import typer
from numpy.typing import NDArray

import headrace as hr
from headrace.cli import options
from headrace.cli.fit import ENCODING_KEY
from headrace.cli.terminal import counted, print_json, tell

if TYPE_CHECKING:
    from headrace.io import Encoding, Table

_NOT_CSV = (".parquet", ".pq", ".xlsx", ".xls", ".gz", ".zip", ".json")
_MISSING_ADVICE = "fill it in or delete the row, since every row gets a prediction"


def predict(
    model_path: Annotated[Path, typer.Argument(metavar="MODEL", help="A model file.")],
    path: Annotated[Path, typer.Argument(metavar="TABLE", help="A CSV, TSV or Parquet file with the model's columns.")],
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
    """Predict every row of a table with a saved model.

    Columns are matched by name. The output has one row for each row of the table, in a column named prediction.
    """
    from headrace.io import check_output, read_table, write_csv

    check_output(output, inputs=[model_path, path])
    if output.suffix.lower() in _NOT_CSV:
        raise ValueError(f"cannot write {output}: predictions are written as CSV; give a name that ends in .csv")
    names = [] if features is None else options.split_names("--features", features)

    with options.running_on(device, memory) as progress:
        progress("reading", 0, 0)
        model = hr.load(model_path)
        encoding = _stored_encoding(model, model_path)
        if encoding is not None:
            if names:
                raise ValueError(f"{model_path} names its own columns; leave out --features")
            names = [variable.name for variable in encoding.features]
        names = names or list(getattr(model, "feature_names_in_", []))
        table = read_table(path, format=format, decimal=decimal, expected=names)
        x: NDArray[np.floating[Any]]
        if encoding is None:
            x = _plain_matrix(table, names, model)
        else:
            columns = encoding.read(table)
            x = encoding.matrix(table, columns, table.complete_rows(columns, advice=_MISSING_ADVICE))

        start = time.perf_counter()
        predicted = np.asarray(model.predict(x))
        seconds = time.perf_counter() - start
        if encoding is not None and encoding.target.kind != "text":
            predicted = encoding.target.restore(predicted)
        progress("writing", 0, 0)
        write_csv(output, _named(predicted))

    for note in table.notes:
        tell("note", f"{path}: {note}")
    if json:
        print_json({"rows": len(table), "output": str(output), "seconds": seconds})
    else:
        print(f"Wrote {counted(len(table), 'prediction')} to {output}")


def _stored_encoding(model: Any, path: Path) -> Encoding | None:
    from headrace.io import Encoding

    if ENCODING_KEY not in model.metadata_:
        return None
    try:
        encoding = Encoding.from_json(model.metadata_[ENCODING_KEY])
    except ValueError as error:
        raise ValueError(f"{path}: {error}") from None
    if encoding.width != model.n_features_in_ or (encoding.target.kind == "text") != hasattr(model, "classes_"):
        raise ValueError(f"{path}: its table encoding belongs to another model; fit the model again")
    return encoding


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

"""`headrace fit`: kernel ridge regression or classification of a table."""

from __future__ import annotations

import math
import time
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal

import numpy as np
import typer
from numpy.typing import NDArray

import headrace as hr
from headrace.cli import options, scoring
from headrace.cli.terminal import counted, print_json, print_rows, tell

if TYPE_CHECKING:
    from headrace.io import Column, Encoding, Table

#: The entry of a model's metadata that holds the table's encoding.
ENCODING_KEY = "table_encoding"

KernelName = Literal["gaussian", "laplacian", "matern", "linear", "polynomial", "sigmoid"]

_LEAST_ROWS = 5  # so that a fifth of them is a row
_COLUMNS_SHOWN = 8


def fit(
    path: Annotated[Path, typer.Argument(metavar="TABLE", help="A CSV, TSV or Parquet file with a header.")],
    *,
    target: Annotated[str, typer.Option(metavar="COLUMN", help="The column to predict. Text is classified.")],
    output: Annotated[Path, typer.Option("--output", "-o", metavar="MODEL", help="The model file to write.")],
    features: Annotated[
        str | None, typer.Option(metavar="A,B", help="The columns to predict from. Default: all the others.")
    ] = None,
    text: Annotated[
        str | None, typer.Option(metavar="A,B", help="Columns that hold categories or classes written as numbers.")
    ] = None,
    kernel: Annotated[KernelName, typer.Option(case_sensitive=False, help="The kernel.")] = "gaussian",
    sigma: Annotated[
        str, typer.Option(metavar="NUMBER", help="The length scale, in standard deviations. auto: the median distance.")
    ] = "auto",
    penalty: Annotated[float, typer.Option(metavar="NUMBER", help="The ridge penalty. Larger is smoother.")] = 1e-6,
    centers: Annotated[
        int | None, typer.Option(metavar="N", min=1, help="The number of centers. Default: by the number of rows.")
    ] = None,
    drop_missing: Annotated[bool, typer.Option("--drop-missing", help="Drop rows that have a missing value.")] = False,
    format: options.Format = None,
    decimal: options.Decimal = None,
    device: options.Device = None,
    memory: options.Memory = None,
    json: options.Json = False,
) -> None:
    """Fit a kernel ridge model to a table.

    A fifth of the rows is held out, to score the model beside a linear one. The saved model is the one that was scored.
    """
    from headrace.io import Encoding, check_output, read_table

    function = _kernel(kernel, sigma)
    _check_positive("--penalty", penalty)
    feature_names = None if features is None else options.split_names("--features", features)
    text_names = [] if text is None else options.split_names("--text", text)
    check_output(output, inputs=[path])

    with options.running_on(device, memory) as progress:
        progress("reading", 0, 0)
        table = read_table(path, format=format, decimal=decimal, expected=[target, *(feature_names or [])])
        answers, *columns = _read_columns(table, target, feature_names, text_names)
        rows = _usable_rows(table, answers, columns, drop_missing=drop_missing)
        columns.sort(key=lambda column: column.name.casefold())  # the same bits, whatever the table's order
        classify = answers.kind == "text"
        train, test = scoring.hold_out(rows, answers.values[rows] if classify else None)
        encoding = Encoding.fit(table, columns, answers, rows=rows, train=train)
        if not len(test):
            raise ValueError(f"{path}: no class of {answers.name!r} has two rows, so none can be held out; add rows")
        x, x_test = encoding.matrix(table, columns, train), encoding.matrix(table, columns, test)

        if centers is not None and centers > len(train):
            table.notes.append(f"--centers {centers} is more than the {len(train):,} training rows, so all are centers")
            centers = len(train)
        settings: dict[str, Any] = {"penalty": penalty, "centers": centers, "random_state": 0}
        model: hr.kernel.KernelRidge | hr.kernel.KernelRidgeClassifier
        start = time.perf_counter()
        if classify:
            labels, classes = np.array(answers.labels), answers.values[train].astype(np.intp)
            model = hr.kernel.KernelRidgeClassifier(function, fit_intercept=True, **settings).fit(x, labels[classes])
            seconds = time.perf_counter() - start
            actual = answers.values[test].astype(np.intp)
            score = float(np.mean(model.predict(x_test) == labels[actual]))
            progress("linear model", 0, 0)
            linear = float(np.mean(scoring.least_squares_classes(x, classes, x_test) == actual))
        else:
            y, restore = encoding.target.standardize(answers.values[train]), encoding.target.restore
            model = hr.kernel.KernelRidge(function, **settings).fit(x, y.astype(np.float32))
            seconds = time.perf_counter() - start
            score = scoring.rmse(restore(model.predict(x_test)), answers.values[test])
            progress("linear model", 0, 0)
            linear = scoring.rmse(restore(scoring.least_squares(x, y[:, None], x_test)[:, 0]), answers.values[test])
        model.save(output.resolve(), metadata={ENCODING_KEY: encoding.to_json()})

    fitted_sigma = getattr(model.kernel_, "sigma", None)
    report = {
        "metric": "accuracy" if classify else "rmse",
        "score": score,
        "linear_score": linear,
        "rows": len(rows),
        "dropped": len(table) - len(rows),
        "sigma": None if fitted_sigma is None else float(fitted_sigma),
        "penalty": penalty,
        "centers": len(model.centers_),
        "seconds": seconds,
    }
    for note in table.notes:
        tell("note", f"{path}: {note}")
    if json:
        print_json(report)
    else:
        _print_report(report, encoding, kernel, held_out=len(test), output=output)


def _check_positive(option: str, value: float) -> None:
    if not 0 < value < math.inf:
        raise ValueError(f"{option} is {value:g}; it must be a positive number")


def _kernel(name: KernelName, sigma: str) -> Any:
    kernel = getattr(hr.kernel, name.capitalize())
    if sigma == "auto":
        return kernel()
    if name not in ("gaussian", "laplacian", "matern"):
        raise ValueError(f"the {name} kernel has no length scale; leave out --sigma")
    try:
        value = float(sigma)
    except ValueError:
        raise ValueError(f"--sigma is {sigma!r}; it must be a positive number, or auto") from None
    _check_positive("--sigma", value)
    return kernel(sigma=value)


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


def _print_report(report: dict[str, Any], encoding: Encoding, kernel: str, *, held_out: int, output: Path) -> None:
    rows = f"{report['rows']:,}: {report['rows'] - held_out:,} to train, {held_out:,} held out"
    if report["dropped"]:
        rows += f"; {report['dropped']:,} more dropped for missing values"
    target = encoding.target
    classes = f" ({len(target.categories):,} classes)" if target.categories else ""
    lines = [("Rows", rows), ("Target", target.name + classes)]
    for kind, heading in ("number", "Numbers"), ("date", "Dates"), ("text", "Categories"):
        names = [v.name + f" ({v.width:,})" * (kind == "text") for v in encoding.features if v.kind == kind]
        if names:
            rest = f" and {len(names) - _COLUMNS_SHOWN:,} more" if len(names) > _COLUMNS_SHOWN else ""
            lines.append((heading, ", ".join(names[:_COLUMNS_SHOWN]) + rest))

    sigma = "" if report["sigma"] is None else f"sigma {report['sigma']:.4g}, "
    score, linear = report["score"], report["linear_score"]
    if report["metric"] == "rmse":
        result, beaten = ("Held-out RMSE", f"{score:.5g} (linear model: {linear:.5g})"), score > 1.05 * linear
    else:
        result, beaten = ("Held-out accuracy", f"{score:.2%} (linear model: {linear:.2%})"), score < linear - 0.01
    lines += [
        ("Model", f"{kernel} kernel, {sigma}penalty {report['penalty']:g}, {counted(report['centers'], 'center')}"),
        result,
        ("Fit time", f"{report['seconds']:.2f} s"),
        ("Saved", str(output)),
    ]
    print_rows(lines)
    if beaten:
        print("The linear model does better. On few or noisy rows, try a larger --penalty, such as 1e-3.")

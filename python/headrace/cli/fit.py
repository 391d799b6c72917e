"""`headrace fit`: kernel ridge regression or classification of a table or of LIBSVM text."""

from __future__ import annotations

import math
import time
from pathlib import Path
from typing import Annotated, Any, Literal

import numpy as np
import typer
from numpy.typing import NDArray

import headrace as hr
from headrace.cli import options, scoring, training_data, tuning
from headrace.cli.terminal import counted, print_json, print_rows, tell
from headrace.cli.training_data import TrainingData

KernelName = Literal["gaussian", "laplacian", "matern", "linear", "polynomial", "sigmoid"]


def fit(
    path: Annotated[
        Path, typer.Argument(metavar="TABLE", help="CSV, TSV, .xlsx or Parquet with a header, or LIBSVM text.")
    ],
    *,
    target: Annotated[
        str | None, typer.Option(metavar="COLUMN", help="The table's column to predict. Text is classified.")
    ] = None,
    output: Annotated[Path, typer.Option("--output", "-o", metavar="MODEL", help="The model file to write.")],
    features: Annotated[
        str | None, typer.Option(metavar="A,B", help="The columns to predict from. Default: all the others.")
    ] = None,
    text: Annotated[
        str | None, typer.Option(metavar="A,B", help="Columns that hold categories or classes written as numbers.")
    ] = None,
    kernel: Annotated[KernelName, typer.Option(case_sensitive=False, help="The kernel.")] = "gaussian",
    sigma: Annotated[
        str, typer.Option(metavar="NUMBER", help="The length scale; for a table, in standard deviations.")
    ] = "auto",
    penalty: Annotated[float, typer.Option(metavar="NUMBER", help="The ridge penalty. Larger is smoother.")] = 1e-6,
    centers: Annotated[
        int | None, typer.Option(metavar="N", min=1, help="The number of centers. Default: by the number of rows.")
    ] = None,
    tune: Annotated[bool, typer.Option("--tune", help="Search for better values of --sigma and --penalty.")] = False,
    drop_missing: Annotated[bool, typer.Option("--drop-missing", help="Drop rows that have a missing value.")] = False,
    format: options.Format = None,
    decimal: options.Decimal = None,
    device: options.Device = None,
    memory: options.Memory = None,
    json: options.Json = False,
) -> None:
    """Fit a kernel ridge model to a table or to LIBSVM text.

    A fifth of the rows is held out, to score the model beside a linear one. The saved model is the one that was scored.
    """
    from headrace.io import check_output, read_libsvm

    function = _kernel(kernel, sigma)
    _check_positive("--penalty", penalty)
    feature_names = None if features is None else options.split_names("--features", features)
    text_names = [] if text is None else options.split_names("--text", text)
    table_format = options.resolve_format(path, format)
    if table_format == "libsvm":
        options.refuse_for_libsvm(target=target, features=features, decimal=decimal, drop_missing=drop_missing)
        if text_names not in ([], [training_data.LABEL]):
            raise ValueError("LIBSVM text has no named columns; only --text label applies, to classify its labels")
    elif target is None:
        raise ValueError("a table needs --target, and LIBSVM text --format libsvm; see 'headrace fit --help'")
    check_output(output, inputs=[path])

    with options.running_on(device, memory) as progress:
        progress("reading", 0, 0)
        if table_format == "libsvm" or target is None:
            data = training_data.from_libsvm(read_libsvm(path), classify=bool(text_names))
        else:
            data = training_data.read(
                path, target, feature_names, text_names, drop_missing=drop_missing, format=table_format, decimal=decimal
            )
        if centers is not None and centers > len(data.y):
            data.notes.append(f"--centers {centers} is more than the {len(data.y):,} training rows, so all are centers")
            centers = len(data.y)

        model, y = _model_and_targets(data, kernel=function, penalty=penalty, centers=centers, random_state=0)
        start = time.perf_counter()
        if tune:
            model.set_params(**tuning.choose_settings(model, data.x, y, data.notes))
        model.fit(data.x, y)
        seconds = time.perf_counter() - start
        predicted = model.predict(data.x_test)
        progress("linear model", 0, 0)
        score, linear = _scores(data, predicted)
        model.save(output.resolve(), metadata=data.metadata)

    fitted_sigma = getattr(model.kernel_, "sigma", None)
    report = {
        "metric": "accuracy" if data.labels else "rmse",
        "score": score,
        "linear_score": linear,
        "rows": len(data.y) + len(data.y_test),
        "dropped": data.dropped,
        "sigma": None if fitted_sigma is None else float(fitted_sigma),
        "penalty": model.penalty,
        "centers": model.centers_.shape[0],
        "seconds": seconds,
    }
    for note in data.notes:
        tell("note", f"{path}: {note}")
    if json:
        print_json(report)
    else:
        _print_report(report, data, kernel, tuned=tune, output=output)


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


def _model_and_targets(data: TrainingData, **settings: Any) -> tuple[tuning.Ridge, NDArray[Any]]:
    if data.labels:
        labels = np.array(data.labels)[data.y.astype(np.intp)]
        return hr.kernel.KernelRidgeClassifier(fit_intercept=True, **settings), labels
    return hr.kernel.KernelRidge(**settings), data.target.standardize(data.y).astype(data.x.dtype)


def _scores(data: TrainingData, predicted: NDArray[Any]) -> tuple[float, float]:
    """The held-out score of the predictions, and that of a linear model."""
    if data.labels:
        actual = data.y_test.astype(np.intp)
        classes = scoring.least_squares_classes(data.x, data.y.astype(np.intp), data.x_test)
        return float(np.mean(predicted == np.array(data.labels)[actual])), float(np.mean(classes == actual))
    linear = scoring.least_squares(data.x, data.target.standardize(data.y)[:, None], data.x_test)[:, 0]
    restore = data.target.restore
    return scoring.rmse(restore(predicted), data.y_test), scoring.rmse(restore(linear), data.y_test)


def _print_report(report: dict[str, Any], data: TrainingData, kernel: str, *, tuned: bool, output: Path) -> None:
    rows = f"{report['rows']:,}: {len(data.y):,} to train, {len(data.y_test):,} held out"
    if report["dropped"]:
        rows += f"; {report['dropped']:,} more dropped for missing values"
    classes = f" ({len(data.target.categories):,} classes)" if data.labels else ""
    lines = [("Rows", rows), ("Target", data.target.name + classes), *data.summary]

    sigma = "" if report["sigma"] is None else f"sigma {report['sigma']:.4g}, "
    score, linear = report["score"], report["linear_score"]
    if report["metric"] == "rmse":
        result, beaten = ("Held-out RMSE", f"{score:.5g} (linear model: {linear:.5g})"), score > 1.05 * linear
    else:
        result, beaten = ("Held-out accuracy", f"{score:.2%} (linear model: {linear:.2%})"), score < linear - 0.01
    settings = f"{sigma}penalty {report['penalty']:.4g}" + " (tuned)" * tuned
    lines += [
        ("Model", f"{kernel} kernel, {settings}, {counted(report['centers'], 'center')}"),
        result,
        ("Fit time", f"{report['seconds']:.2f} s" + ", with tuning" * tuned),
        ("Saved", str(output)),
    ]
    print_rows(lines)
    if beaten and not tuned:
        print("The linear model does better. On few or noisy rows, try --tune, or a larger --penalty such as 1e-3.")

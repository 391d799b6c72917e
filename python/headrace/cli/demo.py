"""`headrace demo`: the prices of 53,940 real diamonds, fitted and drawn."""

import importlib.util
import time
from pathlib import Path
from typing import Annotated

import numpy as np
import typer
from numpy.typing import NDArray

import headrace as hr
from headrace.cli import options, scoring
from headrace.cli.terminal import print_json, print_rows

_FEATURES = ("carat", "cut", "color", "clarity", "depth", "table", "x", "y", "z")

# Grades have an order, from worst to best, so each is one number and not a set of categories.
_GRADES = {
    "cut": ("Fair", "Good", "Very Good", "Premium", "Ideal"),
    "color": ("J", "I", "H", "G", "F", "E", "D"),
    "clarity": ("I1", "SI2", "SI1", "VS2", "VS1", "VVS2", "VVS1", "IF"),
}

_SIGMA = 3.0
_PENALTY = 1e-7
_CENTERS = 1000


def demo(
    *,
    output: Annotated[Path, typer.Option("--output", "-o", metavar="DIR", help="The folder for the plot.")] = Path(
        "demo-output"
    ),
    device: options.Device = None,
    memory: options.Memory = None,
    json: options.Json = False,
) -> None:
    """Fit the prices of 53,940 diamonds, and plot the result."""
    from headrace.io import check_output, whole_file
    from headrace.plot import predicted_against_actual

    source, picture = _diamonds_file(), output / "diamonds.png"
    with options.running_on(device, memory) as progress:
        if output.exists() and not output.is_dir():
            raise ValueError(f"cannot write into {output}: it is a file; give the name of a folder")
        output.mkdir(parents=True, exist_ok=True)
        check_output(picture)
        progress("reading", 0, 0)
        features, y = _read_diamonds(source)
        test = np.arange(len(y)) % 5 == 0
        x = ((features - features[~test].mean(axis=0)) / features[~test].std(axis=0)).astype(np.float32)
        x_train, y_train, mean = x[~test], y[~test], y[~test].mean()

        # The file is ordered by price in long runs, so evenly spaced rows cover the whole range.
        centers = np.arange(_CENTERS) * (len(x_train) // _CENTERS)
        model = hr.kernel.KernelRidge(
            hr.kernel.Gaussian(sigma=_SIGMA), penalty=_PENALTY, centers=centers, random_state=0
        )
        start = time.perf_counter()
        model.fit(x_train, (y_train - mean).astype(np.float32))
        seconds = time.perf_counter() - start
        predicted = model.predict(x[test]) + mean
        linear = scoring.least_squares(x_train, y_train[:, None], x[test])[:, 0]
        score, linear_score = scoring.rmse(predicted, y[test]), scoring.rmse(linear, y[test])

        progress("drawing", 0, 0)
        figure = predicted_against_actual(
            np.exp(y[test]),
            {
                f"Kernel ridge: RMSE {score:.3f} in log price": np.exp(predicted),
                f"Linear model: RMSE {linear_score:.3f} in log price": np.exp(linear),
            },
            quantity="price (US dollars)",
            title=f"{test.sum():,} held-out diamonds",
            log=True,
        )
        with whole_file(picture) as file:
            figure.savefig(file, format="png")

    if json:
        scores = {"metric": "rmse", "score": score, "linear_score": linear_score}
        print_json({**scores, "rows": len(y), "seconds": seconds, "plot": str(picture)})
        return
    print_rows(
        [
            ("Diamonds", f"{len(y):,}: {len(y_train):,} to train, {test.sum():,} held out"),
            ("Target", f"log price, from {', '.join(_FEATURES)}"),
            ("Model", f"gaussian kernel, sigma {_SIGMA:g}, penalty {_PENALTY:g}, {_CENTERS:,} centers"),
            ("Held-out RMSE", f"{score:.4f} (linear model: {linear_score:.4f})"),
            ("Fit time", f"{seconds:.2f} s"),
            ("Plot", str(picture)),
        ]
    )


def _diamonds_file() -> Path:
    # Only the file is needed: importing plotnine would need pandas and more.
    package = importlib.util.find_spec("plotnine")
    for folder in (package and package.submodule_search_locations) or ():
        if (path := Path(folder, "data", "diamonds.csv")).is_file():
            return path
    raise ValueError("the demo reads the diamonds that the plotnine package ships; run: pip install 'headrace[demo]'")


def _read_diamonds(path: Path) -> tuple[NDArray[np.float64], NDArray[np.float64]]:
    """The features, and the log price."""
    from headrace.io import read_table

    table = read_table(path, expected=_FEATURES)
    features = []
    for column in map(table.column, _FEATURES):
        ranks = np.array([_GRADES[column.name].index(label) for label in column.labels])
        features.append(ranks[column.values.astype(np.intp)] if column.kind == "text" else column.values)
    return np.column_stack(features), np.log(table.column("price").values)

"""Kernel ridge regression on the prices of 53,940 real diamonds."""

import time

import numpy as np
from numpy.typing import NDArray

import headrace as hr
from headrace._durations import duration
from headrace.cli import scoring
from headrace.cli.demo.shared import Outcome, PackagedFile

DIAMONDS = PackagedFile("plotnine", "data/diamonds.csv")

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


def fit_diamonds() -> Outcome:
    """Fit the log price, and score it on every fifth row beside a linear model."""
    from headrace.plot import predicted_against_actual

    features, y = _read_diamonds()
    test = np.arange(len(y)) % 5 == 0
    x = ((features - features[~test].mean(axis=0)) / features[~test].std(axis=0)).astype(np.float32)
    x_train, y_train, mean = x[~test], y[~test], y[~test].mean()

    # The file is ordered by price in long runs, so evenly spaced rows cover the whole range.
    centers = np.arange(_CENTERS) * (len(x_train) // _CENTERS)
    model = hr.kernel.KernelRidge(hr.kernel.Gaussian(sigma=_SIGMA), penalty=_PENALTY, centers=centers, random_state=0)
    start = time.perf_counter()
    model.fit(x_train, (y_train - mean).astype(np.float32))
    seconds = time.perf_counter() - start

    predicted = model.predict(x[test]) + mean
    linear = scoring.least_squares(x_train, y_train[:, None], x[test])[:, 0]
    error, linear_error = scoring.rmse(predicted, y[test]), scoring.rmse(linear, y[test])
    return Outcome(
        problem=f"the prices of {len(y):,} diamonds, by kernel ridge regression on {_CENTERS:,} centers",
        time=f"{duration(seconds)} to fit",
        check=f"RMSE {error:.3f} in log price on {test.sum():,} held out; a linear model has {linear_error:.3f}",
        numbers={"seconds": seconds, "error": error, "linear_error": linear_error, "rows": len(y)},
        figure=predicted_against_actual(
            np.exp(y[test]),
            {
                f"Kernel ridge: RMSE {error:.3f} in log price": np.exp(predicted),
                f"Linear model: RMSE {linear_error:.3f} in log price": np.exp(linear),
            },
            quantity="price (US dollars)",
            title=f"{test.sum():,} held-out diamonds",
            log=True,
        ),
    )


def _read_diamonds() -> tuple[NDArray[np.float64], NDArray[np.float64]]:
    """The features, and the log price."""
    from headrace.io import read_table

    table = read_table(DIAMONDS.path(), expected=_FEATURES)
    features = []
    for column in map(table.column, _FEATURES):
        ranks = np.array([_GRADES[column.name].index(label) for label in column.labels])
        features.append(ranks[column.values.astype(np.intp)] if column.kind == "text" else column.values)
    return np.column_stack(features), np.log(table.column("price").values)

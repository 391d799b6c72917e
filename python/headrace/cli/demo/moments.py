"""A fast jet of particles that runs through a slow one, which no model with one velocity in each cell can follow."""

import time

import numpy as np

import headrace as hr
from headrace._durations import duration
from headrace.cli.demo.shared import Outcome

_CELLS = 2000
_TIMES = (0, 0.2, 0.4, 0.6)


def cross_jets() -> Outcome:
    """Transport the moments, and compare the density with that of particles in free flight."""
    from headrace.plot.densities import density_against_exact

    m = np.roll(hr.moments.crossing_jets(_CELLS, 3), _CELLS // 4, axis=1)  # They meet away from the periodic ends.
    start = time.perf_counter()
    run = hr.moments.flow(m, dx=1 / _CELLS, times=_TIMES, speed_limit=1)  # No particle is faster.
    seconds = time.perf_counter() - start

    exact = np.zeros((len(_TIMES), _CELLS))
    cells = np.flatnonzero(m[0])
    for row, t in zip(exact, _TIMES, strict=True):  # Each cell starts with one speed, and moves by whole cells.
        np.add.at(row, (cells + np.rint(t * _CELLS * m[1, cells] / m[0, cells]).astype(int)) % _CELLS, m[0, cells])
    density, mass = run.moments[:, 0], m[0].sum()
    error = float(np.abs(density[-1] - exact[-1]).sum() / mass)
    mass_change = float(abs(density[-1].sum() / mass - 1))
    return Outcome(
        problem=f"a fast jet of particles through a slow one, on {_CELLS:,} cells of 27 nodes",
        time=f"{duration(seconds)} for {run.steps:,} steps",
        check=f"{error:.1%} in L1 against the exact density, as upwinding smears edges; {mass_change:.1e} in mass",
        numbers={"seconds": seconds, "error": error, "mass_change": mass_change, "cells": _CELLS, "steps": run.steps},
        figure=density_against_exact(
            (np.arange(_CELLS) + 0.5) / _CELLS,
            _TIMES,
            density,
            exact,
            title=f"A thin jet at speed 1 runs through a dense one at 0.01: first-order upwinding on {_CELLS:,} cells",
        ),
    )

"""The cases of the moments benchmark that advance populations of Rayleigh-Plesset bubbles, on four nodes."""

import functools
from collections.abc import Iterator
from dataclasses import replace

import numpy as np

import headrace as hr
from headrace._processor import Array
from headrace.bench import _moments_balance_oracle as oracle
from headrace.bench import _moments_baselines as baselines
from headrace.bench import _moments_data as data
from headrace.bench._measurement import Measurement
from headrace.bench._moments_oracle import Values
from headrace.bench._moments_trial import Figure, Trial, sample

SYSTEMS = 100_000
END = 6.0

_CPU_SHARE = 100  # Of the systems, when they are advanced to the end.
_INV_RE = 1e-3
_SAMPLED_SYSTEMS = 4


def _population(systems: int) -> tuple[Values, Values]:
    """The moments and the pressures. These differ, so that the systems take different numbers of steps."""
    rng = np.random.default_rng(0)
    mean, sigma = rng.uniform(-0.02, 0.02, (2, systems)) + np.array([[1], [0]]), rng.uniform(0.03, 0.06, (2, systems))
    return data.gaussian_cells(6, mean, sigma), rng.uniform(1.1, 1 / 0.7, systems)


def _exact_rate(pressure: Values) -> oracle.Rate:
    return oracle.rate("chyqmom", oracle.bubble("RayleighPlesset", lambda t: pressure, inv_re=_INV_RE))


def _rate(trial: Trial) -> tuple[Figure, Figure | None, str]:
    """One right-hand side of every system: ours, the baseline's, and a note on the timing."""
    m, pressure = _population(SYSTEMS)
    picked = sample(SYSTEMS)
    expected = _exact_rate(pressure[picked])(m[:, picked], 0)
    given, pressures = trial.processor.put(m), trial.processor.put(pressure)

    def error(rate: Array) -> float:
        return float(abs(trial.on_host(rate[:, picked]) - expected).max() / abs(expected).max())

    bubbles = hr.moments.RayleighPlesset(pressure=pressures, inv_re=_INV_RE)
    call = functools.partial(hr.moments.evolve_rhs, bubbles, given, method="chyqmom", **trial.settings)
    seconds, note = trial.short_call(call)
    in_arrays = functools.partial(baselines.rayleigh_plesset_rate, pressure=pressures, inv_re=_INV_RE)
    ours = Figure(f"Rayleigh-Plesset, {SYSTEMS:,} systems, one right-hand side", seconds, error(call()))
    return ours, trial.in_arrays(in_arrays, given, error), note


def _evolution(trial: Trial) -> tuple[Figure, int]:
    """With the number of right-hand sides that it took."""
    m, pressure = _population(SYSTEMS if trial.processor.on_gpu else SYSTEMS // _CPU_SHARE)
    bubbles = hr.moments.RayleighPlesset(pressure=trial.processor.put(pressure), inv_re=_INV_RE)
    call = functools.partial(
        hr.moments.evolve, bubbles, trial.processor.put(m), [END], method="chyqmom", **trial.settings
    )
    seconds, run = trial.processor.time(call, trial.repeats)
    picked = sample(len(pressure), _SAMPLED_SYSTEMS)
    expected = oracle.solve(_exact_rate(pressure[picked]), m[:, picked], [END], rtol=1e-8)[0]
    error = abs(trial.on_host(run.moments[0][:, picked]) - expected) / oracle.tolerance_scale(expected, "chyqmom")
    name = f"Rayleigh-Plesset, {len(pressure):,} systems, RK23 to t = {END:g}"
    return Figure(name, seconds, float(error.max())), int(run.evaluations.sum())


def _rows(trial: Trial, place: str) -> Iterator[Measurement]:
    ours, other, note = _rate(trial)
    each = f"{ours.seconds / SYSTEMS * 1e9:.3g} ns each"
    yield trial.row(ours, other, place, note=f"{each}, {note}" if note else each)
    ours, evaluations = _evolution(trial)
    if other:
        name = f"{other.name}, scaled to as many right-hand sides"
        other = replace(other, name=name, seconds=other.seconds * evaluations / SYSTEMS)
    yield trial.row(ours, other, place, note=f"{ours.seconds / evaluations * 1e9:.3g} ns a right-hand side")


def bubbles(trial: Trial) -> Iterator[Measurement]:
    return _rows(trial, trial.place)


def one_thread(trial: Trial) -> Iterator[Measurement]:
    with hr.config(threads=1):
        rows = list(_rows(trial, "1 thread"))
    return iter(rows)

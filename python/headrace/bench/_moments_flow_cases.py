"""The cases of the moments benchmark that transport 27 nodes along a line of cells."""

import functools
import itertools
from collections.abc import Iterator
from typing import Any

import numpy as np

import headrace as hr
from headrace._processor import Array
from headrace.bench import _moments_baselines as baselines
from headrace.bench import _moments_data as data
from headrace.bench import _moments_flow_oracle as flow_oracle
from headrace.bench import _moments_oracle as oracle
from headrace.bench._ceilings import Floor
from headrace.bench._measurement import Measurement
from headrace.bench._moments_oracle import Values
from headrace.bench._moments_trial import Figure, Trial

CELLS = (1_000_000, 10_000_000)
STEPS = 100
#: A full domain repeats this many random cells, so that the oracle need only advance one period.
PERIOD = 250

_CPU_SHARE = 100
_UNIT = 1_000_000  # Times are for a stage on this many cells.
_STAGE_INSTRUCTIONS = 800  # For a cell that is not a vacuum.
_RULES: dict[str, dict[str, Any]] = {"fixed step": {"dt": 0.1}, "CFL step": {}, "jets": {"speed_limit": 1}}


def _options(rule: str) -> dict[str, Any]:
    return {"dx": 1.0, "times": [float(STEPS)], "max_steps": STEPS, **_RULES[rule]}


def _period() -> Values:
    return data.random_cells(16, PERIOD).astype(np.float32).astype(float)


def _advanced_period(rule: str) -> Values:
    return np.asarray(flow_oracle.flow(_period(), **_options(rule)).moments[0])


def _error(trial: Trial, state: Array, expected: Values) -> float:
    found = np.array([trial.on_host(part) for part in (state[:, :PERIOD], state[:, -PERIOD:])])
    return float((abs(found - expected) / oracle.error_scale(expected)).max())


def _stage(trial: Trial, m: Array, rule: str) -> tuple[float, Array]:
    """The time of one, from a whole run of SSPRK2, and that run's last state."""
    call = functools.partial(hr.moments.flow, m, **_options(rule), **trial.settings)
    seconds, run = trial.processor.time(call, trial.repeats)
    return seconds / (2 * run.steps) * _UNIT / m.shape[1], run.moments[0]


def _baseline(trial: Trial, m: Array) -> Figure | None:
    expected = flow_oracle.flow(_period(), dx=1.0, dt=0.1, times=[0.1], scheme="euler").moments[0]
    stage = functools.partial(baselines.flow_stage, dt_over_dx=0.1)
    one = trial.in_arrays(stage, m, lambda state: _error(trial, state, expected), compiled=True)
    return one and Figure(f"{one.name}, one stage", one.seconds * _UNIT / m.shape[1], one.error)


def _floor(trial: Trial, m: Array, *, full: bool) -> Floor:
    floor = trial.ceilings.memory(m.nbytes * _UNIT / m.shape[1], "the moments in and out, for a step of two stages")
    if full and trial.processor.on_gpu:
        count = _STAGE_INSTRUCTIONS
        return max(floor, trial.ceilings.units(count * _UNIT, "instructions", f"{count} a cell"))
    return floor


def _row(
    trial: Trial, name: str, m: Array, seconds: float, error: float, other: Figure | None, *, full: bool
) -> Measurement:
    ours = Figure(f"27 nodes, {name}, {m.shape[1]:,} cells", seconds, error, _floor(trial, m, full=full))
    return trial.row(ours, other, "a stage on 1e6 cells", trial.place)


def _full_domain(trial: Trial, cells: int, dtype: str, rule: str, other: Figure | None) -> Measurement:
    m = trial.tile(_period(), cells, dtype)
    seconds, state = _stage(trial, m, rule)
    error = _error(trial, state, trial.once(_advanced_period, rule))
    return _row(trial, f"{dtype}, no vacuum, {rule}", m, seconds, error, other, full=True)


def _meeting(reach: int) -> Values:
    """The jets within `reach` cells of where they meet."""
    start = np.roll(hr.moments.crossing_jets(2 * reach, 3, width=reach), reach, axis=1)
    return np.asarray(flow_oracle.flow(start, boundary="outflow", **_options("jets")).moments[0])


def _jets(trial: Trial, cells: int) -> Measurement:
    m = trial.processor.put(hr.moments.crossing_jets(cells, 3, dtype=np.float32))
    (seconds, state), reach = _stage(trial, m, "jets"), STEPS
    found = np.hstack([trial.on_host(part) for part in (state[:, -reach:], state[:, :reach])])
    along = ~oracle.exponents(16)[:, 1:].any(axis=1)  # Repairs make the others depend on rounding.
    error = float(abs(found - trial.once(_meeting, reach))[along].max())
    return _row(trial, "float32, crossing jets", m, seconds, error, None, full=False)


def flow(trial: Trial) -> Iterator[Measurement]:
    counts = [cells if trial.processor.on_gpu else cells // _CPU_SHARE for cells in CELLS]
    other = _baseline(trial, trial.tile(_period(), counts[0], "float32"))
    for cells, rule in itertools.product(counts, ("fixed step", "CFL step")):
        yield _full_domain(trial, cells, "float32", rule, other)
    yield _full_domain(trial, counts[0], "float64", "fixed step", None)
    for cells in counts:
        yield _jets(trial, cells)


def neighbor(trial: Trial) -> Measurement:
    """One period more, so that rows do not start on 16 bytes."""
    cells, usual = CELLS[0] if trial.processor.on_gpu else CELLS[0] // _CPU_SHARE, None
    if trial.baseline:
        row = _full_domain(trial, cells, "float32", "fixed step", None)
        usual = Figure(f"headrace, {cells:,} cells", row.seconds, row.error)
    return _full_domain(trial, cells + PERIOD, "float32", "fixed step", usual)

"""A configuration's run as a series of records: one call into the core from each to the next."""

from __future__ import annotations

import warnings
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from headrace.moments._evolve import FIRST_STEP, evolve, evolve_rhs
from headrace.moments._flow import TOLERATED_CLIPPING, ClippingWarning, flow
from headrace.moments._qbmm.read import Config
from headrace.moments._results import Stop

_VACUUM = 1e-14  # Of the largest density at the start: the default of `flow`, held over all its calls.
_ROUNDING = 1e-9  # Of a step: a shorter remainder is not taken.


class Record(NamedTuple):
    step: int
    time: float
    time_step: float
    #: (M,) or (M, cells).
    state: NDArray[np.float64]


def records(config: Config) -> Iterator[Record]:
    """From t = 0. Dynamics that cannot be used are refused at once, and the steps are taken on demand."""
    if config.extent is not None:
        return _flow(config, dx=(config.extent[1] - config.extent[0]) / config.start.shape[1])
    dynamics = config.keys["qbmm.governing_dynamics"]
    try:
        evolve_rhs(dynamics, config.start, method=config.method, errors="flag", device="cpu")
    except ValueError as error:
        reason = str(error).removeprefix("moments.evolve_rhs: ").rstrip(".")
        raise config.keys.error("qbmm.governing_dynamics", f"cannot be used: {reason}") from None
    return _evolve(config, dynamics)


def _steps_to_next(config: Config, last: Record) -> int:
    return min(config.steps_per_record, config.most_steps - last.step) if last.time < config.final_time else 0


def _settled(config: Config, record: Record, *, ended: bool) -> Record:
    """The record without the roundings of its time, which would add up to a last, tiny step."""
    if (dt := config.options.get("dt")) is not None:
        record = record._replace(time=record.step * dt, time_step=dt)
    ended = ended or config.final_time - record.time <= _ROUNDING * record.time_step
    return record._replace(time=config.final_time) if ended else record


def _evolve(config: Config, dynamics: str) -> Iterator[Record]:
    adaptive = "dt" not in config.options
    options = {"method": config.method, "errors": "flag", **config.options}
    yield (last := Record(0, 0.0, config.keys.get("advancer.time_step", FIRST_STEP), config.start))
    while steps := _steps_to_next(config, last):
        if adaptive:
            options["first_step"] = last.time_step
        run = evolve(dynamics, last.state, [config.final_time], t_start=last.time, max_steps=steps, **options)
        if (status := int(run.status)) not in (Stop.NONE, Stop.MAX_STEPS):
            what = "the step shrank to nothing" if status == Stop.STEP_TOO_SMALL else "the moments ceased to be finite"
            raise np.linalg.LinAlgError(
                f"{config.keys.source}: {what} at t = {float(run.t_end):.6g}, so nothing was written. Check that the "
                f"dynamics stay finite at every node, or {'end the run sooner' if adaptive else 'shorten time_step'}."
            )
        reached = Record(last.step + int(run.steps), float(run.t_end), float(run.next_step), run.final)
        yield (last := _settled(config, reached, ended=status == Stop.NONE))


def _flow(config: Config, dx: float) -> Iterator[Record]:
    options, clipped = {"dx": dx, "min_mass": _VACUUM * config.start[0].max(), **config.options}, 0.0
    yield (last := Record(0, 0.0, config.keys.get("advancer.time_step", 0.0), config.start))
    while steps := _steps_to_next(config, last):
        with warnings.catch_warnings(action="ignore", category=ClippingWarning):  # One follows, for all.
            run = flow(last.state, times=[config.final_time - last.time], max_steps=steps, **options)
        clipped = max(clipped, run.clipped)
        reached = Record(last.step + run.steps, last.time + float(run.times[0]), run.dt, run.moments[0])
        yield (last := _settled(config, reached, ended=run.steps < steps))
    if clipped > TOLERATED_CLIPPING:  # A configuration has no speed_limit, so it is all the step's doing.
        key = "advancer.time_step" if "dt" in options else "advancer.cfl"
        statement = f"lets nodes cross more than 0.9 of a cell, so up to {clipped:.2g} of the mass flux was held back"
        warnings.warn(config.keys.about(key, f"{statement}; lower it"), ClippingWarning, stacklevel=4)

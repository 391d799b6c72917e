"""What a configuration in PyQBMMlib's terms asks for, checked as a whole and put in ours."""

from __future__ import annotations

import math
import os
import sys
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from headrace.moments._flow import crossing_jets
from headrace.moments._inversion import gaussian_moments, indices
from headrace.moments._qbmm.keys import Keys
from headrace.moments._qbmm.size import check_grid, check_records
from headrace.moments._qbmm.yaml import load_yaml

_SCHEMES = {"Euler": "euler", "RK2": "ssprk2", "RK3": "ssprk3", "RK23": "ssprk3"}
_SUFFIXES = {"txt": ".dat", "h5": ".h5"}

# By the number of coordinates: the methods, the default first, and the numbers of nodes that go with each.
_CLOSURES: dict[int, dict[str, range | tuple[int, ...]]] = {
    1: {"hyqmom": range(2, 17), "qmom": range(1, 17)},
    2: {"chyqmom": (4, 9)},
    3: {"chyqmom": (27,)},
}

_DEFAULT_STEPS = 10**6


@dataclass(frozen=True)
class Config:
    keys: Keys
    method: str
    nodes: int
    exponents: NDArray[np.int64]
    #: The moments at t = 0: (M,), or (M, cells) for flow.
    start: NDArray[np.float64]
    #: The ends of the grid. None for a population balance.
    extent: tuple[float, float] | None
    #: The keyword arguments of `evolve` or `flow` that the configuration sets. A fixed step is ``dt``.
    options: dict[str, Any]
    final_time: float
    most_steps: int
    steps_per_record: int
    output: Path
    #: About keys that have no effect on this run.
    notes: list[str]


def read_config(config: str | os.PathLike[str] | Mapping[str, Any]) -> Config:
    if isinstance(config, Mapping):
        keys, name = Keys(config, "moments.run_config", {}), "run"
    elif isinstance(config, str | os.PathLike):
        sections, lines = load_yaml(Path(config))
        keys, name = Keys(sections, os.fspath(config), lines), Path(config).stem
    else:
        raise ValueError(f"moments.run_config: config is a {type(config).__name__}; it must be a path or a dictionary.")

    if {keys.get("qbmm.flow"), keys.get("domain.flow")} == {True, False}:
        raise keys.error("domain.flow", "contradicts qbmm.flow; make them agree, or delete one")
    flow = keys.get("qbmm.flow") or keys.get("domain.flow", False)
    method, nodes = _closure(keys, flow)
    exponents = indices(method, nodes)
    options = _stepping(keys, flow) | {
        "project": keys.get("advancer.project"),
        "max_skewness": keys.get("qbmm.max_skewness"),
        "adaptive": keys.get("qbmm.adaptive") if method == "qmom" else None,
    }
    most_steps = keys.get("advancer.num_steps", _DEFAULT_STEPS)
    extent, output = _extent(keys) if flow else None, _output(keys, name)
    final_time = keys["advancer.final_time"]
    steps_per_record = keys.get("advancer.num_steps_write", most_steps if flow else 1)
    if flow:
        check_grid(keys, len(exponents))
    steps = min(most_steps, _fewest_steps(keys, options, extent, exponents))
    numbers = len(exponents) * (keys["domain.num_points"] - 2 if flow else 1)
    check_records(keys, 1 + math.ceil(steps / steps_per_record), numbers, output)
    return Config(
        keys=keys,
        method=method,
        nodes=nodes,
        exponents=exponents,
        extent=extent,
        start=_jets(keys, exponents) if flow else _gaussian(keys, exponents),
        options={option: value for option, value in options.items() if value is not None},
        final_time=final_time,
        most_steps=most_steps,
        steps_per_record=steps_per_record,
        output=output,
        notes=_notes(keys, flow, fixed="dt" in options),
    )


def _closure(keys: Keys, flow: bool) -> tuple[str, int]:
    coords, nodes = keys["qbmm.num_internal_coords"], keys["qbmm.num_quadrature_nodes"]
    if coords == 3 and not flow:
        raise keys.refusal("qbmm.num_internal_coords", "1 or 2 without flow, as the dynamics know only x and xdot")
    closures = {"hyqmom": (2, 3)} if flow and coords == 1 else _CLOSURES[coords]
    case = f"{'flow in ' if flow else ''}{coords} coordinate{'s' if coords > 1 else ''}"
    if (method := keys.get("qbmm.method", next(iter(closures)))) not in closures:
        raise keys.refusal("qbmm.method", f"{' or '.join(closures)} for {case}")
    if nodes not in (counts := closures[method]):
        wanted = f"from {counts[0]} to {counts[-1]}" if isinstance(counts, range) else " or ".join(map(str, counts))
        raise keys.refusal("qbmm.num_quadrature_nodes", f"{wanted} for {method} with {case}")
    return method, nodes


def _stepping(keys: Keys, flow: bool) -> dict[str, Any]:
    scheme = _SCHEMES[keys["advancer.method"]]
    if flow and "advancer.cfl" in keys:
        return {"scheme": scheme, "cfl": keys["advancer.cfl"]}
    if not flow and scheme == "ssprk3" and "advancer.error_tol" in keys:
        return {"scheme": "rk23", "rtol": keys["advancer.error_tol"]}
    if "advancer.time_step" not in keys:
        otherwise = "cfl is given" if flow else "RK3 or RK23 has an error_tol"
        raise keys.refusal("advancer.time_step", f"a positive number, unless {otherwise}")
    dt = keys["advancer.time_step"]
    if (steps := keys["advancer.final_time"] / dt) > _DEFAULT_STEPS and "advancer.num_steps" not in keys:
        statement = f"is {dt:g}, so final_time is {steps:.3g} steps away; lengthen it, or allow as many with num_steps"
        raise keys.error("advancer.time_step", statement)
    return {"scheme": scheme, "dt": dt}


def _fewest_steps(
    keys: Keys, options: Mapping[str, Any], extent: tuple[float, float] | None, exponents: NDArray[np.int64]
) -> float:
    """To the final time. Steps that follow an error estimate cannot be counted beforehand."""
    final_time: float = keys["advancer.final_time"]
    if "dt" in options:
        return max(1.0, final_time / float(options["dt"]) * (1 - 1e-9))  # Rounding adds no step.
    if extent is None:
        return 1.0
    mass, momentum = np.asarray(crossing_jets(8, exponents.shape[1]))[:2]
    speed = np.abs(momentum[mass > 0] / mass[mass > 0]).max()  # No more than that of the fastest node.
    cells_a_length = (keys["domain.num_points"] - 2) / (extent[1] - extent[0])
    return max(1.0, float(final_time * float(speed) * cells_a_length / options["cfl"]))


def _gaussian(keys: Keys, exponents: NDArray[np.int64]) -> NDArray[np.float64]:
    coords = exponents.shape[1]
    for name in "init_condition.mu", "init_condition.sigma":
        if len(keys[name]) != coords:
            raise keys.refusal(name, "one number" if coords == 1 else "two numbers, as in [1.1, 0.1]: for x and xdot")
    if min(keys["init_condition.sigma"]) < 0:
        raise keys.refusal("init_condition.sigma", "zero or more")
    mean, sigma = keys["init_condition.mu"], keys["init_condition.sigma"]
    m: NDArray[np.float64] = gaussian_moments(mean, sigma, exponents, device="cpu")
    if not np.isfinite(m).all():
        raise keys.error("init_condition", "has moments beyond the range of float64; choose other units")
    return m


def _extent(keys: Keys) -> tuple[float, float]:
    if keys.get("domain.num_dim", 1) != 1:
        raise keys.refusal("domain.num_dim", "1; for more dimensions of space, call hr.moments.flow")
    ends = keys.get("domain.grid_extents", [0.0, 1.0])
    if len(ends) != 2 or not sys.float_info.min < (ends[1] - ends[0]) / keys["domain.num_points"] < math.inf:
        raise keys.refusal("domain.grid_extents")
    return ends[0], ends[1]


def _jets(keys: Keys, exponents: NDArray[np.int64]) -> NDArray[np.float64]:
    points, (count, coords) = keys["domain.num_points"], exponents.shape
    # Two of the points are ghosts. The moments of 2 and 4 nodes lead those of 3 and 9.
    return np.asarray(crossing_jets(points - 2, coords)[:count])


def _output(keys: Keys, default_id: str) -> Path:
    if {"/", "\\"} & set(keys.get("advancer.output_id", "")):
        raise keys.refusal("advancer.output_id", "a name without slashes; folders belong in output_dir")
    # Unlike Path's, this function leaves a name alone that only looks like a user's folder.
    folder = os.path.expanduser(keys.get("advancer.output_dir", ""))  # noqa: PTH111
    suffix = _SUFFIXES[keys.get("advancer.write_to", "txt")]
    return Path(folder, f"qbmm_state_{keys.get('advancer.output_id', default_id)}{suffix}")


def _notes(keys: Keys, flow: bool, *, fixed: bool) -> list[str]:
    if flow:
        reasons = {
            "advancer.error_tol": "flow adapts its step by cfl",
            "init_condition.mu": "flow starts from the crossing jets",
            "qbmm.governing_dynamics": "flow is free transport",
        }
    else:
        reasons = dict.fromkeys(("advancer.cfl", "domain.num_points"), "it is for flow")
        if fixed:
            reasons["advancer.error_tol"] = "only RK3 and RK23 adapt their step"
    return [keys.about(name, f"has no effect: {reason}") for name, reason in reasons.items() if keys.get(name)]

"""The cases of the operators benchmark."""

import functools
import math
import tempfile
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any

import headrace as hr
from headrace.bench._ceilings import Floor
from headrace.bench._measurement import Measurement
from headrace.bench._operators_baselines import DenseOperator, DenseStencils
from headrace.bench._operators_data import DECAY_TIMES, HELD_OUT, PROBLEMS, SIDE, Problem, Runs, simulate, taylor_green
from headrace.bench._operators_trial import Figure, Trial
from headrace.operators import DivergenceFree, KernelOperator

_NUGGET = 1e-6


def _fit(trial: Trial, runs: Runs, radius: float, **options: Any) -> KernelOperator:
    return KernelOperator(shape="fixed", radius=radius, nugget=_NUGGET, **options, **trial.settings).fit(*runs.training)


def _radius(trial: Trial, runs: Runs, density: float) -> float:
    """It depends on the inputs alone, so one node's outputs will do."""
    inputs, outputs = runs.training
    model = KernelOperator(shape="fixed", density=density, nugget=_NUGGET, **trial.settings)
    return float(model.fit(inputs, outputs[:, 0]).radius_)


def _prepare(trial: Trial, problem: Problem) -> tuple[Runs, float]:
    runs = simulate(problem, trial.processor)
    return runs, _radius(trial, runs, problem.density)


def _floor(trial: Trial, model: KernelOperator, runs: Runs, flops_for_each: float, what: str) -> Floor:
    """Queries read the coefficients and a fit writes them. The flops are for each output and entry of the kernel."""
    outputs = runs.training[1]
    flops = flops_for_each * model.kernel_nnz_ * math.prod(outputs.shape[1:])
    return max(
        trial.ceilings.memory(outputs.nbytes, "the coefficients"), trial.ceilings.products(flops, "float64", what)
    )


def _fit_floor(trial: Trial, model: KernelOperator, runs: Runs) -> Floor:
    return _floor(trial, model, runs, 2, "two triangular solves, without fill")


def queries_and_fit(
    trial: Trial, name: str, *, count: int = HELD_OUT, output_tol: float = 0.0
) -> Iterator[Measurement]:
    problem = PROBLEMS[name]
    runs, radius = _prepare(trial, problem)
    queries, truth = (part[:count] for part in runs.test)
    seconds, model = trial.time(lambda: _fit(trial, runs, radius, output_tol=output_tol))
    ours = trial.queries(f"{count} queries", lambda: model.predict(queries))
    dense = dense_fit = None
    if algebra := trial.algebra:
        dense_seconds, other = trial.time(lambda: DenseOperator(algebra, *runs.training, radius, _NUGGET))
        label = "dense coefficients" + (" in a CUDA graph" if trial.processor.on_gpu else "")
        dense = trial.queries(label, other.by_coefficients(queries))
        dense_fit = Figure("dense Cholesky", dense_seconds, dense.predictions)
    note = f"compressed to rank {model.output_rank_} (output_tol {output_tol:g})" if output_tol else ""
    # Compressed coefficients stay in a cache.
    floor = None if output_tol else _floor(trial, model, runs, 2 * count / problem.runs, "a product over the neighbors")
    yield trial.row(ours, dense, truth, note, floor=floor)
    fit = Figure(f"fit of {problem.runs:,} runs at density {model.density_:.2f}", seconds, ours.predictions)
    yield trial.row(fit, dense_fit, truth, note, floor=None if output_tol else _fit_floor(trial, model, runs))


def lagrange(trial: Trial) -> Iterator[Measurement]:
    runs, radius = _prepare(trial, PROBLEMS["cavity"])
    queries = runs.test[0]
    model = _fit(trial, runs, radius, evaluation="lagrange")
    field = DivergenceFree(runs.nodes, **trial.settings).at(runs.points)
    name = f"{len(queries)} queries by Lagrange weights, then at {len(runs.points):,} points"
    ours, dense = trial.queries(name, lambda: field(model.predict(queries))), None
    if algebra := trial.algebra:
        other = DenseOperator(algebra, *runs.training, radius, _NUGGET)
        stencils = DenseStencils(algebra, runs.nodes, runs.points)
        dense = trial.queries("dense solves", lambda: stencils(other.by_weights(queries)))
    yield trial.row(ours, dense, runs.test_at_points)


def selection(trial: Trial) -> Iterator[Measurement]:
    runs = simulate(PROBLEMS["cavity"], trial.processor)
    queries, truth = runs.test
    for shape in "fixed", "trainable":
        model = KernelOperator(shape=shape, **trial.settings)
        seconds, _, note = trial.long_call(functools.partial(model.fit, *runs.training, validation=runs.validation))
        ours = Figure(f"selection with a {model.shape} shape", seconds, model.predict(queries))
        found = f"density {model.density_:.2g} and nugget {model.nugget_:.1g} of {len(model.candidates_)} candidates"
        yield trial.row(ours, None, truth, found, note)


def _stencil_row(trial: Trial, problem: Problem) -> Measurement:
    runs = simulate(replace(problem, runs=0), trial.processor)
    values = runs.test[1]
    seconds, field = trial.time(lambda: DivergenceFree(runs.nodes, **trial.settings).at(runs.points))
    ours = Figure(f"{problem.dimension}D weights for {problem.nodes:,} nodes and points", seconds, field(values))
    dense = None
    if algebra := trial.algebra:
        seconds, other = trial.time(lambda: DenseStencils(algebra, runs.nodes, runs.points))
        dense = Figure("batched LU", seconds, other(values))
    return trial.row(ours, dense, runs.test_at_points)


def stencils(trial: Trial) -> Iterator[Measurement]:
    yield _stencil_row(trial, PROBLEMS["mixer"])
    yield _stencil_row(trial, PROBLEMS["cavity"])


def stored(trial: Trial) -> Iterator[Measurement]:
    runs, radius = _prepare(trial, PROBLEMS["cavity"])
    queries, truth = runs.test
    model = _fit(trial, runs, radius)
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "cavity.hr")
        seconds, _, note = trial.long_call(lambda: model.save(path))
        size, loaded = path.stat().st_size, hr.load(path)
        assert isinstance(loaded, KernelOperator)
        predictions = loaded.set_params(**trial.settings).predict(queries)
    yield trial.row(Figure("save", seconds, predictions), None, truth, f"{size / 1e9:.3f} GB", note)


def million(trial: Trial) -> Iterator[Measurement]:
    problem = PROBLEMS["million"]
    runs = simulate(problem, trial.processor)
    queries, truth = runs.test
    # The one principal coordinate is uniform with variance `width`, so it spans sqrt(12 width).
    radius = problem.density / 2 * math.sqrt(12 * problem.width)
    seconds, model, note = trial.long_call(lambda: _fit(trial, runs, radius))
    name = f"fit of {problem.runs:,} runs with {model.kernel_nnz_ / problem.runs:,.0f} neighbors"
    yield trial.row(
        Figure(name, seconds, model.predict(queries)), None, truth, note, floor=_fit_floor(trial, model, runs)
    )


def decaying_vortex(trial: Trial) -> Iterator[Measurement]:
    problem = PROBLEMS["vortices"]
    runs = taylor_green(problem.runs, problem.nodes, trial.processor)
    queries, truth = runs.test
    model = _fit(trial, runs, _radius(trial, runs, problem.density), amplitude_scaling=True)
    name = f"{len(queries)} queries with amplitude scaling"
    yield trial.row(trial.queries(name, lambda: model.predict(queries)), None, truth)
    field = DivergenceFree(runs.nodes, period=(SIDE, SIDE), times=DECAY_TIMES, **trial.settings).at(runs.points)
    ours = trial.queries(f"{name}, then at {len(runs.points):,} points", lambda: field(model.predict(queries)))
    yield trial.row(ours, None, runs.test_at_points)

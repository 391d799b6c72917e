"""The cases of the moments benchmark that invert."""

import functools
import itertools
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import numpy as np

import headrace as hr
from headrace._processor import Array, Processor
from headrace.bench import _moments_baselines as baselines
from headrace.bench import _moments_data as data
from headrace.bench import _moments_oracle as oracle
from headrace.bench._ceilings import Ceilings, Floor
from headrace.bench._measurement import Measurement
from headrace.bench._moments_trial import Figure, Trial, sample
from headrace.bench._threads import in_threads

CELLS = 10_000_000
BLOCK = 250_007  # Distinct random cells, which are repeated to fill a batch.
QMOM_BASELINE_CELLS = 2**18

_CPU_SHARE = 10  # A CPU takes one cell for every so many that a GPU takes.
_MOMENTS = {4: 6, 9: 10, 27: 16}


def _share(trial: Trial, size: int) -> int:
    return size if trial.processor.on_gpu else size // _CPU_SHARE


def _random_cells(trial: Trial, nodes: int, cells: int, dtype: str) -> Array:
    return trial.tile(trial.once(data.random_cells, _MOMENTS[nodes], BLOCK), cells, dtype)


def _error(trial: Trial, m: Array, parts: tuple[Array, ...], exact: Any = oracle.invert) -> float:
    """`parts` are the weights and the abscissas, or the factored form alone."""
    given, *found = (trial.on_host(array[..., sample(m.shape[1])]) for array in (m, *parts))
    weights, abscissas = oracle.expand(found[0]) if len(found) == 1 else found
    return oracle.node_error(weights, abscissas, exact(given))


def _parts(q: Any) -> tuple[Array, ...]:
    return (q.weights, q.abscissas) if q.factored is None else (q.factored,)


def _floor(ceilings: Ceilings, *arrays: Array) -> Floor:
    return ceilings.memory(sum(array.nbytes for array in arrays), "the moments in and the results out")


def _inverted(trial: Trial, name: str, m: Array, form: str = "nodes") -> tuple[Figure, str]:
    call = functools.partial(hr.moments.invert, m, "chyqmom", form=form, **trial.settings)
    (seconds, note), q = trial.short_call(call), call()
    floor = _floor(trial.ceilings, m, *_parts(q), q.status)
    return Figure(f"{name}, {m.shape[1]:,} cells", seconds, _error(trial, m, _parts(q)), floor), note


def _resident(trial: Trial, name: str, m: Array, form: str, *, compare: bool = False) -> Measurement:
    (ours, note), error = _inverted(trial, name, m, form), functools.partial(_error, trial, m)
    other = trial.in_arrays(baselines.invert, m, error, compiled="float32" in str(m.dtype)) if compare else None
    return trial.row(ours, other, trial.place, note=note)


def inversion(trial: Trial) -> Iterator[Measurement]:
    cells = _share(trial, CELLS)
    for nodes, dtype in itertools.product(_MOMENTS, ("float32", "float64")):
        m = _random_cells(trial, nodes, cells, dtype)
        yield _resident(trial, f"{nodes} nodes, {dtype}", m, "nodes", compare=True)
        yield _resident(trial, f"{nodes} nodes factored, {dtype}", m, "factored")
    for nodes, count in _MOMENTS.items():
        ones = np.ones((oracle.exponents(count).shape[1], 1))
        m = trial.tile(data.gaussian_cells(count, ones, ones / 10), cells, "float32")
        yield _resident(trial, f"{nodes} nodes, float32, one Gaussian cell repeated", m, "nodes")


def neighbors(trial: Trial) -> Iterator[Measurement]:
    cells = _share(trial, CELLS)
    for nodes in 9, 27:
        name, usual = f"{nodes} nodes, float32", None
        if trial.baseline:
            usual = _inverted(trial, f"headrace, {name}", _random_cells(trial, nodes, cells, "float32"))[0]
        ours, note = _inverted(trial, name, _random_cells(trial, nodes, cells - 9, "float32"))
        yield trial.row(ours, usual, trial.place, note=note)


def sizes(trial: Trial) -> Iterator[Measurement]:
    for cells in (10**power for power in range(1, 7) if 10**power < CELLS):
        m = _random_cells(trial, 9, cells, "float32")
        call = functools.partial(hr.moments.invert, m, "chyqmom", **trial.settings)
        (seconds, note), error = trial.short_call(call), functools.partial(_error, trial, m)
        ours = Figure(f"9 nodes, float32, {cells:,} cells", seconds, error(_parts(call())))
        yield trial.row(ours, trial.in_arrays(baselines.invert, m, error), trial.place, note=note)


def _outputs(store: Array, nodes: int, form: str) -> tuple[Array, ...]:
    """Cuts them from the rows of one array, since pinning memory takes far longer than any call."""
    if form == "factored":
        return (store[: _MOMENTS[nodes]],)
    dims = oracle.exponents(_MOMENTS[nodes]).shape[1]
    return store[:nodes], store[nodes : (1 + dims) * nodes].reshape(dims, nodes, -1)


def _host_to_host(trial: Trial, m: Array, parts: tuple[Array, ...], status: Array, device: Any, name: str) -> Figure:
    for part in parts:
        part[..., sample(m.shape[1])] = np.nan
    form = "factored" if len(parts) == 1 else "nodes"
    options = {"form": form, "out": (*parts, status), "device": device, "memory": trial.memory}
    seconds = trial.seconds(functools.partial(hr.moments.invert, m, "chyqmom", **options))
    return Figure(f"{name}, float32, {m.shape[1]:,} cells", seconds, _error(trial, m, parts))


def _link_seconds(trial: Trial, target: Array) -> float:
    source = trial.processor.empty(target.shape, "float32")
    return trial.seconds(lambda: trial.processor.get_into(target, source))


def _fill_seconds(trial: Trial, target: Array) -> float:
    words = target.reshape(-1)
    return trial.seconds(lambda: in_threads(lambda part: words[part].fill(1), words.size))


def host(trial: Trial) -> Iterator[Measurement]:
    cells, on_gpu, workers = _share(trial, CELLS), trial.processor.on_gpu, trial.processor.workers
    inputs = {nodes: _random_cells(replace(trial, processor=Processor()), nodes, cells, "float32") for nodes in (9, 27)}
    rows = {9: 27, 27: 108}
    if on_gpu:
        given, store = (hr.pinned_empty((count, cells), np.float32) for count in (16, 108))
        status = hr.pinned_empty(cells, np.uint8)
        for nodes, values in inputs.items():
            m = given[: len(values)]
            m[:] = values
            link = Figure("the link alone, for the nodes", _link_seconds(trial, store[: rows[nodes]]))
            for form, name in ("nodes", f"{nodes} nodes"), ("factored", f"{nodes} nodes factored"):
                ours = _host_to_host(trial, m, _outputs(store, nodes, form), status, workers, name)
                # Nodes may be expanded on the host, from factors that are as large as the moments.
                ours = replace(ours, floor=trial.ceilings.link(m.nbytes, "the moments in, and their factors out"))
                yield trial.row(ours, link, "pinned host to pinned host")
    store, status = np.empty((108, cells), np.float32), np.empty(cells, np.uint8)
    for nodes, m in inputs.items():
        parts, name = _outputs(store, nodes, "nodes"), f"{nodes} nodes"
        fill = Figure("NumPy's fill of the output, in threads", _fill_seconds(trial, store[: rows[nodes]]))
        floor = _floor(Ceilings(Processor()), m, *parts, status)
        ours = _host_to_host(trial, m, parts, status, "auto" if on_gpu else workers, name)
        yield trial.row(
            replace(ours, floor=floor), fill, "ordinary host to host", "on auto" if on_gpu else "on the CPU"
        )
        if on_gpu:
            ours = _host_to_host(trial, m, parts, status, workers, name)
            floor = max(floor, trial.ceilings.link(m.nbytes, "the moments"))
            yield trial.row(replace(ours, floor=floor), fill, "ordinary host to host", "through the GPU")


def qmom(trial: Trial) -> Iterator[Measurement]:
    cells = _share(trial, CELLS)
    for nodes in 3, 5:
        m = trial.tile(data.random_sizes(2 * nodes, BLOCK), cells, "float64")
        call = functools.partial(hr.moments.invert, m, "qmom", **trial.settings)
        (seconds, note), q = trial.short_call(call), call()
        ours = Figure(f"QMOM {nodes}, float64, {cells:,} cells", seconds, _error(trial, m, _parts(q), oracle.wheeler))
        part = m[:, : _share(trial, QMOM_BASELINE_CELLS)]
        if other := trial.in_arrays(
            baselines.wheeler, part, functools.partial(_error, trial, part, exact=oracle.wheeler)
        ):
            name = f"{other.name}'s eigh, scaled from {part.shape[1]:,} cells"
            other = replace(other, name=name, seconds=other.seconds * cells / part.shape[1])
        yield trial.row(
            replace(ours, floor=_floor(trial.ceilings, m, *_parts(q), q.status)), other, trial.place, note=note
        )


def one_thread(trial: Trial) -> Iterator[Measurement]:
    m = _random_cells(trial, 9, CELLS, "float32")
    call, error = (
        functools.partial(hr.moments.invert, m, "chyqmom", **trial.settings),
        functools.partial(_error, trial, m),
    )
    with hr.config(threads=1):
        seconds, q = trial.seconds(call), call()
    floor = _floor(Ceilings(trial.processor, threads=1), m, *_parts(q), q.status)
    ours = Figure(f"9 nodes, float32, {CELLS:,} cells", seconds, error(_parts(q)), floor)
    del q
    yield trial.row(ours, trial.in_arrays(baselines.invert, m, error), "1 thread", "new results")

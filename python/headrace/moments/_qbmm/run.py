"""Runs of PyQBMMlib's configuration files."""

from __future__ import annotations

import dataclasses
import os
import warnings
from collections.abc import Callable, Iterator, Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from headrace import _config, _progress, _values
from headrace._config import DeviceLike, MemoryLike
from headrace._errors import ConvergenceWarning, named
from headrace.moments._qbmm.read import Config, read_config
from headrace.moments._qbmm.size import check_records, most_records
from headrace.moments._qbmm.steps import Record, records
from headrace.moments._qbmm.write import output_folder, recording

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_KEPT_BYTES = 1 << 27
_RECORD_OVERHEAD = 400  # Bytes of Python objects around a record's numbers.


@dataclasses.dataclass(frozen=True, repr=False, eq=False)
class ConfigRun:
    """The result of `run_config`.

    Attributes
    ----------
    times, moments
        The records: (n,), and (n, M) or for flow (n, M, cells). Beyond 128 MiB only every second, fourth and so on is
        kept here, with the last. The file has all.
    exponents
        (M, d): the powers of each moment.
    method, nodes
        The closure.
    steps, records
        How many were taken, and how many are in the file.
    finished
        Whether ``final_time`` was reached. If not, ``num_steps`` was.
    output, plot_path
        The file of records, and the PNG file or None.
    extent
        The ends of the grid. None without flow.

    Examples
    --------
    >>> qbmm = {"num_coords": 1, "num_nodes": 3}
    >>> advancer = {"method": "RK2", "time_step": 0.01, "final_time": 0.1, "num_steps_write": 5}
    >>> run = run_config({"qbmm": qbmm, "advancer": advancer, "domain": {"flow": True, "num_points": 42}})
    >>> run
    ConfigRun(hyqmom with 3 nodes, 10 steps to t = 0.1, 3 records in qbmm_state_run.dat)
    >>> run.moments.shape
    (3, 5, 40)
    """

    times: NDArray[np.float64]
    moments: NDArray[np.float64]
    exponents: NDArray[np.int64]
    method: str
    nodes: int
    steps: int
    records: int
    finished: bool
    output: Path
    plot_path: Path | None
    extent: tuple[float, float] | None

    def __repr__(self) -> str:
        return (
            f"ConfigRun({self.method} with {self.nodes} nodes, {self.steps} steps to t = {self.times[-1]:g}, "
            f"{self.records} records in {self.output})"
        )

    def plot(self) -> Figure:
        """Draw each moment against time or, for flow, the density and the velocity at a few times."""
        from headrace.plot.moments import plot_evolution, plot_flow

        if self.extent is None:
            return plot_evolution(self, exponents=self.exponents)
        return plot_flow(self, extent=self.extent)


def run_config(
    config: str | os.PathLike[str] | Mapping[str, Any],
    *,
    plot: bool = False,
    device: DeviceLike = None,
    memory: MemoryLike = None,
) -> ConfigRun:
    """Run a configuration of PyQBMMlib's, and write ``qbmm_state_<output_id>.dat`` or ``.h5`` into its ``output_dir``.

    The file is written whole or not at all. A run that ``num_steps`` ends early gives a `ConvergenceWarning`.

    Parameters
    ----------
    config
        A YAML file, or the same sections as a dictionary: ``qbmm``, ``advancer``, and ``init_condition`` for a
        population balance or ``domain`` for the crossing jets.
    plot
        Whether to save `ConfigRun.plot` beside the output, as a PNG file.

    Raises
    ------
    ValueError
        Before any work, for an unknown, repeated or missing key, or a value that does not suit it.
    numpy.linalg.LinAlgError
        If the solution blows up.

    Examples
    --------
    >>> _ = Path("decay.yaml").write_text('''
    ... init_condition: {mu: 1.0, sigma: 0.1}
    ... qbmm: {governing_dynamics: -x, num_internal_coords: 1, num_quadrature_nodes: 2}
    ... advancer: {method: RK23, error_tol: 1e-7, final_time: 1, output_dir: results}
    ... ''')
    >>> run = run_config("decay.yaml")
    >>> print(run.output, np.loadtxt(run.output)[-1].round(4))
    results/qbmm_state_decay.dat [1.     1.     0.3679 0.1367]
    """
    from headrace.io import check_output
    from headrace.plot import save_png

    try:
        wants_picture = _values.flag("plot", plot)
    except ValueError as error:
        raise named("moments.run_config", error) from None
    progress = _progress.current()
    with _config.config(device=device, memory=memory, progress=False):
        settings = read_config(config)
        series = records(settings)
        picture = settings.output.with_suffix(".png") if wants_picture else None
        with output_folder(settings):
            for path in filter(None, (settings.output, picture)):
                check_output(path, inputs=[] if isinstance(config, Mapping) else [Path(config)])
            for note in settings.notes:
                warnings.warn(note, stacklevel=2)
            # A run without records between its ends is a single call, and only that call knows its progress.
            inner = progress if settings.steps_per_record >= settings.most_steps else False
            with recording(settings) as write, _config.config(progress=inner):
                run = _run(settings, series, write, progress, picture)
                if picture is not None:
                    progress("drawing", 0, 0)
                    save_png(run.plot(), picture)
    if not run.finished:
        limit = f"is {run.steps:,}" + ("" if "advancer.num_steps" in settings.keys else " by default")
        statement = f"{limit}, which ended the run at t = {run.times[-1]:.6g} and not {settings.final_time:g}; raise it"
        warnings.warn(settings.keys.about("advancer.num_steps", statement), ConvergenceWarning, stacklevel=2)
    return run


def _run(
    config: Config,
    series: Iterator[Record],
    write: Callable[[Record], None],
    progress: _config.Progress,
    picture: Path | None,
) -> ConfigRun:
    """Write every record, and keep evenly spaced ones that fit `_KEPT_BYTES`, with the last."""
    room = max(1, _KEPT_BYTES // (config.start.nbytes + _RECORD_OVERHEAD))
    most = most_records(config.start.size)
    kept, stride, shown = list[Record](), 1, -1
    for index, record in enumerate(series):
        if index == most:  # Steps that adapt could not be counted beforehand.
            check_records(config.keys, index + 1, config.start.size, config.output)
        write(record)
        if index % stride == 0:
            kept.append(record)
        if len(kept) > room:
            kept, stride = kept[::2], 2 * stride
        if (percent := int(100 * max(record.time / config.final_time, record.step / config.most_steps))) > shown:
            progress("stepping", shown := percent, 100)
    if kept[-1] is not record:
        kept.append(record)
    return ConfigRun(
        times=np.array([each.time for each in kept]),
        moments=np.array([each.state for each in kept]),
        exponents=config.exponents,
        method=config.method,
        nodes=config.nodes,
        steps=record.step,
        records=index + 1,
        finished=record.time == config.final_time,
        output=config.output,
        plot_path=picture,
        extent=config.extent,
    )

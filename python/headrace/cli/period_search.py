"""The four period searches as the command line runs and draws them."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Literal

import numpy as np
from numpy.typing import NDArray

import headrace as hr
from headrace.cli.period_files import Curve
from headrace.cli.terminal import counted, printable

if TYPE_CHECKING:
    from matplotlib.figure import Figure

Method = Literal["ls", "bls", "ce", "pdm"]

# The function, and the name of its default statistic.
_METHODS = {
    "ls": ("lomb_scargle", "Lomb-Scargle power"),
    "bls": ("bls", "BLS power"),
    "ce": ("conditional_entropy", "Conditional entropy"),
    "pdm": ("pdm", "PDM power"),
}

_MOST_FREQUENCIES = 10**9  # of a curve: sixty years down to a period of ten seconds
_PLOT_BYTES = 56  # for each frequency: the spectrum, and the copies that sort it
_CAPTION_LENGTH = 100


@dataclass(frozen=True)
class Search:
    """A method with its default options, on each curve's default grid between two periods."""

    method: Method
    min_period: float | None
    max_period: float | None
    peaks: int

    @property
    def statistic(self) -> str:
        return _METHODS[self.method][1]

    @property
    def fields(self) -> tuple[str, ...]:
        """The attributes of `Peaks` that are worth a column."""
        boxes = ("depth", "depth_err", "duration", "transit_time") if self.method == "bls" else ()
        return ("period", "value", "frequency", "significance", *boxes)

    def peaks_of(
        self, curves: list[tuple[NDArray[np.float64], NDArray[np.float64], NDArray[np.float64] | None]]
    ) -> hr.period.Peaks:
        """One call for all curves, of which some may have no uncertainties and some may be bad."""
        for t, _, _ in curves:
            if (count := self._frequencies(t)) > _MOST_FREQUENCIES:
                raise ValueError(
                    f"its times span {np.ptp(t):g}, so --min-period {self.min_period:g} asks for {count:.3g} "
                    f"frequencies, and the limit is {_MOST_FREQUENCIES:,}; raise it, in the unit of the times"
                )
        weighted = [(t, y, np.ones(len(t)) if dy is None else dy) for t, y, dy in curves]
        top: hr.period.Peaks = self._function(weighted, peaks=self.peaks, errors="flag", **self._bounds)
        return top

    def explain(self, status: hr.period.Status, curve: Curve) -> str:
        """Why a curve has no peak, with the way out where an option is one."""
        if status == hr.period.Status.OK:
            return "its spectrum has no peak"
        reason = status.reason
        if status == hr.period.Status.BAD_ERROR and curve.dy is not None:
            return f"{reason}; drop such rows with --missing {curve.dy.min()}, or pass --error none"
        if status == hr.period.Status.BAD_GRID:
            longest = np.inf if self.max_period else self.default_longest(curve.t)
            if longest < np.inf:
                return f"with so few points its periods end at {longest:.3g} by default; pass --max-period"
            return f"{reason}; its times span {np.ptp(curve.t):g}, so check --min-period and --max-period"
        dropped = f", after {curve.n_dropped:,} dropped" if curve.n_dropped else ""
        return f"{reason} ({counted(len(curve.t), 'good row')}{dropped})"

    def default_shortest(self, t: NDArray[np.float64]) -> float:
        """Where the default grid ends, if the sampling decides that: often at weeks, for a sparse survey. Else 0."""
        grid = self._default_grid(t)
        return 0.0 if grid is None else 1 / (grid.f0 + (grid.n - 1) * grid.df)

    def default_longest(self, t: NDArray[np.float64]) -> float:
        """Where `transit_grid` starts, if too few points would be in a transit of half the span. Else infinity."""
        if self.method != "bls":
            return np.inf
        # So coarse a grid is little more than its first frequency.
        first = float(hr.period.transit_grid(t, samples_per_peak=1e-9, maximum_frequency=1e9).frequency[0])
        return 1 / first if first > 2 / np.ptp(t) else np.inf

    def figure(self, curve: Curve, peaks: NDArray[np.float64], t0: float | None = None) -> Figure:
        """The whole spectrum, on the grid that gave the frequencies `peaks`, and the curve folded at the first."""
        from headrace.io import require_memory
        from headrace.plot.period import periodogram_figure

        count = int(self._frequencies(curve.t))
        require_memory(_PLOT_BYTES * count, f"{count:,} frequencies need", "raise --min-period, or leave out --plot")
        grid: Any = (hr.period.transit_grid if self.method == "bls" else hr.period.autofrequency)(
            curve.t, **self._bounds
        )
        spectrum = self._function(curve.t, curve.y, curve.dy, frequency=grid)
        return periodogram_figure(
            spectrum.frequency,
            spectrum.power,
            label=self.statistic,
            lower_is_better=self.method == "ce",
            peaks=peaks,
            curve=(curve.t, curve.y, curve.dy),
            period=1 / peaks[0],
            t0=t0,
            title=_caption(curve.id),
            quantity=_caption(curve.quantity),
            magnitudes=curve.magnitudes,
        )

    def _frequencies(self, t: NDArray[np.float64]) -> float:
        """About as many as --min-period asks for. 0 where the number of points, or `transit_grid`, limits them."""
        if self.min_period is None or (grid := self._default_grid(t)) is None:
            return 0.0
        return (1 / self.min_period - 1 / (self.max_period or np.inf)) / grid.df

    def _default_grid(self, t: NDArray[np.float64]) -> hr.period.Grid | None:
        """None for bls, whose grid is uneven, and for times that have no grid: the search says why."""
        try:
            return None if self.method == "bls" else hr.period.autofrequency(t)
        except ValueError:
            return None

    @property
    def _function(self) -> Any:
        return getattr(hr.period, _METHODS[self.method][0])

    @property
    def _bounds(self) -> dict[str, Any]:
        periods = {"minimum_frequency": self.max_period, "maximum_frequency": self.min_period}
        return {name: 1 / period for name, period in periods.items() if period is not None}


def _caption(name: str) -> str:
    text = printable(name)
    return text if len(text) <= _CAPTION_LENGTH else text[: _CAPTION_LENGTH - 3] + "..."

"""What a search returns."""

from __future__ import annotations

import enum
import functools
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from headrace import _arrays, _core
from headrace._arrays import AnyArray
from headrace._errors import named
from headrace.period._batch import Batch
from headrace.period._false_alarm import FalseAlarms
from headrace.period._grids import Grid
from headrace.period._models import Harmonics
from headrace.period._numbers import PER_DAY, Floats, number
from headrace.period._request import Request

if TYPE_CHECKING:
    from matplotlib.figure import Figure

BOX_FIELDS = ("q", "phi0", "depth", "depth_err", "duration", "transit_time")


class Status(enum.IntEnum):
    """Why a curve was not searched, under ``errors="flag"``.

    Examples
    --------
    >>> import headrace as hr
    >>> hr.period.pdm([0, 1, 2], [5, 5, 5], frequency=[0.3], errors="flag").status.reason
    'its values are all equal'
    """

    OK = 0
    NOT_FINITE = 1
    BAD_ERROR = 2
    TOO_FEW_POINTS = 3
    NO_SPAN = 4
    CONSTANT = 5
    UNEVEN_WEIGHTS = 6
    BAD_GRID = 7
    TOO_MANY_POINTS = 8
    OUT_OF_RANGE = 9

    @property
    def reason(self) -> str:
        return (
            "it was searched",
            "a time, value or uncertainty is NaN or infinite",
            "an uncertainty is not positive",
            "it has too few points",
            "its times are all equal",
            "its values are all equal",
            "its uncertainties span too many orders of magnitude",
            "its grid is empty or too long, or its phases are beyond float64",
            "it has too many points for this search",
            "its units put the statistic beyond the range of the precision",
        )[self]


class _Result(FalseAlarms):
    """Small arrays stay on the host until they are first read, and then take the type and the device of y."""

    def __init__(self, request: Request, batch: Batch, outcome: _core.SearchOutcome) -> None:
        self._request, self._batch, self._outcome = request, batch, outcome

    @functools.cached_property
    def _fields(self) -> dict[str, NDArray[Any]]:
        """The peaks, of shape (curves, fdots, peaks)."""
        fields: dict[str, NDArray[Any]] = self._outcome.peaks()
        return fields | {"index": fields["index"].view(np.int64)}  # Not C's long long, which prints its type.

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"_fields": self._fields}

    def _shaped(self, array: AnyArray) -> AnyArray:
        """Without the axes of curve and fdot that the call did not have."""
        shape = array.shape
        curves = () if self._batch.is_single else shape[:1]
        return array.reshape(curves + (shape[1:] if self._request.fdot.ndim else shape[2:]))

    def _for_caller(self, array: AnyArray) -> Any:
        if not isinstance(array, np.ndarray):
            return array
        if array.ndim == 0:
            return array.item()
        return array if type(self._batch.model) is np.ndarray else _arrays.like(self._batch.model, array)

    def _by_curve(self, values: NDArray[Any]) -> Any:
        return self._for_caller(values.reshape(()) if self._batch.is_single else values)

    @functools.cached_property
    def status(self) -> Any:
        return Status(self._outcome.status()[0]) if self._batch.is_single else self._by_curve(self._outcome.status())

    @functools.cached_property
    def t_ref(self) -> Any:
        return self._by_curve(self._outcome.t_ref())

    @functools.cached_property
    def n_dropped(self) -> Any:
        return self._by_curve(self._outcome.n_dropped().view(np.int64))

    @functools.cached_property
    def best_frequency(self) -> Any:
        return self._for_caller(self._shaped(self._fields["frequency"][..., 0].copy()))

    @functools.cached_property
    def best_period(self) -> Any:
        return self._for_caller(self._shaped(self._fields["period"][..., 0].copy()))

    @property
    def ids(self) -> Any:
        return self._batch.ids

    def _curve_index(self, curve: int | None) -> int:
        if curve is None and len(self._batch) != 1:
            raise ValueError(f"the result is of {len(self._batch)} curves; say which, with curve=.")
        index = range(len(self._batch))[curve or 0]
        if status := Status(self._outcome.status()[index]):
            raise ValueError(f"light curve {index} was not searched: {status.reason}.")
        return index

    def _fdot_index(self, index: int) -> int:
        """Of the rate at which a curve has its best peak."""
        values = self._fields["value"][index, :, 0]
        return int(np.nan_to_num(-values if self._request.lower_is_better else values, nan=-np.inf).argmax())

    def fit(self, f: float | None = None, *, curve: int | None = None) -> Harmonics:
        """Lomb-Scargle's model at the frequency `f`, or at the best. Of several `fdot`, it takes that of the best peak.

        Examples
        --------
        >>> import numpy as np, headrace as hr
        >>> t = np.linspace(0, 10, 40) ** 1.5
        >>> hr.period.lomb_scargle(t, 7 + 2 * np.sin(np.pi * t)).fit(0.5).coefficients[:2].round(6)
        array([7., 2.])
        """
        if self._request.name != "lomb_scargle":
            raise ValueError(f"fit is for the results of lomb_scargle, not of {self._request.name}.")
        index = self._curve_index(curve)
        rate = self._fdot_index(index)
        if f is None and np.isnan(f := float(self._fields["frequency"][index, rate, 0])):
            raise ValueError(f"period.fit: light curve {index} has no peak; give the frequency f.")
        try:
            f = number("f", f, PER_DAY)
        except ValueError as error:
            raise named("period.fit", error) from None
        t_ref, fdot = float(self._outcome.t_ref()[index]), float(self._request.fdot.flat[rate])
        return Harmonics(
            f, fdot, t_ref, _core.fit_harmonics(self._batch.curve(index), f, self._request.options(), t_ref, fdot)
        )

    def _repr(self, details: str) -> str:
        curves = "" if self._batch.is_single else f"{len(self._batch):,} curve{'s' * (len(self._batch) != 1)}, "
        return f"{type(self).__name__}({self._request.name}, {curves}{details})"


def _peak_field(name: str) -> functools.cached_property[Any]:
    def read(self: Peaks) -> Any:
        if name not in self._fields:
            raise AttributeError(f"only the peaks of bls have {name}.")
        return self._for_caller(self._shaped(self._fields[name].copy()))

    return functools.cached_property(read)


class Peaks(_Result):
    """The best peaks, best first, padded with NaN. A batch puts an axis of curves first; several `fdot` come next.

    Attributes
    ----------
    frequency, period
    best_frequency, best_period
        Of the first peak, as a `Periodogram` has them.
    value
        The statistic, not negated where lower is better.
    index
        Into the grid as it was given, or -1.
    significance
        How many standard deviations of the unmasked spectrum the value is better than its mean.
    q, phi0, depth, depth_err, duration, transit_time
        The box, from `bls`.
    t_ref, status, n_dropped, ids
        For each curve: the time of phase zero, a `Status`, the rows omitted, and the name that `Curves` gave it.
    """

    frequency = _peak_field("frequency")
    period = _peak_field("period")
    value = _peak_field("value")
    index = _peak_field("index")
    significance = _peak_field("significance")
    q = _peak_field("q")
    phi0 = _peak_field("phi0")
    depth = _peak_field("depth")
    depth_err = _peak_field("depth_err")
    duration = _peak_field("duration")
    transit_time = _peak_field("transit_time")

    def _peak_values(self) -> Floats:
        return np.asarray(self._shaped(self._fields["value"]), np.float64)

    def plot(self, *, curve: int | None = None) -> Figure:
        """Draw the curve folded at its best period.

        Examples
        --------
        >>> import numpy as np, headrace as hr
        >>> t = np.linspace(0, 10, 40) ** 1.5
        >>> top = hr.period.lomb_scargle(t, np.sin(np.pi * t), frequency=[0.3, 0.5, 0.8], peaks=1)
        >>> top.plot().axes[0].get_xlabel()
        'Phase at period 2, from time 0'
        """
        from headrace.plot.period import folded_figure

        if self._batch.t is None:
            raise ValueError("period.find_peaks: its result has no light curve to fold.")
        index = self._curve_index(curve)
        rate = self._fdot_index(index)
        period = float(self._fields["period"][index, rate, 0])
        if not 0 < period < np.inf or self._request.fdot.flat[rate] != 0:
            raise ValueError(f"period.plot: light curve {index} has no peak of a steady, finite period to fold at.")
        return folded_figure(self._batch.curve(index), period, float(self._outcome.t_ref()[index]))

    def __repr__(self) -> str:
        periods = self._shaped(self._fields["period"])
        return self._repr(
            f"period={np.array2string(periods, precision=6)}" if periods.ndim == 1 else f"{periods.shape[-1]} each"
        )


def _box_field(name: str) -> functools.cached_property[Any]:
    def read(self: Periodogram) -> Any:
        if not self._boxes:
            raise AttributeError(f"{name} is kept only by bls with solutions=True.")
        return self._for_caller(self._shaped(self._boxes[BOX_FIELDS.index(name)]))

    return functools.cached_property(read)


class Periodogram(_Result):
    """A spectrum. A batch puts an axis of curves first on all but a shared grid; several `fdot` come next.

    Attributes
    ----------
    power
        The statistic at each frequency, whichever it is.
    frequency, period
    best_frequency, best_period
        Where the statistic is best, outside the mask.
    q, phi0, depth, depth_err, duration, transit_time
        The best box at each frequency, from `bls` with ``solutions=True``.
    t_ref, status, n_dropped, ids
        For each curve: the time of phase zero, a `Status`, the rows omitted, and the name that `Curves` gave it.
    """

    def __init__(
        self, request: Request, batch: Batch, outcome: _core.SearchOutcome, spectra: list[AnyArray], out: AnyArray
    ) -> None:
        super().__init__(request, batch, outcome)
        self.power = self._for_caller(self._shaped(spectra[0])) if out is None else out
        self._boxes = spectra[1:] if out is None else spectra
        self._axes = [axis if isinstance(axis, Grid) else axis.copy() for axis in request.axes]
        if not self._axes:
            listed = outcome.default_frequencies()
            self._axes = [listed if len(listed) else Grid(*outcome.grid())]

    q = _box_field("q")
    phi0 = _box_field("phi0")
    depth = _box_field("depth")
    depth_err = _box_field("depth_err")
    duration = _box_field("duration")
    transit_time = _box_field("transit_time")

    def _frequencies(self) -> Floats:
        return (
            np.stack([np.asarray(axis) for axis in self._axes])
            if self._request.is_per_curve
            else np.asarray(self._axes[0])
        )

    @functools.cached_property
    def frequency(self) -> AnyArray:
        return self._for_caller(self._frequencies())

    @functools.cached_property
    def period(self) -> AnyArray:
        with np.errstate(divide="ignore"):
            return self._for_caller(1 / self._frequencies())

    def _peak_values(self) -> Floats:
        return np.asarray(self._shaped(self._fields["value"][..., 0]), np.float64)

    def plot(self, *, curve: int | None = None) -> Figure:
        """Draw the spectrum, and the curve folded at its best period. Of several `fdot`, it shows the best."""
        from headrace.plot.period import periodogram_figure

        index = self._curve_index(curve)
        rate = self._fdot_index(index)
        frequency = np.asarray(self._axes[index if self._request.is_per_curve else 0])
        period = float(self._fields["period"][index, rate, 0])
        folds = np.isfinite(period) and self._request.fdot.flat[rate] == 0
        return periodogram_figure(
            frequency,
            _arrays.to_numpy(self.power.reshape(len(self._batch), -1, len(frequency))[index, rate]),
            label=self._request.label,
            lower_is_better=self._request.lower_is_better,
            peaks=[1 / period] if np.isfinite(period) else None,
            curve=self._batch.curve(index) if folds else None,
            period=period if folds else None,
            t0=float(self._outcome.t_ref()[index]),
        )

    def __repr__(self) -> str:
        best = self._shaped(self._fields["period"][..., 0])
        return self._repr(
            f"{len(self._axes[0]):,} frequencies" + (f", best_period={best:.6g}" if best.ndim == 0 else "")
        )

"""The chance that noise alone gives a peak."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, Literal, TypeAlias

import numpy as np

from headrace import _core, _values
from headrace._call import Call
from headrace._errors import naming
from headrace.period._batch import Batch
from headrace.period._numbers import Floats, on_host
from headrace.period._request import Request

Method: TypeAlias = Literal["baluev", "davies", "naive", "single", "bootstrap"]

_METHODS = ("baluev", "davies", "naive", "single", "bootstrap")


class FalseAlarms:
    """The methods of a search's result. In a batch, the first axis of an argument is the curve's."""

    _request: Request
    _batch: Batch
    _outcome: _core.SearchOutcome

    def _peak_values(self) -> Floats:
        raise NotImplementedError

    def false_alarm_probability(
        self, z: Any = None, *, method: Method = "baluev", n_bootstraps: int = 1000, random_state: Any = None
    ) -> Any:
        """The chance that noise gives a peak as good as `z` anywhere up to the grid's highest frequency.

        Parameters
        ----------
        z
            In the result's normalization. Default: its best value, or its peaks' values.
        method
            astropy's four closed forms hold for Lomb-Scargle with one term, a fitted mean and no prior. "bootstrap"
            holds for any search: it keeps the times and draws `n_bootstraps` curves of (y, dy) pairs.

        Examples
        --------
        >>> import numpy as np, headrace as hr
        >>> t, y = np.random.default_rng(0).uniform(0, 100, (2, 50))
        >>> hr.period.lomb_scargle(t, y).false_alarm_probability([0.3, 0.5]).round(4)
        array([0.0907, 0.0001])
        """
        with naming("period.false_alarm_probability"):
            values = self._per_curve("z", z)
            if method != "bootstrap":
                return 10.0 ** self._closed_form(self._outcome.log10_fap, values, method)
            return self._bootstrap(values, n_bootstraps, random_state, finds_levels=False)

    def log10_fap(
        self, z: Any = None, *, method: Method = "baluev", n_bootstraps: int = 1000, random_state: Any = None
    ) -> Any:
        """The logarithm of `false_alarm_probability`, which real variables take far below the least float64."""
        with naming("period.log10_fap"):
            values = self._per_curve("z", z)
            if method != "bootstrap":
                return self._closed_form(self._outcome.log10_fap, values, method)
            with np.errstate(divide="ignore"):
                return np.log10(self._bootstrap(values, n_bootstraps, random_state, finds_levels=False))

    def false_alarm_level(
        self, probability: Any, *, method: Method = "baluev", n_bootstraps: int = 1000, random_state: Any = None
    ) -> Any:
        """The value whose `false_alarm_probability` is `probability`."""
        with naming("period.false_alarm_level"):
            chances = self._per_curve("probability", on_host("probability", probability))
            if method != "bootstrap":
                return self._closed_form(self._outcome.false_alarm_level, chances, method)
            return self._bootstrap(chances, n_bootstraps, random_state, finds_levels=True)

    def _per_curve(self, name: str, value: Any) -> Floats:
        values = self._peak_values() if value is None else on_host(name, value)
        if self._batch.is_single:
            return values
        if values.shape[:1] not in ((), (1,), (len(self._batch),)):
            raise ValueError(
                f"{name} has shape {values.shape}; its first axis must be the {len(self._batch)} curves', or 1."
            )
        return np.broadcast_to(values, (len(self._batch), *values.shape[1:]))

    def _closed_form(self, function: Callable[..., Any], values: Floats, method: Method) -> Any:
        chosen = _values.position("method", method, _METHODS)
        if self._request.normalization is None:
            raise ValueError(
                f'method="{method}" holds only for lomb_scargle with nterms=1, a fitted mean, no amplitude_prior '
                'and one fdot; use method="bootstrap".'
            )
        return function(values.flatten(), self._request.normalization, chosen).reshape(values.shape)[()]

    def _bootstrap(self, values: Floats, trials: object, random_state: object, *, finds_levels: bool) -> Any:
        if self._batch.t is None:
            raise ValueError(
                "period.find_peaks: its result has no light curves, which a bootstrap draws from; "
                "use the result of a search, such as lomb_scargle."
            )
        count, seed = _values.integer("n_bootstraps", trials), _values.seed(random_state)
        context = Call(None, [], self._request.device, self._request.memory).context
        options = self._request.options()
        rows = values[None] if self._batch.is_single else values
        results = np.full(rows.shape, np.nan)
        for index in np.flatnonzero(self._outcome.status() == 0).tolist():
            search = self._request.search_options(index)
            answers = _core.bootstrap_false_alarms(
                self._batch.curve(index), rows[index].flatten(), finds_levels, options, search, count, seed, context
            )
            results[index] = np.reshape(answers, rows.shape[1:])
        return results.reshape(values.shape)[()]

"""The chance that noise alone gives a peak."""

from __future__ import annotations

import secrets
from collections.abc import Callable
from dataclasses import replace
from typing import Any, Literal, TypeAlias

import numpy as np

from headrace import _core, _values
from headrace.period._batch import Batch
from headrace.period._numbers import Floats, on_host
from headrace.period._request import Request, position

Method: TypeAlias = Literal["baluev", "davies", "naive", "single", "bootstrap"]

_METHODS = ("baluev", "davies", "naive", "single", "bootstrap")
_POINTS_AT_ONCE = 1 << 22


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
        if method != "bootstrap":
            return 10.0 ** self.log10_fap(z, method=method)
        sign = -1 if self._request.lower_is_better else 1

        def share(scores: Floats, values: Floats) -> Floats:
            return np.where(np.isnan(values), np.nan, 1 - np.searchsorted(scores, sign * values) / len(scores))

        return self._bootstrap(self._per_curve("z", z), share, n_bootstraps, random_state)

    def log10_fap(
        self, z: Any = None, *, method: Method = "baluev", n_bootstraps: int = 1000, random_state: Any = None
    ) -> Any:
        """The logarithm of `false_alarm_probability`, which real variables take far below the least float64."""
        if method != "bootstrap":
            return self._closed_form(self._outcome.log10_fap, self._per_curve("z", z), method)
        with np.errstate(divide="ignore"):
            return np.log10(
                self.false_alarm_probability(z, method=method, n_bootstraps=n_bootstraps, random_state=random_state)
            )

    def false_alarm_level(
        self, probability: Any, *, method: Method = "baluev", n_bootstraps: int = 1000, random_state: Any = None
    ) -> Any:
        """The value whose `false_alarm_probability` is `probability`."""
        chances = self._per_curve("probability", on_host("probability", probability))
        if method != "bootstrap":
            return self._closed_form(self._outcome.false_alarm_level, chances, method)
        if not ((chances > 0) & (chances < 1)).all():
            raise ValueError("period.false_alarm_level: probability must be between 0 and 1.")
        sign = -1 if self._request.lower_is_better else 1

        def level(scores: Floats, values: Floats) -> Floats:
            return np.asarray(sign * scores[np.minimum((1 - values) * len(scores), len(scores) - 1).astype(int)])

        return self._bootstrap(chances, level, n_bootstraps, random_state)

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
        chosen = position("method", method, _METHODS)
        if self._request.normalization is None:
            raise ValueError(
                f'method="{method}" holds only for lomb_scargle with nterms=1, a fitted mean, no amplitude_prior '
                'and one fdot; use method="bootstrap".'
            )
        return function(values.flatten(), self._request.normalization, chosen).reshape(values.shape)[()]

    def _bootstrap(
        self, values: Floats, answer: Callable[[Floats, Floats], Floats], trials: object, random_state: object
    ) -> Any:
        count = _values.integer("n_bootstraps", trials)
        if count < 1:
            raise ValueError(f"n_bootstraps is {count}; it must be at least 1.")
        seed = _values.seed(random_state)
        seed = secrets.randbits(64) if seed is None else seed
        rows = values[None] if self._batch.is_single else values
        results = np.full(rows.shape, np.nan)
        for index in np.flatnonzero(self._outcome.status() == 0):
            results[index] = answer(self._best_scores(int(index), count, seed), rows[index])
        return results.reshape(values.shape)[()]

    def _best_scores(self, index: int, trials: int, seed: int) -> Floats:
        """Of each resampled curve, ascending. A draw that happens to be constant has no peak."""
        curve = self._batch.curve(index)
        request = replace(self._request.for_curve(index), peaks=1, raises=False)
        step = max(1, _POINTS_AT_ONCE // len(curve[0]))
        scores = []
        for first in range(0, trials, step):
            y, dy = _core.resample(curve, first, min(step, trials - first), seed)
            values = request.run(Batch(curve[0], y, dy, None, None))[0].peaks()["value"]
            scores.append(np.fmax.reduce(-values if request.lower_is_better else values, axis=(1, 2), initial=-np.inf))
        return np.sort(np.concatenate(scores).astype(np.float64))

"""The ways to give a search its curves, brought to one form."""

from __future__ import annotations

import sys
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from headrace import _arrays, _values
from headrace._arrays import AnyArray
from headrace.period._curves import Curves
from headrace.period._numbers import DAYS, Floats, floats, series, uncertainties


@dataclass(slots=True)
class Batch:
    """`model` is the caller's own y, whose type and device the results take."""

    t: AnyArray
    y: AnyArray
    dy: AnyArray
    offsets: NDArray[np.int64] | None
    model: AnyArray
    ids: Any = None

    @property
    def is_single(self) -> bool:
        return self.offsets is None and self.y.ndim == 1

    def __len__(self) -> int:
        return 1 if self.is_single else len(self.y) if self.offsets is None else len(self.offsets) - 1

    def curve(self, index: int) -> tuple[Floats, Floats, Floats | None]:
        """On the host, without the rows that a search would omit."""

        def part(array: AnyArray) -> AnyArray:
            if self.offsets is not None and array is not None:
                return array[int(self.offsets[index]) : int(self.offsets[index + 1])]
            return array if array is None or array.ndim == 1 else array[index]

        t, y, dy = series(part(self.t), part(self.y), part(self.dy))
        kept = np.isfinite(t) & np.isfinite(y) & np.isfinite(1 if dy is None else dy)
        return t[kept], y[kept], None if dy is None else dy[kept]

    def keep(self) -> None:
        """Before a result holds it. One curve on the host is copied, so that the caller may reuse its arrays."""
        if self.is_single:
            self.t, self.y, self.dy = [
                array.copy() if isinstance(array, np.ndarray) else array for array in (self.t, self.y, self.dy)
            ]


def is_stream(t: Any) -> bool:
    """Whether the first argument yields batches."""
    if isinstance(t, Curves | str | bytes) or hasattr(t, "shape") or not isinstance(t, Iterable):
        return False
    return not isinstance(t, Sequence) or (len(t) > 0 and isinstance(t[0], Curves))


def gather(t: Any, y: Any = None, dy: Any = None) -> Batch:
    if y is not None:
        return Batch(floats("t", t, DAYS), floats("y", y), uncertainties("dy", dy, y), None, y)
    if dy is not None:
        raise ValueError("dy is given without y; a batch holds its own uncertainties.")
    if isinstance(t, Curves):
        offsets = np.ascontiguousarray(_values.integers("offsets", t.offsets), np.int64)
        return Batch(floats("t", t.t, DAYS), floats("y", t.y), uncertainties("dy", t.dy, t.y), offsets, t.y, t.ids)
    if not isinstance(t, list | tuple) or not all(
        isinstance(curve, list | tuple) and len(curve) in (2, 3) for curve in t
    ):
        raise ValueError("y is missing; give t and y, or one batch: Curves, or a list of (t, y, dy).")
    return _join(t)


def gather_item(item: Any) -> Batch:
    """What an iterator yields: a batch, or one curve as a tuple."""
    is_curve = isinstance(item, tuple) and len(item) in (2, 3) and not isinstance(item[0], tuple)
    return gather(*item) if is_curve else gather(item)


def _join(curves: Sequence[Sequence[Any]]) -> Batch:
    parts = [gather(*curve) for curve in curves]
    for index, part in enumerate(parts):
        shapes = [tuple(array.shape) for array in (part.t, part.y, part.dy) if array is not None]
        if len(set(shapes)) > 1 or len(shapes[0]) != 1:
            listed = ", ".join(f"{name} {shape}" for name, shape in zip(("t", "y", "dy"), shapes, strict=False))
            raise ValueError(f"light curve {index} has the shapes {listed}; they must be vectors of equal lengths.")
    if not parts:
        return Batch(np.empty(0), np.empty(0), None, np.zeros(1, np.int64), None)
    errors = [np.ones(len(part.y)) if part.dy is None else part.dy for part in parts]
    return Batch(
        _concatenate([part.t for part in parts]),
        _concatenate([part.y for part in parts]),
        None if all(part.dy is None for part in parts) else _concatenate(errors),
        np.cumsum([0, *(len(part.y) for part in parts)], dtype=np.int64),
        parts[0].model,
    )


def _concatenate(arrays: list[AnyArray]) -> AnyArray:
    """On a GPU if all are, in one library."""
    library, *others = {_arrays.library_of(array) for array in arrays}
    if others or library == "numpy":
        return np.concatenate([_arrays.to_numpy(array) for array in arrays])
    return sys.modules["jax.numpy" if library == "jax" else library].concatenate(arrays)

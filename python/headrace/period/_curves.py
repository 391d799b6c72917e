"""Light curves of any lengths, one after another."""

from __future__ import annotations

import operator
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from headrace._arrays import AnyArray


class Curves:
    """A batch of light curves: curve i has the rows from ``offsets[i]`` up to ``offsets[i + 1]``.

    Parameters
    ----------
    t, y, dy
        Times, values and uncertainties, on the host or on a GPU. `dy` may be None.
    offsets
        Integers that ascend from 0 to ``len(t)``.
    ids
        A name for each curve.
    n_dropped
        The rows that each curve has lost already, as `read` counts them.

    Examples
    --------
    >>> import headrace as hr
    >>> curves = hr.period.Curves([0, 1, 2, 5, 6], [3, 1, 4, 1, 5], None, [0, 3, 5])
    >>> len(curves), curves[1]
    (2, ([5, 6], [1, 5], None))
    """

    def __init__(
        self,
        t: AnyArray,
        y: AnyArray,
        dy: AnyArray,
        offsets: AnyArray,
        *,
        ids: Sequence[Any] | NDArray[Any] | None = None,
        n_dropped: NDArray[np.int64] | None = None,
    ) -> None:
        self.t, self.y, self.dy, self.offsets, self.ids = t, y, dy, offsets, ids
        if np.ndim(offsets) != 1 or len(offsets) == 0:
            raise ValueError(
                "period.Curves: offsets must be a vector with one entry more than there are curves, starting at 0."
            )
        self.n_dropped = np.zeros(len(self), np.int64) if n_dropped is None else n_dropped
        for name, values in ("ids", ids), ("n_dropped", n_dropped):
            if values is not None and len(values) != len(self):
                raise ValueError(
                    f"period.Curves: {name} has {len(values)} entries, but offsets describes {len(self)} curves."
                )

    def __len__(self) -> int:
        return len(self.offsets) - 1

    def __getitem__(self, index: int) -> tuple[AnyArray, AnyArray, AnyArray]:
        index = range(len(self))[operator.index(index)]
        rows = slice(int(self.offsets[index]), int(self.offsets[index + 1]))
        return self.t[rows], self.y[rows], None if self.dy is None else self.dy[rows]

    def __repr__(self) -> str:
        return f"Curves({len(self):,} curve{'' if len(self) == 1 else 's'}, {len(self.t):,} points)"

"""How like the training inputs some queries are, and warnings of answers that deserve less trust."""

from __future__ import annotations

import warnings
from dataclasses import dataclass, field

from headrace import _core
from headrace._arrays import AnyArray


class UnlikeWarning(UserWarning):
    """Some queries are unlike the training inputs."""


@dataclass(frozen=True, eq=False)
class QueryInfo:
    """With a gate below 1, or with no neighbor, a prediction fades to the model's mean.

    Attributes
    ----------
    gate
        For each query: 1 near the training inputs' principal subspace, falling to 0 away from it.
    neighbors
        How many training runs are within the kernel's support.
    unlike
        The indices of the queries whose predictions fade.

    Examples
    --------
    >>> import headrace as hr
    >>> model = hr.operators.KernelOperator(radius=1, nugget=1e-9).fit([0, 1, 2, 3], [0, 1, 4, 9])
    >>> model.predict([1.5], return_info=True)[1]
    QueryInfo(gate=array([1.]), neighbors=array([2]))
    """

    gate: AnyArray
    neighbors: AnyArray
    unlike: AnyArray = field(repr=False)


def warn_if_unlike(method: str, info: _core.QueryInfo) -> None:
    if not (unlike := info.unlike()):
        return
    gate, first = info.gate(), unlike[0]
    reason = f"its gate is {gate[first]:.3g}" if gate[first] < 1 else "it has no neighbor"
    warnings.warn(
        f"KernelOperator.{method}: {len(unlike)} of {len(gate)} queries are unlike the training inputs, so their "
        f"predictions fade to the mean. The first is X[{first}]: {reason}. predict(return_info=True) tells of each.",
        UnlikeWarning,
        stacklevel=3,
    )


def warn_if_sensitive(method: str, points: list[int]) -> None:
    if points:
        warnings.warn(
            f"{method}: errors in the values are magnified over 100 times at {len(points)} of the points, first at "
            f"points[{points[0]}]. It lies outside the nodes, or beside nodes that nearly coincide, as where a period "
            "is not exact.",
            UserWarning,
            stacklevel=3,
        )

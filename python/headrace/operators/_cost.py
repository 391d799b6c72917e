"""What a fitted operator costs under each ordering."""

from __future__ import annotations

from typing import Any, Literal

from headrace import _core, _values
from headrace._arrays import AnyArray
from headrace._call import Call
from headrace._errors import named
from headrace.operators._arguments import runs
from headrace.operators._model import KernelOperator

_RULES = {"band": _core.Ordering.band, "fewest": _core.Ordering.fewest, "default": _core.Ordering.dissection}
_FIELDS = (
    *("N", "model", "n_z", "ordering", "evaluation", "kernel_nnz", "factor_nnz", "trial_factor_nnz"),
    *("geometry_bytes", "factor_bytes", "output_bytes", "stencil_bytes", "workspace_bytes", "resident_bytes"),
    *("peak_bytes", "operator_setup_seconds", "warm_100query_seconds", "warm_100query_median_seconds"),
    *("test_error", "prediction_rel_diff"),
)


def cost_report(
    model: KernelOperator,
    X: AnyArray,
    Y: AnyArray,
    *,
    rule: Literal["band", "fewest", "default"] = "band",
    compare: bool = False,
    repetitions: int = 11,
    case: str | None = None,
) -> list[dict[str, Any]]:
    """Rebuild a model from its parameters, with no search, and measure its memory and its speed on the model's device.

    Parameters
    ----------
    X, Y
        Test runs. They are repeated, or cut, to time 100 queries.
    rule
        The ordering: "band" and "fewest" as in `KernelOperator`; "default" is nested dissection.
    compare
        Give four rows in place of the rule's one: "input/amd", "input/dissection", "sorted/none", "sorted/dissection".
    repetitions
        Of the timed queries.
    case
        A name for the rows.

    Returns
    -------
    list of dict
        Each is ready for JSON. The manual lists the fields.

    Raises
    ------
    numpy.linalg.LinAlgError
        If an ordering changes the predictions by 1e-8 of their size.

    Examples
    --------
    >>> import numpy as np, headrace as hr
    >>> X = np.linspace(0, 1, 100)
    >>> model = hr.operators.KernelOperator(radius=0.1, nugget=1e-8).fit(X, np.sin(X))
    >>> (row,) = hr.operators.cost_report(model, X, np.sin(X))
    >>> row["ordering"], row["kernel_nnz"], row["factor_nnz"]
    ('sorted', 494, 297)
    """
    try:
        if not isinstance(model, KernelOperator):
            raise ValueError(f"model is a {type(model).__name__}; it must be a fitted KernelOperator.")
        ordering = _RULES[_values.choice("rule", rule, list(_RULES))]
        settings = ordering, _values.flag("compare", compare), _values.integer("repetitions", repetitions)
        call = Call(X, [model._inputs("X", X), runs("Y", Y)], model.device, model.memory)
    except ValueError as error:
        raise named("operators.cost_report", error) from None
    rows = model._operator.cost_report(call.arguments[0], call.arguments[1], *settings, call.context)
    return [
        {"case": case} | {name: getattr(row, name) for name in _FIELDS} | {"evaluation": row.evaluation.name}
        for row in rows
    ]

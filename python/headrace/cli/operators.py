"""`headrace operator`: its three commands, whose errors speak of options and not of Python's arguments."""

import functools
from collections.abc import Callable
from typing import ParamSpec, TypeVar

import numpy as np
import typer

from headrace.cli import operator_cost, operator_fit, operator_predict
from headrace.cli.operator_arrays import in_options

Arguments = ParamSpec("Arguments")
Status = TypeVar("Status")


def _reworded(command: Callable[Arguments, Status]) -> Callable[Arguments, Status]:
    @functools.wraps(command)
    def run(*arguments: Arguments.args, **options: Arguments.kwargs) -> Status:
        try:
            return command(*arguments, **options)
        except (ValueError, MemoryError, np.linalg.LinAlgError) as error:
            raise ValueError(in_options(error)) from None

    return run


app = typer.Typer(help="Operator learning: a simulation's surrogate, from runs of it.")
app.command()(_reworded(operator_fit.fit))
app.command()(_reworded(operator_predict.predict))
app.command()(_reworded(operator_cost.cost))

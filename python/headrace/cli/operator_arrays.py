"""The arrays of `headrace operator`, in the shapes that a model takes, and the model's messages as options."""

import math
import re
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

import headrace as hr
from headrace._load import open_model
from headrace.cli.terminal import explain

Array = NDArray[Any]

#: What may go wrong with one model of several.
FAILURES = (ValueError, MemoryError, np.linalg.LinAlgError, RuntimeError, OSError)

#: The paper's four models, by their shape and their mean.
MODELS = {
    "fixed_no_poly": ("fixed", "none"),
    "trainable_no_poly": ("trainable", "none"),
    "fixed_affine": ("fixed", "affine"),
    "trainable_affine": ("trainable", "affine"),
}

# As a word of its own, and not a part of a file's name.
_ARGUMENT = re.compile(r"(?<!\S)(amplitude_scaling|max_density|output_tol)(?=[ ,;]|\.?$)")


def load_model(path: Path) -> hr.operators.KernelOperator:
    model = open_model(path)
    if not isinstance(model, hr.operators.KernelOperator):
        raise ValueError(f"{path} is a {type(model).__name__} model, not an operator; use 'headrace predict'")
    return model


def as_runs(array: Array, shape: tuple[int, ...]) -> Array:
    """Add the axes that a file leaves out: the first of a single run, or those of length 1."""
    size = math.prod(shape)
    is_one_run = array.size == size and (array.ndim == 1 or array.shape == shape)
    if is_one_run or array.shape == (0,) or (array.ndim == 1 and size == 1):
        return array.reshape(array.size // max(size, 1), *shape)
    return array


def require_paired(x: Array, y: Array, names: tuple[object, object]) -> None:
    if len(x) != len(y):
        advice = ", so move the last axis to the front" if x.shape[-1] == y.shape[-1] else ""
        raise ValueError(
            f"{names[0]} has shape {x.shape} and {names[1]} has {y.shape}; "
            f"the first axis of both must count the same runs{advice}"
        )


def in_options(error: Exception) -> str:
    """An error of `hr.operators`, without the call's name and with options in the place of arguments."""
    text = re.sub(r"^(KernelOperator|DivergenceFree|operators)(\.\w+)?: ", "", explain(error))
    text = re.sub(r'\b(kernel|ordering)="(\w+)"', r"--\1 \2", text)
    text = _ARGUMENT.sub(lambda name: "--" + name[0].replace("_", "-"), text)
    return re.sub(r"\bgive (nodes|times)\b", r"give --\1", text).replace("--nodes and times", "--nodes and --times")

"""From Python's loose scalars to the core's exact types. Ranges are the core's to check."""

from __future__ import annotations

import copy
from collections.abc import Sequence, Sized
from numbers import Integral, Real
from typing import Any

import numpy as np

from headrace import _arrays

_LARGEST = 2**62
_LONGEST_LIST = 1_000_000


def number(name: str, value: object) -> float:
    if isinstance(value, np.ndarray) and value.ndim == 0:
        value = value.item()
    if isinstance(value, bool) or not isinstance(value, Real):
        raise ValueError(f"{name} is {value!r}; it must be a number.")
    return float(value)


def integer(name: str, value: object, *, largest: int = _LARGEST) -> int:
    if isinstance(value, bool) or not isinstance(value, Integral):
        raise ValueError(f"{name} is {value!r}; it must be an integer.")
    return max(-largest, min(int(value), largest))


def flag(name: str, value: object) -> bool:
    if not isinstance(value, bool | np.bool_):
        raise ValueError(f"{name} is {value!r}; it must be True or False.")
    return bool(value)


def listed(name: str, value: object) -> list[Any]:
    if isinstance(value, str | bytes) or not isinstance(value, Sequence | np.ndarray) or getattr(value, "ndim", 1) != 1:
        raise ValueError(f"{name} is {value!r}; it must be a list.")
    _check_length(name, value)
    return list(value)


def numbers(name: str, value: _arrays.AnyArray, *, or_one: bool = False) -> list[float]:
    """From a list, or a vector of any library. With `or_one`, a single number is a list of one."""
    _check_length(name, value)  # before a conversion copies it
    array = _arrays.to_numpy(_arrays.floats(name, value))
    if array.ndim > 1 or (array.ndim == 0 and not or_one):
        raise ValueError(f"{name} has shape {array.shape}; it must be a list of numbers.")
    return [float(entry) for entry in array.reshape(-1)]


def _check_length(name: str, value: object) -> None:
    if isinstance(value, Sized) and getattr(value, "ndim", 1) == 1 and len(value) > _LONGEST_LIST:
        raise ValueError(f"{name} has {len(value)} entries; the limit is {_LONGEST_LIST}.")


def choice(name: str, value: object, choices: Sequence[str]) -> str:
    if not isinstance(value, str) or value not in choices:
        raise ValueError(f"{name} is {value!r}; it must be one of {', '.join(map(repr, choices))}.")
    return value


def seed(random_state: object) -> int | None:
    if random_state is None:
        return None
    if isinstance(random_state, np.random.RandomState | np.random.Generator):
        return int.from_bytes(copy.deepcopy(random_state).bytes(8), "little")  # A second call draws the same.
    if isinstance(random_state, bool) or not isinstance(random_state, Integral) or not 0 <= int(random_state) < 2**64:
        raise ValueError(f"random_state is {random_state!r}; it must be None, a generator or an integer from 0.")
    return int(random_state)

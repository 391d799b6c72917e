"""From Python's loose scalars to the core's exact types. Ranges are the core's to check.

The usual types are tested first, and exactly: asking an abstract class takes longer than all the rest.
"""

from __future__ import annotations

import copy
import enum
from collections.abc import Sequence, Sized
from numbers import Integral, Real
from typing import Any, TypeVar

import numpy as np
from numpy.typing import NDArray

from headrace import _arrays

Member = TypeVar("Member", bound=enum.Enum)

_LARGEST = 2**62
_LARGEST_INT = 2**31 - 1
_LONGEST_LIST = 1_000_000


def number(name: str, value: object) -> float:
    if type(value) is float:
        return value
    if type(value) is not int:
        if isinstance(value, np.ndarray) and value.ndim == 0:
            value = value.item()
        if isinstance(value, bool) or not isinstance(value, Real):
            raise ValueError(f"{name} is {value!r}; it must be a number.")
    try:
        return float(value)
    except OverflowError:
        raise ValueError(f"{name} is beyond the range of float64.") from None


def optional_number(name: str, value: object) -> float | None:
    return None if value is None else number(name, value)


def integer(name: str, value: object, *, largest: int = _LARGEST) -> int:
    if type(value) is int and -largest <= value <= largest:
        return value
    if isinstance(value, bool) or not isinstance(value, Integral):
        raise ValueError(f"{name} is {value!r}; it must be an integer.")
    return max(-largest, min(int(value), largest))


def optional_integer(name: str, value: object) -> int | None:
    return None if value is None else integer(name, value)


def small_integer(name: str, value: object) -> int:
    """For a C++ int."""
    return integer(name, value, largest=_LARGEST_INT)


def integers(name: str, value: _arrays.AnyArray) -> NDArray[Any]:
    """An array of any library, on the host as int32 or int64."""
    array = _arrays.to_numpy(value)
    if array.dtype.kind not in "iu":
        raise ValueError(f"{name} is {array.dtype}; it must hold integers.")
    fits = array.dtype in (np.int32, np.int64) and _arrays.is_regular(array)
    return array if fits else array.astype(np.int64)


def flag(name: str, value: object) -> bool:
    if type(value) is bool:
        return value
    if not isinstance(value, np.bool_):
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


def member(name: str, value: object, choices: type[Member]) -> Member:
    """Of an enumeration that the core has bound."""
    return choices[choice(name, value, list(choices.__members__))]


def position(name: str, value: object, choices: Sequence[str]) -> int:
    """For an enumeration that the core takes as an integer. `choices` must be in its order."""
    return choices.index(value if type(value) is str and value in choices else choice(name, value, choices))


def raises(errors: object) -> bool:
    return choice("errors", errors, ("raise", "flag")) == "raise"


def seed(random_state: object) -> int | None:
    if random_state is None:
        return None
    if isinstance(random_state, np.random.RandomState | np.random.Generator):
        return int.from_bytes(copy.deepcopy(random_state).bytes(8), "little")  # A second call draws the same.
    if isinstance(random_state, bool) or not isinstance(random_state, Integral) or not 0 <= int(random_state) < 2**64:
        raise ValueError(f"random_state is {random_state!r}; it must be None, a generator or an integer from 0.")
    return int(random_state)

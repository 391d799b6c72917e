"""The keys of a configuration, each read as its type or refused by name."""

from __future__ import annotations

import difflib
import math
import numbers
import os
import re
import reprlib
import sys
from collections.abc import Callable, Iterable, Mapping
from typing import Any, NamedTuple

import numpy as np

_FLAGS = {"yes": True, "true": True, "on": True, "no": False, "false": False, "off": False}
_THOUSANDS_OR_DECIMALS = re.compile(r"\d{1,3}\.000")
_DECIMAL_COMMA = re.compile(r"[-+]?\d+,\d+(e[-+]?\d+)?")
_AMBIGUOUS_COMMA = re.compile(r"[-+]?[1-9]\d{0,2},\d{3}")
_FORTRAN_EXPONENT = re.compile(r"(?<=[\d.])d(?=[-+]?\d+$)")

_MOST_POINTS = 10**9


class _Type(NamedTuple):
    wanted: str
    #: Gives None for a value that does not suit.
    convert: Callable[[object], Any]


def _text(value: object) -> str | None:
    """Runs of white space, such as the line ends in a long expression, become one space."""
    if isinstance(value, bool) or not isinstance(value, str | numbers.Real):
        return None
    return " ".join(str(value).split())


def _name(value: object) -> str | None:
    name = os.fspath(value) if isinstance(value, str | os.PathLike) else _text(value)
    return name.strip() if name is not None and name.isprintable() else None


def _number(value: object) -> float:
    """With either decimal mark, and E or D before an exponent. NaN for anything else, such as 1,000."""
    text = (_text(value) or "").lower().replace(".inf", "inf").replace("\N{MINUS SIGN}", "-")
    text = _FORTRAN_EXPONENT.sub("e", text)
    if _DECIMAL_COMMA.fullmatch(text) and not _AMBIGUOUS_COMMA.fullmatch(text):
        text = text.replace(",", ".")
    try:
        return float(text)
    except ValueError:
        return math.nan


def _numbers(value: object) -> list[float] | None:
    listed = value.tolist() if isinstance(value, np.ndarray) else value
    found = list(map(_number, listed if isinstance(listed, list | tuple) else [listed]))
    return found if all(map(math.isfinite, found)) else None


def _positive(most: float = sys.float_info.max) -> _Type:
    wanted = f"a positive number up to {most:g}" if most <= 1 else "a positive number"
    return _Type(wanted, lambda value: number if 0 < (number := _number(value)) <= most else None)


def _count(least: int = 1, most: int = 10**18) -> _Type:
    def convert(value: object) -> int | None:
        number, ambiguous = _number(value), isinstance(value, str) and _THOUSANDS_OR_DECIMALS.fullmatch(value)
        return int(number) if least <= number <= most and number.is_integer() and not ambiguous else None

    return _Type(f"a whole number from {least} to {most:.6g}", convert)


def _choice(*choices: str, wanted: str | None = None) -> _Type:
    spelled = {choice.lower(): choice for choice in choices}
    return _Type(wanted or f"one of {', '.join(choices)}", lambda value: spelled.get((_text(value) or "").lower()))


_FLAG = _Type("yes or no", lambda value: _FLAGS.get(str(value).strip().lower()))
_PER_COORDINATE = _Type("a number, or a list such as [1.1, 0.1]", _numbers)

_SECTIONS = {
    "init_condition": {"mu": _PER_COORDINATE, "sigma": _PER_COORDINATE},
    "qbmm": {
        "governing_dynamics": _Type('an expression such as "4*x - 2*x**2"', _text),
        "num_internal_coords": _count(1, 3),
        "num_quadrature_nodes": _count(1, 27),
        "method": _choice("qmom", "hyqmom", "chyqmom"),
        "adaptive": _FLAG,
        "max_skewness": _positive(math.inf),
        "permutation": _choice("12", wanted="12, as the first coordinate is always inverted first"),
        "checks": _FLAG,
        "flow": _FLAG,
    },
    "advancer": {
        "method": _choice("Euler", "RK2", "RK3", "RK23"),
        "time_step": _positive(),
        "final_time": _positive(),
        "error_tol": _positive(1),
        "cfl": _positive(0.9),
        "project": _FLAG,
        "num_steps": _count(),
        "num_steps_print": _count(),
        "num_steps_write": _count(),
        "output_dir": _Type("the name of a folder", _name),
        "output_id": _Type("a name", _name),
        "write_to": _choice("txt", "h5"),
    },
    "domain": {
        "flow": _FLAG,
        "num_dim": _count(1, 3),
        "num_points": _count(10, _MOST_POINTS),  # Eight cells, so that each jet has one.
        "grid_extents": _Type("the left and the right end, as in [0, 1]", _numbers),
    },
}
_TYPES = {f"{section}.{key}": kind for section, keys in _SECTIONS.items() for key, kind in keys.items()}

# PyQBMMlib's branches spell three keys differently.
_SYNONYMS = {
    "qbmm.internal_dynamics": "qbmm.governing_dynamics",
    "qbmm.num_coords": "qbmm.num_internal_coords",
    "qbmm.num_nodes": "qbmm.num_quadrature_nodes",
}


class Keys:
    """Checked values by ``section.key``. A key without a value is absent, and indexing refuses an absent one."""

    def __init__(self, sections: Mapping[str, object], source: str, lines: Mapping[str, int]) -> None:
        self.source, self._lines = source, lines
        self._values: dict[str, Any] = {}
        self._as_written: dict[str, tuple[str, object]] = {}
        for section, keys in sections.items():
            if (home := _folded(section)) not in _SECTIONS:
                raise self._unknown(str(section), "section", _SECTIONS)
            if not isinstance(keys, Mapping | None):
                raise self.error(section, f"is {_shown(keys)}; it must be a section, with a 'key: value' on each line")
            for key, value in (keys or {}).items():
                written, name = f"{section}.{key}", f"{home}.{_folded(key)}"
                if (name := _SYNONYMS.get(name, name)) not in _TYPES:
                    raise self._unknown(written, "key", _SECTIONS[home])
                if value is not None:
                    self._add(name, written, value)

    def __contains__(self, name: str) -> bool:
        return name in self._values

    def __getitem__(self, name: str) -> Any:
        if name not in self:
            raise self.refusal(name)
        return self._values[name]

    def get(self, name: str, default: Any = None) -> Any:
        return self._values.get(name, default)

    def about(self, name: str, statement: str) -> str:
        """A sentence that begins with the key's place and name."""
        written = self._as_written[name][0] if name in self._as_written else name
        line = f", line {self._lines[written]}" if written in self._lines else ""
        return f"{self.source}{line}: {written[:60]} {statement}."

    def error(self, name: str, statement: str) -> ValueError:
        return ValueError(self.about(name, statement))

    def refusal(self, name: str, wanted: str | None = None) -> ValueError:
        given = _shown(self._as_written[name][1]) if name in self._as_written else "missing"
        return self.error(name, f"is {given}; it must be {wanted or _TYPES[name].wanted}")

    def _add(self, name: str, written: str, value: object) -> None:
        earlier, self._as_written[name] = self._as_written.get(name), (written, value)
        if (converted := _TYPES[name].convert(value)) is None:
            if isinstance(value, str) and _AMBIGUOUS_COMMA.fullmatch(value):
                raise self.refusal(name, "written without the comma, which may mark decimals or thousands")
            raise self.refusal(name)
        if earlier is not None and converted != self._values[name]:
            raise self.error(name, f"is another name for {earlier[0]}, and the two differ; delete one")
        self._values[name] = converted

    def _unknown(self, name: str, kind: str, known: Iterable[str]) -> ValueError:
        last = name.rpartition(".")[2][:60]
        if homes := [home.partition(".")[0] for home in (*_TYPES, *_SYNONYMS) if home.endswith(f".{last}")]:
            advice = f"indent it under {' or '.join(homes)}"
        elif last in _SECTIONS:
            advice = "a section starts at the left margin"
        elif close := difflib.get_close_matches(last.lower(), known, n=1):
            advice = f"the nearest is {close[0]}"
        else:
            advice = f"those known are {', '.join(known)}"
        return self.error(name, f"is an unknown {kind}; {advice}")


def _folded(name: object) -> str:
    """As in a table's header, letter case does not count, and a space may stand for an underscore."""
    return "_".join(str(name).lower().split())


def _shown(value: object) -> str:
    if isinstance(value, Mapping):
        return "a section"
    return reprlib.repr(value).replace("'", "") if isinstance(value, list) else reprlib.repr(value)

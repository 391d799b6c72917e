"""A table as a matrix: numbers standardized, text one-hot. The encoding travels in the model file, as JSON."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Self, get_args

import numpy as np
from numpy.typing import NDArray

from headrace.io.cells import LimitError, fold, quote
from headrace.io.column import FEW_VALUES, Column, Kind, label_key
from headrace.io.records import read_record, write_record
from headrace.io.room import require_memory
from headrace.io.table import Table

MAX_FEATURES = 30_000

_VERSION = 1
_MAX_DEVIATIONS = 1e15  # keeps a sum of squares finite in float32


@dataclass(frozen=True)
class Variable:
    """How one column is encoded.

    Attributes
    ----------
    name : str
    kind : {"number", "date", "text"}
    mean, scale : float
        Of numbers and dates. A constant column has scale 0 and is encoded as 0, since nothing was learnt about it.
    categories : tuple of str
        Of text: one feature each, in this order.
    """

    name: str
    kind: Kind
    mean: float = 0.0
    scale: float = 0.0
    categories: tuple[str, ...] = ()

    @classmethod
    def of_values(cls, name: str, kind: Kind, values: NDArray[np.float64]) -> Self:
        """Take the mean and the scale of numbers or dates."""
        if values.min() == values.max():
            return cls(name, kind, float(values[0]))
        unit = np.ldexp(0.5, np.frexp(np.abs(values).max())[1])  # a power of two that keeps the squares in range
        values = values / unit
        return cls(name, kind, float(values.mean() * unit), float(values.std() * unit))

    @classmethod
    def from_record(cls, record: dict[str, Any]) -> Self:
        """Check the fields, as a model file has them."""
        name, kind, mean, scale, categories = (record[key] for key in ("name", "kind", "mean", "scale", "categories"))
        if not (
            kind in get_args(Kind)
            and isinstance(categories, list)
            and all(isinstance(text, str) for text in [name, *categories])
            and len(set(categories)) == len(categories)
            and bool(categories) == (kind == "text")
            and math.isfinite(mean)
            and math.isfinite(scale)
            and scale >= 0
        ):
            raise ValueError
        return cls(name, kind, float(mean), float(scale), tuple(categories))

    @property
    def width(self) -> int:
        """The number of features that the column becomes."""
        return len(self.categories) if self.kind == "text" else 1

    def standardize(self, values: NDArray[np.float64]) -> NDArray[np.float64]:
        """Center and scale, in float64: in float32 a timestamp or a coordinate would have lost its last digits."""
        with np.errstate(over="ignore"):
            return (values - self.mean) / self.scale if self.scale else np.zeros_like(values)

    def restore(self, values: NDArray[np.floating[Any]]) -> NDArray[np.float64]:
        """Undo `standardize`."""
        return values.astype(np.float64) * self.scale + self.mean


@dataclass(frozen=True)
class Encoding:
    """The features and the target of a model that was fitted to a table."""

    features: tuple[Variable, ...]
    target: Variable

    @classmethod
    def fit(
        cls,
        table: Table,
        features: Sequence[Column],
        target: Column,
        *,
        rows: NDArray[np.intp],
        train: NDArray[np.intp],
    ) -> Self:
        """Take means and scales from the `train` rows, and the names of categories from all `rows`.

        A category that no training row has is a feature that is always zero in the fit, so it leaks nothing, and
        the model can still predict every row of its own table.
        """
        encoding = cls(
            tuple(_variable(table, column, rows, train, "choose other columns with --features") for column in features),
            _variable(table, target, rows, train, "choose another --target"),
        )
        check_features(encoding.width, f"{table.path}: ")
        return encoding

    @property
    def width(self) -> int:
        """The number of columns of the matrix."""
        return sum(variable.width for variable in self.features)

    def read(self, table: Table) -> list[Column]:
        """The feature columns of another table, each read as the kind that it had in the fit."""
        names = table.find([variable.name for variable in self.features])
        return [
            table.column(name, variable.kind, labels=variable.categories)
            for name, variable in zip(names, self.features, strict=True)
        ]

    def require_room(self, table: Table, count: int) -> int:
        """The bytes of a matrix of `count` rows, or `MemoryError` if there is no room for them."""
        subject = f"{table.path}: {count:,} rows of {self.width:,} features need"
        require_memory(size := 4 * count * self.width, subject, "use fewer rows, or fewer columns with --features")
        return size

    def matrix(self, table: Table, columns: Sequence[Column], rows: NDArray[np.intp]) -> NDArray[np.float32]:
        """Encode `rows` of the feature `columns`, which must have no missing value there."""
        self.require_room(table, len(rows))
        matrix = np.zeros((len(rows), self.width), dtype=np.float32)
        start = 0
        for variable, column in zip(self.features, columns, strict=True):
            if variable.kind == "text":
                matrix[np.arange(len(rows)), start + _positions(table, variable, column, rows)] = 1
            else:
                values = variable.standardize(column.values[rows])
                if (wild := np.abs(values) > _MAX_DEVIATIONS).any():
                    raise ValueError(
                        f"{table.cell(rows[wild.argmax()], column.name)} is more than {_MAX_DEVIATIONS:g} standard "
                        "deviations from the mean of the training rows; correct it or delete the row"
                    )
                matrix[:, start] = values
            start += variable.width
        return matrix

    def to_json(self) -> str:
        """The text that `from_json` reads."""
        return write_record(self, _VERSION)

    @classmethod
    def from_json(cls, text: str) -> Self:
        """Read and check an encoding. Raises `ValueError` if it is damaged or from a later version."""
        return read_record(text, "table", _VERSION, cls._from_record)

    @classmethod
    def _from_record(cls, record: Any) -> Self:
        return cls(tuple(map(Variable.from_record, record["features"])), Variable.from_record(record["target"]))


def check_features(count: int, place: str = "") -> None:
    """Refuse more than `MAX_FEATURES`. The message starts with `place`."""
    if count > MAX_FEATURES:
        raise LimitError(
            f"{place}the columns make {count:,} features, and the limit is {MAX_FEATURES:,}; "
            "choose fewer with --features"
        )


def _variable(table: Table, column: Column, rows: NDArray[np.intp], train: NDArray[np.intp], advice: str) -> Variable:
    if column.kind != "text":
        return Variable.of_values(column.name, column.kind, column.values[train])

    used = np.flatnonzero(np.bincount(column.values[rows].astype(np.intp)))
    if len(used) > max(FEW_VALUES, 0.9 * len(rows)):
        raise ValueError(
            f"{table.path}: column {quote(column.name)} has {len(used):,} different texts in {len(rows):,} rows, "
            f"so they are identifiers and not categories; {advice}"
        )
    categories = tuple(column.labels[index] for index in used)
    seen: dict[str, str] = {}
    for label in categories:
        if (twin := seen.setdefault(_loosely(label), label)) != label:
            table.notes.append(f"column {quote(column.name)} has {quote(twin)} and {quote(label)} as two categories")
            break
    return Variable(column.name, "text", categories=categories)


def _loosely(label: str) -> str:
    return fold(label).rstrip(".")


def _positions(table: Table, variable: Variable, column: Column, rows: NDArray[np.intp]) -> NDArray[np.intp]:
    """The place of each row's label among the variable's categories."""
    known = {label_key(label): index for index, label in enumerate(variable.categories)}
    codes = column.values[rows].astype(np.intp)
    positions = np.array([known.get(label_key(label), -1) for label in column.labels], dtype=np.intp)[codes]
    if (positions < 0).any():
        first = positions.argmin()
        close = [label for label in variable.categories if _loosely(label) == _loosely(column.labels[codes[first]])]
        examples = ", ".join(map(quote, (close or variable.categories)[:5]))
        raise ValueError(
            f"{table.cell(rows[first], column.name)} is a category that the fit did not see; "
            f"use a known one, such as {examples}, or fit again with it"
        )
    return positions

"""An encoding as versioned JSON, the form in which it travels in a model file."""

import json
from collections.abc import Callable
from dataclasses import asdict
from typing import Any, TypeVar

from headrace.io.cells import quote

Built = TypeVar("Built")


def write_record(encoding: Any, version: int) -> str:
    """The text of a dataclass that `read_record` reads."""
    return json.dumps({"version": version, **asdict(encoding)}, allow_nan=False)


def read_record(text: str, kind: str, version: int, build: Callable[[Any], Built]) -> Built:
    """Return ``build(fields)``. Raises `ValueError` if the text is damaged or of another version."""
    try:
        record = json.loads(text)
        if record["version"] == version:
            return build(record)
    except (ValueError, TypeError, KeyError, OverflowError, RecursionError):
        raise ValueError(f"its {kind} encoding is damaged; fit the model again") from None
    raise ValueError(f"its {kind} encoding has version {quote(str(record['version']))}; upgrade headrace")

"""A YAML file as sections of keys whose values are still text.

No object is ever constructed from the file. The key decides what its text means, so ``1e-5`` can be a number and
``007`` a name, where YAML 1.1 would make the first a name and the second a number.
"""

from __future__ import annotations

import itertools
from pathlib import Path
from typing import Any

_MOST_BYTES = 30_000  # Fifty times a usual file.
_MOST_VALUES = 10_000  # A hundred times, counting what an alias stands for each time that it is used.
_MOST_DEPTH = 100
_YAML_TAG = "tag:yaml.org,2002:"
_PLAIN_DATA = {"str", "int", "float", "bool", "null", "timestamp", "value", "seq", "map"}


def load_yaml(path: Path) -> tuple[dict[str, object], dict[str, int]]:
    """The sections, and the line of each ``section`` and ``section.key``."""
    lines: dict[str, int] = {}
    values = itertools.count(1)

    def plain(node: Any, prefix: str, depth: int) -> object:
        """Dictionaries down to `depth` and flat lists. What lies deeper is left empty, so an alias cannot loop."""
        if next(values) > _MOST_VALUES:
            raise ValueError(
                f"{path}: with its aliases written out the file has more than {_MOST_VALUES:,} values, which is the "
                "limit; give only the keys of one run."
            )
        kind = node.tag.removeprefix(_YAML_TAG)
        if kind not in _PLAIN_DATA:
            raise _error(path, node, f"the tag {node.tag.replace(_YAML_TAG, '!!')[:60]} is not read; delete it")
        if node.id == "scalar":
            return None if kind == "null" else node.value
        if node.id == "sequence":
            return [plain(item, prefix, -1) for item in node.value] if depth >= 0 else []
        mapping = {}
        for key, value in node.value if depth > 0 else ():
            if key.id != "scalar":
                raise _error(path, key, "a key must be a name, not a list or a section")
            if (name := prefix + key.value) in lines:
                raise _error(path, key, f"{name[:60]} is also on line {lines[name]}; delete one of the two")
            lines[name] = key.start_mark.line + 1
            mapping[key.value] = plain(value, f"{name}.", depth - 1)
        return mapping

    root = _parse(path, _text(path))
    if root is None or not isinstance(sections := plain(root, "", 2), dict):
        raise ValueError(f"{path}: the file has no sections; it needs qbmm and advancer, each with its keys below it.")
    return sections, lines


def _error(path: Path, node: Any, statement: str) -> ValueError:
    return ValueError(f"{path}, line {node.start_mark.line + 1}: {statement}.")


def _text(path: Path) -> str:
    from headrace.io.packing import read_unpacked
    from headrace.io.text import to_utf8

    try:
        data = read_unpacked(path, most=_MOST_BYTES)
    except ValueError as error:
        raise ValueError(f"{path}: {error}.") from None
    if len(data) > _MOST_BYTES:
        raise ValueError(f"{path}: the file has more than {_MOST_BYTES:,} bytes; give a configuration in YAML.")
    try:
        text = to_utf8(data, []).decode()
    except ValueError as error:  # Its advice is about tables.
        cause = str(error).partition(";")[0] if str(error).startswith("line") else "the file is not text"
        raise ValueError(f"{path}: {cause}; give a configuration in YAML, saved as UTF-8.") from None
    return text.replace("\N{NO-BREAK SPACE}", " ")  # They come with text copied from a web page.


def _parse(path: Path, text: str) -> Any:
    import yaml

    spaced = text.expandtabs()  # PyYAML refuses tabs even where YAML allows them.
    try:
        # PyYAML's time grows with the square of the depth, so brackets are counted as it meets them.
        depth = 0
        for event in yaml.parse(spaced, yaml.SafeLoader):
            if depth or getattr(event, "flow_style", False):
                depth += isinstance(event, yaml.CollectionStartEvent) - isinstance(event, yaml.CollectionEndEvent)
            if depth > _MOST_DEPTH:
                break
        else:
            return yaml.compose(spaced, yaml.SafeLoader)
    except yaml.MarkedYAMLError as error:
        begun = f" on line {error.context_mark.line + 1}" if error.context_mark else ""
        problem = f"{error.context}{begun}, {error.problem}" if error.context else error.problem
        if (tab := text.find("\n\t")) >= 0 and "\n " in text:
            line = text.count("\n", 0, tab) + 2
            problem = f"line {line} is indented with a tab and others with spaces; {problem}"
        raise ValueError(f"{path}, line {error.problem_mark.line + 1}: this is not valid YAML ({problem}).") from None
    except yaml.reader.ReaderError as error:
        line = spaced.count("\n", 0, error.position) + 1
        raise ValueError(f"{path}, line {line}: YAML allows no control characters; delete the one here.") from None
    except (ValueError, OverflowError, RecursionError):
        raise ValueError(f"{path}: the YAML is nested too deeply, or has an escape that is no character.") from None
    raise ValueError(f"{path}: the YAML is nested too deeply; the limit is {_MOST_DEPTH} brackets.")

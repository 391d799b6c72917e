"""The public names and signatures are those of public_names.txt. Run this file to print a new listing."""

import enum
import inspect
import typing
from pathlib import Path

import pytest

import headrace as hr

MODULES = (hr, hr.ad, hr.kernel, hr.linalg, hr.moments, hr.operators, hr.period)


def signature(function):
    """Without annotations, and with the keys of a typed ``**options``."""
    given = inspect.signature(function)
    parameters = [one.replace(annotation=one.empty) for one in given.parameters.values() if one.name != "self"]
    text = str(given.replace(parameters=parameters, return_annotation=given.empty))
    if "common" in given.parameters:
        (keys,) = typing.get_args(typing.get_type_hints(function)["common"])
        text = text.replace("**common", ", ".join(f"{key}=..." for key in keys.__annotations__))
    return text


def class_lines(name, cls, shown):
    """A method that several classes inherit has its signature under the first."""
    if issubclass(cls, enum.Enum):
        yield f"{name}: {', '.join(f'{key}={member.value}' for key, member in cls.__members__.items())}"
        return
    if issubclass(cls, Exception):
        yield f"{name}: {', '.join(base.__name__ for base in cls.__bases__)}"
        return
    parameters = inspect.signature(cls).parameters
    is_made_by_us = any("_core." in str(parameter.annotation) for parameter in parameters.values())
    yield name + ("" if is_made_by_us else signature(cls))
    declared = {key for base in cls.__mro__ for key in inspect.get_annotations(base)}
    keys = {*dir(cls), *declared} - set(dir(tuple) if issubclass(cls, tuple) else ())
    members = []
    for key in sorted(key for key in keys if not key.startswith("_") and (is_made_by_us or key not in parameters)):
        value = getattr(cls, key, None)
        if inspect.isfunction(value) and value not in shown:
            shown.add(value)
            yield f"    {key}{signature(value)}"
        else:
            members.append(key)
    if members:
        yield f"    {', '.join(members)}"


def listing():
    shown = set()
    for module in MODULES:
        for key in sorted(module.__all__):
            name, value = f"{module.__name__}.{key}".removeprefix("headrace."), getattr(module, key)
            if inspect.isclass(value):
                yield from class_lines(name, value, shown)
            else:
                yield name + (signature(value) if callable(value) else "")


def test_the_listing_is_current():
    assert list(listing()) == Path(__file__).with_name("public_names.txt").read_text().splitlines()


@pytest.mark.parametrize("module", MODULES, ids=lambda module: module.__name__)
def test_each_class_has_a_repr(module):
    classes = filter(inspect.isclass, (getattr(module, key) for key in module.__all__))
    assert [cls.__name__ for cls in classes if cls.__repr__ is object.__repr__] == []


if __name__ == "__main__":
    print(*listing(), sep="\n")

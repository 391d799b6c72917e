"""The options that several commands share, so that each has one name and one meaning."""

import csv
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Annotated, Literal

import numpy as np
import typer

import headrace as hr
from headrace.cli.terminal import Progress, progress_bar

_NOT_CSV = (".parquet", ".pq", ".xlsx", ".xls", ".fits", ".ecsv", ".vot", ".h5", ".json", ".png", ".gz", ".zip")

Device = Annotated[
    str | None,
    typer.Option(
        "--device",
        metavar="DEVICE",
        help="auto, cpu, cuda, cuda:N, or a list such as cuda:0,cuda:1. Default: HEADRACE_DEVICE, or auto.",
    ),
]
Memory = Annotated[
    str | None, typer.Option("--memory", metavar="SIZE", help="The budget for working memory, such as 2GB or 512MiB.")
]
Json = Annotated[bool, typer.Option("--json", help="Print the result as JSON.")]
FormatName = Literal["csv", "tsv", "parquet", "libsvm"]
Format = Annotated[
    FormatName | None,
    typer.Option("--format", case_sensitive=False, help="The file's format, whatever its suffix."),
]
Decimal = Annotated[
    Literal["point", "comma"] | None,
    typer.Option("--decimal", help="The table's decimal mark, where cells such as 1,234 leave it open."),
]


def split_names(option: str, text: str) -> list[str]:
    """The names in an option such as ``--features 'a,b,"c, d"'``."""
    try:
        names = [name.strip() for name in next(csv.reader([text], skipinitialspace=True)) if name.strip()]
    except csv.Error:
        names = []
    if not names:
        raise ValueError(f"{option} needs names with commas between them, such as a,b")
    return names


def resolve_format(path: Path, format: FormatName | None) -> FormatName | None:
    """The stated format, or "libsvm" by the suffix. None leaves it to the content of a table."""
    from headrace.io import has_libsvm_suffix

    return format or ("libsvm" if has_libsvm_suffix(path) else None)


def refuse_for_libsvm(**given: object) -> None:
    """Refuse any of these options, which only tables have, that is set."""
    for name, value in given.items():
        if value not in (None, False):
            raise ValueError(f"--{name.replace('_', '-')} is for tables; leave it out for LIBSVM text")


def split_devices(text: str) -> list[str]:
    """The devices in an option such as ``--device cuda:0,cuda:1``."""
    names = [name.strip() for name in text.split(",")]
    if len(names) > 1 and {"", "auto"} & set(names):
        raise ValueError(f"--device is {text!r}; a list must name each device, as in cuda:0,cuda:1")
    return names


def as_device(text: str | None) -> str | list[str] | None:
    """--device, as the library's ``device=``."""
    return split_devices(text) if text and "," in text else text


def require_folder(path: Path) -> None:
    """Refuse an output folder that cannot be made."""
    if path.exists() and not path.is_dir():
        raise ValueError(f"cannot write into {path}: it is a file; give the name of a folder")


def require_csv(path: Path, contents: str) -> None:
    """Refuse an output file whose name promises another format."""
    if path.suffix.lower() in _NOT_CSV:
        raise ValueError(f"cannot write {path}: {contents} are written as CSV; give a name that ends in .csv")


@contextmanager
def running_on(device: str | None, memory: str | None) -> Iterator[Progress]:
    """Set the device and the budget for the block, and show its progress on a terminal."""
    devices = as_device(device)
    try:
        with hr.config(device=devices):  # one kernel value finds an absent GPU before a long table is read
            hr.kernel.Linear()(np.ones((1, 1)), np.ones((1, 1)))
    except RuntimeError as error:
        raise RuntimeError(str(error).removeprefix("kernel.matrix: ")) from None
    with progress_bar() as progress, hr.config(device=devices, memory=memory, progress=progress):
        yield progress

"""The options that several commands share, so that each has one name and one meaning."""

import csv
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Annotated, Literal

import numpy as np
import typer

import headrace as hr
from headrace.cli.terminal import Progress, progress_bar

Device = Annotated[
    str | None,
    typer.Option("--device", metavar="DEVICE", help="auto, cpu, cuda or cuda:N. Default: HEADRACE_DEVICE, or auto."),
]
Memory = Annotated[
    str | None, typer.Option("--memory", metavar="SIZE", help="The budget for working memory, such as 2GB or 512MiB.")
]
Json = Annotated[bool, typer.Option("--json", help="Print the result as JSON.")]
Format = Annotated[
    Literal["csv", "tsv", "parquet"] | None,
    typer.Option("--format", case_sensitive=False, help="The table's format, whatever its suffix."),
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


@contextmanager
def running_on(device: str | None, memory: str | None) -> Iterator[Progress]:
    """Set the device and the budget for the block, and show its progress on a terminal."""
    try:
        with hr.config(device=device):  # one kernel value finds an absent GPU before a long table is read
            hr.kernel.Linear()(np.ones((1, 1)), np.ones((1, 1)))
    except RuntimeError as error:
        raise RuntimeError(str(error).removeprefix("kernel.matrix: ")) from None
    with progress_bar() as progress, hr.config(device=device, memory=memory, progress=progress):
        yield progress

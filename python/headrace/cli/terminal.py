"""What the commands print. Nothing here interprets markup or passes on control characters, so any name is safe."""

import json
import math
import sys
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager

from headrace._progress import silent

#: Takes the stage, the work done and the work in all, which is 0 when it is not known.
Progress = Callable[[str, int, int], None]


def tell(level: str, message: str) -> None:
    """Print an error, a warning or a note as one line on standard error."""
    print(f"headrace: {level}: {printable(message)}", file=sys.stderr)


def explain(error: Exception) -> str:
    """An error's message in the command line's terms."""
    if isinstance(error, OSError) and error.filename is not None:
        return f"{error.filename}: {error.strerror}"
    if isinstance(error, MemoryError) and not str(error):
        return "the machine is out of memory; use fewer rows or columns"
    # The library's advice names Python's arguments.
    return str(error).replace("Raise memory=", "Raise --memory").replace('device="cpu"', "--device cpu")


def print_line(text: str) -> None:
    """Print a sentence that has a name in it."""
    print(printable(text))


def print_json(record: Mapping[str, object]) -> None:
    """Print one object on one line. JSON has no NaN or infinity, so they become null."""
    valid = {key: None if isinstance(x, float) and not math.isfinite(x) else x for key, x in record.items()}
    print(json.dumps(valid), flush=True)


def print_rows(rows: Sequence[Sequence[str]], *, align: str = "<<") -> None:
    """Print cells in columns, each aligned to the left (``<``) or the right (``>``). Lines are never wrapped."""
    shown = [list(map(printable, row)) for row in rows]
    widths = [max(map(len, column)) for column in zip(*shown, strict=True)]
    for row in shown:
        cells = (f"{cell:{side}{width}}" for cell, side, width in zip(row, align, widths, strict=True))
        print("  ".join(cells).rstrip())


def counted(count: int, noun: str, plural: str | None = None) -> str:
    """A count with its noun, such as "1 row" or "53,940 rows"."""
    return f"{count:,} {noun if count == 1 else plural or noun + 's'}"


@contextmanager
def progress_bar() -> Iterator[Progress]:
    """A bar on standard error that vanishes after the block. It is drawn only on a terminal."""
    if not sys.stderr.isatty():
        yield silent
        return

    from rich import console, progress

    with progress.Progress(
        progress.TextColumn("{task.description}", markup=False),
        progress.BarColumn(),
        progress.TaskProgressColumn(),
        progress.TimeElapsedColumn(),
        console=console.Console(stderr=True),
        transient=True,
        redirect_stdout=False,
    ) as bar:
        tasks: dict[str, progress.TaskID] = {}

        def show(stage: str, done: int, total: int) -> None:
            if stage not in tasks:  # a new task, since one that had a total cannot go back to having none
                while tasks:
                    bar.remove_task(tasks.popitem()[1])
                tasks[stage] = bar.add_task(printable(stage), total=None)
            bar.update(tasks[stage], completed=done, total=total or None)

        yield show


def printable(text: str) -> str:
    """The text on one line, with each control character spelled out."""
    line = " ".join(part.strip() for part in text.splitlines())
    return "".join(character if character.isprintable() else repr(character)[1:-1] for character in line)

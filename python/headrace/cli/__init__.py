"""Internal. The `headrace` command. Each subcommand has a file; this one turns their endings into exit statuses."""

import io
import os
import sys
import warnings
from collections.abc import Sequence

import numpy as np

from headrace.cli.terminal import explain, tell

__all__ = ["main"]

_BAD_INPUT = 2
_INTERRUPTED = 130
_BROKEN_PIPE = 141


def main(arguments: Sequence[str] | None = None) -> int:
    """Run the command line on `arguments`, by default the program's own, and return the exit status."""
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")  # a column's name may be beyond the locale
    try:
        # Warnings wait for the end, so that they never break into a progress bar or stand beside an error.
        with warnings.catch_warnings(record=True) as caught:
            warnings.simplefilter("always", UserWarning)
            status = _run(list(sys.argv[1:] if arguments is None else arguments))
        sys.stdout.flush()
    except KeyboardInterrupt:
        return _INTERRUPTED
    except BrokenPipeError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())  # Python flushes once more as it exits
        return _BROKEN_PIPE
    except (ValueError, MemoryError, np.linalg.LinAlgError, RuntimeError, OSError, ImportError) as error:
        tell("error", explain(error))
        return _BAD_INPUT
    for message in dict.fromkeys(str(warning.message) for warning in caught):
        tell("warning", message)
    return status


def _run(arguments: list[str]) -> int:
    import typer

    from headrace.cli.app import app

    try:
        return int(app(arguments or ["--help"], prog_name="headrace", standalone_mode=False) or 0)
    except typer.TyperException as error:
        command = getattr(getattr(error, "ctx", None), "command_path", "headrace")
        raise ValueError(f"{error.format_message().rstrip('.')}; see '{command} --help'") from None

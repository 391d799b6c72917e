"""What every benchmark checks before it measures anything."""

from collections.abc import Callable


def check_arguments(
    solver: str, shapes: list[str] | None, repeats: int, is_case: Callable[[str], object], listed: str
) -> None:
    """`listed` names the cases, for the message."""
    for name in shapes or ():
        if not is_case(name):
            raise ValueError(f'bench.{solver}: there is no case "{name}". The cases are {listed}.')
    if repeats < 1:
        raise ValueError(f"bench.{solver}: repeats is {repeats}; it must be at least 1.")

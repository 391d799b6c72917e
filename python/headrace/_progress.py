"""Progress of the work that Python itself steps through."""

from headrace import _config


def silent(_stage: str, _done: int, _total: int) -> None:
    """Report to nobody."""


def current() -> _config.Progress:
    return _config.current().progress or silent

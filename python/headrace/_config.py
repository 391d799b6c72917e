"""Defaults for where calls run and what they may use."""

from __future__ import annotations

import contextlib
import contextvars
import functools
import math
import os
import sys
from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple, TypeAlias

from headrace import _core, _values

DeviceLike: TypeAlias = str | Sequence[str] | None
MemoryLike: TypeAlias = int | float | str | None
Progress: TypeAlias = Callable[[str, int, int], None]

_LARGEST_COUNT = 2**30


class Settings(NamedTuple):
    devices: tuple[str, ...] | None = None
    """Empty for "auto"; None leaves the choice to HEADRACE_DEVICE."""
    memory: int | None = None
    threads: int | None = None
    streams: int = 3
    progress: Progress | None = None

    def with_call(self, device: DeviceLike, memory: MemoryLike) -> Settings:
        """These settings under a call's own arguments."""
        devices = self.devices if device is None else _devices(device)
        budget = self.memory if memory is None else _bytes(memory)
        return Settings(devices, budget, self.threads, self.streams, self.progress)


_current = contextvars.ContextVar("headrace.config", default=Settings())  # noqa: B039 (immutable)
current = _current.get


@functools.lru_cache(maxsize=64)
def _named(device: str) -> tuple[str, ...]:
    return () if device == "auto" else (_core.device_name(device),)


def _devices(device: object) -> tuple[str, ...]:
    if isinstance(device, str):
        return _named(device)
    listed = device if isinstance(device, list | tuple) else [device]
    if not listed:
        raise ValueError('device is an empty list; name a device, or use "auto".')
    return tuple(_core.device_name(str(item)) for item in listed)  # A torch.device prints as its name.


def _bytes(memory: object) -> int:
    if isinstance(memory, str):
        return _core.parse_bytes(memory)
    size = _values.number("memory", memory)
    if not size >= 1:
        raise ValueError(f'memory is {memory!r}; it must be a positive number of bytes, or text such as "2GB".')
    return math.floor(min(size, 2.0**60))


def _print_progress(stage: str, done: int, total: int) -> None:
    redraw = sys.stderr.isatty() and done < total
    print(f"headrace: {stage} {done}/{total}", end="\r" if redraw else os.linesep, file=sys.stderr, flush=True)


@contextlib.contextmanager
def config(
    *,
    device: DeviceLike = None,
    memory: MemoryLike = None,
    threads: int | None = None,
    streams: int | None = None,
    progress: bool | Progress | None = None,
) -> Iterator[None]:
    """Set defaults for the calls that this thread makes inside a ``with`` block.

    Parameters
    ----------
    device
        ``"auto"``, ``"cpu"``, ``"cuda"``, ``"cuda:1"``, or a list of devices to share the work.
        Default: ``HEADRACE_DEVICE``, or ``"auto"``.
    memory
        The budget for working memory on each device: bytes, or text such as ``"2GB"``. Default: half of what it has.
    threads
        CPU threads. Default: ``OMP_NUM_THREADS``, or the cores that the process may use.
    streams
        How many chunks of host data are in flight to a GPU. Default: 3.
    progress
        True prints to standard error; a callable gets ``(stage, done, total)``.

    Examples
    --------
    >>> import headrace as hr
    >>> with hr.config(device="cpu", memory="64MB", threads=1):
    ...     hr.kernel.Linear().mmv([[1.0, 2.0]], [[3.0, 4.0]], [1.0])
    array([11.])
    """
    settings = current().with_call(device, memory)
    if threads is not None:
        settings = settings._replace(threads=_count("threads", threads))
    if streams is not None:
        settings = settings._replace(streams=_count("streams", streams))
    if callable(progress):
        settings = settings._replace(progress=progress)
    elif progress is not None:
        settings = settings._replace(progress=_print_progress if _values.flag("progress", progress) else None)
    token = _current.set(settings)
    try:
        yield
    finally:
        _current.reset(token)


def _count(name: str, value: object) -> int:
    count = _values.integer(name, value, largest=_LARGEST_COUNT)
    if count < 1:
        raise ValueError(f"{name} is {count}; it must be at least 1.")
    return count

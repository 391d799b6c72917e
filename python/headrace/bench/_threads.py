"""How baselines and ceilings in NumPy and torch get as many cores as our calls."""

import contextlib
import functools
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from types import ModuleType
from typing import Any

import numpy as np

import headrace as hr
from headrace._processor import installed


def shares(count: int, threads: int) -> list[slice]:
    return [slice(count * i // threads, count * (i + 1) // threads) for i in range(threads)]


def in_threads(work: Callable[[slice], object], count: int) -> None:
    """Shares a range among as many threads as the library uses."""
    threads = hr.info().threads
    with ThreadPoolExecutor(threads) as pool:
        list(pool.map(work, shares(count, threads)))


@contextlib.contextmanager
def library_threads(xp: ModuleType, threads: int) -> Iterator[None]:
    """Set the threads of NumPy's BLAS or of torch for the block."""
    if xp is np:
        with _blas().limit(limits=threads) if _blas() else contextlib.nullcontext():
            yield
        return
    before = xp.get_num_threads()
    xp.set_num_threads(threads)
    try:
        yield
    finally:
        xp.set_num_threads(before)


@functools.cache
def _blas() -> Any:
    """Find the loaded BLAS libraries once, since the search takes as long as a product. None without threadpoolctl."""
    control = installed("threadpoolctl")
    return control.ThreadpoolController().select(user_api="blas") if control else None

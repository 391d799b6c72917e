"""Whether a request has room in memory and on disk, asked before the work starts."""

import os
import resource
import shutil
from collections.abc import Callable
from pathlib import Path

from headrace import _core

# Each of `ulimit -v` and `ulimit -d`, with the field of /proc/self/statm that counts against it.
_PROCESS_LIMITS = {resource.RLIMIT_AS: 0, resource.RLIMIT_DATA: 5}

#: The most bytes that a caller's work on a table will hold beside its cells, by its numbers of rows and columns.
Work = Callable[[int, int], int]

_OVERHEAD = 1 << 28  # the stacks and heaps of threads, and the buffers of Arrow and BLAS


def memory_room() -> int:
    """The bytes that this process can hope for: the machine's, its container's, or what `ulimit` still leaves."""
    page = os.sysconf("SC_PAGE_SIZE")
    limits = [_core.host_memory_size()]
    for kind, field in _PROCESS_LIMITS.items():
        if (limit := resource.getrlimit(kind)[0]) != resource.RLIM_INFINITY:
            limits.append(limit - page * int(Path("/proc/self/statm").read_bytes().split()[field]))
    return max(0, min(limits))


def has_address_limit() -> bool:
    """Whether memory counts as soon as it is mapped, as the heap of 64 MiB that each thread takes."""
    return any(resource.getrlimit(kind)[0] != resource.RLIM_INFINITY for kind in _PROCESS_LIMITS)


def choose_allocator() -> None:
    """Call this before pyarrow is imported. Its own allocator maps a gigabyte at once, and keeps it from NumPy."""
    if has_address_limit():
        os.environ.setdefault("ARROW_DEFAULT_MEMORY_POOL", "system")


def with_overhead(size: int) -> int:
    """The memory that work on arrays of `size` bytes takes in all."""
    return size + min(size, _OVERHEAD)


def require_memory(needed: int, subject: str, advice: str, *, room: int | None = None) -> None:
    """Raise `MemoryError` unless `needed` bytes fit. The `subject` ends with its verb, as in "9 rows need".

    Work that grows as it goes gives the `room` that it had at its start.
    """
    if needed > (room := memory_room() if room is None else room):
        raise MemoryError(f"{subject} {needed:,} bytes of memory, and there is room for {room:,}; {advice}")


def out_of_memory(path: str, error: MemoryError) -> MemoryError:
    """The error of a reader, with its file in front. Python's own has no words."""
    return MemoryError(f"{path}: {str(error) or 'the file does not fit in memory; split it'}")


def require_disk(needed: int, path: Path, subject: str, advice: str) -> None:
    """As `require_memory`, with `ValueError`, for a file at `path`, whose folder need not exist yet."""
    folder = next(folder for folder in path.absolute().parents if os.access(folder, os.F_OK))
    usage = shutil.disk_usage(folder)
    if usage.total and needed > usage.free:  # some network file systems report no size at all
        raise ValueError(f"{subject} {needed:,} bytes of disk, and there is room for {usage.free:,}; {advice}")

"""The bytes of a file or a pipe, unpacked if they are compressed, within limits."""

import io
import itertools
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path

import numpy as np
import pyarrow as pa

from headrace.io.room import memory_room, require_memory

#: Any file may unpack to this size. Beyond it, `MAX_RATIO` applies: tables shrink 3 to 50 times, and bombs 1,000.
FREE_BYTES = 1 << 26
MAX_RATIO = 200

#: The bytes of memory that text needs, by its size and its number of lines.
Need = Callable[[int, int], int]

_CHUNK_BYTES = 1 << 24
_COPIES = 3  # of a file's bytes: themselves, the text in UTF-8, and its cells

_COMPRESSIONS = {b"\x1f\x8b": "gzip", b"\x28\xb5\x2f\xfd": "zstd"}
_COMPRESSIONS |= {b"BZh%d1AY" % level: "bz2" for level in range(1, 10)}

_FOREIGN = {
    b"\xd0\xcf\x11\xe0": "an .xls workbook, or one with a password; save the sheet as .xlsx without one, or as CSV",
    b"\xfd7zXZ\x00": "compressed by xz; unpack it, or compress it with gzip",
}


def read_unpacked(path: Path, *, most: int | None = None, look: Callable[[bytes], Need | None] | None = None) -> bytes:
    """The content of a plain, gzip, bzip2 or zstd file. With `most`, reading ends soon after so many bytes.

    `look` sees the start of large content before the rest is read. It may refuse it, or tell what it will need.
    Raises `ValueError` for damaged data, for a container that is not read and beyond `MAX_RATIO`, and `MemoryError`.
    """
    with path.open("rb") as file:
        if most is None:
            require_memory(_COPIES * path.stat().st_size, "reading the file needs", "split it")
        chunks = _chunks(file)
        start = next(chunks, b"")
        need = _need_of(start, look)
        if need is not None and path.is_file():  # counting lines is far quicker than keeping them
            lines = sum(map(_count_lines, itertools.chain([start], chunks)))
            require_memory(need(file.tell(), lines), f"its {lines:,} lines need", "use fewer rows or columns")
            file.seek(len(start))
            chunks, need = _chunks(file), None
        # A pipe has no size to ask for, and perhaps no end.
        data = _joined(itertools.chain([start], chunks), most, need)
    is_whole = most is None or len(data) <= most
    if is_whole and (codec := next((codec for magic, codec in _COMPRESSIONS.items() if data.startswith(magic)), None)):
        chunks = _decompressed(data, codec)
        start = next(chunks, b"")
        data = _joined(itertools.chain([start], chunks), most, _need_of(start, look))
    for magic, what in _FOREIGN.items():
        if data.startswith(magic):
            raise ValueError(f"the file is {what}")
    return data


def check_ratio(unpacked: int, packed: int, what: str, advice: str) -> None:
    """Refuse data that grows more than any table does."""
    if unpacked > max(FREE_BYTES, MAX_RATIO * packed):
        raise ValueError(
            f"{what} unpacks to more than {FREE_BYTES:,} bytes and {MAX_RATIO} times its size, which is the limit; "
            f"{advice}"
        )


def _decompressed(data: bytes, codec: str) -> Iterator[bytes]:
    source = pa.BufferReader(data)
    stream = pa.CompressedInputStream(source, codec)
    size = 0
    try:
        while chunk := stream.read(_CHUNK_BYTES):
            size += len(chunk)
            # Against what was read so far, so that a large bomb is known as early as a small one.
            check_ratio(size, source.tell(), f"the {codec} data", "if it is sound, unpack it first")
            yield chunk
    except OSError as error:
        raise ValueError(f"the {codec} data is damaged or cut short ({error}); copy the file again") from None


def _chunks(file: io.BufferedReader) -> Iterator[bytes]:
    return iter(lambda: file.read(_CHUNK_BYTES), b"")


def _need_of(start: bytes, look: Callable[[bytes], Need | None] | None) -> Need | None:
    if look is None or len(start) < _CHUNK_BYTES or start.startswith((*_COMPRESSIONS, *_FOREIGN)):
        return None
    return look(start)


def _count_lines(chunk: bytes) -> int:
    return int(np.count_nonzero(np.frombuffer(chunk, np.uint8) == ord("\n")))  # several times as fast as bytes.count


def _joined(chunks: Iterable[bytes], most: int | None, need: Need | None) -> bytes:
    whole, lines, room = io.BytesIO(), 0, memory_room()
    for chunk in chunks:
        needed = _COPIES * whole.tell() if need is None else need(whole.tell(), lines)
        require_memory(needed, "reading the file needs more than", "split it", room=room)
        whole.write(chunk)
        lines += 0 if need is None else _count_lines(chunk)
        if most is not None and whole.tell() > most:
            break
    return whole.getvalue()

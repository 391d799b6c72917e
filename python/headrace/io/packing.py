"""The bytes of a file or a pipe, unpacked if they are compressed, within limits."""

import io
from collections.abc import Iterator
from pathlib import Path

import pyarrow as pa

from headrace.io.room import memory_room, require_memory

#: Any file may unpack to this size. Beyond it, `MAX_RATIO` applies: tables shrink 3 to 50 times, and bombs 1,000.
FREE_BYTES = 1 << 26
MAX_RATIO = 200

_CHUNK_BYTES = 1 << 24
_COPIES = 3  # of a file's bytes: themselves, the text in UTF-8, and its cells

_COMPRESSIONS = {b"\x1f\x8b": "gzip", b"\x28\xb5\x2f\xfd": "zstd"}
_COMPRESSIONS |= {b"BZh%d1AY" % level: "bz2" for level in range(1, 10)}

_FOREIGN = {
    b"\xd0\xcf\x11\xe0": "an .xls workbook, or one with a password; save the sheet as .xlsx without one, or as CSV",
    b"\xfd7zXZ\x00": "compressed by xz; unpack it, or compress it with gzip",
}


def read_unpacked(path: Path, *, most: int | None = None) -> bytes:
    """The content of a plain, gzip, bzip2 or zstd file. With `most`, reading ends soon after so many bytes.

    Raises `ValueError` for damaged data, for a container that is not read and beyond `MAX_RATIO`, and `MemoryError`.
    """
    with path.open("rb") as file:
        if most is None:
            require_memory(_COPIES * path.stat().st_size, "reading the file needs", "split it")
        # A pipe has no size to ask for, and perhaps no end.
        data = _joined(iter(lambda: file.read(_CHUNK_BYTES), b""), most)
    is_whole = most is None or len(data) <= most
    if is_whole and (codec := next((codec for magic, codec in _COMPRESSIONS.items() if data.startswith(magic)), None)):
        data = _joined(_decompressed(data, codec), most)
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


def _joined(chunks: Iterator[bytes], most: int | None) -> bytes:
    whole, room = io.BytesIO(), memory_room()
    for chunk in chunks:
        require_memory(_COPIES * whole.tell(), "reading the file needs more than", "split it", room=room)
        whole.write(chunk)
        if most is not None and whole.tell() > most:
            break
    return whole.getvalue()

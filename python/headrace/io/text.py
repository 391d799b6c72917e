"""From the bytes of a text file, however it was saved, to UTF-8 with Unix line ends."""

import codecs

# UTF-32's little-endian mark starts with UTF-16's, so it is tried first.
_BYTE_ORDER_MARKS = {
    codecs.BOM_UTF32_LE: "utf-32",
    codecs.BOM_UTF32_BE: "utf-32",
    codecs.BOM_UTF16_LE: "utf-16",
    codecs.BOM_UTF16_BE: "utf-16",
    codecs.BOM_UTF8: "utf-8-sig",
}


def to_utf8(data: bytes, notes: list[str]) -> bytes:
    """Recode `data` as UTF-8 whose lines end in LF. A guess at the character set is added to `notes`."""
    charset = _evident_charset(data)
    if charset is not None or not data.isascii():
        try:
            data = data.decode(charset or "utf-8").encode()
        except UnicodeDecodeError as error:
            data = _from_windows_1252(data, error, charset)
            notes.append("the file is not UTF-8 and was read as Windows-1252")
    if b"\r" in data:
        data = data.replace(b"\r\n", b"\n").replace(b"\r", b"\n")
    if b"\x00" in data[:1024].partition(b"\n")[0]:
        raise ValueError("the file holds binary data, not a table; give a CSV, TSV, .xlsx or Parquet file")
    return data.removesuffix(b"\x1a")  # the end-of-file mark of DOS programs


def first_lines(start: bytes) -> bytes:
    """As `to_utf8`, for the whole lines at the start of a file. What this refuses, that would too."""
    if charset := _evident_charset(start):
        start = start.decode(charset, errors="ignore").encode()
    end = max(start.rfind(b"\n"), start.rfind(b"\r")) + 1
    text = to_utf8(start[:end] or start.decode("ascii", errors="ignore").encode(), [])
    return text if end else b""


def _evident_charset(data: bytes) -> str | None:
    for mark, charset in _BYTE_ORDER_MARKS.items():
        if data.startswith(mark):
            return charset
    # Without its mark, UTF-16 shows in the zero half of every digit and separator.
    even, odd = data[0:1024:2], data[1:1024:2]
    for charset, high, low in ("utf-16-le", odd, even), ("utf-16-be", even, odd):
        if 2 * high.count(0) > len(high) and 10 * low.count(0) < len(low):
            return charset
    return None


def _from_windows_1252(data: bytes, error: UnicodeDecodeError, charset: str | None) -> bytes:
    # A file that was valid UTF-8 beyond ASCII up to the fault is damaged or mixed; recoding it would garble the rest.
    if charset is None and data[: error.start].isascii():
        try:
            return data.decode("cp1252").encode()
        except UnicodeDecodeError:
            pass
    line = data.count(b"\n", 0, error.start) + 1
    raise ValueError(f"line {line} is not valid {error.encoding.upper()} text; save the table as CSV in UTF-8")

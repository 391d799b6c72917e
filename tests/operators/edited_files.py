"""Model files taken apart and put together again with a checksum that holds."""

import json
import struct

import numpy as np

TYPES = {"F64": np.float64, "F32": np.float32, "I64": np.int64, "I32": np.int32}
P1, P2, P3, P4, P5 = 0x9E3779B185EBCA87, 0xC2B2AE3D27D4EB4F, 0x165667B19E3779F9, 0x85EBCA77C2B2AE63, 0x27D4EB2F165667C5
WORD = 2**64


def _rotate(x, bits):
    x %= WORD
    return (x << bits | x >> (64 - bits)) % WORD


def _round(lane, word):
    return _rotate(lane + word * P2, 31) * P1 % WORD


def xxh64(data):
    """For at least 32 bytes, in whole groups of four."""
    lanes, striped, worded = [P1 + P2, P2, 0, -P1], len(data) // 32 * 32, len(data) // 8 * 8
    for stripe in struct.iter_unpack("<4Q", data[:striped]):
        lanes = list(map(_round, lanes, stripe))
    h = sum(map(_rotate, lanes, (1, 7, 12, 18)))
    for lane in lanes:
        h = (h ^ _round(0, lane)) * P1 + P4
    h += len(data)
    for (word,) in struct.iter_unpack("<Q", data[striped:worded]):
        h = _rotate(h ^ _round(0, word), 27) * P1 + P4
    for (half,) in struct.iter_unpack("<I", data[worded:]):
        h = _rotate(h ^ half * P1, 23) * P2 + P3
    h %= WORD
    for shift, prime in (33, P2), (29, P3), (32, 1):
        h = (h ^ h >> shift) * prime % WORD
    return h


class Contents:
    def __init__(self, path):
        data = path.read_bytes()
        start = 8 + int.from_bytes(data[:8], "little")
        header = json.loads(data[8:start])
        self.fields = header.pop("__metadata__")
        self.settings = json.loads(self.fields["settings"])
        self.arrays = {
            name: np.frombuffer(data[start:][slice(*at["data_offsets"])], TYPES[at["dtype"]]).reshape(at["shape"])
            for name, at in header.items()
        }

    def write(self, path):
        blank, payload = "0" * 16, b""
        header = {"__metadata__": self.fields | {"checksum": blank, "settings": json.dumps(self.settings)}}
        for name, array in self.arrays.items():
            dtype = next(key for key, kind in TYPES.items() if array.dtype == kind)
            offsets = [len(payload), len(payload) + array.nbytes]
            header[name] = {"dtype": dtype, "shape": array.shape, "data_offsets": offsets}
            payload += array.tobytes()
        text = json.dumps(header, separators=(",", ":")).encode()
        text += b" " * (-len(text) % 8)
        data = struct.pack("<Q", len(text)) + text + payload
        path.write_bytes(data.replace(blank.encode(), b"%016x" % xxh64(data), 1))
        return path

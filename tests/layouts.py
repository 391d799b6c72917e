"""The same values, laid out in memory in every way that NumPy allows."""

import numpy as np

import headrace as hr


def fortran(array):
    return np.asfortranarray(array)


def reversed_axes(array):
    return np.flip(np.flip(array).copy())


def gapped(array):
    """NaN in the gaps shows a read of them."""
    frame = np.full([3 * size for size in array.shape], np.nan, array.dtype)
    view = frame[(slice(1, None, 3),) * array.ndim]
    view[...] = array
    return view


def padded_rows(array):
    frame = np.full((*array.shape[:-1], array.shape[-1] + 2), np.nan, array.dtype)
    frame[..., 1:-1] = array
    return frame[..., 1:-1]


def read_only(array):
    array = array.copy()
    array.flags.writeable = False
    return array


def packed_record_field(array):
    """Neither the address nor the strides are multiples of the item size."""
    records = np.zeros(array.shape, [("tag", np.uint8), ("value", array.dtype)])
    records["value"] = array
    return records["value"]


def swapped_bytes(array):
    return array.astype(array.dtype.newbyteorder())


def pinned(array):
    copy = hr.pinned_empty(array.shape, array.dtype)
    copy[...] = array
    return copy


def pinned_reversed(array):
    return np.flip(pinned(np.flip(array)))


LAYOUTS = {
    layout.__name__: layout
    for layout in (
        fortran,
        reversed_axes,
        gapped,
        padded_rows,
        read_only,
        packed_record_field,
        swapped_bytes,
        pinned,
        pinned_reversed,
    )
}

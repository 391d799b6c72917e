"""The rules of `simplify`, as a plain loop."""

import numpy as np


def by_loop(coef, index, atol=None, rtol=None, drop_zeros=True):
    number, rows = coef.dtype.type, []
    with np.errstate(all="ignore"):
        for place in np.ndindex(coef.shape[:-1]):
            sums = {}
            for value, key in zip(coef[place], index[place].tolist(), strict=True):
                if value != 0 or not drop_zeros:
                    sums[key] = sums[key] + value if key in sums else value
            if atol is not None or rtol is not None:
                largest = max((abs(value) for value in sums.values() if np.isfinite(value)), default=number(0))
                bound = number(atol or 0) + number(rtol or 0) * largest
                sums = {key: value for key, value in sums.items() if not (np.isfinite(value) and abs(value) <= bound)}
            rows.append(sorted(sums.items()))
    count = np.array([len(row) for row in rows], np.int32)
    sums, places = (np.zeros((len(rows), count.max(initial=0)), array.dtype) for array in (coef, index))
    for k, row in enumerate(rows):
        places[k, : len(row)], sums[k, : len(row)] = [key for key, _ in row], [value for _, value in row]
    shape = (*coef.shape[:-1], sums.shape[1])
    return sums.reshape(shape), places.reshape(shape), count.reshape(shape[:-1])


def assert_same(found, expected):
    for own, other in zip(found, expected, strict=True):
        np.testing.assert_array_equal(own, other, strict=True)


def assert_same_bits(found, expected):
    assert_same(found, expected)
    np.testing.assert_array_equal(np.signbit(found[0]) & (found[0] == 0), np.signbit(expected[0]) & (expected[0] == 0))

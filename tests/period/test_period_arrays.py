"""Arrays of any layout, type and library go in unchanged, and results come back where the values were."""

import numpy as np
import pytest
from searches import (
    BLS,
    DTYPES,
    JD,
    PEAK_FIELDS,
    SOLUTION_FIELDS,
    assert_same_bits,
    concatenated,
    each_precision,
    each_search,
    even_grid,
    run,
    star,
    stars,
    uneven_grid,
)

import headrace as hr
from runtime.test_foreign_arrays import CuPy, Jax, Torch
from support import run_python

GRID = even_grid(70)


def read_only(a):
    a = a.copy()
    a.flags.writeable = False
    return a


def fits_column(a):
    """Big-endian, unaligned and strided, as a column of a binary table is."""
    table = np.zeros(len(a), [("flag", "u1"), ("column", ">f8")])
    table["column"] = a
    return table["column"]


LAYOUTS = {
    "list": np.ndarray.tolist,
    "gapped": lambda a: np.repeat(a, 3)[::3],
    "reversed": lambda a: a[::-1].copy()[::-1],
    "big-endian": lambda a: a.astype(">f8"),
    "fits": fits_column,
    "read-only": read_only,
    "unmasked": np.ma.masked_invalid,
    "series": lambda a: pytest.importorskip("pandas").Series(a, index=np.arange(len(a))[::-1]),
}


@each_search
@pytest.mark.parametrize("layout", LAYOUTS.values(), ids=LAYOUTS)
def test_layouts(main_device, search, layout):
    curve, frequency = tuple(column[np.random.default_rng(0).permutation(50)] for column in star(50)), uneven_grid(33)
    given = [layout(a.copy()) for a in (*curve, frequency)]
    result = run(search, *given[:3], frequency=given[3], device=main_device)
    assert_same_bits(result, run(search, *curve, frequency=frequency, device=main_device))
    for after, before in zip(given, (*curve, frequency), strict=True):
        np.testing.assert_array_equal(after, before)


@each_search
@pytest.mark.parametrize("dtypes", ["f8 f4 f4", "f8 f8 f4", "f4 f4 f8", "i8 i2 u1", ">f8 >f4 >f4"])
def test_mixed_types(main_device, search, dtypes):
    t, y, dy = star(50)
    narrow = [a.astype(dtype) for a, dtype in zip((t - JD, 100 * y, 100 * dy), dtypes.split(), strict=True)]
    settings = {"frequency": GRID, "precision": "double", "device": main_device}
    assert_same_bits(run(search, *narrow, **settings), run(search, *(a.astype(float) for a in narrow), **settings))


def test_strided_batches(main_device):
    curves, settings = concatenated(stars(20, 50, 9)), {"frequency": GRID, "device": main_device}
    columns = np.column_stack([curves.t, curves.y, curves.dy]).T
    expected = hr.period.pdm(curves, **settings)
    assert_same_bits(hr.period.pdm(hr.period.Curves(*columns, curves.offsets.astype(">i4")), **settings), expected)
    t, y = curves.t[:20], np.random.default_rng(0).normal(size=(20, 6)).T
    assert_same_bits(hr.period.pdm(t, y, **settings), hr.period.pdm(t, y.copy(), **settings))


def test_a_list_may_mix_curves_with_and_without_errors(main_device):
    (first, (t, y, _)), settings = stars(20, 50), {"frequency": GRID, "device": main_device}
    together = hr.period.lomb_scargle([first, (t, y, None)], **settings)
    assert_same_bits(together, hr.period.lomb_scargle(*first, **settings), 0)
    assert_same_bits(together, hr.period.lomb_scargle(t, y, **settings), 1)


def test_curves_can_be_counted_and_indexed():
    parts = stars(20, 50, 9)
    curves = concatenated(parts, ids=["a", "b", "c"])
    assert (len(curves), list(curves.ids), curves.offsets.tolist()) == (3, ["a", "b", "c"], [0, 20, 70, 79])
    np.testing.assert_array_equal(curves[1], parts[1])


@each_search
@each_precision
def test_out(main_device, search, precision):
    curves, settings = stars(20, 50), {"frequency": GRID, "precision": precision, "device": main_device}
    out = np.full((2, 70), np.nan, DTYPES[precision])
    assert run(search, curves, out=out, **settings).power is out
    np.testing.assert_array_equal(out, run(search, curves, **settings).power)
    for bad in out[0], out[:, 1:].copy(), np.asfortranarray(out), out.astype(np.float16), read_only(out):
        with pytest.raises(ValueError, match="out"):
            run(search, curves, out=bad, **settings)


@each_search
def test_astropy_times_and_quantities_are_taken_in_days(search):
    units, time = pytest.importorskip("astropy.units"), pytest.importorskip("astropy.time")
    (t, y, dy), frequency = star(50), uneven_grid(33)
    expected = run(search, t, y, dy, frequency=frequency).power
    for data, grid in [
        ((time.Time(t, format="jd"), y * units.mag, dy * units.mag), {"frequency": frequency / units.day}),
        ((time.Time(t - 2_400_000.5, format="mjd"), y, dy), {"period": 24 / frequency * units.hour}),
        (((t - JD) * 24 * units.hour, y, dy), {"frequency": frequency / 86_400 * units.Hz}),
        (([(time.Time(t, format="jd"), y * units.Jy, dy * units.Jy)],), {"frequency": frequency}),
    ]:
        np.testing.assert_allclose(np.ravel(run(search, *data, **grid).power), expected, atol=1e-5)


def test_errors_are_converted_to_the_unit_of_the_values():
    units, (t, y, dy) = pytest.importorskip("astropy.units"), star(50)
    settings = {"frequency": GRID, "normalization": "psd", "precision": "double"}
    found = hr.period.lomb_scargle(t, y * units.Jy, 1000 * dy * units.mJy, **settings).power
    np.testing.assert_allclose(found, hr.period.lomb_scargle(t, y, dy, **settings).power, rtol=1e-8)


def test_a_search_imports_nothing_heavy_and_prints_nothing():
    script = """
        import sys
        import headrace as hr

        t, y = [0.0, 1.3, 2.1, 3.7, 5.2, 9.9], [3, 1, 4, 1, 5, 9]
        hr.period.lomb_scargle(t, y, device="cpu").false_alarm_probability()
        hr.period.bls(t, y, frequency=[0.3], peaks=1, device="cpu")
        print(sorted({"astropy", "scipy", "pyarrow", "pandas", "matplotlib"} & set(sys.modules)))
    """
    assert run_python(script) == "[]"


def narrow_batch():
    """In float32, which JAX keeps to by default."""
    curves = concatenated(stars(20, 300, 9))
    return [a.astype(np.float32) for a in (curves.t - JD, curves.y, curves.dy)], curves.offsets


def check_library(library, search, expected_device, **options):
    columns, offsets = narrow_batch()
    given = [library.put(a) for a in columns]
    for output, names in ({}, ["power"]), ({"peaks": 2}, [*PEAK_FIELDS, *(SOLUTION_FIELDS if search == BLS else ())]):
        expected = run(search, hr.period.Curves(*columns, offsets), frequency=GRID, device=expected_device, **output)
        result = run(search, hr.period.Curves(*given, offsets), frequency=GRID, **options, **output)
        for name in names:
            found = library.get(getattr(result, name))
            np.testing.assert_array_equal(found, getattr(expected, name).astype(found.dtype), name)
    for after, before in zip(given, columns, strict=True):
        np.testing.assert_array_equal(library.get(after), before)


@each_search
@pytest.mark.parametrize("library", [Torch, Jax])
def test_other_libraries_on_the_host(main_device, search, library):
    check_library(library(on_gpu=False), search, main_device, device=main_device)


@each_search
@pytest.mark.parametrize("library", [Torch, CuPy, Jax])
def test_device_arrays(main_gpu, search, library):
    check_library(library(on_gpu=True), search, main_gpu)


@pytest.mark.parametrize("library", [Torch, CuPy])
def test_results_follow_the_values(main_gpu, library):
    library, (t, y, dy), frequency = library(on_gpu=True), star(50), uneven_grid(33)
    expected = hr.period.pdm(t, y, dy, frequency=frequency, device=main_gpu).power
    result = hr.period.pdm(t, library.put(np.repeat(y, 2))[::2], dy, frequency=library.put(frequency))
    np.testing.assert_array_equal(library.get(result.power), expected)
    result = hr.period.pdm(library.put(t), y, library.put(dy), frequency=frequency, device=main_gpu)
    np.testing.assert_array_equal(result.power, expected, strict=True)
    out = library.put(np.zeros((1, 33), np.float32))
    curves = hr.period.Curves(*map(library.put, (t, y, dy, np.array([0, 50]))))
    assert hr.period.pdm(curves, frequency=frequency, out=out).power is out
    np.testing.assert_array_equal(library.get(out)[0], expected)


@pytest.mark.parametrize("library", [Torch, CuPy])
def test_bad_rows_on_the_device(main_gpu, library):
    library, (t, y, dy) = library(on_gpu=True), star(50)
    given = [library.put(a) for a in (t, np.where(np.arange(50) == 0, np.nan, y), dy)]
    with pytest.raises(ValueError, match=r"y\[0\]"):
        hr.period.lomb_scargle(*given)
    expected = hr.period.lomb_scargle(t[1:], y[1:], dy[1:], device=main_gpu)
    result = hr.period.lomb_scargle(*given, nan_policy="omit")
    np.testing.assert_array_equal(library.get(result.power), expected.power)
    assert float(result.log10_fap()) == pytest.approx(expected.log10_fap(), rel=1e-9)


@each_search
@pytest.mark.parametrize("library", [Torch, CuPy])
@pytest.mark.parametrize("output", [{}, {"peaks": 2}], ids=["spectra", "peaks"])
def test_a_side_stream_behind_a_slow_kernel(main_gpu, search, library, output):
    library, (columns, offsets) = library(on_gpu=True), narrow_batch()
    field, settings = "value" if output else "power", {"frequency": GRID, "device": main_gpu, **output}
    expected = getattr(run(search, hr.period.Curves(*columns, offsets), **settings), field)
    t, y, dy = map(library.put, columns)
    late = library.put(columns[1][::-1].copy())
    library.wait()
    with library.side_stream():
        library.copy_late(late, y)
        found = getattr(run(search, hr.period.Curves(t, late, dy, offsets), **settings), field) + 0
    library.wait()
    np.testing.assert_array_equal(library.get(found), expected)

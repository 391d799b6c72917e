"""Arrays of any layout, type and library go in unchanged, and results come back where the moments were."""

import numpy as np
import pytest
from balances import OSCILLATOR
from cells import CHYQMOM9, CHYQMOM27, assert_same_bits, each, each_closure, each_family, fields, qmom

import headrace as hr
from runtime.test_foreign_arrays import CuPy, Jax, Torch


def read_only(a):
    a = a.copy()
    a.flags.writeable = False
    return a


def inside_a_larger_array(a):
    padded = np.pad(a, 1, constant_values=np.nan)
    return padded[(slice(1, -1),) * a.ndim]


LAYOUTS = {
    "cells-first": np.asfortranarray,
    "gapped": lambda a: np.repeat(a, 3, axis=-1)[..., ::3],
    "reversed": lambda a: np.flip(np.flip(a).copy()),
    "padded": inside_a_larger_array,
    "swapped-axes": lambda a: a.swapaxes(1, -1).copy().swapaxes(1, -1),
    "big-endian": lambda a: a.astype(a.dtype.newbyteorder()),
    "read-only": read_only,
}
each_layout = pytest.mark.parametrize("layout", LAYOUTS.values(), ids=LAYOUTS)
GRID = {"dx": 1.0, "times": [0.2], "dt": 0.1}


def outputs(closure, cells, dtype, form="nodes", empty=np.empty):
    shapes = [(closure.nodes,), (closure.dims, closure.nodes)] if form == "nodes" else [(closure.count,)]
    out = (*(empty((*shape, *cells), dtype) for shape in shapes), empty(cells, np.uint8))
    for part in out:
        part[...] = 77
    return out


@each_family
@each_layout
@pytest.mark.parametrize("cells", [(301,), (5, 3, 23)], ids=str)
def test_layouts(main_device, dtype, closure, layout, cells):
    m, settings = closure.mixed(np.prod(cells), dtype).reshape(-1, *cells), {"device": main_device}
    given, q = layout(m.copy()), closure.invert(m, **settings)
    assert_same_bits(closure.invert(given, **settings), q)
    np.testing.assert_array_equal(closure.realize(given, **settings), closure.realize(m, **settings), strict=True)
    sums = hr.moments.project((layout(q.weights), layout(q.abscissas)), closure.exponents, **settings)
    np.testing.assert_array_equal(sums, hr.moments.project(q, closure.exponents, **settings), strict=True)
    np.testing.assert_array_equal(given, m)


@each_layout
def test_layouts_of_grids_and_systems(main_device, layout):
    m, settings = CHYQMOM9.cells(7 * 13).reshape(10, 7, 13), {"device": main_device}
    given = layout(m.copy())
    assert_same_bits(hr.moments.flow(given, **GRID, **settings), hr.moments.flow(m, **GRID, **settings))
    rate = hr.moments.flow_rhs(given, dx=1.0, **settings)
    np.testing.assert_array_equal(rate, hr.moments.flow_rhs(m, dx=1.0, **settings))
    found, expected = (
        OSCILLATOR.evolve(cells[:6], [0.1], parameters={"k": cells[0], "c": 1}, **settings) for cells in (given, m)
    )
    assert_same_bits(found, expected)
    np.testing.assert_array_equal(given, m)


@each_closure
@pytest.mark.parametrize("cells", [(), (1, 1), (4, 0, 3), (2, 3, 1, 5, 2)], ids=str)
def test_any_number_of_cell_axes(main_device, closure, cells):
    flat = closure.mixed(int(np.prod(cells)))
    found = fields(closure.invert(flat.reshape(closure.count, *cells), device=main_device))
    for name, expected in fields(closure.invert(flat, device=main_device)).items():
        np.testing.assert_array_equal(found[name], expected.reshape((*expected.shape[:-1], *cells)), strict=True)


@each_family
def test_one_cell_broadcast(main_device, closure):
    m = np.broadcast_to(closure.cells(1), (closure.count, 300))
    assert_same_bits(closure.invert(m, device=main_device), closure.invert(m.copy(), device=main_device))


@pytest.mark.parametrize("convert", [list, np.array, np.uint8, np.int32], ids=lambda f: f.__name__)
def test_integers_become_float64(main_device, convert):
    q = hr.moments.invert(convert([2, 2, 10]), "hyqmom", device=main_device)
    np.testing.assert_array_equal(q.abscissas, np.array([[-1.0, 3.0]]), strict=True)


@each(CHYQMOM9, CHYQMOM27, qmom(3))
@pytest.mark.parametrize("cells", [(), (0,), (1031,), (7, 9)], ids=str)
def test_out(device, dtype, closure, cells):
    m = closure.mixed(int(np.prod(cells)), dtype).reshape(closure.count, *cells)
    for form in ("nodes", "factored")[: 1 + closure.has_factors]:
        out = outputs(closure, cells, dtype, form)
        q = closure.invert(m, form=form, out=out, device=device)
        parts = (q.weights, q.abscissas, q.status) if form == "nodes" else (q.factored, q.status)
        assert all(part is given for part, given in zip(parts, out, strict=True))
        assert_same_bits(q, closure.invert(m, form=form, device=device))


@pytest.mark.parametrize("offset", [1, 3, 16])
@pytest.mark.parametrize("n", [5, 1031, 70_001])
def test_out_is_written_within_its_bounds(device, dtype, offset, n):
    """Whatever the alignment of its rows."""
    m, stores = CHYQMOM9.mixed(n, dtype), []

    def fenced(shape, kind):
        stores.append(np.full(np.prod(shape) + 2 * offset, 99, kind))
        return stores[-1][offset:-offset].reshape(shape)

    q = CHYQMOM9.invert(m, out=outputs(CHYQMOM9, (n,), dtype, empty=fenced), device=device)
    assert_same_bits(q, CHYQMOM9.invert(m, device=device))
    assert all((store[:offset] == 99).all() and (store[-offset:] == 99).all() for store in stores)


def test_out_may_be_some_columns_of_larger_arrays(main_device):
    m, whole = CHYQMOM9.mixed(300), outputs(CHYQMOM9, (400,), np.float64)
    q = CHYQMOM9.invert(m, out=tuple(part[..., 50:350] for part in whole), device=main_device)
    assert_same_bits(q, CHYQMOM9.invert(m, device=main_device))
    assert all((part[..., :50] == 77).all() and (part[..., 350:] == 77).all() for part in whole)


def check_gapped_out(put, get, device):
    """Cells with one stride, and with two. The gaps keep their values."""
    for cells, view in ((2062,), np.s_[..., ::2]), ((7, 40), np.s_[..., 1:6, 3:36:3]):
        m = CHYQMOM9.mixed(np.prod(cells), np.float32).reshape(-1, *cells)[view].copy()
        q, expected = CHYQMOM9.invert(m, device=device), outputs(CHYQMOM9, cells, np.float32)
        whole = [put(part.copy()) for part in expected]
        CHYQMOM9.invert(put(m), out=tuple(part[view] for part in whole), device=device)
        for found, wanted, part in zip(whole, expected, (q.weights, q.abscissas, q.status), strict=True):
            wanted[view] = part
            np.testing.assert_array_equal(get(found), wanted, strict=True)


def test_out_may_have_gaps(main_device):
    check_gapped_out(np.asarray, np.asarray, main_device)


def check_library(library, device, /, **options):
    """The library's arrays give the bits that NumPy's give on `device`."""
    for closure in CHYQMOM27, qmom(3):
        m = closure.mixed(1031, np.float32)
        given, expected = library.put(m), closure.invert(m, device=device)
        q = closure.invert(given, **options)
        assert_same_bits(q, expected, library.get)
        sums = library.get(hr.moments.project(q, closure.exponents, **options))
        np.testing.assert_array_equal(sums, hr.moments.project(expected, closure.exponents, device=device))
        np.testing.assert_array_equal(library.get(closure.realize(given, **options)), closure.realize(m, device=device))
        np.testing.assert_array_equal(library.get(given), m)
    m = CHYQMOM9.cells(7 * 13, np.float32).reshape(10, 7, 13)
    run = hr.moments.flow(library.put(m), **GRID, **options)
    np.testing.assert_array_equal(library.get(run.moments), hr.moments.flow(m, **GRID, device=device).moments)
    rate = library.get(hr.moments.flow_rhs(library.put(m), dx=1.0, **options))
    np.testing.assert_array_equal(rate, hr.moments.flow_rhs(m, dx=1.0, device=device))
    moments = library.get(
        hr.moments.gaussian_moments(library.put(m[1:3]), library.put(m[:2] ** 2), [[3, 2]], **options)
    )
    np.testing.assert_array_equal(moments, hr.moments.gaussian_moments(m[1:3], m[:2] ** 2, [[3, 2]], device=device))


@pytest.mark.parametrize("library", [Torch, Jax])
def test_other_libraries_on_the_host(library):
    check_library(library(on_gpu=False), "cpu", device="cpu")


def check_device_views(library, device):
    m = CHYQMOM9.mixed(3 * 1031, np.float32)
    given = library.put(m)
    for view in (lambda a: a[:, 1:], lambda a: a[:, ::3], lambda a: a[:, :0], lambda a: a.reshape(10, 3, -1)[..., 5:]):
        assert_same_bits(CHYQMOM9.invert(view(given)), CHYQMOM9.invert(view(m), device=device), library.get)
    expected = CHYQMOM9.invert(m, device=device)
    assert_same_bits(CHYQMOM9.invert(library.put(m.T.copy()).T), expected, library.get)
    out = tuple(map(library.put, outputs(CHYQMOM9, m.shape[1:], np.float32)))
    with hr.memory_usage() as usage:
        q = CHYQMOM9.invert(given, out=out)
    assert q.weights is out[0] and usage.peak < m.shape[1]
    assert_same_bits(q, expected, library.get)
    m[4, [700, 2000]] = np.nan
    with pytest.raises(ValueError, match=r"\b700\b"):
        CHYQMOM9.invert(library.put(m))


def check_device_systems(library, device):
    m, k = OSCILLATOR.start(67), np.linspace(1, 2, 67)
    found = OSCILLATOR.evolve(library.put(m), [0.5], parameters={"k": library.put(k), "c": 1})
    assert_same_bits(found, OSCILLATOR.evolve(m, [0.5], parameters={"k": k, "c": 1}, device=device), library.get)
    rate = library.get(OSCILLATOR.rhs(library.put(m), parameters={"k": k, "c": 1}))
    np.testing.assert_array_equal(rate, OSCILLATOR.rhs(m, parameters={"k": k, "c": 1}, device=device))


def check_a_side_stream(library, device):
    """The input arrives behind a slow kernel."""
    m = CHYQMOM9.cells(1031, np.float32)
    source = library.put(m)
    for call in (
        lambda a, **options: CHYQMOM9.invert(a, errors="flag", **options).weights,
        lambda a, **options: hr.moments.flow(a, **GRID, **options).moments,
    ):
        expected, late = call(m, device=device), library.put(np.zeros_like(m))
        library.wait()
        with library.side_stream():
            library.copy_late(late, source)
            found = call(late) + 0
        library.wait()
        np.testing.assert_array_equal(library.get(found), expected)


@pytest.mark.parametrize("library", [Torch, CuPy])
def test_device_arrays(main_gpu, library):
    """One test for each library, so that only one process spends seconds on importing it."""
    library = library(on_gpu=True)
    check_library(library, main_gpu)
    check_device_views(library, main_gpu)
    for device in main_gpu, "cpu":
        check_gapped_out(library.put, library.get, device)
    check_device_systems(library, main_gpu)
    check_a_side_stream(library, main_gpu)

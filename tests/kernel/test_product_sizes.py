"""Every product against the oracle, at sizes on both sides of each tile, panel and change of route."""

import numpy as np
import pytest

from oracle import KERNELS, typical
from support import Products, assert_none, kernel_of, normal, random_products

TILES = (6, 16, 32, 48, 64, 128, 192, 256)
COUNTS = (1, 2, *(tile + step for tile in TILES for step in (-1, 0, 1)))
FEATURES = (1, 3, 4, 5, 14, 15, 30, 31, 46, 47, 62, 63, 90, 126, 127, 300)
TARGETS = (1, 2, 3, 4, 5, 16, 17, 49, 100, 145)

every_kernel = pytest.mark.parametrize("name", KERNELS)


def check(name, shapes, dtype, device, **options):
    assert_none([f for shape in shapes for f in random_products(name, *shape).faults(dtype, device=device, **options)])


@every_kernel
def test_rows_and_centers_around_each_tile(device, dtype, name):
    # Each count serves twice as rows and twice as centres: against itself, and against a distant partner.
    equal = [(count, count, 5, 1) for count in COUNTS]
    unequal = [(n, m, 28, 1 + 4 * (i % 2)) for i, (n, m) in enumerate(zip(COUNTS, COUNTS[::-1], strict=True))]
    check(name, equal + unequal, dtype, device)


@every_kernel
def test_each_number_of_features(device, dtype, name):
    check(name, [(n, m, d, t) for d in FEATURES for n, m, t in [(259, 131, 1), (67, 197, 7)]], dtype, device)


@every_kernel
def test_each_number_of_targets(device, dtype, name):
    check(name, [(n, m, d, t) for t in TARGETS for n, m, d in [(263, 137, 9), (71, 193, 127)]], dtype, device)


@every_kernel
def test_thousands_of_rows_and_centers(device, dtype, name):
    shapes = [(3001, 2053, 28, 1), (4099, 257, 90, 17), (193, 4097, 14, 3), (1031, 1153, 130, 2), (5003, 1, 3, 1)]
    check(name, [*shapes, (1, 5003, 3, 1)], dtype, device)


@every_kernel
@pytest.mark.parametrize("shape", [(60013, 701, 28, 1), (701, 60013, 9, 5)], ids=["tall", "flat"])
def test_more_tiles_than_the_gpu_has_processors(gpu, dtype, name, shape):
    products = ["mmv", "dmmv", "matrix"] if name == "gaussian" else ["mmv", "dmmv"]
    check(name, [shape], dtype, gpu, products=products)


@every_kernel
def test_columns_of_very_different_scales(device, dtype, name):
    faults = []
    for d, t in [(7, 4), (7, 19), (130, 19)]:
        scales = np.resize([1e-20, 1.0, 1e20, 0.0, 1e-6, 1e5], t)
        case = Products(typical(name, d), normal(1, 150, d), normal(2, 70, d), t, column_scales=scales)
        faults += case.faults(dtype, device=device)
    assert_none(faults)


@pytest.mark.parametrize("t", [1, 6])
def test_long_sums_do_not_drift(device, t):
    """Equal terms round the same way each time: one float32 total of these would be off by 1e-3."""
    formula, count = typical("gaussian", 2), 300_000
    point, others = normal(1, 1, 2), normal(2, 3, 2)
    many, ones = np.repeat(point, count, axis=0), np.full((count, t), 0.1, np.float32)
    expected = formula(others, point) * ones[:1].astype(np.float64) * count
    kernel = kernel_of(formula)
    np.testing.assert_allclose(kernel.dmmv(many, others, w=ones, device=device), expected, rtol=1e-5)
    np.testing.assert_allclose(kernel.mmv(others, many, ones, device=device), expected, rtol=1e-5)


@pytest.mark.parametrize("d", [9, 28, 32, 60, 90])
def test_a_saturated_gpu_repeats_its_bits(main_gpu, d):
    """A buffer refilled before its readers are done spoils about one tile in a million, and only under full load."""
    X, v = normal(1, 300_000, d), normal(3, 20_000)
    kernel = kernel_of(typical("gaussian", d))
    assert len({kernel.dmmv(X, X[:20_000], v, device=main_gpu).tobytes() for _ in range(30)}) == 1

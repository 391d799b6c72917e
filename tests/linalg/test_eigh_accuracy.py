"""Generated matrices meet the accuracy contract on both sides of every boundary between kernels."""

import numpy as np
import pytest
from spectra import FEW, NAMES, breaches, each_format, each_method, gaussian, hard_cases

import headrace as hr
from support import assert_none, must_converge

pytestmark = must_converge


def faults_at(n, dtype, names=NAMES, *, values_too=True, **options):
    a, expected, names = hard_cases(n, dtype, names)
    found = breaches(a, *hr.linalg.eigh(a, **options), expected, names)
    if values_too:
        found += [f"eigvalsh {line}" for line in breaches(a, hr.linalg.eigvalsh(a, **options), None, expected, names)]
    return found


@each_format
@each_method
@pytest.mark.parametrize(
    "orders", [(0, 1, 2, 3, 4, 5, 8), (9, 12, 13, 16, 17, 20, 24, 25, 32), (33, 48, 49, 64, 65)], ids=str
)
def test_small_orders(device, dtype, method, orders):
    assert_none([line for n in orders for line in faults_at(n, dtype, method=method, device=device)])


@each_format
@pytest.mark.parametrize("orders", [(96, 97), (128, 129), (256, 257)], ids=str)
def test_middling_orders(device, dtype, orders):
    assert_none([line for n in orders for line in faults_at(n, dtype, method="direct", device=device)])


@each_format
def test_middling_orders_by_jacobi_on_the_gpu(gpu, dtype):
    assert_none([line for n in (128, 129, 256, 257) for line in faults_at(n, dtype, method="jacobi", device=gpu)])


@each_format
def test_middling_orders_by_jacobi_on_the_cpu(dtype):
    """No kernel of the CPU ends at 256, so there a few matrices do for the slower formats."""
    cases = [(128, NAMES), (129, NAMES), *((n, NAMES if dtype == np.float32 else FEW[:2]) for n in (256, 257))]
    options = {"values_too": False, "method": "jacobi", "device": "cpu"}
    assert_none([line for n, names in cases for line in faults_at(n, dtype, names, **options)])


@pytest.mark.parametrize("n", [512, 513])
def test_large_orders(device, dtype, n):
    assert_none(faults_at(n, dtype, device=device))


def test_a_large_complex_order(main_device):
    assert_none(faults_at(513, np.complex64, FEW[:3], device=main_device))


def test_a_large_order_by_jacobi(device):
    assert_none(faults_at(512, np.float32, ("uniform",), values_too=False, method="jacobi", device=device))


def test_an_order_past_a_thousand(main_device, dtype):
    assert_none(faults_at(1025, dtype, ("uniform", "rank quarter", "wilkinson"), device=main_device))


@pytest.mark.parametrize("n", [2048, 2049])
def test_the_largest_orders(gpu, dtype, n):
    assert_none(faults_at(n, dtype, ("uniform", "rank quarter"), device=gpu))


@pytest.mark.parametrize("n", [514, 515, 516, 577])
def test_each_number_of_updates_that_wait_when_the_rest_fits_on_chip(gpu, dtype, n):
    assert_none(faults_at(n, dtype, ("uniform", "rank quarter", "ones"), values_too=False, device=gpu))


def test_orders_between_the_boundaries(main_device, dtype):
    orders = [*range(5, 100), *range(100, 260, 7)]
    names = ("uniform", "rank quarter", "wilkinson")
    assert_none([line for n in orders for line in faults_at(n, dtype, names, values_too=False, device=main_device)])


def test_vectors_too_long_for_shared_memory(main_gpu):
    assert_none(faults_at(2051, np.complex128, ("uniform",), values_too=False, device=main_gpu))


@pytest.mark.parametrize(("count", "n"), [(8, 128), (4, 256), (2, 512)])
def test_the_benchmark_input_meets_tighter_bounds(device, dtype, count, n):
    a = gaussian(count, n, dtype)
    assert_none(breaches(a, *hr.linalg.eigh(a, device=device), bounds={"residual": 0.5, "orthogonality": 3}))


@each_format
def test_thousands_of_random_tiny_matrices(device, dtype):
    """The ratios are at their largest here, and the contract is for every matrix."""
    batches = [gaussian(5003, n, dtype) for n in (2, 3, 4, 5)]
    assert_none([line for a in batches for line in breaches(a, *hr.linalg.eigh(a, device=device))])

"""A list of arrays of any sizes and types gives, for each, what it would get alone."""

import warnings

import numpy as np
import pytest
from spectra import NOT_FINITE, arrays_of, assert_same, gaussian, on_host, positive, resident

import headrace as hr


def layers():
    """Equal sizes lie apart, and some items are batches themselves."""
    kinds = [(5, np.float32), (70, np.float32), (5, np.float32), (5, np.float64), (20, np.complex64), (70, np.float32)]
    items = [positive(1, n, dtype, seed)[0] for seed, (n, dtype) in enumerate(kinds)]
    return [*items, positive(3, 5, np.float32), positive(2, 33, np.float64), np.ones((1, 1)), np.ones((0, 4, 4))]


def check_each_alone(call, *lists):
    results = call(*lists)
    results = results if isinstance(results, tuple) else (results,)
    assert all(isinstance(part, list) and len(part) == len(lists[0]) for part in results)
    for index, arguments in enumerate(zip(*lists, strict=True)):
        found, expected = [part[index] for part in results], call(*arguments)
        assert_same(found, expected, f"item {index}")
        assert {type(array) for array in arrays_of(found)} == {type(arguments[0])}


@pytest.mark.parametrize("place", [lambda a, device: a, resident], ids=["host", "resident"])
def test_each_item_gets_its_own_results(main_device, place):
    items = [place(a, main_device) for a in layers()]
    bases = [place(np.linalg.eigh(a).eigenvectors, main_device) if k % 3 else None for k, a in enumerate(layers())]
    with hr.config(device=main_device):
        check_each_alone(lambda a: hr.linalg.eigh(a, report=True), items)
        check_each_alone(lambda a: hr.linalg.eigh(a, "U", method="jacobi", sort="descending"), tuple(items))
        check_each_alone(lambda a: hr.linalg.eigvalsh(a, subset_by_index=(0, 1)), items)
        check_each_alone(lambda a, q: hr.linalg.eigh(a, basis=q, tol=1e-3, report=True), items, bases)
        check_each_alone(lambda a: hr.linalg.inverse_root(a, 4, eps=1e-3, report=True), items)
        check_each_alone(lambda a: hr.linalg.matrix_function(a, "log"), items)
        check_each_alone(lambda a, g: hr.linalg.inverse_root_backward(a, 2, g), items, items)


def test_items_may_lie_on_different_devices(main_gpu):
    items = [resident(a, main_gpu) if k % 2 else a for k, a in enumerate(layers())]
    check_each_alone(lambda a: hr.linalg.eigh(a, device=main_gpu), items)


def test_an_empty_list_gives_empty_lists():
    assert hr.linalg.eigh([]) == ([], [])
    assert hr.linalg.inverse_root([], 2, report=True) == ([], [])


def test_a_bad_item_is_named_and_spoils_no_other(main_device):
    items = layers()
    expected = hr.linalg.eigvalsh(items, device=main_device)
    items[2][3, 1] = np.nan
    items = [resident(a, main_device) for a in items]
    with pytest.raises(np.linalg.LinAlgError, match=r"item 2 of the list.*NaN"):
        hr.linalg.eigvalsh(items, device=main_device)
    w, reports = hr.linalg.eigvalsh(items, errors="flag", report=True, device=main_device)
    assert np.isnan(on_host(w.pop(2))).all() and reports[2].status == NOT_FINITE
    assert_same(w, expected[:2] + expected[3:])


def test_one_warning_counts_the_unconverged_matrices_of_all_items(main_device):
    items = [gaussian(2, 9, np.float64), np.eye(4), gaussian(1, 20, np.float32)[0]]
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        hr.linalg.eigh(items, method="jacobi", max_sweeps=1, device=main_device)
    assert [(warning.category, warning.filename) for warning in caught] == [(hr.ConvergenceWarning, __file__)]
    assert "3 matrices" in str(caught[0].message)


@pytest.mark.parametrize(
    ("items", "options", "message"),
    [
        ([np.eye(2), np.ones((2, 3))], {}, r"item 1 .*\(2, 3\)"),
        ([np.eye(2), np.ones(2)], {}, r"item 1 .*\(2,\)"),
        ([np.eye(2), np.ones(2), np.ones(2)], {}, r"item 1 .*\(2,\)"),
        ([np.eye(2), None], {}, r"a\[1\] is None"),
        ([np.eye(4), np.eye(2)], {"subset_by_index": (0, 3)}, r"item 1 .*subset_by_index"),
        ([np.eye(2), np.eye(2)], {"basis": np.eye(2)}, "basis"),
        ([np.eye(2), np.eye(2)], {"basis": [np.eye(2)]}, "basis"),
        ([np.eye(2), np.eye(3)], {"basis": [np.eye(2), np.eye(2)]}, r"item 1 .*basis"),
    ],
)
def test_a_malformed_list_is_refused(items, options, message):
    with pytest.raises(ValueError, match=message):
        hr.linalg.eigh(items, **options)

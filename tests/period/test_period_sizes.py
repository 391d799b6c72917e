"""Every family of hot loops against the oracle, on both sides of each size at which its plan may change."""

import numpy as np
import pytest
from searches import (
    BLS,
    JD,
    LS,
    PDM,
    VARIANTS,
    Case,
    each_case,
    each_variant,
    even_grid,
    oracle,
    run,
    star,
    tolerance,
    uneven_grid,
)

from support import assert_none

FAST_PHASE_LIMIT = 2**19  # Cycles, beyond which one fused multiply-add no longer gives the phase.


def is_binless(options):
    return options.get("kind", "").startswith("binless")


def variants(*, even=True):
    return [(search, options) for search, options in VARIANTS.values() if even or options.get("method") != "nufft"]


def of_length(n, search, options):
    """The oracle of a binless kind costs the square of the number of distinct times."""
    times = "repeated" if is_binless(options) and n > 600 else "shuffled" if n % 2 else "sorted"
    return Case(search, n, even_grid(37), times=times, probes=24 if n < 600 else 6, **options)


@each_case(
    of_length(n, search, options)
    for search, options in variants()
    for n in (3, 4, 7, 8, 33, 64, 257, 2047, 2049, 3000)
    if search != LS or n >= 2 * options.get("nterms", 1) + 2
)
def test_lengths(device, case):
    assert_none(case.faults(device=device))


@each_case(of_length(70_000, search, options) for search, options in variants())
def test_more_points_than_sixteen_bits_count(device, case):
    assert_none(case.faults(device=device))


@each_case(
    Case(search, 41, even_grid(count), **options)
    for search, options in variants()
    for count in (1, 31, 33, 1023, 1025, 2049)
)
def test_even_grids(device, case):
    assert_none(case.faults(device=device))


@each_case(
    Case(search, 19, even_grid(count), **options) for search, options in variants() for count in (33_000, 70_000)
)
def test_long_even_grids(main_device, case):
    assert_none(case.faults(device=main_device))


@each_variant
def test_no_frequency_of_a_long_grid_is_wrong(main_device, search, options):
    """Shuffled frequencies in double precision share no tile or running phase with these. The oracle is the judge."""
    curve, grid = star(19), even_grid(33_000)
    frequency, order = np.asarray(grid), np.random.default_rng(0).permutation(grid.n)
    definition = {name: value for name, value in options.items() if name != "method"}
    power = run(search, *curve, frequency=grid, device=main_device, **options).power[order]
    other = run(search, *curve, frequency=frequency[order], precision="double", device=main_device, **definition).power
    differing = frequency[order][~(np.abs(power - other) <= tolerance(search, "single", other))]
    for phase in oracle.phases(curve[0], differing):
        assert search != LS and options.get("kind") != "binless_gauss"
        if is_binless(options):
            assert np.abs((phase[:, None] - phase) % 1 - 0.05).min() <= 2 * oracle.PHASE_ERROR
        else:
            assert oracle.near_bin_edge(phase[1:], 50 if search == BLS else 10).any()


@each_case(
    Case(search, 90, grid, times="shuffled", **options)
    for search, options in variants(even=False)
    for grid in (uneven_grid(1), uneven_grid(33), uneven_grid(1025), even_grid(100, 2.5, -0.0023))
)
def test_uneven_and_descending_grids(device, case):
    assert_none(case.faults(device=device))


@each_case(
    Case(search, 90, even_grid(1100, cycles / 1000, step), days=1000, **options)
    for search, options in variants()
    for cycles, step in [(0.98 * FAST_PHASE_LIMIT, 3e-4), (0.9 * FAST_PHASE_LIMIT, 0.1), (2**22, 3e-4)]
)
def test_many_cycles(device, case):
    assert_none(case.faults(device=device))


@each_case(
    Case(search, 90, even_grid(70, 80), t_ref=t_ref, **options)
    for search, options in variants()
    for t_ref in (JD + 41.3, JD + 7000.3, 0.1)
)
def test_reference_times_inside_after_and_long_before(device, case):
    assert_none(case.faults(device=device))
    assert case.run(device=device).t_ref == case.options["t_ref"]


@each_case(
    Case(search, 90, even_grid(1100, 0.047, step / 100), **options)
    for search, options in variants()
    for step in (0.01, 0.99, 3.7, 1000)
)
def test_fine_and_coarse_steps(device, case):
    assert_none(case.faults(device=device))


@each_case(
    Case(search, 90, even_grid(1100), fdot=fdot, **options) for search, options in variants() for fdot in (3e-4, -150.0)
)
def test_a_changing_frequency(device, case):
    assert_none(case.faults(device=device))


@each_case(
    Case(search, errors=errors, **options)
    for search, options in variants()
    for errors in ("none", "dominant", "wide", "ignored")
    if (errors, options) != ("none", {"weighted": True}) and (errors, search, options) != ("dominant", PDM, {})
)
def test_weights(device, case):
    assert_none(case.faults(device=device))


@each_case(Case(search, times="repeated", **options) for search, options in variants())
def test_repeated_times(device, case):
    assert_none(case.faults(device=device))


@each_variant
@pytest.mark.parametrize(("offset", "scale"), [(2.0**30, 1.0), (0.0, 2.0**-100), (0.0, 2.0**100)])
def test_the_units_of_the_values_do_not_matter(main_device, search, options, offset, scale):
    t, y, dy = star()
    y, settings = np.round(y * 2**20) / 2**20, {"frequency": even_grid(70), "device": main_device, **options}
    expected = run(search, t, y, dy, precision="double", **settings).power
    for precision in ("single", "double"):
        found = run(search, t, offset + scale * y, scale * dy, precision=precision, **settings).power
        assert (np.abs(found - expected) <= tolerance(search, precision, expected)).all(), precision

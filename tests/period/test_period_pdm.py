"""Phase dispersion minimisation: its four models and its statistics."""

import numpy as np
import pytest
from searches import JD, PDM, Case, each_case, each_precision, even_grid, star

import headrace as hr
from support import assert_none

BINNED, BINLESS = ("binned_step", "binned_linterp"), ("binless_tophat", "binless_gauss")
STATISTICS = ("theta", "aov", "delta_chi2")
ALIASES = np.array([1, 2, 1 / 2, 3 / 2, 1 / 4, 1 / 3, 1 / 8, 1 + 1e-5, 0.377])


@each_case(
    Case(PDM, n, kind=kind, nbins=bins, probes=12)
    for kind in BINNED
    for bins in (2, 3, 11, 16, 17, 64, 300, 5000)
    for n in (40, 2100)
)
def test_bins(device, case):
    assert_none(case.faults(device=device))


@each_case(
    Case(PDM, n, kind=kind, dphi=dphi, probes=8)
    for kind in BINLESS
    for dphi in (0.002, 0.02, 0.069, 0.071, 0.099, 0.101, 0.3, 0.5)
    for n in (12, 250)
)
def test_widths(device, case):
    assert_none(case.faults(device=device))


@each_case(Case(PDM, 2100, even_grid(2), kind=kind, dphi=dphi) for kind in BINLESS for dphi in (0.002, 0.05))
def test_binless_with_many_distinct_phases(device, case):
    assert_none(case.faults(device=device))


@each_case(
    Case(PDM, n, kind=kind, statistic=statistic, nbins=bins)
    for kind in BINNED
    for statistic in STATISTICS
    for n, bins in [(4, 10), (25, 30), (300, 10)]
)
def test_statistics(device, case):
    assert_none(case.faults(device=device))


@each_case(
    Case(PDM, 64, ALIASES, days=64, times="even", t_ref=JD - 0.0137, **options)
    for options in [
        *({"kind": kind} for kind in (*BINNED, *BINLESS)),
        *({"kind": kind, "statistic": statistic} for kind in BINNED for statistic in STATISTICS),
    ]
)
def test_an_even_cadence_at_its_aliases(device, case):
    assert_none(case.faults(device=device))


@each_case(Case(PDM, 300, even_grid(33, 1e-4, 3e-4), kind=kind, probes=8) for kind in (*BINNED, *BINLESS))
def test_periods_longer_than_the_curve(device, case):
    assert_none(case.faults(device=device))


@each_case(
    Case(PDM, 40, errors=errors, **options)
    for errors in ("dominant", "wide", "ignored")
    for options in [
        *({"kind": kind, "nbins": 30} for kind in BINNED),
        {"kind": "binned_step", "nbins": 30, "statistic": "theta"},
        *({"kind": kind, "dphi": 0.01} for kind in BINLESS),
    ]
    if (errors, options["kind"]) != ("dominant", "binned_linterp")
)
def test_light_points_that_are_alone_in_their_part_of_the_cycle(device, case):
    assert_none(case.faults(device=device))


@each_case(Case(PDM, n, errors="dominant", nbins=bins) for n, bins in [(40, 30), (150, 10)])
def test_an_interpolation_that_misses_a_dominant_point(device, case):
    """The power is below -1000, where float32 itself is coarser than the tolerance of single precision."""
    assert case.expected[0].min() < -1000
    assert_none(case.faults(["double"], device=device))


@each_case(Case(PDM, 70_000, errors=errors, kind=kind, probes=4) for kind in BINNED for errors in ("dominant", "wide"))
def test_long_curves_with_uneven_weights(device, case):
    assert_none(case.faults(device=device))


@each_precision
def test_aov_is_the_f_of_an_analysis_of_variance(main_device, precision):
    stats, (t, y, _), f = pytest.importorskip("scipy.stats"), star(), 0.37
    bins = ((t - t[0]) * f % 1 * 10).astype(int)
    settings = {"kind": "binned_step", "statistic": "aov", "precision": precision, "device": main_device}
    expected = stats.f_oneway(*(y[bins == b] for b in range(10))).statistic
    found = hr.period.pdm(t, y, frequency=[f], **settings).power[0]
    assert found == pytest.approx(expected, abs=2e-3 if precision == "single" else 2e-8)  # 110 / 9 times that of p.


@pytest.mark.parametrize("options", [{}, *({"statistic": name} for name in STATISTICS)], ids=str)
def test_every_statistic_finds_the_period(main_device, options):
    result = hr.period.pdm(*star(), frequency=even_grid(1000, step=0.001), device=main_device, **options)
    assert result.best_frequency == pytest.approx(0.731, abs=0.002)

"""Conditional entropy: the shapes of its table, the ways to fill it, and the statistics taken from it."""

import numpy as np
import pytest
from searches import CE, Case, each_case, each_precision, even_grid, star

import headrace as hr
from support import assert_none

FILLINGS = [{}, {"balanced": True}, {"weighted": True}]


@each_case(
    Case(CE, 400, phase_bins=bins, probes=12, **options)
    for bins in (2, 10, 11, 33, 300, 5000)
    for options in [*FILLINGS, {"statistic": "log_prob", "phase_overlap": 1}]
)
def test_phase_bins(device, case):
    assert_none(case.faults(device=device))


@each_case(Case(CE, 400, mag_bins=bins, probes=12, **options) for bins in (2, 11, 300) for options in FILLINGS)
def test_magnitude_bins(device, case):
    assert_none(case.faults(device=device))


@each_case(
    Case(CE, phase_bins=bins, phase_overlap=across, mag_overlap=up, **options)
    for bins, across, up in [(10, 1, 0), (10, 0, 1), (10, 9, 4), (23, 3, 2)]
    for options in [{}, {"weighted": True}, {"statistic": "discrete"}, {"statistic": "log_prob"}]
)
def test_overlaps(device, case):
    assert_none(case.faults(device=device))


@each_case(
    [
        Case(CE, 5, balanced=True),
        Case(CE, 153, balanced=True, phase_overlap=2),
        Case(CE, 153, balanced=True, statistic="discrete"),
        Case(CE, 153, balanced=True, statistic="log_prob"),
        Case(CE, weighted=True, statistic="discrete"),
        Case(CE, weighted=True, widen=True),
        Case(CE, 151, weighted=True, widen=True, max_sigma=0.8),
        Case(CE, weighted=True, max_sigma=0.3),
        Case(CE, weighted=True, max_sigma=1000.0),
        Case(CE, 3, statistic="log_prob"),
        Case(CE, 70_000, statistic="log_prob", probes=4),
        Case(CE, 20_000, phase_bins=300, probes=4),
    ]
)
def test_options(device, case):
    assert_none(case.faults(device=device))


@each_case(
    Case(CE, 203, levels=levels, times=times, **options)
    for levels, times in [(2, "sorted"), (4, "shuffled")]
    for options in [*FILLINGS, {"statistic": "log_prob"}]
)
def test_tied_magnitudes(device, case):
    assert_none(case.faults(device=device))


@each_case(
    Case(CE, n, even_grid(33, 1e-4, 1e-5), levels=2, probes=4, **options)
    for n in (130, 600, 140_000)
    for options in ({}, {"weighted": True})
)
def test_counters_do_not_overflow_when_every_point_has_one_phase_bin(device, case):
    assert_none(case.faults(device=device))


@each_precision
def test_a_value_on_the_edge_of_a_bin_is_in_the_upper_one(device, precision):
    y = np.array([0, 1, 2, 3, 4, 0.5, 1.5, 2.5])
    settings = {"frequency": [0.01], "mag_bins": 4, "statistic": "discrete", "precision": precision, "device": device}
    assert hr.period.conditional_entropy(np.arange(8), y, **settings).power[0] == pytest.approx(np.log(4), abs=1e-6)


def test_the_best_frequency_has_the_lowest_entropy(main_device):
    result = hr.period.conditional_entropy(*star(), frequency=even_grid(1000, step=0.001), device=main_device)
    assert result.best_frequency == np.asarray(result.frequency)[result.power.argmin()]
    assert result.best_frequency == pytest.approx(0.731, abs=0.002)

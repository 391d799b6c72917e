"""Period searches."""

from functools import partial
from typing import Any

import numpy as np

from gpu_cases.part import BOTH, Cases, Part, each_within
from headrace import period

# Each has a search, the lengths of its curves, its frequencies and its options.
Search = tuple[Any, tuple[int, ...], int, dict[str, Any]]
# Blocks of 32, 64 and 128 threads, and one whose points do not fit in shared memory.
CREWS = 9, 300, 600, 2800
HARMONICS: list[Search] = [
    (period.lomb_scargle, (40, 300, 2600), 2100, {"method": "nufft"}),
    (period.lomb_scargle, (50,), 70, {"method": "nufft", "nterms": 2}),
    (period.lomb_scargle, (50,), 70, {"method": "nufft", "precision": "double"}),
    (period.lomb_scargle, (50,), 70, {"method": "direct", "nterms": 2}),
    (period.lomb_scargle, (50,), 70, {"method": "direct"}),
]
LONG: list[Search] = [
    (period.lomb_scargle, (33_000,), 70, {"method": "nufft"}),
    (period.bls, (33_000,), 33, {"qmin": 0.05}),
]
BINS: list[Search] = [
    (period.conditional_entropy, (9, 200), 140, {}),
    (period.conditional_entropy, (9, 1100), 140, {"weighted": True, "widen": True}),
    (period.conditional_entropy, (50,), 40, {"phase_bins": 60}),
    (period.conditional_entropy, (50,), 40, {"precision": "double"}),
    (period.conditional_entropy, (50,), 40, {"phase_bins": 300, "statistic": "log_prob"}),
    (period.pdm, (9, 1100), 140, {}),
    (period.pdm, (300,), 40, {"nbins": 100}),
    (period.pdm, (50,), 40, {"precision": "double"}),
    (period.pdm, CREWS, 3, {"kind": "binless_tophat"}),
    (period.pdm, (60,), 40, {"kind": "binless_gauss"}),
    (period.pdm, (60,), 40, {"kind": "binless_gauss", "precision": "double"}),
    (period.pdm, (60,), 3, {"kind": "binless_gauss", "dphi": 0.2}),
]
BOXES: list[Search] = [
    (period.bls, (9, 200), 40, {}),
    (period.bls, (90,), 33, {"qmin": 0.002, "qmax": 0.01, "precision": "double"}),
    (period.bls, (90,), 2, {"qmin": 3e-5, "qmax": 1e-4}),
    (period.bls, (90,), 33, {"search": "ladder", "qmin": 0.1}),
    (period.bls, (90,), 33, {"search": "duration", "duration": 5.0, "objective": "likelihood"}),
    (period.bls, (60,), 3, {"search": "exact"}),
    (period.bls, (60, *CREWS[1:]), 3, {"search": "custom", "q": [0.1, 0.3], "phi": [0.1, 0.8]}),
]


def peaks(search: Any, lengths: tuple[int, ...], count: int, options: dict[str, Any]) -> Any:
    rng = np.random.default_rng(0)
    curves = [(rng.uniform(0, 50, n), rng.normal(size=n), rng.uniform(0.1, 0.2, n)) for n in lengths]
    # Lomb-Scargle must redo its lowest frequencies.
    grid = period.Grid(1e-4 if search is period.lomb_scargle else 0.05, 1e-3, count)
    return search(curves, frequency=grid, peaks=2, **options).value


def cases(searches: list[Search]) -> Cases:
    for search, lengths, count, options in searches:
        yield f"{search.__name__} of {lengths} with {options}", partial(peaks, search, lengths, count, options)


part = partial(Part, agree=each_within(1e-4, 1e-4, equal_nan=True))
PARTS = {
    "long": part(partial(cases, LONG), settings=BOTH),
    "harmonics": part(partial(cases, HARMONICS)),
    "bins": part(partial(cases, BINS)),
    "boxes": part(partial(cases, BOXES)),
}

"""A small case of every GPU kernel behind the period searches, held to the CPU's answer.

Run it as `compute-sanitizer --tool memcheck python tools/period_kernels.py`, and with racecheck.
"""

from typing import Any

import numpy as np

import headrace as hr

period = hr.period
# Each has a search, the lengths of its curves, its frequencies and its options.
CASES: list[tuple[Any, tuple[int, ...], int, dict[str, Any]]] = [
    (period.lomb_scargle, (40, 300, 2600), 2100, {"method": "nufft"}),
    (period.lomb_scargle, (33_000,), 70, {"method": "nufft"}),
    (period.lomb_scargle, (50,), 70, {"method": "nufft", "nterms": 2}),
    (period.lomb_scargle, (50,), 70, {"method": "direct", "nterms": 2}),
    (period.lomb_scargle, (50,), 70, {"method": "direct"}),
    (period.conditional_entropy, (9, 200), 140, {}),
    (period.conditional_entropy, (9, 1100), 140, {"weighted": True, "widen": True}),
    (period.conditional_entropy, (50,), 40, {"phase_bins": 300, "statistic": "log_prob"}),
    (period.pdm, (9, 1100), 140, {}),
    (period.pdm, (50,), 40, {"precision": "double"}),
    (period.pdm, (9, 300, 600, 2800), 3, {"kind": "binless_tophat"}),
    (period.pdm, (60,), 40, {"kind": "binless_gauss"}),
    (period.pdm, (60,), 3, {"kind": "binless_gauss", "dphi": 0.2}),
    (period.bls, (9, 200), 40, {}),
    (period.bls, (33_000,), 33, {"qmin": 0.05}),
    (period.bls, (90,), 33, {"qmin": 0.002, "qmax": 0.01, "precision": "double"}),
    (period.bls, (90,), 2, {"qmin": 3e-5, "qmax": 1e-4}),
    (period.bls, (90,), 33, {"search": "ladder", "qmin": 0.1}),
    (period.bls, (90,), 33, {"search": "duration", "duration": 5.0, "objective": "likelihood"}),
    (period.bls, (60,), 3, {"search": "exact"}),
    (period.bls, (60,), 3, {"search": "custom", "q": [0.1, 0.3], "phi": [0.1, 0.8]}),
]


def main() -> None:
    rng = np.random.default_rng(0)
    for search, lengths, count, options in CASES:
        curves = [(rng.uniform(0, 50, n), rng.normal(size=n), rng.uniform(0.1, 0.2, n)) for n in lengths]
        # Lomb-Scargle must redo its lowest frequencies.
        grid = period.Grid(1e-4 if search is period.lomb_scargle else 0.05, 1e-3, count)
        cpu, gpu = (search(curves, frequency=grid, peaks=2, device=on, **options).value for on in ("cpu", "cuda"))
        if not np.allclose(gpu, cpu, rtol=1e-4, atol=1e-4, equal_nan=True):
            raise SystemExit(f"{search.__name__} with {options} is wrong")
        print(search.__name__, options, flush=True)


if __name__ == "__main__":
    main()

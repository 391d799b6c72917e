"""Limits on the grid and the output that a configuration can ask for."""

from __future__ import annotations

from pathlib import Path

from headrace.moments._qbmm.keys import Keys

MOST_RECORDS = 10**7
MOST_NUMBERS = 10**10  # 80 GB as HDF5, and about 200 GB as text.

_STATES_IN_MEMORY = 6  # The start, the state, its Runge-Kutta stages, the result and a record.
_LEAST_BYTES = {".dat": len(" 0.0"), ".h5": 8}  # Of a number.


def check_grid(keys: Keys, moments: int) -> None:
    """Refuse a flow that does not fit in memory."""
    from headrace.io import require_memory

    points = keys["domain.num_points"]
    subject = keys.about("domain.num_points", f"is {points:,}, which needs").removesuffix(".")
    require_memory(8 * moments * points * _STATES_IN_MEMORY, subject, "use fewer points.")


def check_records(keys: Keys, records: int, numbers: int, output: Path) -> None:
    """Refuse at least so many `records` of so many `numbers` each, beyond the limits or the free disk."""
    from headrace.io import require_disk

    subject = f"{keys.source}: the output would have at least {records:,} records of {numbers:,} numbers"
    advice = "raise num_steps_write." if records > 2 else "use fewer points."
    if records > most_records(numbers):
        raise ValueError(
            f"{subject}, and the limits are {MOST_RECORDS:,} records and {MOST_NUMBERS:,} numbers; {advice}"
        )
    require_disk(records * numbers * _LEAST_BYTES[output.suffix], output, f"{subject}, which need", advice)


def most_records(numbers: int) -> int:
    """Of so many numbers each."""
    return min(MOST_RECORDS, MOST_NUMBERS // numbers)

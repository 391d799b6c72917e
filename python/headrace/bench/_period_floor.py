"""The least time of a period search."""

from headrace.bench._ceilings import Ceilings, Floor

_TRANSFORM_INSTRUCTIONS = 300  # For each frequency: three transforms of two cells, and the power.
_COUNT_OPERATIONS = 6  # For a point's phase, its bin, and a count in a register.
_BIN_WORDS = 4  # A bin's weight and sum, read and written.


def search_floor(ceilings: Ceilings, label: str, points: float, frequencies: int) -> Floor | None:
    """For one curve. None where the work depends on the data, as that of boxes does, or no ceiling bounds it."""
    pairs, each = points * frequencies, "a point and frequency"
    match label, ceilings.processor.on_gpu:
        case "LS", True:
            count = _TRANSFORM_INSTRUCTIONS
            return ceilings.units(count * frequencies, "instructions", f"{count} a frequency, in three transforms")
        case "CE", True:
            return ceilings.units(_COUNT_OPERATIONS * pairs, "instructions", f"{_COUNT_OPERATIONS} {each}")
        case "CE", False:
            return ceilings.products(_COUNT_OPERATIONS * pairs, "float32", f"{_COUNT_OPERATIONS} operations {each}")
        case "step PDM" | "linterp PDM", True:
            return ceilings.units(_BIN_WORDS * pairs, "shared memory", f"{_BIN_WORDS} words {each}")
    return None

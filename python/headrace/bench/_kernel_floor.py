"""The least time of a dense `dmmv`."""

from headrace.bench._ceilings import Ceilings, Floor
from headrace.bench._kernel_data import Shape

# Up to these a GPU evaluates K for each of the two products. Beyond them it may store K for the second.
_UNSTORED_FEATURES, _UNSTORED_TARGETS = 96, 10
_HELPED_FEATURES = 9  # Up to which a polynomial may take an eighth of a Gaussian's exponentials.
_SPLIT_PRODUCTS = 3  # In float16, for one that is accurate in float32.
_FLOAT64_OPERATIONS, _CPU_OPERATIONS = 11, 12  # For an exponential and its sum.


def dmmv_floor(ceilings: Ceilings, shape: Shape, kernel: str = "gaussian") -> Floor:
    pairs = shape.n * shape.m
    if not ceilings.processor.on_gpu:
        return ceilings.products(
            pairs * (2 * shape.d + _CPU_OPERATIONS), shape.dtype, "a distance and an exponential a pair"
        )
    stored = shape.d > _UNSTORED_FEATURES or shape.t > _UNSTORED_TARGETS
    entries, times = (pairs, "once") if stored else (2 * pairs, "twice")
    flops, what = 2 * shape.d * entries + 4 * shape.t * pairs, f"distances {times} and two products"
    if shape.dtype == "float64":
        exponentials = ceilings.units(_FLOAT64_OPERATIONS * entries, "float64 units", f"exponentials {times}")
        return ceilings.products(flops, "float64", what) + exponentials
    special = 2 if kernel != "gaussian" else 7 / 8 if shape.d <= _HELPED_FEATURES else 1
    return max(
        ceilings.products(_SPLIT_PRODUCTS * flops, "float16", f"{what}, each as three in float16"),
        ceilings.units(special * entries, "exponentials", f"{special} an entry of K, {times}"),
    )

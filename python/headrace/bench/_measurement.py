"""One figure of a benchmark."""

from dataclasses import dataclass, replace

from headrace.bench._ceilings import Floor


@dataclass(frozen=True)
class Measurement:
    """A time and the error of its result, beside those of a baseline from the same run.

    Attributes
    ----------
    case : str
        The name by which it was asked for. A case may give several measurements.
    operation : str
        What was timed, and whether its data started on the host or on the device.
    hardware : str
        The processor that ran it.
    seconds : float
        The median time of the public call, warm and synchronised.
    error : float or None
        How far the result is from the truth, in the sense of `error_kind`. None where only the time is of interest.
    error_kind : str
        ``"relative"`` (in norm, against a float64 oracle), ``"largest"`` (among a sample of values, against such an
        oracle), ``"test MSE"``, ``"test"`` (the mean relative miss on unseen runs), ``"residual"`` (LAPACK's ratio),
        or ``"difference"`` (relative, from our own result on another device or on one thread).
    baseline : str or None
        What it is compared with, if anything. The name starts with "headrace" if that is a time of our own.
    baseline_seconds, baseline_error : float or None
        The same two figures for the baseline.
    orthogonality, baseline_orthogonality : float or None
        LAPACK's other test ratio, for a result that holds eigenvectors.
    per : str or None
        The item, such as ``"curve"``, that the times are for, if they are not for whole calls.
    note : str
        What else the run found, such as a number of steps or a peak of memory.
    floor_seconds : float or None
        The least time that the algorithm allows, from a count of its work and a ceiling of the processor in the same
        run. None where the work cannot be counted beforehand, as in a whole solve.
    floor : str or None
        What sets that time, then a colon, the count and the ceiling.

    Examples
    --------
    >>> from headrace.bench import Measurement
    >>> row = Measurement("cpu", "dmmv", "2 threads", 0.05, 2e-7, "relative", "blockwise NumPy", 0.2, 4e-7)
    >>> row.ratio
    4.0
    """

    case: str
    operation: str
    hardware: str
    seconds: float
    error: float | None
    error_kind: str
    baseline: str | None = None
    baseline_seconds: float | None = None
    baseline_error: float | None = None
    orthogonality: float | None = None
    baseline_orthogonality: float | None = None
    per: str | None = None
    note: str = ""
    floor_seconds: float | None = None
    floor: str | None = None

    @property
    def ratio(self) -> float | None:
        """How many times as fast as the baseline."""
        return None if self.baseline_seconds is None else self.baseline_seconds / self.seconds

    @property
    def share(self) -> float | None:
        """The floor's time over ours."""
        return None if self.floor_seconds is None else self.floor_seconds / self.seconds


def with_floor(row: Measurement, floor: Floor | None) -> Measurement:
    return replace(row, floor_seconds=floor.seconds, floor=floor.reason) if floor and floor.seconds else row

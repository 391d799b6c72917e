"""One figure of a benchmark."""

from dataclasses import dataclass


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
    error : float
        How far the result is from the truth, in the sense of `error_kind`.
    error_kind : str
        ``"relative"`` (in norm, against a float64 oracle), ``"largest"`` (among a sample of values, against such an
        oracle), ``"test MSE"``, ``"test"`` (the mean relative miss on unseen runs), or ``"residual"`` (LAPACK's ratio).
    baseline : str or None
        What it is compared with, if anything.
    baseline_seconds, baseline_error : float or None
        The same two figures for the baseline.
    orthogonality, baseline_orthogonality : float or None
        LAPACK's other test ratio, for a result that holds eigenvectors.
    per : str or None
        The item, such as ``"curve"``, that both times are for, if they are not for whole calls.

    Examples
    --------
    >>> from headrace.bench import Measurement
    >>> row = Measurement("cpu", "dmmv", "2 threads", 0.05, 2e-7, "relative", "blockwise NumPy", 0.2, 4e-7)
    >>> row.baseline_seconds / row.seconds
    4.0
    """

    case: str
    operation: str
    hardware: str
    seconds: float
    error: float
    error_kind: str
    baseline: str | None = None
    baseline_seconds: float | None = None
    baseline_error: float | None = None
    orthogonality: float | None = None
    baseline_orthogonality: float | None = None
    per: str | None = None

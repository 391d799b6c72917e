"""Benchmarks: one module for each solver, whose ``run`` yields a `Measurement` for each figure."""

from headrace.bench import eigh, kernel, linalg, moments, operators, period
from headrace.bench._measurement import Measurement

__all__ = ["Measurement", "eigh", "kernel", "linalg", "moments", "operators", "period"]

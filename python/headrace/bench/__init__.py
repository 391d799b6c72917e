"""Benchmarks: one module for each solver, whose ``run`` yields a `Measurement` for each figure."""

from headrace.bench import ad, eigh, kernel, linalg, moments, operators, period, runtime
from headrace.bench._measurement import Measurement

__all__ = ["Measurement", "ad", "eigh", "kernel", "linalg", "moments", "operators", "period", "runtime"]

"""Pictures of results. matplotlib is imported when one is drawn, and needs no display."""

from headrace.plot.regression import predicted_against_actual

__all__ = ["predicted_against_actual"]

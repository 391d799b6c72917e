"""Operator learning with sparse kernels: a simulation's surrogate, and divergence-free fields between its nodes.

Examples
--------
>>> import numpy as np, headrace as hr
>>> speed, x = np.linspace(1, 2, 50)[:, None], np.linspace(0, 1, 5)
>>> model = hr.operators.KernelOperator().fit(speed * x, np.sin(speed * x))
>>> model.predict([1.5 * x]).round(4)
array([[0.    , 0.3663, 0.6816, 0.9023, 0.9975]])
"""

from headrace.operators._cost import cost_report
from headrace.operators._field import DivergenceFree, Reconstruction
from headrace.operators._model import KernelOperator
from headrace.operators._queries import QueryInfo

__all__ = ["DivergenceFree", "KernelOperator", "QueryInfo", "Reconstruction", "cost_report"]

"""Kernel products, and ridge and logistic regression, at any size."""

from headrace.kernel._classifier import KernelRidgeClassifier
from headrace.kernel._kernels import Gaussian, Gradient, Kernel, Laplacian, Linear, Matern, Polynomial, Sigmoid
from headrace.kernel._logistic import KernelLogistic
from headrace.kernel._regressor import KernelRidge
from headrace.kernel._tuning import Evaluation, evaluate, tune

__all__ = [
    "Evaluation",
    "Gaussian",
    "Gradient",
    "Kernel",
    "KernelLogistic",
    "KernelRidge",
    "KernelRidgeClassifier",
    "Laplacian",
    "Linear",
    "Matern",
    "Polynomial",
    "Sigmoid",
    "evaluate",
    "tune",
]

"""Kernel products and kernel ridge regression at any size."""

from headrace.kernel._classifier import KernelRidgeClassifier
from headrace.kernel._kernels import Gaussian, Kernel, Laplacian, Linear, Matern, Polynomial, Sigmoid
from headrace.kernel._regressor import KernelRidge

__all__ = [
    "Gaussian",
    "Kernel",
    "KernelRidge",
    "KernelRidgeClassifier",
    "Laplacian",
    "Linear",
    "Matern",
    "Polynomial",
    "Sigmoid",
]

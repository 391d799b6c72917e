"""A repr is one line, and does not hide that an answer was repaired."""

import numpy as np

import headrace as hr


def test_given_centers_are_shown_by_their_shape():
    model = hr.kernel.KernelRidge(centers=np.zeros((200, 6)), tol=0.1)
    assert repr(model) == "KernelRidge(centers=<ndarray of shape (200, 6)>, tol=0.1)"


def test_a_quadrature_counts_the_cells_of_each_status():
    sound, empty, negative_variance = [1, 0, 1], [0, 0, 0], [1, 1, 0.5]
    assert repr(hr.moments.invert(sound, "hyqmom")) == "Quadrature(abscissas (1, 2) in float64)"
    shown = repr(hr.moments.invert(np.transpose([sound, empty, empty, negative_variance]), "hyqmom"))
    assert "VACUUM=2" in shown and "COVARIANCE=1" in shown


def test_one_curve_is_not_plural():
    assert repr(hr.period.Curves([0, 1, 2], [3, 1, 4], None, [0, 3])) == "Curves(1 curve, 3 points)"

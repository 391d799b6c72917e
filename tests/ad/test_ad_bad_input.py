"""Each mistake is named, and derivatives are never dropped silently."""

import math

import numpy as np
import pytest
import scipy.sparse

import headrace as hr
from headrace import ad

pytestmark = pytest.mark.usefixtures("here")
AXIS = np.arange(3.0)


def square():
    return ad.Dirichlet(lambda p: abs(p - 1).max(axis=0) - 0.5, 0.0, [AXIS, AXIS])


def assign(target, key, value):
    target[key] = value


REFUSED = {
    ValueError: {
        r"shapes \(3, 3\) and \(2,\)": lambda u: u + np.ones(2),
        r"shapes \(2,\) and \(3, 3\)": lambda u: np.where([True, False], u, 0),
        r"coef has shape \(2,\) and index \(3,\)": lambda u: ad.simplify([1.0, 2], [0, 1, 2]),
        "index is float64": lambda u: ad.simplify([1.0], [0.0]),
        "coef is complex128": lambda u: ad.simplify([1j], [0]),
        "too large": lambda u: ad.simplify([1.0], np.array([2**63], np.uint64)),
        "atol is -1": lambda u: u.simplify(atol=-1),
        "rtol is nan": lambda u: ad.simplify([1.0], [0], rtol=np.nan),
        "width is -1": lambda u: u.simplify(width=-1),
        "keeps 2 entries": lambda u: (u + u.T).simplify(width=1),
        r"index\[0, 1\] is 3": lambda u: ad.array([1.0], [[1.0, 1]], [[0, 3]], n_vars=3),
        r"index\[0, 0\] is -1": lambda u: ad.array([1.0], [[1.0]], [[-1]]),
        r"value has shape \(2,\)": lambda u: ad.array([1.0, 2], [[1.0]], [[0]]),
        "x is complex128": lambda u: ad.variable([1j]),
        "operand is complex": lambda u: u * 1j,
        "masked": lambda u: u + np.ma.masked_less(AXIS, 1),
        "order is 3": lambda u: ad.variable(1.0, order=3),
        "start is -1": lambda u: ad.variable(1.0, start=-1),
        "that order 2 allows": lambda u: ad.variable(1.0, start=2**31, order=2),
        "order 1 and order 2": lambda u: u + ad.variable(1.0, order=2),
        "order=2": lambda u: u.hessian(),
        "axis 2 is out of range": lambda u: u.sum(2),
        "listed twice": lambda u: u.sum((0, -2)),
        "no elements": lambda u: u[:0].max(),
        "cannot take the shape": lambda u: u.reshape(2, -1),
        "cannot be assigned": lambda u: assign(u, 0, np.ones(2)),
        "cannot replace": lambda u: u[0].__iadd__(u),
        "array 1 has shape": lambda u: np.concatenate([u, u[0]]),
        "pad_width has -1": lambda u: np.pad(u, -1),
        "cannot be multiplied": lambda u: ad.matmul(scipy.sparse.eye_array(2), u),
        r"A.indices\[0\] is 3": lambda u: ad.matmul(ad.Csr([1.0], [3], [0, 1], (1, 3)), u),
        "target has shape": lambda u: ad.scatter_add(u, [0], 1),
        r"h has shape \(3,\)": lambda u: u.jvp(AXIS),
        "must be square": lambda u: u[0].solve(),
        "must be plain": lambda u: ad.compose(u.value, [u], [u]),
        "second derivatives too": lambda u: ad.compose(1.0, [1.0], [ad.variable(1.0, order=2)]),
        "offset e is float64": lambda u: ad.shift(u, [0.5, 0]),
        r"e has shape \(3,\)": lambda u: ad.shift(u, [1, 0, 0]),
        "h is 0": lambda u: ad.diff2(u, [1, 0], 0),
        "h is nan": lambda u: ad.gradient(u, np.nan),
        "order is 3; it must be one of 2, 4": lambda u: ad.diff2(u, [1, 0], 1, order=3),
        "only the lowest": lambda u: ad.diff2(u, [1, 0], 1, order=4, boundary=square()),
        "h is 2, but": lambda u: ad.diff2(u, [1, 0], 2, boundary=square()),
        "u has shape": lambda u: ad.diff2(u[1:], [1, 0], 1, boundary=square()),
        "steps must be equal": lambda u: ad.Dirichlet(np.sum, 0, [AXIS**2]),
        "level gave booleans": lambda u: ad.Dirichlet(lambda p: p[0] < 1, 0, [AXIS]),
        "x0 is not an array": lambda u: ad.newton(np.sin, [[1.0], [1.0, 2.0]]),
        "must be a real matrix": lambda u: ad.matmul(scipy.sparse.eye_array(3) * 1j, u),
        r"the shape is \(-1, -1\)": lambda u: u.reshape(-1, -1),
        "it must be flat": lambda u: ad.newton(np.sin, np.ones((2, 3)), shift=np.ones((3, 2))),
        "level gave shape": lambda u: ad.Dirichlet(np.sin, 0, [AXIS, AXIS]),
        "2 equations for 3 unknowns": lambda u: ad.newton(np.diff, AXIS),
        "gave a plain array": lambda u: ad.newton(lambda x: x.value, AXIS),
        "depends on 9 unknowns": lambda u: ad.newton(lambda x: x + u[0], AXIS),
        "solver is 'lu'": lambda u: ad.newton(np.sin, AXIS, solver="lu"),
        "needs one unknown": lambda u: ad.newton(lambda x: x, (AXIS, AXIS), solver="multigrid"),
        "shift has shape": lambda u: ad.newton(np.sin, AXIS, shift=[1, 2]),
        "max_iter is -1": lambda u: ad.newton(np.sin, AXIS, max_iter=-1),
        "min_step is 0": lambda u: ad.newton(np.sin, AXIS, min_step=0),
        "xtol is -1": lambda u: ad.minimize(np.sin, AXIS, xtol=-1),
        "linear_rtol is 1": lambda u: ad.newton(np.sin, AXIS, linear_rtol=1),
        "damping is 'wolfe'": lambda u: ad.newton(np.sin, AXIS, damping="wolfe"),
        "solver gave shape": lambda u: ad.newton(np.sin, AXIS, solver=lambda J, b: b[1:]),
    },
    IndexError: {
        "3 is out of range for axis 1": lambda u: u[0, 3],
        r"indices\[1\] is -4": lambda u: u[[0, -4]],
        r"indices\[0\] is 3": lambda u: assign(u, [3], 0),
        r"indices\[0, 0\] is 3": lambda u: np.take_along_axis(u, np.full((1, 3), 3), 0),
        r"target\[2\] is 2": lambda u: ad.scatter_add(u[0], [0, 1, 2], 2),
        "3 axes are indexed": lambda u: u[0, 0, 0],
        "a mask has shape": lambda u: u[[True, False]],
        "do not broadcast": lambda u: u[[0, 1], [0, 1, 2]],
        "is float64": lambda u: u[0.5],
        "is Dual": lambda u: u[u],
    },
    TypeError: {
        "no derivative for exp2": np.exp2,
        "no derivative for numpy.median": np.median,
        "takes no where=": lambda u: np.add(u, 1, where=True),
        "unexpected keyword argument 'initial'": lambda u: u.sum(initial=1),
        "norm ord=2 over 2 axes": lambda u: np.linalg.norm(u, 2),
        "must hold numbers": lambda u: u + "1",
    },
    MemoryError: {"beyond any memory": lambda u: np.broadcast_to(u, (2**40, 2**40, 3, 3))},
}


@pytest.mark.parametrize(("error", "message"), [(error, text) for error, cases in REFUSED.items() for text in cases])
def test_refused(error, message):
    u = ad.variable(np.ones((3, 3)))
    with pytest.raises(error, match=message):
        REFUSED[error][message](u)
    assert (u.to_dense() == np.eye(9)).all()


@pytest.mark.parametrize(
    "drop",
    [
        *(float, int, bool, complex, math.sin, np.asarray, np.float64, ad.variable, lambda x: np.array([x, x])),
        *(lambda x: assign(np.ones(1), np.s_[:], x), lambda x: np.ones(1).__iadd__(x)),
        lambda x: scipy.sparse.eye_array(1).tocsr() @ x,
    ],
)
def test_derivatives_are_never_dropped(drop):
    with pytest.raises(TypeError, match="drop the derivatives"):
        drop(ad.variable([1.0]))


def test_mixed_devices(main_gpu):
    with pytest.raises(ValueError, match="operands are on cpu and cuda:0"):
        hr.ad.variable(1.0, device="cpu") + hr.ad.variable(1.0, device=main_gpu)

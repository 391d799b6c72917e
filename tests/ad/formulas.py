"""Array code that covers every operation."""

import numpy as np

RANDOM = np.random.default_rng(0)
X, Y = RANDOM.uniform(0.5, 1.5, (3, 4, 5)), RANDOM.uniform(0.5, 1.5, 5)
MASK = RANDOM.random((3, 4, 5)) < 0.5
S = np.s_

# Slots with ramps, slots with stored indices, rows of any length, and both kinds together.
FORMS = {
    "ramps": lambda x, y: x * y,
    "gathered": lambda x, y: np.sin(x[[2, 0, 0]]) * x,
    "summed": lambda x, y: (x[..., None] * x.ravel()[:19]).sum(-1),
    "mixed": lambda x, y: x * np.sum(x[0] * y),
}
KEYS = [
    *(1, S[-1, 2], S[1, 2, 3], S[::-1], S[:, 1:3, ::2], S[..., 4:0:-3], S[None, 1, ..., None], S[5:], S[-9:9], ()),
    *(
        [2, 2, 0],
        S[:, [0, -1]],
        S[[0, 1], :, [2, 3]],
        S[1, :, [2, 3]],
        S[:, [[0], [1]], [2, 3, 4]],
        S[[0], ..., 1, [2]],
    ),
    *(
        MASK,
        MASK[:, :, 0],
        S[:, MASK[0]],
        S[MASK[:, 0, 0], 1],
        S[..., [], :],
        True,
        S[:, False],
        S[[1, 2], None, [0, 1]],
    ),
]
OPERATIONS = [
    *(
        lambda a, f=f, axis=axis: f(a, axis=axis, keepdims=axis == 1)
        for f in (np.sum, np.mean, np.min, np.max)
        for axis in (None, 1, -1, (0, 2), ())
    ),
    lambda a: np.prod(a / 9, axis=1),
    lambda a: np.cumsum(a, axis=1),
    lambda a: a[0].cumsum(),
    lambda a: np.diff(a, 2, axis=1),
    lambda a: np.diff(a, 5, axis=0),
    lambda a: np.sort(a, axis=1),
    lambda a: np.sort(np.concatenate([a, -a[0:1]]), axis=None),
    lambda a: a.T.reshape(2, -1),
    lambda a: a[:, ::2].ravel(),
    lambda a: np.transpose(a, (1, 2, 0)),
    lambda a: np.moveaxis(a, (0, -1), (1, 0)),
    lambda a: a.swapaxes(0, -1),
    lambda a: np.squeeze(np.expand_dims(a[:1], (0, -1))),
    lambda a: np.broadcast_to(a[:, :1], (2, 3, 4, 5)),
    lambda a: np.flip(a, (0, 2)),
    lambda a: np.roll(a, (1, -7), (0, 2)) - np.roll(a, 3),
    lambda a: np.pad(a, ((1, 0), (0, 2), (1, 1)), constant_values=((1, 2), (3, 4), (5, 6))),
    *(lambda a, m=m: np.pad(a[:, :2, :1], (4, 3), mode=m) for m in ("edge", "wrap", "reflect", "symmetric")),
    lambda a: np.take_along_axis(a, MASK[:, :2].astype(int) - 2, axis=1),
    lambda a: np.take(a, [[0, 3]], axis=-1),
    lambda a: np.concatenate([a, X, a[:, :1] ** 2, a[:, :0]], axis=1),
    lambda a: np.stack([a[0], X[0], a[1] * a[2]], axis=-1),
    lambda a: np.hstack([a[0, 0], a[1, 1, 1], 2.0]),
    lambda a: np.vstack([a[0], a[1, 1]]),
    lambda a: np.where(MASK[0, 0], a, a[0] ** 2),
    lambda a: np.where(MASK, 2.0, a) + np.where(MASK, a, a * a),
    lambda a: np.clip(a / 3, 0.3, X),
    lambda a: a @ X[0].T + X[0, :, :4] @ a[0, :, 0],
    lambda a: a[0, 0] @ a.swapaxes(1, 2),
    lambda a: np.dot(a[0, 0], a[1, 1]),
    lambda a: np.add.reduce(a) / np.maximum.reduce(a),
]


UNARY = "sqrt cbrt exp expm1 log log1p sin cos tan sinh cosh tanh arcsin arccos arctan arcsinh arccosh arctanh"


def random_step(random, shape):
    """A function of two arrays, of which the first has this shape."""
    ndim, kind = len(shape), random.integers(13)
    axis, mask = int(random.integers(-ndim, ndim)) if ndim else None, random.random(shape) < 0.5
    noise, choice = random.uniform(0.5, 2, shape), random.integers(4)

    def fitted(b):
        return b.ravel()[np.arange(mask.size) * (1 + choice) % b.size].reshape(shape) if b.shape != shape else b

    if kind < 4 or ndim == 0:
        return [
            lambda a, b: a * fitted(b) - noise,
            lambda a, b: np.sin(a) / (2 + np.tanh(fitted(b))),
            lambda a, b: np.where(mask, np.sqrt(1 + a * a), fitted(b) * 0.5),
            lambda a, b: np.maximum(a, fitted(b) + 1e-3 * noise) + b.mean(),
        ][choice]
    places = random.integers(shape[axis], size=3)
    return [
        lambda a, b: a.sum(axis) / 3,
        lambda a, b: np.max(a + 1e-3 * noise, axis),
        lambda a, b: np.roll(a, choice, axis) - a,
        lambda a, b: np.pad(a, (choice % 2, 1))[(slice(1, None),) * ndim] + 1,
        lambda a, b: np.stack([a, fitted(b)], axis) if mask.size < 40 else np.flip(a, axis),
        lambda a, b: np.take(a, places, axis).T,
        lambda a, b: np.cumsum(a, axis) / 4,
        lambda a, b: np.concatenate([a.ravel()[:20], b.ravel().sum(keepdims=True) / 9]),
        lambda a, b: a[..., None] * b.ravel()[:2] if ndim < 4 else a[0],
    ][kind - 4]

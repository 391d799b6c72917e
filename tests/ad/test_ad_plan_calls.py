"""What a plan sees of its arguments and constants, what it refuses, and its kernels' cache."""

import concurrent.futures
import dataclasses
import gc
import math
import os
import subprocess
import sys
import weakref

import numpy as np
import pytest
import scipy.sparse
from jets import assert_close
from plans import assert_call

import headrace as hr

U, V, W = np.random.default_rng(0).uniform(0.1, 1, (3, 9, 11))


def counted(scheme):
    def wrapper(*arguments):
        wrapper.calls += 1
        return scheme(*arguments)

    wrapper.calls = 0
    return wrapper


@dataclasses.dataclass(frozen=True)
class Medium:
    speed: np.ndarray
    rest: dict


def test_floats_change_without_a_new_recording(here):
    def scheme(u, c, medium):
        return c**-2 * np.exp(u) * hr.ad.shift(medium.speed, [1, 0], 1.0) + u ** medium.rest["p"][0]

    watched = counted(scheme)
    plan, medium = hr.ad.compile(watched, U, 1.0, Medium(V, {"p": [2.0]})), Medium(W.copy(), {"p": [0.0]})
    for c in 3.0, 2, -0.5:
        medium.speed[:] += 1
        assert_call(plan, scheme, V, c, medium)
    assert plan.fused and watched.calls == 1


def test_only_the_argument_that_is_read_makes_a_new_recording(here):
    def scheme(u, h, c):
        return hr.ad.diff2(u, [0, 1], h, fill=0) * c

    watched = counted(scheme)
    plan = hr.ad.compile(watched, U, 0.5, 1.0)
    for h, c, more in (0.5, 2.0, 0), (0.25, 2.0, 2), (0.25, 3.0, 0):
        before = watched.calls
        assert_call(plan, scheme, U, h, c)
        assert plan.fused and watched.calls == before + more


class Opaque:
    def __init__(self, c):
        self.c = c


def swallowing(u, c):
    try:
        return u * float(c)
    except TypeError:
        return u


def in_place(u, f):
    g = f * 2
    row = g[0]
    row += 1
    return u * g


@dataclasses.dataclass(slots=True)
class Slotted:
    c: float


@dataclasses.dataclass
class Derived(Slotted):
    other: object = None


def closed_over(c):
    own = Derived(c)
    own.other = lambda u: own.c * u
    return own


def cyclic(c):
    own = Derived(c)
    own.other = [own]
    return own


CHANGES = [
    (lambda u, own: u * own.c, Derived(1.0), Derived(2.0)),
    (lambda u, own: u * own.c, cyclic(1.0), cyclic(2.0)),
    (lambda u, c: u * (3 if hasattr(c, "__len__") or hasattr(c, "shape") else c), 1.0, 2.0),
    (lambda u, c: u * ~int(c > 0) * ((c > 0) & (c < 2)), 1.0, 3.0),
    (lambda u, f: u * np.copysign(1, f), 0 * V, -0.0 * V),
    (lambda u, c: u * c if c > 0 else np.sin(u), 1.0, -1.0),
    (lambda u, c: u * math.exp(c), 1.0, 2.0),
    (lambda u, c: u * c if isinstance(c, float) else u, 2.0, np.float64(3)),
    (swallowing, 2.0, 3.0),
    (lambda u, n: sum(u**k for k in range(n)), 2, 4),
    (lambda u, c: u * c, 1, 2.5),
    (lambda u, name: getattr(np, name)(u), "sin", "cos"),
    (lambda u, f: f(u), np.sin, np.cos),
    (lambda u, e: hr.ad.shift(u, e, 0.0), np.array([1, 0]), np.array([0, -2])),
    (lambda u, e: hr.ad.shift(u, e, None), (np.stack([U, V]) * 3).astype(int), (np.stack([W, U]) * 3).astype(int)),
    (lambda u, mask: np.where(mask, u, 1) * u, V > 0.5, W > 0.5),
    (lambda u, f: u * np.exp2(f), V, W),
    (lambda u, f: u[f > 0.5], V, W),
    (lambda u, f: u * f, V, W.astype(np.float32)),
    (in_place, V, W),
    (lambda u, A: hr.ad.matmul(A, u), scipy.sparse.eye_array(9).tocsr(), scipy.sparse.eye_array(9, k=1).tocsr()),
    (lambda u, own: u * own.c, Opaque(2), Opaque(3)),
    (lambda u, c: u * sum(c), (1.0, 2.0), [1.0, 2.0, 3.0]),
]


@pytest.mark.parametrize(("scheme", "first", "second"), CHANGES)
def test_any_change_is_seen(here, scheme, first, second):
    plan = hr.ad.compile(scheme, U, first)
    for argument in first, first, second, second, first:
        assert_call(plan, scheme, V, argument)


def test_changes_in_place_are_seen(here):
    def scheme(u, e, own):
        return hr.ad.shift(u, e, 0.0) * (own.other(u) if isinstance(own, Derived) else own.c if own else 1)

    for own in None, Opaque(2), type("Bag", (), {"c": 2.0}), closed_over(2.0):
        e = np.array([1, 0])
        plan = hr.ad.compile(scheme, U, e, own)
        plan(U, e, own)
        if own:
            own.c = 5.0
        else:
            e[1] = 1
        assert_call(plan, scheme, U, e, own)


def test_a_repeated_call_sees_every_change(here):
    def scheme(u, medium):
        return u[0] * medium.speed * sum(medium.rest.values()), u[1] * len(medium.rest) * getattr(medium, "more", 1)

    medium = Medium(W, {"a": 2.0})
    plan = hr.ad.compile(scheme, (U, V), medium)
    misaligned = np.frombuffer(b" " + V.tobytes(), offset=1).reshape(V.shape)
    for change in [
        lambda: vars(medium).update(speed=V[::-1]),
        lambda: vars(medium).update(speed=misaligned),
        lambda: vars(medium).update(speed=V.astype(">f8")),
        lambda: vars(medium).update(speed=W),
        lambda: medium.rest.update(a=3),
        lambda: medium.rest.update(a=4.0, b=0.5),
        lambda: medium.rest.update(c=medium.rest.pop("b")),
        lambda: vars(medium).update(more=2),
        lambda: vars(medium).update(more=3),
    ]:
        assert_call(plan, scheme, (U, V), medium)
        change()
        assert_call(plan, scheme, (V, np.asfortranarray(U)), medium)


@pytest.mark.parametrize("library", ["torch", "cupy"])
def test_repeated_calls_follow_the_callers_stream(main_gpu, library):
    def scheme(u, f, c):
        return hr.ad.diff2(u, [1, 0], 0.5, fill=1) * f * c

    xp = pytest.importorskip(library)
    put = (lambda array: xp.tensor(array, device="cuda")) if library == "torch" else xp.asarray
    u, f = np.random.default_rng(1).random((2, 300, 301))
    plan, on_host = hr.ad.compile(scheme, put(u), put(f), 1.0), hr.ad.compile(scheme, u, f, 1.0, device="cpu")
    with xp.cuda.stream(xp.cuda.Stream()) if library == "torch" else xp.cuda.Stream(non_blocking=True):
        slow, own = put(np.ones((4000, 4000))), put(f)
        for c in 2.0, 3.0, 4.0:
            late = put(u) * ((slow @ slow)[0, 0] / 4000 * c)
            for found, expected in zip(plan(late, own, c), on_host(u * c, f, c), strict=True):
                assert_close(np.array(found.tolist()), expected)
        other = xp.complex(own, -own).conj().imag if library == "torch" else f  # A negated view, or on the host.
        assert_close(np.array(plan(put(u), other, 1.0)[1].tolist()), on_host(u, f, 1.0)[1])


def test_a_plan_that_its_argument_refers_to_is_freed():
    def f(u):
        return u * u

    f.plan = hr.ad.compile(lambda u, g: g(u), U, f)
    f.plan(U, f)
    alive = weakref.ref(f.plan)
    del f
    gc.collect()
    assert alive() is None


PLAIN = [
    lambda u, f, c: u * ((c > 0) + (c < 1)) * ((c > 0.1) * 2.0) + np.where(c > 0.2, u, f) * ((u > c) + (c > 0)),
    lambda u, f, c: u * (c * c),
    lambda u, f, c: u * np.exp(c),
    lambda u, f, c: u * (c * (V > 0.5)),
    lambda u, f, c: u * ((u > c) * 0.1),
    lambda u, f, c: u * ((u > c) + (f > c)) * ((u > c) ^ (V > 0.5)),
    lambda u, f, c: u * np.where(f > c, 1, 0.1),
    lambda u, f, c: np.where(np.roll(u > c, 1, 0).T.T & (u > c).any(axis=0), u, f),
    lambda u, f, c: np.where(f - c, u, 1) * np.clip(f, 0.3, c) * np.clip(V, c, 1),
    lambda u, f, c: u * np.stack([f, f * c]).sum(0) * np.zeros_like(f).size,
    lambda u, f, c: (f @ f.T)[:, :1] * np.pad(f, 1)[2:, 2:] * (u > c).astype(f.dtype) / u,
]


@pytest.mark.parametrize("scheme", PLAIN)
def test_plain_arrays_follow_numpys_rules(here, dtype, scheme):
    plan = hr.ad.compile(scheme, V.astype(dtype), U.astype(dtype), 0.0)
    assert_call(plan, scheme, U.astype(dtype), W.astype(dtype), 0.5)
    assert plan.fused, plan


@pytest.mark.parametrize("total", [lambda u: 1, lambda u: u.sum()])
def test_constants_are_copied_and_results_are_new(here, total):
    c, u = V.copy(), U.copy()
    plan = hr.ad.compile(lambda u: c * u * total(u), u)
    first = plan(u)
    kept = [part.copy() for part in first]
    c[:] = 0
    plan(2 * u)
    for parts in first, plan(u):
        for found, expected in zip(parts, kept, strict=True):
            np.testing.assert_array_equal(found, expected)
    np.testing.assert_array_equal(u, U)


def test_threads_share_a_plan(here):
    plan = hr.ad.compile(lambda u, c: np.sqrt(u * u) * c, U, 1.0)
    with concurrent.futures.ThreadPoolExecutor(4) as pool:
        for k, (_, data) in enumerate(pool.map(lambda k: plan(U * (k % 2), float(k)), range(40))):
            assert_close(data, np.full(U.size, k * (k % 2)))


def assigning(u):
    v = u * 1
    v[u < 0] = 0
    return v - 0.5


BRANCHES = [
    lambda u: u - 0.5 if u[0, 0] > 0 else u,
    lambda u: u - 0.5 if u.value.max() < 9 else u,
    lambda u: u - 0.5 if (u > 0).all() else u,
    lambda u: u[u > 0] - 0.5,
    assigning,
]


@pytest.mark.parametrize("scheme", BRANCHES)
def test_a_branch_is_refused_and_newton_does_without(here, scheme):
    with pytest.raises(TypeError, match=r"(Python branch|boolean index) on values of the unknowns.*np.where"):
        hr.ad.compile(scheme, U)
    result = hr.ad.newton(scheme, U)
    assert not result.compiled and "values of the unknowns" in result.why_not_compiled
    assert_close(result.x, np.full(U.shape, 0.5), 1e-6)


def test_newton_says_which_ran(here):
    watched = counted(lambda u: u**3 - V)
    result = hr.ad.newton(watched, U)
    assert (result.compiled, result.why_not_compiled, watched.calls) == (True, None, 1)
    assert "long sum" in hr.ad.newton(lambda u: u + u.mean(), U).why_not_compiled
    assert "compile is off" in hr.ad.newton(watched, U, compile=False).why_not_compiled
    assert "no plain sum" in hr.ad.minimize(lambda u: np.sqrt(1 + np.sum(u**2)), U / 99).why_not_compiled


def test_bad_calls(here):
    plan = hr.ad.compile(lambda u, f: u * f, U, V)
    plan(U, V)
    for arguments, error, message in [
        ((U.T, V), ValueError, r"shape \(11, 9\), but the plan is for float64 of shape \(9, 11\)"),
        ((U.astype(np.float32), V), ValueError, "float32"),
        ((U, V[0]), ValueError, r"shape \(11,\)"),
        ((U, 1.0), ValueError, r"shape \(\)"),
        ((U,), TypeError, "1 arguments"),
        ((U + 1j, V), ValueError, "real"),
    ]:
        with pytest.raises(error, match=message):
            plan(*arguments)
    with pytest.raises(ValueError, match="from 1 to 1024"), hr.config(threads=2**30):
        plan(U, V)
    pair = hr.ad.compile(lambda u: u[0] * u[1], (U, V))
    pair(type("State", (tuple,), {})((U, V)))
    with pytest.raises(TypeError, match="takes 2 arrays"):
        pair(U)
    for scheme, error, message in [
        (3, TypeError, "callable"),
        (lambda u: u.value, ValueError, "derivatives"),
        (lambda u: u + V.T, ValueError, "broadcast"),
        (lambda u: 1 / 0, ZeroDivisionError, "zero"),
    ]:
        with pytest.raises(error, match=message):
            hr.ad.compile(scheme, U)
    leaked = []
    hr.ad.compile(lambda u: leaked.append(u) or u, U)
    with pytest.raises(ValueError, match="after its function had returned"):
        leaked[0] * 2
    with pytest.raises(ValueError, match="needs values"):
        leaked[0].to_csr()


SCRIPT = """
import sys
import numpy as np
import headrace as hr
n = int(sys.argv[1])
plan = hr.ad.compile(lambda u: u * u / n, np.zeros(n), device="cuda")
assert plan.fused and np.allclose(plan(np.ones(n))[1], 2 / n)
"""


def test_the_cache_of_kernels(main_gpu, tmp_path):
    def run(*sizes, folder=tmp_path):
        environment = os.environ | {"HEADRACE_CACHE_DIR": str(folder)}
        started = [subprocess.Popen([sys.executable, "-c", SCRIPT, str(n)], env=environment) for n in sizes]
        assert [process.wait() for process in started] == [0] * len(sizes)

    run(100, 100, 100)
    (file,) = tmp_path.iterdir()
    code, written = file.read_bytes(), file.stat().st_mtime_ns
    run(333)
    assert list(tmp_path.iterdir()) == [file] and file.stat().st_mtime_ns == written
    file.write_bytes(code[: len(code) // 2])
    run(100)
    assert len(file.read_bytes()) == len(code)
    run(100, folder=file / "cannot be made")
    file.unlink()
    tmp_path.chmod(0o555)
    run(100)

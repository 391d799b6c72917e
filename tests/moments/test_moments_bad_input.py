"""Bad arguments are refused by name, and a bad cell gets a status and spoils no other."""

import numpy as np
import pytest
from cells import CHYQMOM4, CHYQMOM9, CHYQMOM27, HYQMOM2, each_closure, fields, qmom

import headrace as hr
from headrace.moments import KellerMiksis, RayleighPlesset, Status
from support import run_python

NAN, INF = np.nan, np.inf
NINE, FOUR, SIZES = CHYQMOM9.cells(8), CHYQMOM4.cells(8), qmom(3).cells(8)
W, X, STATUS = np.zeros((9, 8)), np.zeros((2, 9, 8)), np.zeros(8, np.uint8)
SPRING = {"dynamics": "-k*x", "m": FOUR, "method": "chyqmom", "parameters": {"k": 1}}
SOUND_CALLS = {
    "invert": {"m": NINE, "method": "chyqmom"},
    "realize": {"m": NINE, "method": "chyqmom"},
    "wave_speeds": {"m": SIZES[:5]},
    "project": {"q": (np.ones((9, 8)), np.ones((2, 9, 8))), "exponents": [[1, 2]]},
    "indices": {"method": "chyqmom", "nodes": 9},
    "gaussian_moments": {"mean": [1.0, 2.0], "sigma": [1.0, 1.0], "exponents": [[1, 2]]},
    "crossing_jets": {"n": 16, "dims": 2},
    "flow_rhs": {"m": NINE, "dx": 1.0},
    "flow": {"m": NINE, "dx": 1.0, "times": [0.1]},
    "evolve_rhs": SPRING,
    "evolve": SPRING | {"times": [0.1]},
}
POSITIONAL = ("dynamics", "m", "q", "mean", "sigma", "exponents", "n", "dims")
INVERTING, GRIDS, BALANCES = "invert realize evolve_rhs evolve", "flow_rhs flow", "evolve_rhs evolve"
WHEELER = {"m": SIZES, "method": "qmom"}


def read_only(a):
    a = a.copy()
    a.flags.writeable = False
    return a


# The calls, the argument, its bad values, and the other arguments that make them bad.
REFUSALS = [
    (f"{INVERTING} {GRIDS}", "m", [NINE[:7], NINE[:0], 1.0, NINE + 0j, None, "moments", [[1, 2], [3]]], {}),
    ("invert realize", "m", [np.ones(5), np.ones(34)], {"method": "qmom"}),
    ("invert realize", "m", [np.ones(1), np.ones(6), np.ones(33)], {"method": "hyqmom"}),
    ("wave_speeds", "m", [SIZES, SIZES[:1]], {}),
    (f"{INVERTING} indices", "method", ["cqmom", "", None, 3], {}),
    (f"{INVERTING} indices", "nodes", [0, -1, 5, 2.5, 2**40], {}),
    (INVERTING, "nodes", [27], {}),
    ("indices", "nodes", [0, 17], {"method": "qmom"}),
    ("indices", "nodes", [1, 17], {"method": "hyqmom"}),
    (INVERTING, "variant", ["nope", "recurrence"], {}),
    ("invert realize", "variant", ["cumulants"], {"m": np.ones(7), "method": "hyqmom"}),
    (f"{INVERTING} {GRIDS}", "max_skewness", [0, -1, NAN, "large"], {}),
    (f"{INVERTING} {GRIDS} wave_speeds", "min_mass", [-1, NAN], {}),
    (INVERTING, "adaptive", [True], {}),
    (INVERTING, "rmin", [-1, NAN], WHEELER | {"adaptive": True}),
    (INVERTING, "eabs", [-1, NAN], WHEELER | {"adaptive": True}),
    (f"{INVERTING} flow_rhs wave_speeds", "errors", ["ignore"], {}),
    ("invert", "form", ["points"], {}),
    ("invert", "form", ["factored"], WHEELER),
    (
        "invert",
        "out",
        [
            *(W, (W, X), (W, X, STATUS, STATUS), (W, X, None), (W.tolist(), X, STATUS)),
            *((W[:8], X, STATUS), (W, X[0], STATUS), (W, X[..., :7], STATUS), (W, X, STATUS[:7])),
            *((W.astype("f4"), X, STATUS), (W, X.astype("i8"), STATUS), (W, X, STATUS.astype("i4"))),
            *((read_only(W), X, STATUS), (W, X, read_only(STATUS))),
            *((NINE[:9], X, STATUS), (X[1], X, STATUS), (W, X, NINE.view(np.uint8)[3, :8])),
            (np.lib.stride_tricks.as_strided(W, strides=(0, 8)), X, STATUS),
        ],
        {},
    ),
    ("invert", "out", [(W, X, STATUS), (W, STATUS), (NINE, STATUS)], {"form": "factored"}),
    ("project", "exponents", [[[1]], [[1, 2, 3]], [[[1, 2]]], [[NAN, 1]], [[INF, 1]], [[1j, 1]]], {}),
    ("project", "q|weights|abscissas", [(W, X[:, :8]), (W, X[..., :7]), (W, X[0]), (W,), None, (W + 0j, X)], {}),
    ("gaussian_moments", "sigma", [[1.0, -1.0], [1.0, 1.0, 1.0]], {}),
    ("gaussian_moments", "exponents", [[[1]], [[-1, 0]], [[0.5, 0]], [[NAN, 0]]], {}),
    ("crossing_jets", "n", [-1, 2.5], {}),
    ("crossing_jets", "dims", [0, 4], {}),
    ("crossing_jets", "width", [-1, 9], {}),
    ("crossing_jets", "dtype", [np.int32, np.complex128], {}),
    (GRIDS, "m", [NINE[:, 0], NINE.reshape(10, 2, 2, 2), HYQMOM2.cells(4).reshape(3, 2, 2)], {}),
    (GRIDS, "dx", [0, -1, NAN, INF, [], [1, 1], None], {}),
    (
        GRIDS,
        "boundary",
        [
            *("wall", None, [], ["outflow", "outflow"], ("periodic", "outflow"), ("outflow",), ("outflow", "wall")),
            *(
                (NINE[:9, 0], "outflow"),
                ("outflow", NINE[:, :2]),
                (NINE[:, 0] * NAN, "outflow"),
                (-NINE[:, 0], "outflow"),
            ),
        ],
        {},
    ),
    ("flow evolve", "times", [[0.2, 0.1], [-0.1], [NAN], [INF], [[0.1, 0.2]], "soon"], {}),
    ("flow evolve", "dt", [0, -0.1, NAN, INF], {"scheme": "euler"}),
    ("flow evolve", "scheme", ["rk4", None], {}),
    ("flow evolve", "max_steps", [-1, 2.5], {}),
    ("flow", "scheme", ["rk23"], {}),
    ("flow", "cfl", [0, -0.1, 0.91, NAN], {}),
    ("flow", "speed_limit", [0, -1, NAN], {}),
    (BALANCES, "m|27", [CHYQMOM27.cells(8)], {}),
    (BALANCES, "dynamics", [abs, ["x"]], {}),
    (BALANCES, "parameters|k", [{"k": np.ones(7)}, {"k": NAN}, {"k": "stiff"}, {"k": 1j}, [1.0]], {}),
    (BALANCES, "parameters", [{"k": 1, name: 1} for name in ("x", "xdot", "t", "pi", "sin", "two words", "")], {}),
    (BALANCES, "parameters", [{"k": 1} | {f"p{i}": 1 for i in range(64)}], {}),
    (BALANCES, "aggregation", [1.0], {}),
    (BALANCES, "breakage", [1.0], {}),
    (BALANCES, "aggregation", [NAN, "x +"], WHEELER),
    (BALANCES, "breakage", [NAN, "x +"], WHEELER),
    (BALANCES, "dynamics|method", [RayleighPlesset()], WHEELER | {"parameters": None}),
    ("evolve_rhs", "t", [NAN, INF], {}),
    ("evolve", "dt", [None], {"scheme": "ssprk2"}),
    ("evolve", "rtol", [-1, NAN], {}),
    ("evolve", "rtol", [0], {"atol": 0}),
    ("evolve", "atol", [-1, NAN], {}),
    ("evolve", "first_step", [0, -1, NAN], {}),
    ("evolve", "t_start|times", [NAN, 0.2], {}),
]


def call(function, **changes):
    arguments = SOUND_CALLS[function] | changes
    first = [arguments.pop(name) for name in POSITIONAL if name in arguments]
    return getattr(hr.moments, function)(*first, **arguments)


@pytest.mark.parametrize("function", SOUND_CALLS)
def test_the_calls_that_are_spoiled_below_are_sound(function):
    assert call(function) is not None


@pytest.mark.parametrize(
    ("function", "names", "values", "others"),
    [
        pytest.param(function, *row, id=f"{function}-{row[0]}-{i}")
        for i, (functions, *row) in enumerate(REFUSALS)
        for function in functions.split()
    ],
)
def test_a_bad_argument_is_named(function, names, values, others):
    for value in values:
        with pytest.raises(ValueError, match=rf"^moments\.{function}: .*\b({names})\b"):
            call(function, **others | {names.split("|")[0]: value})
            pytest.fail(f"{value!r} was accepted")


@pytest.mark.parametrize(
    ("name", "values"),
    {
        "r0": [0, -1, NAN, np.ones(7), np.r_[np.ones(7), -1]],
        "gamma": [NAN, "high"],
        "inv_re": [-1, INF],
        "pressure": [NAN, "1 +"],
        "sound_speed": [0, -1, NAN],
    }.items(),
)
def test_a_bad_setting_of_a_bubble_is_named(name, values):
    for value in values:
        with pytest.raises(ValueError, match=name):
            call("evolve", dynamics=KellerMiksis(**{"sound_speed": 10, name: value}), parameters=None, errors="flag")
            pytest.fail(f"{value!r} was accepted")


def test_options_are_keywords():
    for function, arguments in [
        (hr.moments.invert, (NINE, "chyqmom", 9)),
        (hr.moments.flow_rhs, (NINE, 1.0)),
        (hr.moments.evolve, ("-x", FOUR, [1.0], "chyqmom")),
    ]:
        with pytest.raises(TypeError, match="positional"):
            function(*arguments)


def test_a_refusal_writes_nothing():
    out = (np.zeros((9, 8)), np.zeros((2, 9, 8)), np.zeros(7, np.uint8))
    with pytest.raises(ValueError, match="out"):
        CHYQMOM9.invert(NINE, out=out)
    assert not out[0].any() and not out[1].any()


@each_closure
def test_invalid_cells_spoil_no_others(device, dtype, closure):
    """Each moment in turn is NaN, or infinite of either sign."""
    m = closure.cells(300, dtype)
    expected, places = fields(closure.invert(m, device=device)), 101 + 3 * np.arange(3 * closure.count + 1)
    m[np.arange(3 * closure.count) // 3, places[:-1]] = np.tile([NAN, INF, -INF], closure.count)
    m[0, places[-1]] = -1e-20
    bad, marks = np.isin(np.arange(300), places), {"status": Status.INVALID, "nodes": 0}
    for name, found in fields(closure.invert(m, errors="flag", device=device)).items():
        np.testing.assert_array_equal(found, np.where(bad, marks.get(name, NAN), expected[name]), name)
    np.testing.assert_array_equal(
        np.isnan(closure.realize(m, errors="flag", device=device)), np.broadcast_to(bad, m.shape)
    )
    for function in closure.invert, closure.realize:
        with pytest.raises(ValueError, match=rf"(?=.*\b{len(places)}\b)(?=.*\b101\b).*flag"):
            function(m, device=device)


def test_invalid_cells_raise_after_the_batch(main_device):
    m, out = NINE.copy(), (np.zeros((9, 8)), np.zeros((2, 9, 8)), np.zeros(8, np.uint8))
    m[1, 0] = NAN
    with pytest.raises(ValueError, match="flag"):
        CHYQMOM9.invert(m, out=out, device=main_device)
    np.testing.assert_array_equal(out[0][:, 1:], CHYQMOM9.invert(NINE, device=main_device).weights[:, 1:])


def test_the_first_invalid_cell_is_named_on_every_axis(main_device):
    m = np.asfortranarray(CHYQMOM9.cells(7 * 9).reshape(10, 7, 9))
    m[1, 4, 8] = m[1, 5, 0] = NAN
    with pytest.raises(ValueError, match=r"\b4, 8\b"):
        CHYQMOM9.invert(m, device=main_device)


@each_closure
def test_a_result_that_would_overflow_is_invalid(device, dtype, closure):
    m = np.zeros(closure.count, dtype)
    m[:2] = 1e-10, np.finfo(dtype).max / 4
    q = closure.invert(m, errors="flag", device=device)
    assert q.status == Status.INVALID and np.isnan(q.weights).all() and np.isnan(q.abscissas).all()


def test_the_calls_import_nothing_heavy_and_print_nothing():
    script = """
        import sys
        import headrace as hr

        with hr.config(device="cpu"):
            hr.moments.invert([1, 0, -1, 5, 0], "hyqmom")
            hr.moments.flow(hr.moments.crossing_jets(32, 3), dx=1 / 32, times=[0.1], speed_limit=1)
            hr.moments.evolve("x**2", [1, 1], [2.0], method="qmom", errors="flag")
        print(sorted({"scipy", "yaml", "h5py", "pyarrow", "pandas", "matplotlib"} & set(sys.modules)))
    """
    assert run_python(script) == "[]"

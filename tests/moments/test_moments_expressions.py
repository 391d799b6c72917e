"""Users' expressions mean what they would in Python, and nothing else is accepted."""

import re

import numpy as np
import pytest

import headrace as hr

X = np.linspace(0.3, 2.7, 37)
NAMES = {name: getattr(np, name) for name in ("exp", "log", "sqrt", "sin", "cos", "tanh", "abs", "pi")}

# A GPU would compile each of these expressions.
on_each_cpu = pytest.mark.parametrize("device", [f"cpu-{name}" for name in hr.info().simd_targets], indirect=True)


def value(text, x=X, device="cpu", **options):
    """One node of unit weight moves at the speed of the expression."""
    return hr.moments.evolve_rhs(text, [np.ones_like(x), x], method="qmom", device=device, **options)[1]


@on_each_cpu
@pytest.mark.parametrize(
    "text",
    [
        *("x", "-x", "3", "t", "a", "pi", "+x", "--x", "x - -x", "x*-x", " x\t+ 1 "),
        *("1 + 2*x", "(1 + 2)*x", "x - 1 - 2", "x - (1 - 2)", "x/2/3", "x/2*3", "1/2*x", "3/2"),
        *("-x**2", "(-x)**2", "(-x)**3", "2**-x", "2**x**2", "(2**x)**2", "-2**-x**2", "x**-1*3", "2*x**2/4"),
        *("x**0", "x**1", "x**0.5", "x**-0.5", "x**-3", "x**17", "x**100", "x**a", "x**x", "(-x)**(a - 0.5)"),
        *("1e-3*x", "1.5E+2*x", ".5*x", "5.*x", "1e2"),
        *("exp(x)", "log(x)", "sqrt(x)", "sin(x)", "cos(x)", "tanh(x)", "abs(1 - x)", "-sin(x)**2", "sin (x)"),
        *("sin(1e6*x)", "exp(-200*x)", "tanh(500*x)", "log(1e-300*x)", "exp(sin(a*t))*x + sin(a*t)", "a_2*x - exp2"),
    ],
)
def test_the_value_is_pythons(device, text):
    parameters = {"a": 2.5, "a_2": -X, "exp2": 3.0}
    used = {name: number for name, number in parameters.items() if name in re.findall(r"\w+", text)}
    expected = eval(text.strip(), NAMES | parameters | {"x": X, "t": 0.7}) + 0 * X
    np.testing.assert_allclose(value(text, t=0.7, parameters=used, device=device), expected, rtol=1e-13)


@on_each_cpu
@pytest.mark.parametrize("text", ["log(-x)", "sqrt(-x)", "(-x)**0.5", "exp(1000*x)", "1/(x - x)", "0*log(-x)"])
def test_values_out_of_range_are_not_hidden(device, text):
    run = hr.moments.evolve(text, [1, 2], [1.0], method="qmom", errors="flag", device=device)
    assert (run.status, run.t_end) == (hr.moments.Stop.NOT_FINITE, 0)


@pytest.mark.parametrize(
    "text",
    [
        *("", " ", "x +", "*x", "(x", "x)", "()", "x x", "2x", "1.2.3", "1e", "x***2", "x,x", "x\0", "x\u00b2"),
        *("x^2", "x % 2", "x // 2", "x < 1", "x = 1", "x; x", "x if t else 1", "x # note", "1j", "0x10"),
        *("sin", "sin x", "sin()", "sin(x, x)", "x(1)", "pi(1)"),
        *("x.real", "x[0]", "'x'", "lambda: 1", "len(x)", "__import__('math').pi", "nan", "inf"),
    ],
    ids=ascii,
)
def test_anything_else_is_refused(text):
    with pytest.raises(ValueError, match="dynamics"):
        value(text)


@pytest.mark.parametrize(
    ("options", "argument", "name"),
    [
        ({"dynamics": "x*rate"}, "dynamics", "rate"),
        ({"dynamics": "tan(x)"}, "dynamics", "tan"),
        ({"dynamics": "xdot"}, "dynamics", "xdot"),
        ({"dynamics": "y"}, "dynamics", "y"),
        ({"aggregation": "x + z"}, "aggregation", "z"),
        ({"breakage": "x + y"}, "breakage", "y"),
    ],
)
def test_an_unknown_name_is_named(options, argument, name):
    options = dict(options)
    with pytest.raises(ValueError, match=rf"{argument}.*\b{name}\b"):
        value(options.pop("dynamics", None), **options)


def test_a_pressure_depends_on_the_time_alone():
    with pytest.raises(ValueError, match=r"pressure.*\bx\b"):
        hr.moments.evolve_rhs(hr.moments.RayleighPlesset(pressure="x"), [1, 1, 0, 1, 0, 0], method="chyqmom")


def test_the_longest_expression():
    text = "+".join(["x"] * 5000) + " "
    np.testing.assert_allclose(value(text), 5000 * X, rtol=1e-12)
    with pytest.raises(ValueError, match=r"dynamics.*10,?000"):
        value(text + " ")


@pytest.mark.parametrize(("opening", "closing"), [("(", ")"), ("abs(", ")"), ("--", ""), ("", "**1")])
def test_the_deepest_expression(opening, closing):
    shallow = 45 if opening == "--" else 95
    np.testing.assert_array_equal(value(opening * shallow + "x" + closing * shallow), X)
    for depth in 101, 1900:
        with pytest.raises(ValueError, match=r"dynamics.*\b100\b"):
            value(opening * depth + "x" + closing * depth)

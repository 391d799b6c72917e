"""Batches of population balances: right-hand sides, integrators, and systems that stop."""

import functools
import pickle

import numpy as np
import pytest
from balances import BALANCES, OSCILLATOR, oscillator
from cells import CHYQMOM9, assert_same_bits, fields
from reference import assert_within

import headrace as hr
from headrace.bench import _moments_balance_oracle as oracle
from headrace.moments import Stop

STAGES = {"euler": 1, "ssprk2": 2, "ssprk3": 3}
TIMES = [0, 0.025, 0.025, 0.06]
LOGISTIC, ONE_NODE, BUBBLES = (BALANCES[name] for name in ("logistic-qmom3", "logistic-qmom1", "rayleigh-plesset-4"))


@functools.cache
def fixed_steps(name, scheme):
    case = BALANCES[name]
    return oracle.fixed_steps(case.rate, case.start(3), np.add(TIMES, 0.5), dt=0.01, scheme=scheme, start=0.5)


@functools.cache
def adaptive_steps(name, first_step):
    case = BALANCES[name]
    return oracle.adaptive_steps(case.rate, case.start(1)[:, 0], case.closure.method, 20, first_step=first_step)


@pytest.mark.parametrize("name", BALANCES)
def test_against_the_oracle(device, name):
    """One test for each balance, so that only one process compiles it for a GPU."""
    case = BALANCES[name]
    # With nine nodes the shape counts, which both sides know to 32 eps (mean / sigma)**4; a bubble's ratio is 20.
    rounding = 32 * np.finfo(float).eps * 20**4 if name == "rayleigh-plesset-9" else 1e-11
    with hr.config(device=device):
        check_right_hand_sides(case)
        for scheme, stages in STAGES.items():
            run = case.evolve(case.start(3), np.add(TIMES, 0.5), scheme=scheme, dt=0.01, t_start=0.5)
            assert_within(run.moments, fixed_steps(name, scheme), rounding * case.scale(run.moments))
            assert (run.steps.tolist(), run.evaluations.tolist()) == ([7] * 3, [7 * stages] * 3)
        for first_step in 1e-5, 0.1:
            check_step_control(case, first_step, *adaptive_steps(name, first_step))


def check_right_hand_sides(case):
    for n, dtype in (0, np.float64), (1, np.float64), (67, np.float64), (67, np.float32):
        m = case.start(n).astype(dtype)
        if dtype == np.float32 and case.closure in (CHYQMOM9,):
            continue  # It cannot hold the shape of a spread of a twentieth of the mean.
        found, expected = case.rhs(m, t=0.7), case.rate(m, 0.7)
        assert found.dtype == dtype
        assert_within(found, expected, {np.float32: 1e-4, np.float64: 1e-10}[dtype] * abs(expected).max(axis=0))


def check_step_control(case, first_step, m, t, next_step, rejected):
    run = case.evolve(case.start(1)[:, 0], [1e3], first_step=first_step, atol=1e-12, max_steps=20, errors="flag")
    assert (run.status, run.steps) == (Stop.MAX_STEPS, 20)
    assert (run.t_end, run.next_step) == (pytest.approx(t, rel=1e-5), pytest.approx(next_step, rel=1e-5))
    assert 60 + 2 * rejected <= run.evaluations <= 60 + 3 * rejected
    assert_within(run.final, m, 1e-5 * case.scale([m])[0])


def test_the_result(main_device):
    m = OSCILLATOR.start(6).reshape(6, 2, 3).astype(np.float32)
    run = OSCILLATOR.evolve(m, TIMES, device=main_device)
    found = {name: (value.shape, value.dtype.name) for name, value in fields(run).items()}
    kinds = {"status": "uint8", "t_end": "float64", "next_step": "float64", "steps": "int64", "evaluations": "int64"}
    whole = {"times": ((4,), "float64"), "moments": ((4, 6, 2, 3), "float64"), "final": ((6, 2, 3), "float64")}
    assert found == whole | {name: ((2, 3), kind) for name, kind in kinds.items()}
    assert run.times.tolist() == TIMES and (run.t_end == TIMES[-1]).all() and not run.status.any()
    np.testing.assert_array_equal(run.moments[[0, 1, 3]], [m, run.moments[2], run.final])
    assert repr(run).startswith("Evolution(") and len(repr(run)) < 400
    assert_same_bits(pickle.loads(pickle.dumps(run)), run)
    assert OSCILLATOR.evolve(m[:, :0], TIMES, device=main_device).moments.shape == (4, 6, 0, 3)


def logistic_paths(m, t):
    """Each of QMOM's nodes follows the logistic curve."""
    q = LOGISTIC.closure.exact(m)
    x = 0.8 * q.abscissas[0] / (0.3 * q.abscissas[0] + (0.8 - 0.3 * q.abscissas[0]) * np.exp(-0.8 * t))
    return np.array([(q.weights * x**n).sum(axis=0) for n in range(len(m))])


def test_the_error_follows_the_tolerance(main_device):
    m = LOGISTIC.start(5)
    runs = [LOGISTIC.evolve(m, [1.0], rtol=rtol, device=main_device) for rtol in (1e-5, 1e-8)]
    errors = [abs(run.final / logistic_paths(m, 1.0) - 1).max() for run in runs]
    assert errors[0] < 1e-3 and errors[1] < min(1e-6, errors[0] / 100)
    assert runs[1].steps.sum() > 3 * runs[0].steps.sum()
    loose = LOGISTIC.evolve(m, [1.0], rtol=1e-8, atol=1e-3, device=main_device)
    assert (loose.steps < runs[1].steps / 2).all()


def test_an_output_does_not_shrink_the_next_step(main_device):
    m, times = OSCILLATOR.start(1), np.add.outer(np.arange(1, 6), [0, 1e-9]).ravel()
    plain, dense = (OSCILLATOR.evolve(m, when, device=main_device) for when in (times[-1:], times))
    assert 0 < dense.steps - plain.steps <= len(times) + 2


def test_a_run_can_be_continued(main_device):
    m, run = BUBBLES.start(1)[:, 0], functools.partial(BUBBLES.evolve, times=[1.0], atol=1e-12, device=main_device)
    whole, part = run(m), run(m, max_steps=30, errors="flag")
    rest = run(part.final, t_start=float(part.t_end), first_step=float(part.next_step))
    np.testing.assert_array_equal(rest.moments, whole.moments)
    assert part.steps + rest.steps == whole.steps


@pytest.mark.parametrize("options", [{}, {"scheme": "ssprk3", "dt": 0.05}], ids=["rk23", "fixed"])
def test_a_system_does_not_depend_on_its_batch(device, options):
    """The systems take very different numbers of steps, so lanes are refilled at different times."""
    m, k = OSCILLATOR.start(263), 10 ** np.random.default_rng(0).uniform(-2, 1.5, 263)

    def run(part, **settings):
        parameters, settings = {"k": k[part], "c": 0.1}, {"device": device} | options | settings
        return fields(OSCILLATOR.evolve(m[:, part], [0.2, 0.5], parameters=parameters, **settings))

    whole, pair = run(slice(None)), ["cuda:0" if device == "cuda" else device] * 2
    assert options or whole["steps"].max() > 2 * whole["steps"].min()
    for part, settings in (262, {}), (slice(None, None, -7), {}), (slice(None), {"device": pair, "memory": "1MB"}):
        for name, found in run(part, **settings).items():
            np.testing.assert_array_equal(found, whole[name] if name == "times" else whole[name][..., part], name)


def test_many_systems_under_a_small_budget(main_device):
    m, k = OSCILLATOR.start(20_011), np.linspace(1, 2, 20_011)
    call = functools.partial(OSCILLATOR.evolve, m, [0.01, 0.02], first_step=0.01, parameters={"k": k, "c": 1})
    with hr.memory_usage() as usage:
        run = call(device=main_device, memory=1_000_000)
    assert usage.peak <= 1_000_000
    assert_same_bits(run, call(device=main_device))


def test_parameters_for_each_system(device):
    m, k, c = OSCILLATOR.start(12).reshape(6, 3, 4), np.arange(1, 13).reshape(3, 4), np.linspace(0, 1, 12).reshape(3, 4)
    rate = oracle.rate("chyqmom", lambda x, v, t: -k * x - c * v)
    assert_within(OSCILLATOR.rhs(m, parameters={"k": k, "c": c.tolist()}, device=device), rate(m, 0), 1e-13)
    one, repeated = m[:, 0, 0], np.broadcast_to(m[:, :1, :1], m.shape)
    found, expected = (
        OSCILLATOR.evolve(cells, [0.3], parameters={"k": k, "c": c}, device=device) for cells in (one, repeated)
    )
    assert_same_bits(found, expected)
    assert len(set(found.final[1].ravel())) == 12


@pytest.mark.parametrize("t", [np.finfo(float).max, -np.finfo(float).max])
def test_rates_at_the_ends_of_time(main_device, t):
    found = hr.moments.evolve_rhs("t / 1e308", [1, 1], t=t, method="qmom", device=main_device)
    assert found.tolist() == pytest.approx([0, t / 1e308], rel=1e-15)


def test_as_many_parameters_as_are_allowed():
    parameters = {f"p{i}": np.array([i, -2.0 * i]) for i in range(64)}
    found = hr.moments.evolve_rhs("+".join(parameters), [1, 1], method="qmom", parameters=parameters, device="cpu")
    assert found.tolist() == [[0, 0], [2016, -4032]]


@pytest.mark.parametrize("scheme", [*STAGES, "rk23"])
def test_projection(main_device, scheme):
    """It repairs the moments, where the plain run carries their fault along."""
    case, m = oscillator(CHYQMOM9), np.array([1, 0, 0, 1, 0, 1, 0, 0, 0.5, 3])
    options = {"scheme": scheme, "dt": None if scheme == "rk23" else 1e-4, "rtol": 10.0, "device": main_device}
    plain, projected = (case.evolve(m, [3e-4], project=project, **options).final for project in (False, True))
    assert_within(plain, m, 1e-2)
    assert_within(projected, CHYQMOM9.realize(m, device="cpu"), 1e-2)
    assert abs(projected[8] - plain[8]) > 0.4


def test_the_options_of_the_inversion_apply(main_device):
    for case, options in (
        (BALANCES["functions-hyqmom3"], {"max_skewness": 0.2}),
        (LOGISTIC, {"adaptive": True, "rmin": 0.1}),
    ):
        m = case.start(20)
        expected = oracle.rate(case.closure.method, case.g, min_mass=1, **options)(m, 0)
        assert abs(expected - case.rate(m, 0))[:, m[0] > 1].max() > 1e-3
        assert_within(case.rhs(m, min_mass=1, device=main_device, **options), expected, 1e-9)


def test_an_empty_system_stays_empty(main_device):
    for case in OSCILLATOR, LOGISTIC, BUBBLES:
        run = case.evolve(np.zeros(case.closure.count), [1.0], device=main_device)
        assert run.status == Stop.NONE and not run.moments.any()


def test_nodes_without_weight_are_left_out(device):
    """The unused slots of one size would otherwise count in the sums of aggregation."""
    case, m = BALANCES["growth-aggregation-breakage"], 2 * 1.5 ** np.arange(4)
    assert_within(case.rhs(m, device=device), case.rate(m, 0), 1e-13)


def test_a_system_that_blows_up_stops_and_the_others_go_on(device):
    """With dx/dt = x**2, x leaves every bound at 1 / x(0)."""
    m, options = np.array([[1, 1, 1], [0.25, 1, -1]]), {"parameters": {"a": 0, "b": -1}, "device": device}
    run = ONE_NODE.evolve(m, [0.5, 2], errors="flag", **options)
    assert run.status.tolist() == [Stop.NONE, Stop.STEP_TOO_SMALL, Stop.NONE]
    np.testing.assert_allclose(run.t_end, [2, 1, 2], rtol=1e-4)
    np.testing.assert_allclose(run.moments[:, 1], [[1 / 3.5, 2, -1 / 1.5], [0.5, np.nan, -1 / 3]], rtol=1e-4)
    assert np.isnan(run.moments[1, :, 1]).all() and run.final[1, 1] > 1e9
    with pytest.raises(np.linalg.LinAlgError, match=r"evolve.*\b1\b"):
        ONE_NODE.evolve(m, [0.5, 2], **options)


def test_a_fixed_step_stops_at_the_last_finite_state(device):
    options = {"parameters": {"a": 0, "b": -1}, "scheme": "euler", "dt": 0.5, "errors": "flag", "device": device}
    run = ONE_NODE.evolve([[1, 1], [1, -1]], [1, 50], **options)
    assert run.status.tolist() == [Stop.NOT_FINITE, Stop.NONE] and 1 < run.t_end[0] < 50
    assert np.isfinite(run.final).all() and np.isnan(run.moments[1, :, 0]).all() and run.moments[0, 1, 0] == 2.625


@pytest.mark.parametrize("options", [{}, {"scheme": "euler", "dt": 0.01}], ids=["rk23", "fixed"])
def test_max_steps(main_device, options):
    m, options = OSCILLATOR.start(1)[:, 0], options | {"device": main_device}
    steps = int(OSCILLATOR.evolve(m, [0.02, 1], **options).steps)
    assert OSCILLATOR.evolve(m, [0.02, 1], max_steps=steps, **options).status == Stop.NONE
    run = OSCILLATOR.evolve(m, [0.02, 1], max_steps=steps - 1, errors="flag", **options)
    assert (run.status, run.steps) == (Stop.MAX_STEPS, steps - 1) and 0.9 < run.t_end < 1
    assert np.isfinite(run.moments[0]).all() and np.isnan(run.moments[1]).all()
    with pytest.raises(np.linalg.LinAlgError, match="max_steps"):
        OSCILLATOR.evolve(m, [0.02, 1], max_steps=steps - 1, **options)


def test_invalid_systems(device):
    m = OSCILLATOR.start(40)
    expected, rate = OSCILLATOR.evolve(m, [0.1], device=device), OSCILLATOR.rhs(m, device=device)
    m[3, 17], m[0, 31], bad = np.nan, -1, np.isin(np.arange(40), [17, 31])
    run = OSCILLATOR.evolve(m, [0.1], errors="flag", device=device)
    np.testing.assert_array_equal(run.status, bad * Stop.INVALID)
    np.testing.assert_array_equal(run.moments, np.where(bad, np.nan, expected.moments))
    np.testing.assert_array_equal(OSCILLATOR.rhs(m, errors="flag", device=device), np.where(bad, np.nan, rate))
    for call in OSCILLATOR.rhs, functools.partial(OSCILLATOR.evolve, times=[0.1]):
        with pytest.raises(ValueError, match=r"\b17\b"):
            call(m, device=device)

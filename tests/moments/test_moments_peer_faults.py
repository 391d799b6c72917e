"""What PyQBMMlib gets wrong. Its faults in reading configurations and in sweeps are tested with those."""

import mmap

import numpy as np
import pytest
from balances import BALANCES, LIQUID, OSCILLATOR
from cells import CHYQMOM4, CHYQMOM9, CHYQMOM27, HYQMOM2, HYQMOM3, NODE_TOLERANCE, assert_same_bits, each, qmom
from reference import assert_within
from scipy.stats import poisson

import headrace as hr
from headrace.bench import _moments_data as data
from headrace.bench import _moments_oracle as oracle
from headrace.moments import Status

clipping_is_expected = pytest.mark.filterwarnings("ignore::headrace.moments.ClippingWarning")


@each(CHYQMOM4, CHYQMOM9, CHYQMOM27)
def test_every_skewed_correlated_cell_gets_all_its_own_nodes(device, dtype, closure):
    """The peer has wrong z-moments, NaN for skewed cells, four rows of nine, and cells left out or copied."""
    factored = data.random_factors(closure.count, 500, seed=9)
    weights, abscissas = oracle.expand(factored)
    q = closure.invert(data.moments_of(factored).astype(dtype), device=device)
    assert_within(q.weights, weights, NODE_TOLERANCE[dtype])
    assert_within(q.abscissas, abscissas, NODE_TOLERANCE[dtype])


def test_the_benchmark_cell_has_no_noise_in_its_weights(device):
    m = np.array([1, 1, 1, 1.01, 1, 1.01, 1.03, 1.03, 1.0603, 1.0603], np.float32)
    assert CHYQMOM9.invert(m, device=device).weights[0] == pytest.approx(1 / 36, rel=1e-6)


def test_a_single_velocity_is_one_node(device, dtype):
    q = HYQMOM3.invert(np.array([1, 0.1, 0.01, 0.001, 0.0001], dtype), device=device)
    assert q.status == Status.DEGENERATE and q.weights.tolist() == [0, 1, 0] and (q.abscissas == dtype(0.1)).all()


@pytest.mark.parametrize("mean", [1e-5, 1e-7])
def test_small_sizes_keep_their_shape(device, mean):
    m = data.gaussian_cells(5, np.array([mean]), np.array([mean / 10]))
    three, two = HYQMOM3.invert(m, device=device), HYQMOM2.invert(m[:3], device=device)
    np.testing.assert_allclose(three.weights, [1 / 6, 2 / 3, 1 / 6], rtol=1e-9)
    np.testing.assert_allclose(two.abscissas[0], [0.9 * mean, 1.1 * mean], rtol=1e-12)


@pytest.mark.parametrize("atoms", [2, 3])
def test_adaptive_wheeler_finds_a_few_atoms(device, atoms):
    rng = np.random.default_rng(atoms)
    w = rng.uniform(0.1, 1, (atoms, 1000))
    x = np.cumsum(rng.uniform(0.3, 1, (atoms, 1000)), axis=0) * 10 ** rng.uniform(-6, 3, 1000)
    q = qmom(5).invert(oracle.project(w, x[None], qmom(5).exponents), adaptive=True, device=device)
    assert (q.nodes == atoms).all()
    np.testing.assert_allclose(q.weights[:atoms], w, rtol=1e-7)
    np.testing.assert_allclose(q.abscissas[0, :atoms], x, rtol=1e-7)


@clipping_is_expected
@pytest.mark.parametrize("dims", [1, 2, 3])
@pytest.mark.parametrize("step", [{"dt": 0.004}, {}, {"speed_limit": 1}], ids=["fixed", "cfl", "limited"])
def test_the_jets_stay_finite_and_keep_their_mass(device, dtype, dims, step):
    m = hr.moments.crossing_jets(100, dims, dtype=dtype)
    run = hr.moments.flow(m, dx=0.01, times=[0.12, 0.6], device=device, **step)
    assert np.isfinite(run.moments).all() and (run.moments[:, 0] >= 0).all()
    np.testing.assert_allclose(run.moments[:, 0].sum(axis=1, dtype=float), 18, rtol=run.steps * np.finfo(dtype).eps)
    # Upwinding moves a beam's mass by a Poisson number of cells. The slow jet never gets so far.
    jumps = poisson.pmf(np.arange(56, 68), 60)
    assert run.moments[1, 0, 55] == pytest.approx(0.5 * jumps.sum(), rel=0.01)


def test_every_device_gets_its_own_cells(main_device):
    m, name = CHYQMOM9.cells(30_011), "cuda:0" if main_device == "cuda" else "cpu"
    assert_same_bits(CHYQMOM9.invert(m, device=[name] * 2, memory="2MB"), CHYQMOM9.invert(m, device=name))


def test_fluxes_are_differenced(device, dtype):
    assert not hr.moments.flow_rhs(np.repeat(CHYQMOM27.cells(1, dtype), 300, axis=1), dx=0.01, device=device).any()


def test_offsets_have_64_bits(main_device):
    """The rows lie so far apart that the last starts beyond 2**32 elements. Only their own pages are ever touched."""
    m, pitch = CHYQMOM27.cells(300, np.float32), 2**28 + 2**25
    no_reserve = 0x4000
    pages = mmap.mmap(-1, 16 * pitch * 4, flags=mmap.MAP_PRIVATE | mmap.MAP_ANONYMOUS | no_reserve)
    spread = np.frombuffer(pages, np.float32).reshape(16, pitch)[:, :300]
    spread[...] = m
    assert_same_bits(CHYQMOM27.invert(spread, device=main_device), CHYQMOM27.invert(m, device=main_device))
    found, expected = (hr.moments.flow_rhs(cells, dx=1.0, device=main_device) for cells in (spread, m))
    np.testing.assert_array_equal(found, expected)


def test_flow_on_more_than_five_million_cells(main_device):
    period = HYQMOM2.cells(1000, np.float32)
    found, expected = (hr.moments.flow_rhs(m, dx=1.0, device=main_device) for m in (np.tile(period, 5400), period))
    assert (found.reshape(3, -1, 1000) == expected[:, None]).all()


def test_dynamics_of_one_term_or_with_functions():
    m = data.random_sizes(6, 1)[:, 0]
    np.testing.assert_allclose(hr.moments.evolve_rhs("-x", m, method="qmom", device="cpu"), -np.arange(6) * m, 1e-12)
    q = qmom(3).exact(m)
    found = hr.moments.evolve_rhs("sin(x)", m, method="qmom", device="cpu")
    assert found[1] == pytest.approx(q.weights @ np.sin(q.abscissas[0]), rel=1e-12)


def test_a_node_at_zero_velocity(device):
    case, m = BALANCES["oscillator-9"], data.gaussian_cells(10, np.zeros(2), np.ones(2))
    assert (CHYQMOM9.invert(m, device=device).abscissas[:, 4] == 0).all()
    assert_within(case.rhs(m, device=device), np.array([0, 0, 0, 0, -1, -1, 0, 0, 0, -6]), 1e-14)


def test_the_moments_of_a_narrow_gaussian(main_device):
    found = hr.moments.gaussian_moments([50.0], [1.0], [[1], [2], [3], [4]], device=main_device)
    assert found.tolist() == [50, 2501, 125_150, 6_265_003]


def test_the_usual_examples_end_on_time(main_device):
    m = hr.moments.gaussian_moments([1.0], [0.1], hr.moments.indices("qmom", 3))
    run = BALANCES["logistic-qmom3"].evolve(m, [2.0], parameters={"a": 4, "b": 2}, device=main_device)
    assert run.t_end == 2 and run.final[1] == pytest.approx(2, abs=2e-3)
    m = hr.moments.gaussian_moments([1.1, 0.1], [0.1, 0.2], hr.moments.indices("chyqmom", 4))
    assert OSCILLATOR.evolve(m, [15.0], parameters={"k": 1, "c": 1}, device=main_device).t_end == 15


def test_the_linear_bubble_is_the_linearized_one():
    def gap(size):
        m = data.gaussian_cells(6, np.array([LIQUID["r0"] + size, -2 * size]), np.zeros(2))
        models = (model(pressure=1 + size, **LIQUID) for model in (hr.moments.RayleighPlesset, hr.moments.LinearBubble))
        full, linear = (hr.moments.evolve_rhs(model, m, method="chyqmom", device="cpu")[2] for model in models)
        return full - linear

    assert gap(1e-3) / gap(1e-4) == pytest.approx(100, rel=0.02)


def test_too_long_a_step_is_rejected(main_device):
    m = OSCILLATOR.start(1)[:, 0]
    bold, careful = (OSCILLATOR.evolve(m, [2.0], first_step=step, device=main_device) for step in (2.0, 1e-5))
    assert bold.evaluations > 3 * bold.steps
    assert_within(bold.moments, careful.moments, 1e-4 * OSCILLATOR.scale(careful.moments))

"""Budgets, threads, repeats, progress and interruption."""

import re
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from dense_stencils import scattered, vortices, worst
from surrogates import HELD, DivergenceFree, KernelOperator, assert_close, assert_same, flows, runs, unlike_queries

import headrace as hr
from support import least_budget, run_python

pytestmark = unlike_queries


def under_the_budget_it_asks_for(call):
    """Gives the result, and how many refusals it took to learn a budget that will do."""
    budget = least_budget(call)
    for refusals in range(1, 200):
        try:
            with hr.memory_usage() as usage:
                result = call(budget)
        except MemoryError as error:
            asked = re.search(r"at least (\d+) bytes", str(error))
            assert asked and int(asked[1]) > budget, error
            budget = int(asked[1])
        else:
            assert 0 < usage.peak <= budget
            return result, refusals
    raise AssertionError("no budget was enough")


@pytest.mark.parametrize(
    "options", [{}, {"evaluation": "lagrange"}, {"output_tol": 1e-12}, {"ordering": "amd"}], ids=str
)
def test_a_fit_keeps_to_its_budget(main_device, options):
    case = runs(400, 2, 100)
    model, _ = under_the_budget_it_asks_for(lambda memory: case.fit(main_device, memory=memory, **options))
    assert_close(model.set_params(memory=None).predict(case.Xq), case.dense().predict(case.Xq, case.Y), 1e-9)


def test_a_refusal_names_a_budget_that_is_enough(main_device):
    """Once it is enough to reduce the inputs, on which the factor's size depends."""
    case = runs(400, 2, 100)
    assert under_the_budget_it_asks_for(lambda memory: case.fit(main_device, memory=memory))[1] == 2


def test_a_model_that_cannot_fit_is_refused_beforehand(main_device):
    X = np.linspace(0, 1, 20_000)
    with hr.memory_usage() as usage, pytest.raises(MemoryError, match=r"at least \d{10} bytes"):
        KernelOperator(density=0.9, nugget=1e-6, device=main_device, memory="200MB").fit(X, X)
    assert usage.peak < 50e6


@pytest.mark.parametrize("evaluation", ["coefficients", "lagrange"])
@pytest.mark.parametrize("method", ["predict", "weights"])
def test_queries_stream_through_a_small_budget(main_device, evaluation, method):
    case = runs(200, 2, 100, 3000)
    model = case.fit(main_device, evaluation=evaluation)
    found, _ = under_the_budget_it_asks_for(lambda memory: getattr(model.set_params(memory=memory), method)(case.Xq))
    weights = case.dense().weights(case.Xq)
    assert_close(found, weights if method == "weights" else weights @ case.Y, 1e-9)


def test_a_search_leaves_out_what_does_not_fit(main_device):
    case = runs(900, 1)
    with hr.memory_usage() as dense:
        case.fit(main_device, density=0.9)
    budget = dense.peak - 2**20
    with hr.memory_usage() as usage, pytest.warns(UserWarning, match="budget") as caught:
        model = case.select(main_device, memory=budget)
    assert len(caught) == 1 and usage.peak <= budget and model.validation_error_ < 1e-5


def test_a_field_keeps_to_its_budget(main_device):
    nodes, points = scattered(300, 2), scattered(300, 2, seed=1)
    values = np.multiply.outer(np.arange(200.0), vortices(nodes))

    def slopes(memory):
        return DivergenceFree(nodes, device=main_device, memory=memory).at(points).jacobian(values)

    assert worst(under_the_budget_it_asks_for(slopes)[0], slopes(None)) <= 1e-12


def everything(device):
    nodes, case = flows(2, count=200)
    model = KernelOperator(nugget=1e-5, device=device).fit(case.X, case.Y, nodes=nodes)
    return [
        model.predict(case.Xq),
        model.weights(case.Xq),
        model.objective(case.Y, density_penalty=1)[1],
        model.validation_objective(case.Y, *case.validation)[1],
        model.predict(case.Xq, points=scattered(70, 2)),
    ]


@pytest.mark.parametrize("threads", [1, 3])
def test_repeats_give_the_same_bits(device, threads):
    with hr.config(threads=threads):
        np.testing.assert_equal(everything(device), everything(device))


@pytest.mark.parametrize("threads", [2, 5])
@pytest.mark.parametrize("ordering", ["sorted", "dissection"])
def test_any_number_of_threads(threads, ordering):
    case, options = runs(450, 2, 129, 129), {"density": 0.1}
    with hr.config(threads=threads):
        model = case.fit("cpu", ordering=ordering, **options)
        found, (value, _) = model.predict(case.Xq), model.objective(case.Y)
    assert_close(found, case.dense(**options).predict(case.Xq, case.Y), 1e-9)
    assert_close(value, case.dense(**options).objective(case.Y), 1e-9)


@pytest.mark.parametrize("evaluation", ["coefficients", "lagrange"])
def test_threads_share_a_model_and_a_field(main_device, tmp_path, evaluation):
    (nodes, case), points = flows(), scattered(40, 2)
    case.fit(main_device, evaluation=evaluation).save(tmp_path / "model")

    def work():
        model = hr.load(tmp_path / "model").set_params(device=main_device)
        field = DivergenceFree(nodes, device=main_device).at(points)
        return lambda k: (field.jacobian(model.predict(case.Xq[k % 7 :])), model.weights(case.Xq[: k % 5]))

    with ThreadPoolExecutor(4) as pool:
        found = list(pool.map(work(), range(24)))
    np.testing.assert_equal(found, list(map(work(), range(24))))


def test_a_list_of_devices(main_device):
    case = runs()
    pair = ["cuda:0" if main_device == "cuda" else "cpu"] * 2
    assert_close(case.fit(pair).predict(case.Xq), case.dense().predict(case.Xq, case.Y), 1e-9)


def test_progress_and_silence(main_device, capfd):
    case, calls = runs(), []
    with hr.config(progress=lambda *call: calls.append(call)):
        case.select(main_device)
    assert all(0 <= done <= total for _, done, total in calls)
    search = [(done, total) for stage, done, total in calls if stage == "search"]
    assert search == sorted(search) and search[-1][0] == search[-1][1] > 0
    assert capfd.readouterr() == ("", "")


def test_an_error_in_the_progress_callback_stops_a_fit(main_device):
    def stop(*_):
        raise InterruptedError

    case = runs()
    model = case.select(main_device)
    expected = model.predict(case.Xq)
    with hr.config(progress=stop), pytest.raises(InterruptedError):
        model.fit(case.X, -case.Y)
    assert_same(model.predict(case.Xq), expected)


def test_a_model_gives_its_memory_back(main_device):
    case = runs()
    with hr.memory_usage() as before:
        case.select(main_device, **HELD, evaluation="lagrange").predict(case.Xq)
    with hr.memory_usage() as after:
        case.select(main_device, **HELD, evaluation="lagrange").predict(case.Xq)
    assert after.held == before.held


def test_ctrl_c_stops_a_call_and_leaves_the_library_usable(main_device):
    """Each call would run far beyond the signal."""
    script = """
        import os, signal, sys, threading
        import numpy as np
        import headrace as hr

        signal.signal(signal.SIGINT, signal.default_int_handler)
        device, X = sys.argv[1], np.random.default_rng(0).uniform(size=(5000, 3))
        Model, Field = hr.operators.KernelOperator, hr.operators.DivergenceFree

        def small():
            return Model(device=device).fit(X[:50], X[:50] ** 2)

        model = small()
        calls = [
            lambda: Model(search="published", device=device).fit(X, np.sin(5 * X)),
            lambda: Field(X, degree=7, stencil_size=400, device=device).at(X[:2000] + 0.01)(X),
            lambda: hr.operators.cost_report(model, X[:9], X[:9], repetitions=10**6),
        ]
        for call in calls:
            threading.Timer(0.2, os.kill, (os.getpid(), signal.SIGINT)).start()
            try:
                call()
            except KeyboardInterrupt:
                print("stopped")
            assert (small().predict(X[:9]) == model.predict(X[:9])).all()
    """
    assert run_python(script, main_device).split() == ["stopped"] * 3

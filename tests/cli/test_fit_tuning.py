"""`headrace fit --tune`, and lists of devices."""

import contextlib

import numpy as np
import pytest
from scipy import sparse

import headrace as hr
from headrace.cli import options, tuning
from headrace.cli.scoring import hold_out
from headrace.kernel import _tuning

FIT = "fit noisy.csv --target y -o m.hr --centers 80"


@pytest.fixture
def noisy(save):
    rng = np.random.default_rng(0)
    a = rng.uniform(-3, 3, 500)
    columns = {"a": a, "y": np.sin(6 * a) + 0.1 * rng.normal(size=500)}
    save("noisy.csv", columns)
    return columns


@pytest.mark.parametrize("sample", [250, 10_000])
def test_tuning_reaches_the_noise_and_reports_its_choice(cli, noisy, monkeypatch, sample):
    monkeypatch.setattr(tuning, "_MOST_ROWS", sample)
    plain, tuned = cli.json(FIT), cli.json(f"{FIT} --sigma 0.5 --tune")
    assert tuned["score"] < 0.125 < 0.3 < plain["score"]
    model = hr.load("m.hr")
    assert (model.kernel_.sigma, model.penalty, 80) == (tuned["sigma"], tuned["penalty"], tuned["centers"])
    assert f"penalty {tuned['penalty']:.4g} (tuned)" in cli.ok(f"{FIT} --sigma 0.5 --tune")
    assert cli.json(f"{FIT} --sigma {tuned['sigma']} --penalty {tuned['penalty']}")["score"] == tuned["score"]


def test_neither_units_nor_held_out_rows_change_the_choice(cli, save, noisy):
    before = cli.json(f"{FIT} --tune")
    y = noisy["y"] * 2.0**30
    y[hold_out(np.arange(500))[1]] = 0
    save("noisy.csv", noisy | {"y": y})
    after = cli.json(f"{FIT} --tune")
    assert (after["sigma"], after["penalty"]) == (before["sigma"], before["penalty"])


@pytest.mark.usefixtures("noisy")
def test_the_search_starts_from_the_options_and_shows_progress(cli, monkeypatch):
    starts, stages, tune = [], set(), _tuning.choose_settings

    def spy(model, *data, **settings):
        starts.append((model.kernel.sigma, model.penalty))
        return tune(model, *data, **settings)

    monkeypatch.setattr(_tuning, "choose_settings", spy)
    monkeypatch.setattr(tuning, "_MOST_STEPS", 1)
    monkeypatch.setattr(options, "progress_bar", lambda: contextlib.nullcontext(lambda stage, *_: stages.add(stage)))
    status, _, err = cli.run(f"{FIT} --tune --sigma 0.3 --penalty 0.5")
    assert (status, starts) == (0, [(0.3, 0.5)])
    assert "tune" in stages
    assert "still gaining" in err
    assert "max_iter" not in err


@pytest.mark.usefixtures("noisy")
def test_a_kernel_without_sigma(cli):
    report = cli.json(f"{FIT} --tune --kernel linear --penalty 1e-2")
    assert report["sigma"] is None
    assert report["penalty"] > 0.1  # a line explains nothing here


def test_a_rare_class_is_in_the_sample(cli, save, noisy, monkeypatch):
    monkeypatch.setattr(tuning, "_MOST_ROWS", 20)
    save("noisy.csv", noisy | {"y": ["rare"] + ["common"] * 499})
    assert cli.json(f"{FIT} --tune")["score"] > 0.95


@pytest.mark.parametrize("width", [8, 20_000])
def test_the_dense_equivalent_keeps_every_kernel_value(width):
    x = sparse.random_array((60, width), density=0.3, format="csr", rng=0)[[0, 0, *range(60)]]
    dense, full = tuning.dense_equivalent(x, 20), x.toarray()
    assert dense.shape[1] <= 21
    np.testing.assert_allclose(dense @ dense[:20].T, full @ full[:20].T, atol=1e-9)
    np.testing.assert_allclose((dense**2).sum(1), (full**2).sum(1), atol=1e-9)


@pytest.mark.usefixtures("noisy")
def test_a_list_of_devices(cli, monkeypatch):
    seen, config = [], hr.config
    alone = cli.json(f"{FIT} --sigma 0.2 --device cpu")
    monkeypatch.setattr(hr, "config", lambda **settings: seen.append(settings["device"]) or config(**settings))
    assert cli.json(f"{FIT} --sigma 0.2 --device", "cpu, cpu")["score"] == pytest.approx(alone["score"], rel=1e-2)
    assert seen[-1] == ["cpu", "cpu"]
    for devices, message in [("cpu,", "--device"), ("auto,cpu", "--device"), ("cpu,tpu", "tpu"), ("cpu,cuda:63", "63")]:
        assert message in cli.refuses(f"{FIT} --device {devices}")

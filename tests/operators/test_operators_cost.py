"""The cost report."""

import json

import numpy as np
import pytest
from dense_operator import count_factor
from surrogates import HELD, KernelOperator, assert_close, assert_same, flows, runs, taylor_green, unlike_queries

import headrace as hr

pytestmark = unlike_queries

cost_report = hr.operators.cost_report
PARTS = [f"{part}_bytes" for part in ("geometry", "factor", "output", "stencil", "workspace")]
FIELDS = {
    *("case", "N", "model", "n_z", "ordering", "evaluation", "kernel_nnz", "factor_nnz", "trial_factor_nnz", *PARTS),
    *("resident_bytes", "peak_bytes", "operator_setup_seconds", "warm_100query_seconds"),
    *("warm_100query_median_seconds", "test_error", "prediction_rel_diff"),
}


@pytest.mark.parametrize("rank", [1, 3])
@pytest.mark.parametrize("rule", ["band", "fewest", "default"])
@pytest.mark.parametrize("evaluation", ["coefficients", "lagrange"])
def test_a_row(main_device, rank, rule, evaluation):
    case, options = runs(150, rank, 40), {"density": 0.1, "evaluation": evaluation}
    model = case.fit(main_device, **options)
    before = model.predict(case.Xq)
    (row,) = cost_report(model, *case.validation, rule=rule, repetitions=4, case="waves")
    assert set(row) == FIELDS and json.loads(json.dumps(row, allow_nan=False)) == row
    assert (row["case"], row["N"], row["n_z"], row["evaluation"]) == ("waves", 150, rank, evaluation)
    twin = case.fit(main_device, **options, ordering="dissection" if rule == "default" else rule)
    assert (row["ordering"], row["factor_nnz"]) == (twin.ordering_, twin.factor_nnz_)
    assert row["kernel_nnz"] == model.kernel_nnz_
    assert row["factor_nnz"] == min(row["trial_factor_nnz"].values())
    assert len(row["trial_factor_nnz"]) == (1 if rule == "default" or (rule, rank) == ("band", 1) else 3)
    assert row["resident_bytes"] == sum(row[part] for part in PARTS) <= row["peak_bytes"]
    assert row["output_bytes"] >= case.Y.nbytes and row["geometry_bytes"] >= 8 * 150 * rank
    assert row["factor_bytes"] >= 8 * row["factor_nnz"] if evaluation == "lagrange" else row["factor_bytes"] == 0
    assert len(row["warm_100query_seconds"]) == 4
    assert row["warm_100query_median_seconds"] == np.median(row["warm_100query_seconds"])
    assert min(row["operator_setup_seconds"], *row["warm_100query_seconds"]) > 0
    assert_close(row["test_error"], model.error(*case.validation), 1e-7)
    assert 0 <= row["prediction_rel_diff"] < 1e-8
    assert_same(model.predict(case.Xq), before)


def test_the_comparison_of_orderings(main_device):
    case = runs(200, 1)
    model = case.fit(main_device, density=0.1)
    rows = cost_report(model, *case.validation, compare=True)
    assert [row["ordering"] for row in rows] == ["input/amd", "input/dissection", "sorted/none", "sorted/dissection"]
    assert all(len(row["warm_100query_seconds"]) == 11 and row["prediction_rel_diff"] < 1e-8 for row in rows)
    dense = case.dense(density=0.1)
    order = dense.z[:, 0].argsort()
    assert rows[2]["factor_nnz"] == count_factor(dense.support()[np.ix_(order, order)])
    assert rows[2]["factor_nnz"] == min(row["factor_nnz"] for row in rows)


@pytest.mark.parametrize("shape", ["fixed", "trainable"])
@pytest.mark.parametrize(("mean", "suffix"), [("none", "no_poly"), ("affine", "affine")])
def test_the_four_models(main_device, shape, mean, suffix):
    case = runs(60, 4, noise=1e-3)
    (row,) = cost_report(case.select(main_device, shape=shape, mean=mean), *case.validation, repetitions=1)
    assert row["model"] == f"{shape}_{suffix}"


@pytest.mark.parametrize(
    "options",
    [{}, {"mean": "none"}, {"output_tol": 1e-3}, {"amplitude_scaling": True}, {"kernel": "matern", "radius": 1}],
    ids=str,
)
@pytest.mark.parametrize("queries", [1, 101])
def test_a_loaded_model_gets_its_outputs_back(main_device, tmp_path, options, queries):
    case = taylor_green() if "amplitude_scaling" in options else runs(130, 4, 33)
    case.fit(main_device, density=None if "radius" in options else 0.3, **options).save(tmp_path / "model")
    model, rows = hr.load(tmp_path / "model").set_params(device=main_device), np.arange(queries) % len(case.Xq)
    for row in cost_report(model, case.Xq[rows], 2 * case.Yq[rows], compare=True, repetitions=1):
        assert row["prediction_rel_diff"] < 1e-8
        assert_close(row["test_error"], model.error(case.Xq[rows], 2 * case.Yq[rows]), 1e-8)


@pytest.mark.parametrize("rank", [1, 2])
def test_a_selected_model_can_be_replayed(main_device, rank):
    """Clean data choose the smallest nuggets."""
    case = runs(300, rank)
    rows = cost_report(case.select(main_device, shape="fixed"), *case.validation, compare=True, repetitions=1)
    assert max(row["prediction_rel_diff"] for row in rows) < 1e-8


def test_the_geometry_of_a_field_is_counted():
    nodes, case = flows()
    model = KernelOperator(**HELD, shape="fixed").fit(case.X, case.Y, nodes=nodes)
    assert cost_report(model, *case.validation, repetitions=1)[0]["stencil_bytes"] >= nodes.nbytes


@pytest.mark.parametrize("options", [{"rule": "amd"}, {"repetitions": 0}, {"compare": "yes"}], ids=str)
def test_bad_options(options):
    with pytest.raises(ValueError, match=next(iter(options))):
        cost_report(runs().fit("cpu"), *runs().validation, **options)

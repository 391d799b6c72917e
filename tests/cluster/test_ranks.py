"""Fits and flows under mpirun. on_ranks.py has the checks."""

import re
from pathlib import Path

import pytest

CHECKS = Path(__file__).with_name("on_ranks.py")
EXAMPLES = Path(__file__).parents[2] / "examples" / "cluster"


@pytest.mark.parametrize("ranks", [1, 2, 3])
@pytest.mark.parametrize("check", ["ridge", "shared_factors", "classifiers", "unlike_ranks", "flows", "failures"])
def test_ranks_agree_with_one_process(mpirun, main_device, check, ranks):
    assert mpirun(ranks, CHECKS, check, HEADRACE_DEVICE=main_device).count("passed") == ranks


def test_the_traffic_of_a_step(mpirun):
    assert mpirun(3, CHECKS, "traffic").count("passed") == 3


def test_the_examples(mpirun, tmp_path):
    assert "2 ranks: R^2 = 0.99" in mpirun(2, EXAMPLES / "fit.py", tmp_path / "model.hr")
    assert (tmp_path / "model.hr").exists()
    assert re.search(r"3 ranks: \d+ steps, mass 0.187500000", mpirun(3, EXAMPLES / "flow.py"))

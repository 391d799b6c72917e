"""The Shampoo example takes the textbook's step, and learns."""

import runpy
import sys
from pathlib import Path

import pytest

torch = pytest.importorskip("torch")

EXAMPLE = str(Path(__file__).parents[2] / "examples" / "linalg" / "shampoo.py")


def test_the_loss_falls(main_device, monkeypatch, capsys):
    monkeypatch.setattr(sys, "argv", [EXAMPLE, "--device", main_device])
    runpy.run_path(EXAMPLE, run_name="__main__")
    losses = [float(line.split()[-1]) for line in capsys.readouterr().out.splitlines()]
    assert len(losses) == 11
    assert losses[-1] < losses[0] / 10


def test_the_first_step_is_the_polar_factor_of_the_gradient(main_device):
    """For G = U S V', (G G')^(-1/4) G (G' G)^(-1/4) is U V'."""
    torch.manual_seed(0)
    gradients = [torch.randn(shape, dtype=torch.float64) for shape in ((7, 3), (3, 40), (7,))]
    parameters = [torch.zeros_like(g, device=main_device) for g in gradients]
    for p, g in zip(parameters, gradients, strict=True):
        p.grad = g.to(main_device)
    runpy.run_path(EXAMPLE)["Shampoo"](parameters, lr=1, decay=0, eps=1e-9).step()
    for p, g in zip(parameters, gradients, strict=True):
        u, _, vt = torch.linalg.svd(g.reshape(len(g), -1), full_matrices=False)
        torch.testing.assert_close(p.cpu(), -(u @ vt).view_as(g), rtol=0, atol=1e-6)

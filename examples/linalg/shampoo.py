"""Shampoo, a preconditioned optimiser, on `headrace.linalg.inverse_root`.

For a weight matrix with gradient G it keeps running averages L of G G' and R of G' G, and steps along
L^(-1/4) G R^(-1/4). The roots are the expensive part, and one call takes those of all layers, whatever their sizes.

    python shampoo.py [--device cpu] [--steps 100]
"""

import argparse
from collections.abc import Iterable

import torch

import headrace as hr


class Shampoo:
    """Updates matrices and vectors in place. A vector is taken for a matrix of one column."""

    def __init__(self, parameters: Iterable[torch.Tensor], lr: float, decay: float = 0.95, eps: float = 1e-6) -> None:
        self.parameters, self.lr, self.decay, self.eps = list(parameters), lr, decay, eps
        shapes = [(p, len(p), p.numel() // len(p)) for p in self.parameters]
        self.left = [p.new_zeros(rows, rows) for p, rows, _ in shapes]
        self.right = [p.new_zeros(columns, columns) for p, _, columns in shapes]

    @torch.no_grad()
    def step(self) -> None:
        gradients = [p.grad.reshape(len(p), -1) for p in self.parameters]
        for g, left, right in zip(gradients, self.left, self.right, strict=True):
            left.lerp_(g @ g.T, 1 - self.decay)
            right.lerp_(g.T @ g, 1 - self.decay)

        # The factors start with low rank, hence eps. With errors="flag" the call does not wait for a GPU.
        roots = hr.linalg.inverse_root(self.left + self.right, 4, eps=self.eps, errors="flag")

        count = len(self.parameters)
        for p, g, left, right in zip(self.parameters, gradients, roots[:count], roots[count:], strict=True):
            p.sub_((left @ g @ right).view_as(p), alpha=self.lr)


def main() -> None:
    parser = argparse.ArgumentParser(description="Fit a small network to a smooth function with Shampoo.")
    parser.add_argument("--device", default="cuda" if torch.cuda.is_available() else "cpu")
    parser.add_argument("--steps", type=int, default=100)
    arguments = parser.parse_args()

    torch.manual_seed(0)
    x = torch.randn(1024, 8).to(arguments.device)
    y = torch.sin(x[:, :4] + x[:, 4:])
    layers = torch.nn.Linear(8, 48), torch.nn.Tanh(), torch.nn.Linear(48, 24), torch.nn.Tanh(), torch.nn.Linear(24, 4)
    model = torch.nn.Sequential(*layers).to(arguments.device)
    optimizer = Shampoo(model.parameters(), lr=0.02)

    for step in range(arguments.steps + 1):
        model.zero_grad()
        loss = torch.nn.functional.mse_loss(model(x), y)
        if step % 10 == 0:
            print(f"step {step:3d}  loss {loss.item():.5f}")
        loss.backward()
        optimizer.step()


if __name__ == "__main__":
    main()

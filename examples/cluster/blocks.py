"""Predictions and eigenvalues for the blocks of Dask arrays:  python blocks.py"""

import dask.array as da
import numpy as np
from distributed import Client

import headrace as hr


def eigenvalues(matrices: np.ndarray) -> np.ndarray:
    return hr.linalg.eigh(matrices)[0]


def main() -> None:
    points = np.random.default_rng(0).uniform(-3, 3, size=(2000, 2))
    model = hr.kernel.KernelRidge(centers=200, random_state=0).fit(points, np.sin(points[:, 0]))
    random = da.random.default_rng(0)
    X = random.uniform(-3, 3, size=(200_000, 2), chunks=(50_000, 2))
    A = random.normal(size=(100_000, 3, 3), chunks=(25_000, 3, 3))
    A = A + A.swapaxes(1, 2)

    # `meta` keeps Dask from trying each function on an empty block.
    predicted = X.map_blocks(model.predict, drop_axis=1, meta=np.empty(0))
    spectra = A.map_blocks(eigenvalues, drop_axis=2, meta=np.empty((0, 0)))
    with Client(n_workers=2, threads_per_worker=1, dashboard_address=None):
        miss, gap = da.compute(
            abs(predicted - da.sin(X[:, 0])).mean(), abs(spectra.sum(1) - da.trace(A, 0, 1, 2)).max()
        )
    print(f"mean miss {miss:.2f}; the eigenvalues sum to the traces within {gap:.0e}")


if __name__ == "__main__":
    main()

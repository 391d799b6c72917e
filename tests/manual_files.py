"""Small files under the names that the manual's commands use."""

import shutil

import numpy as np
import pandas as pd
import scipy.io
from astropy.table import Table

from manual import ROOT


def write_samples(folder):
    random = np.random.default_rng(0)
    for write in _tables, _runs, _light_curves:
        write(folder, random)
    shutil.copytree(ROOT / "examples" / "moments", folder / "examples" / "moments")


def _tables(folder, random):
    size, grade = random.uniform(1, 3, 200), random.integers(0, 2, 200)
    table = pd.DataFrame(
        {"size": size, "grade": np.array(["fair", "good"])[grade], "price": 100 * size**2 + 50 * grade}
    )
    for known, new in ("houses.csv", "new_houses.csv"), ("diamonds.csv", "new.csv"):
        table[20:].to_csv(folder / known, index=False)
        table[:20].drop(columns="price").to_csv(folder / new, index=False)
    rows = (f"{np.sign(a + b):+.0f} 1:{a:.3f} 3:{b:.3f}\n" for a, b in random.normal(size=(60, 2)))
    (folder / "heart_scale").write_text("".join(rows))


def _runs(folder, random):
    """Vortices of period 4 along the first axis, which the input shifts."""
    nodes, shift = random.uniform(0, 4, (80, 2)), random.uniform(0, 1, (260, 1))
    x, y = (nodes[:, 0] - shift) * np.pi / 2, nodes[:, 1] * np.pi / 2
    X, Y = shift * np.linspace(1, 2, 5), np.stack([np.sin(x) * np.cos(y), -np.cos(x) * np.sin(y)], axis=-1)
    scipy.io.savemat(folder / "runs.mat", {"X": X[:200], "Y": Y[:200], "xy": nodes})
    for suffix, runs in ("", slice(200)), ("v", slice(200, 230)), ("t", slice(230, None)):
        np.save(folder / f"x{suffix}.npy", X[runs])
        np.save(folder / f"y{suffix}.npy", Y[runs])
    np.save(folder / "new.npy", X[230:])
    np.save(folder / "grid.npy", random.uniform(1, 3, (10, 2)))


def _light_curves(folder, random):
    t = 58_000 + np.sort(random.uniform(0, 30, (2, 60)))
    mag = 15 + np.sin(2 * np.pi * t / [[0.61], [1.7]]) + 0.05 * random.normal(size=t.shape)
    stars = pd.DataFrame({"oid": np.repeat([1, 2], 60), "mjd": t.ravel(), "mag": mag.ravel(), "magerr": 0.05})
    stars.rename(columns={"oid": "id"}).to_csv(folder / "stars.csv", index=False)
    np.savetxt(folder / "star.dat", stars[stars.oid == 1].drop(columns="oid"))
    survey = stars.assign(filtercode="zg")
    (folder / "ztf").mkdir()
    survey.to_parquet(folder / "ztf" / "field.parquet", index=False)
    for oid, star in survey.groupby("oid"):
        star.to_csv(folder / f"ztf_{oid}.csv", index=False)
    days = np.arange(0, 27, 0.02)
    flux = 1 - 0.01 * (days % 3.3 < 0.12) + random.normal(0, 0.001, len(days))
    Table({"TIME": days, "FLUX": flux, "FLUX_ERR": np.full(len(days), 0.001)}).write(folder / "tess_lc.fits")

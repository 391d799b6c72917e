"""Real light curves give their known periods, from Python and from the command line."""

import csv

import numpy as np
import pytest

import headrace as hr
from headrace.cli import main

# The frequency and the power of astropy's highest peak.
VARIABLES = {
    "linear_11375941.csv": (9.3018, 0.72894056),
    "linear_14752041.vot": (2.7402, 0.56096959),
    "linear_14752041_binary2.vot": (2.7402, 0.56096959),
    "macho_1.3444.614_B.dat": (1.0673, 0.44327172),
}

# The good rows, the range of periods, and the period, depth and likelihood of astropy's highest peak.
PLANETS = {
    "tess_tic25155310_lc.fits": (18_103, (1, 10), 3.289636, 53.9871, 8014.3447),
    "kepler_kic10666592.ecsv": (4_432, (1, 4), 2.204829, 6254.33, 275662.37),
    "k2_epic201367065.csv": (3_632, (1, 30), 10.054967, 0.00118596, 2.7426989e-05),
}


@pytest.fixture
def real(data_dir):
    def real(name):
        if name.endswith((".fits", ".ecsv", ".vot")):
            pytest.importorskip("astropy")
        return data_dir / "period" / "real" / name

    return real


@pytest.fixture
def command(tmp_path, main_device):
    def command(path, options):
        output = tmp_path / "peaks.csv"
        assert main(["period", str(path), "-o", str(output), "--device", main_device, *options.split()]) == 0
        return rows_of(output)

    return command


def rows_of(path):
    with path.open(newline="", encoding="utf-8") as file:
        return list(csv.DictReader(file))


def column(rows, name):
    return np.array([float(row[name]) for row in rows])


@pytest.mark.parametrize("name", VARIABLES)
def test_variable_stars(real, name, main_device):
    grid = hr.period.Grid(0.5, 1e-4, 195_001)
    top = hr.period.lomb_scargle(hr.period.read(real(name)), frequency=grid, peaks=1, device=main_device)
    assert top.frequency[0, 0] == pytest.approx(VARIABLES[name][0], abs=1e-9)
    assert top.value[0, 0] == pytest.approx(VARIABLES[name][1], abs=1e-4)


@pytest.mark.parametrize("name", VARIABLES)
def test_variable_stars_by_command(real, command, name):
    (row,) = command(real(name), "--min-period 0.05 --max-period 2")
    assert (row["id"], row["rank"]) == (name.rpartition(".")[0], "1")
    assert 1 / float(row["period"]) == pytest.approx(VARIABLES[name][0], abs=2e-4)


@pytest.mark.parametrize(("search", "options"), [("lomb_scargle", {"nterms": 6}), ("pdm", {"nbins": 20})])
def test_an_eclipsing_binary_has_twice_the_sinusoids_period(real, search, options, main_device):
    curve = hr.period.read(real("linear_14752041.vot"))[0]
    frequency = np.concatenate([np.linspace(-1e-3, 1e-3, 201) + center for center in (1.3701, 2.7402)])
    found = getattr(hr.period, search)(*curve, frequency=frequency, device=main_device, **options)
    assert found.best_period == pytest.approx(0.729884, abs=3e-5)


@pytest.mark.parametrize("name", PLANETS)
def test_planets(real, name, main_device):
    rows, (shortest, longest), period, depth, likelihood = PLANETS[name]
    curves = hr.period.read(real(name))
    assert len(curves.t) == rows
    top = hr.period.bls(
        *curves[0],
        frequency=np.linspace(1 / longest, 1 / shortest, 20_001),
        search="duration",
        duration=[0.05, 0.1, 0.15],
        objective="likelihood",
        sign="dip",
        precision="double",
        peaks=1,
        device=main_device,
    )
    assert top.period[0] == pytest.approx(period, abs=1e-6)
    assert (top.depth[0], top.value[0]) == pytest.approx((depth, likelihood), rel=1e-5)


@pytest.mark.parametrize("name", PLANETS)
def test_planets_by_command(real, command, name):
    rows, (shortest, longest), period, *_ = PLANETS[name]
    (row,) = command(real(name), f"--method bls --min-period {shortest} --max-period {longest}")
    assert int(row["n_points"]) == rows
    assert float(row["period"]) == pytest.approx(period, rel=2e-3)
    assert float(row["depth"]) > 0


def test_a_survey_of_rr_lyrae_stars(real, main_device):
    catalog = rows_of(real("sdss_rrlyrae_periods.csv"))
    curves = hr.period.read(real("sdss_rrlyrae.csv"), group="oid", band="g", missing=[-99.99, 99.999])
    assert curves.ids.tolist() == [int(row["oid"]) for row in catalog]
    np.testing.assert_array_equal(np.diff(curves.offsets), column(catalog, "n_good_g"))
    grid = hr.period.Grid(1 + 1 / 16000, 1 / 16000, 64_000)
    top = hr.period.lomb_scargle(curves, frequency=grid, peaks=1, precision="double", device=main_device)
    np.testing.assert_allclose(top.frequency[:, 0], column(catalog, "astropy_best_frequency_g"), rtol=0, atol=1e-7)
    np.testing.assert_allclose(top.value[:, 0], column(catalog, "astropy_best_power_g"), rtol=0, atol=2e-9)
    assert np.sum(np.abs(top.frequency[:, 0] - 1 / column(catalog, "catalog_period")) < 3e-4) == 49


def test_a_survey_of_rr_lyrae_stars_by_command(real, command):
    catalog = rows_of(real("sdss_rrlyrae_periods.csv"))
    options = "--group oid --band g --missing -99.99 --missing 99.999 --min-period 0.2 --max-period 1"
    rows = command(real("sdss_rrlyrae.csv"), options)
    assert [row["id"] for row in rows] == [row["oid"] for row in catalog]
    # Each star has a grid of its own here, so near ties between aliases may fall the other way.
    assert np.sum(np.abs(column(rows, "frequency") - column(catalog, "astropy_best_frequency_g")) < 3e-4) >= 54
    assert np.sum(np.abs(column(rows, "frequency") - 1 / column(catalog, "catalog_period")) < 3e-4) >= 46

"""`headrace period`: its table, its pictures, and its manners with bad files and curves."""

import csv
import gzip
import json
from pathlib import Path

import numpy as np
import pytest

import headrace as hr
from headrace.cli import period_files
from headrace.plot.period import periodogram_figure

SEARCH = "period --min-period 0.4 --max-period 5 -o peaks.csv"
FUNCTIONS = {"ls": "lomb_scargle", "bls": "bls", "ce": "conditional_entropy", "pdm": "pdm"}


def star(period, n=200):
    rng = np.random.default_rng(n)
    t = 2458000 + np.sort(rng.uniform(0, 40, n))
    return {"hjd": t, "mag": 15 + np.sin(2 * np.pi * t / period) + rng.normal(0, 0.05, n), "magerr": np.full(n, 0.05)}


def survey(stars):
    columns = {"oid": [name for name, columns in stars.items() for _ in columns["hjd"]]}
    return columns | {key: np.concatenate([columns[key] for columns in stars.values()]) for key in star(1)}


def peaks():
    with Path("peaks.csv").open(newline="", encoding="utf-8") as file:
        return list(csv.DictReader(file))


def periods():
    return {row["id"]: pytest.approx(float(row["period"]), rel=0.01) for row in peaks() if row["rank"] == "1"}


@pytest.mark.parametrize("method", FUNCTIONS)
def test_the_table_holds_the_librarys_peaks(cli, save, method):
    save("a.csv", columns := star(1.3))
    report = cli.json(f"{SEARCH} a.csv --method {method} --peaks 3 --plot plots --device cpu --memory 200MB")
    assert (report["curves"], report["failed"], report["rows"]) == (1, 0, 3)
    bounds = {"minimum_frequency": 1 / 5, "maximum_frequency": 1 / 0.4}
    grid = (hr.period.transit_grid if method == "bls" else hr.period.autofrequency)(columns["hjd"], **bounds)
    top = getattr(hr.period, FUNCTIONS[method])(*columns.values(), frequency=grid, peaks=3, device="cpu")
    rows = peaks()
    assert [(row["id"], row["rank"], row["n_points"]) for row in rows] == [("a", rank, "200") for rank in "123"]
    for name in "period", "value", "significance", *(("depth", "transit_time") if method == "bls" else ()):
        np.testing.assert_allclose([float(row[name]) for row in rows], getattr(top, name), rtol=1e-12)
    assert Path(rows[0]["plot"]).read_bytes().startswith(b"\x89PNG")
    assert list(Path("plots").iterdir()) == [Path("plots/a.png")]


def test_padding_is_left_out(cli, save):
    save("a.csv", star(1.3))
    cli.ok("period a.csv -o peaks.csv --min-period 1.25 --max-period 1.35 --peaks 50")
    assert 1 <= len(peaks()) < 5


def test_bad_files_and_curves_are_named_and_the_rest_searched(cli, save):
    flat, negative = star(1) | {"mag": np.ones(200)}, star(1) | {"magerr": np.full(200, -1.0)}
    empty = star(1) | {"mag": np.full(200, np.nan)}
    stars = {"one": star(0.7), "flat": flat, "short": star(1, 2), "negative": negative, "empty": empty, "two": star(2)}
    save("survey.csv", survey(stars))
    Path("junk.csv").write_bytes(b"\x00\x01")
    Path("folder").mkdir()
    status, out, err = cli.run(f"{SEARCH} junk.csv survey.csv absent.csv folder --group oid --json")
    assert (status, json.loads(out)["failed"], periods()) == (1, 7, {"one": 0.7, "two": 2})
    for name in "junk.csv", "absent.csv", "folder", "'flat'", "'short'", "'negative'", "'empty'":
        assert sum(name in line for line in err.splitlines()) == 1, err
    assert "--missing -1" in err


def test_one_wild_time_spoils_one_curve(cli, save):
    wild = star(1)
    wild["hjd"][0] = -1e18
    save("survey.csv", survey({"one": star(0.7), "wild": wild, "two": star(2)}))
    status, _, err = cli.run(f"{SEARCH} survey.csv --group oid")
    assert (status, periods(), err.count("\n")) == (1, {"one": 0.7, "two": 2}, 1)
    assert "'wild'" in err


def test_nothing_searched_writes_nothing(cli, save):
    Path("peaks.csv").write_text("earlier")
    save("flat.csv", star(1) | {"mag": np.ones(200)})
    assert "flat.csv" in cli.refuses(f"{SEARCH} flat.csv")
    status, out, err = cli.run(f"{SEARCH} flat.csv absent.csv")
    assert (status, out, err.count("\n"), Path("peaks.csv").read_text()) == (2, "", 3, "earlier")


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ("-o a.csv", "it is the input"),
        ("-o p.parquet", "written as CSV"),
        ("-o nowhere/p.csv", "no folder"),
        ("-o p.csv --plot a.csv", "it is a file"),
        ("-o p.csv --plot p.csv", "choose another folder"),
        ("-o p.csv --min-period 0", "positive"),
        ("-o p.csv --max-period nan", "positive"),
        ("-o p.csv --min-period 2 --max-period 1", "below --max-period"),
        ("-o p.csv --peaks 0", "--peaks"),
        ("-o p.csv --method fft", "--method"),
        ("-o p.csv --time jd", "no column 'jd'"),
        ("-o p.csv --band g", "--band-column"),
        ("-o p.csv --min-period 1 --memory 1kB", "--memory"),
    ],
)
def test_bad_options(cli, save, options, message):
    save("a.csv", star(1.3))
    assert message in cli.refuses(f"period a.csv {options}")


def test_bands_stars_and_sentinels(cli, save):
    columns = survey({2**62 + 1: star(0.7), 2**62 + 2: star(2)}) | {"band": ["g", "r"] * 200}
    columns["mag"][0] = -99.99
    save("survey.csv", columns)
    assert "choose one with --band" in cli.refuses(f"{SEARCH} survey.csv --group oid")
    assert "pass --group oid" in cli.refuses(f"{SEARCH} survey.csv --band g")
    assert "pass --missing -99.99" in cli.run(f"{SEARCH} survey.csv --group oid --band g")[2]
    assert cli.run(f"{SEARCH} survey.csv --group oid --band g --missing -99.99")[::2] == (0, "")
    assert periods() == {str(2**62 + 1): 0.7, str(2**62 + 2): 2}
    assert [(row["n_points"], row["n_dropped"]) for row in peaks()] == [("99", "1"), ("100", "0")]


def test_files_with_one_stem_stay_apart(cli, save):
    Path("night").mkdir()
    save("a.csv", star(0.7))
    save("night/a.csv", star(2))
    Path("b.1.csv.gz").write_bytes(gzip.compress(Path("a.csv").read_bytes()))
    cli.ok(f"{SEARCH} a.csv night/a.csv night/../a.csv b.1.csv.gz")
    assert periods() == {"a.csv": 0.7, "night/a.csv": 2, "b.1": 0.7}


def test_a_star_in_two_files_warns(cli, save):
    for name in "a.csv", "b.csv":
        save(name, survey({7: star(1)}))
    assert "b.csv: some ids are also in an earlier file" in cli.run(f"{SEARCH} a.csv b.csv --group oid")[2]
    assert [(row["id"], row["file"]) for row in peaks()] == [("7", "a.csv"), ("7", "b.csv")]


def test_any_id_makes_a_safe_name_for_a_plot(cli, save):
    ids = ["../up", "a/b", "a_b", "A_B", "é" * 200, r"$\frac{$"]
    save("survey.csv", survey({name: star(1, 20) for name in ids}))
    cli.ok(f"{SEARCH} survey.csv --group oid --plot plots")
    assert [row["id"] for row in peaks()] == ids
    assert {Path(row["plot"]) for row in peaks()} == set(Path("plots").iterdir())
    assert len({path.name.lower() for path in Path().rglob("*.png")}) == len(ids)


def test_batches_change_nothing_and_files_are_read_as_needed(cli, save, monkeypatch):
    names = [f"{index}.csv" for index in range(7)]
    for index, name in enumerate(names):
        save(name, dict(list(star(0.5 + index / 2, 100 + index).items())[: 2 + index % 2]))
    cli.ok(SEARCH, *names)
    whole, events = peaks(), []
    read, search = period_files.read_file, hr.period.lomb_scargle
    monkeypatch.setattr(period_files, "_BATCH_POINTS", 250)
    monkeypatch.setattr(period_files, "read_file", lambda *given: events.append("r") or read(*given))
    monkeypatch.setattr(hr.period, "lomb_scargle", lambda *given, **more: events.append("s") or search(*given, **more))
    cli.ok(SEARCH, *names)
    assert (peaks(), "".join(events)) == (whole, "rrrsrrrsrs")


def test_a_failure_halfway_leaves_no_table(cli, save, monkeypatch):
    def lost(*_, **__):
        raise RuntimeError("the GPU is gone")

    save("a.csv", star(1))
    monkeypatch.setattr(hr.period, "lomb_scargle", lost)
    assert "the GPU is gone" in cli.refuses(f"{SEARCH} a.csv")


def test_notes(cli):
    for name in "abc":
        np.savetxt(f"{name}.dat", np.column_stack(list(star(1.3).values())))
    status, _, err = cli.run("period a.dat b.dat c.dat -o peaks.csv")
    assert (status, err.count("\n")) == (0, 2)
    assert "a.dat and 2 more files: there is no header" in err
    assert "periods below 0.079" in err


def test_a_thinned_spectrum_keeps_its_extremes():
    frequency, power = np.linspace(0, 50, 1_000_001), np.zeros(1_000_001)
    power[[3, 400_000, 999_998]], power[700_000], power[9] = (1, 2, 3), -1, np.nan
    x, y = periodogram_figure(frequency[::-1], power[::-1], label="p").axes[0].lines[0].get_data()
    assert len(x) < 10_000
    assert y[y != 0].tolist() == [1, 2, -1, 3]
    np.testing.assert_array_equal(x[y != 0], 1 / frequency[[3, 400_000, 700_000, 999_998]])


def test_the_folded_panel(tmp_path):
    curve = [10.5, 11.0, 14.5, np.nan], [1, 2, 3, 4], None
    figure = periodogram_figure([0.5], [1.0], label="$", peaks=[0.5, np.nan], curve=curve, period=2, t0=10.5, title="$")
    figure.savefig(tmp_path / "plot.png")
    assert figure.axes[1].lines[0].get_xydata().tolist() == [[0, 1], [0.25, 2], [0, 3]]


def test_plain_times(cli, save):
    save("star.csv", {"time": 100101 + 100 * np.arange(12), "mag": np.arange(12) % 3})
    status, _, err = cli.run("period star.csv -o peaks.csv")
    assert (status, "pass --plain-times" in err) == (2, True)
    assert cli.run("period star.csv -o peaks.csv --plain-times")[0] == 0

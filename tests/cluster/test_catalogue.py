"""`headrace period --scheduler`, against the search of one file with all the rows."""

import json
import os
import shutil
import signal
import subprocess
import sys
import threading
import time
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from headrace.cli import catalogue_spans, main

distributed = pytest.importorskip("distributed")

OPTIONS = ["--group", "OID", "--band", "g", "--min-period", "0.3", "--peaks", "2", "--device", "cpu"]
POINTS = 40


def stars(count):
    random = np.random.default_rng(0)
    t, period = random.uniform(0, 60, (count, POINTS)), random.uniform(0.5, 5, (count, 1))
    mag = 15 + np.sin(2 * np.pi * t / period) + 0.1 * random.normal(size=t.shape)
    bands = np.where(np.arange(t.size) % 5 == 4, "r", "g")
    return pd.DataFrame(
        {"oid": np.arange(count).repeat(POINTS), "mjd": t.ravel(), "mag": mag.ravel(), "magerr": 0.1, "band": bands}
    )


def write(folder, table, cuts):
    for k, (first, end) in enumerate(zip([0, *cuts], [*cuts, len(table)], strict=True)):
        path = folder / f"field={k // 2}" / f"part.{k:02}.parquet"
        path.parent.mkdir(parents=True, exist_ok=True)
        table[first:end].to_parquet(path, index=False)
    (folder / "_metadata").write_text("not a partition")


def start_cluster(workers):
    return distributed.LocalCluster(
        n_workers=workers,
        threads_per_worker=1,
        host="127.0.0.1",
        dashboard_address=None,
        scheduler_kwargs={"dashboard_address": "127.0.0.1:0"},
    )


@pytest.fixture(scope="module")
def address():
    with start_cluster(2) as cluster:
        yield cluster.scheduler_address


@pytest.fixture
def catalogue(tmp_path):
    """Uneven, with an empty partition, a curve over two partitions and one over three."""
    table = stars(30)
    write(tmp_path / "in", table, [5 * POINTS, 5 * POINTS, 9 * POINTS + 7, 20 * POINTS + 3, 20 * POINTS + 30])
    table.to_parquet(tmp_path / "all.parquet")
    return tmp_path / "in"


def search(catalogue, scheduler, capsys, *more, status=0):
    capsys.readouterr()
    found = main(
        [
            "period",
            str(catalogue),
            "--scheduler",
            scheduler,
            "-o",
            str(catalogue.parent / "out"),
            "--json",
            *OPTIONS,
            *more,
        ]
    )
    said = capsys.readouterr()
    assert found == status, said.err
    return json.loads(said.out or "{}"), said.err


def assert_as_one_file(folder, without=(), status=0):
    assert main(["period", str(folder / "all.parquet"), "-o", str(folder / "all.csv"), *OPTIONS]) == status
    expected = pd.read_csv(folder / "all.csv").drop(columns="file")
    expected = expected[~expected["id"].isin(without)].reset_index(drop=True)
    found = (
        pd.read_parquet(folder / "out", partitioning=None)
        .astype({"id": int})
        .sort_values(["id", "rank"], ignore_index=True)
    )
    pd.testing.assert_frame_equal(found[expected.columns], expected, rtol=1e-12)


def written(folder):
    return {path: path.stat().st_mtime_ns for path in folder.rglob("*.parquet")}


@pytest.mark.parametrize("workers", [1, 2, 3, "local"])
def test_workers_agree_with_one_process(catalogue, capsys, workers):
    if workers == "local":
        report, _ = search(catalogue, "local", capsys)
    else:
        with start_cluster(workers) as cluster:
            report, _ = search(catalogue, cluster.scheduler_address, capsys)
    assert (report["curves"], report["searched"], len(written(catalogue.parent / "out"))) == (30, 6, 6)
    assert_as_one_file(catalogue.parent)


def test_ids_are_shuffled_in_a_large_catalogue(catalogue, address, capsys, monkeypatch):
    monkeypatch.setattr(catalogue_spans, "_IDS_IN_A_BUCKET", 10)
    search(catalogue, address, capsys)
    assert_as_one_file(catalogue.parent)
    monkeypatch.setattr(catalogue_spans, "_MOST_SPANNING", 3)
    assert "partition the catalogue by star" in search(catalogue, address, capsys, status=2)[1]


def test_a_second_run_does_only_what_is_missing(catalogue, address, capsys):
    out = catalogue.parent / "out"
    search(catalogue, address, capsys)
    files = sorted(before := written(out))
    files[0].unlink()
    files[3].write_bytes(files[3].read_bytes()[:-9])
    (out / ".headrace-0.tmp").touch()
    report, _ = search(catalogue, address, capsys)
    assert (report["curves"], report["searched"]) == (30, 2)
    assert [path for path in files if written(out)[path] != before[path]] == [files[0], files[3]]
    assert not list(out.rglob(".*"))
    assert search(catalogue, address, capsys)[0]["searched"] == 0
    os.utime(catalogue / "field=2" / "part.05.parquet")  # Which also ends a curve of another.
    assert search(catalogue, address, capsys)[0]["searched"] == 2
    assert_as_one_file(catalogue.parent)


def test_a_damaged_partition_is_named_and_can_be_mended(catalogue, address, capsys):
    bad = catalogue / "field=1" / "part.03.parquet"
    whole = bad.read_bytes()
    bad.write_bytes(whole[:100])
    assert "part.03.parquet: the file is not Parquet, or is damaged" in search(catalogue, address, capsys, status=2)[1]
    assert not written(catalogue.parent / "out")  # Any curve might go on in it.
    bad.write_bytes(whole)
    search(catalogue, address, capsys)
    assert_as_one_file(catalogue.parent)


def test_a_partition_that_fails_keeps_no_outdated_peaks(catalogue, address, capsys):
    search(catalogue, address, capsys)
    first = catalogue / "field=0" / "part.00.parquet"
    pd.read_parquet(first).drop(columns="mag").to_parquet(first)
    assert search(catalogue, address, capsys, status=1)[0]["unsearched"] == 1
    assert len(written(catalogue.parent / "out")) == 5
    first.rename(first.with_name("renamed.parquet"))
    (catalogue / "field=0" / "part.01.parquet").unlink()
    assert "partitions that this catalogue lacks" in search(catalogue, address, capsys, status=2)[1]


@pytest.mark.parametrize("columns", [["band"], ["oid"], ["band", "oid"]])
def test_folders_stand_for_columns(tmp_path, address, capsys, columns):
    stars(3).to_parquet(tmp_path / "in", partition_cols=columns)
    stars(3).to_parquet(tmp_path / "all.parquet")
    search(tmp_path / "in", address, capsys, "--band", "G", status=2)  # Which finds no peaks, and so can be mended.
    search(tmp_path / "in", address, capsys)
    assert_as_one_file(tmp_path)


def test_partitions_are_known_by_their_content(catalogue, address, capsys):
    (catalogue / "field=1" / "part.02.parquet").rename(catalogue / "field=1" / "part.02")
    (catalogue / "README").write_text("stars")
    assert "passed over 1 file" in search(catalogue, address, capsys)[1]
    assert_as_one_file(catalogue.parent)


def test_a_partition_without_a_good_row_is_counted(tmp_path, address, capsys):
    table = stars(4)
    table.loc[: POINTS + 9, "mag"] = np.nan
    write(tmp_path / "in", table, [POINTS + 10])
    table.to_parquet(tmp_path / "all.parquet")
    assert search(tmp_path / "in", address, capsys, status=1)[0]["failed"] == 1
    assert_as_one_file(tmp_path, status=1)


@pytest.mark.parametrize(
    ("change", "options", "message"),
    [
        (lambda rows: rows.assign(band="r"), ["--group", "oid"], "the band is 'r' and not 'g'; choose one with --band"),
        (lambda rows: rows.rename(columns={"mjd": "jd"}), ["--group", "oid"], "the time is 'jd' and not 'mjd'"),
        (lambda rows: rows, [], "name its column with --group"),
    ],
)
def test_unlike_halves_are_not_joined(tmp_path, address, capsys, change, options, message):
    table = stars(1).assign(band="g")
    (tmp_path / "in").mkdir()
    table[:20].to_parquet(tmp_path / "in" / "a.parquet")
    change(table[20:]).to_parquet(tmp_path / "in" / "b.parquet")
    assert main(["period", str(tmp_path / "in"), "--scheduler", address, "-o", str(tmp_path / "out"), *options]) == 2
    assert message in capsys.readouterr().err


def test_a_task_that_outlives_its_run_writes_nothing(catalogue, address, capsys, monkeypatch):
    tasks = []
    monkeypatch.setattr("headrace.cli.catalogue._outcomes", lambda _client, missing, _bar: tasks.extend(missing) or [])
    search(catalogue, address, capsys, "--max-period", "0.4", status=2)
    monkeypatch.undo()
    search(catalogue, address, capsys)
    with pytest.raises(ValueError, match="a run with other settings"):
        tasks[0].run()
    assert_as_one_file(catalogue.parent)


def test_a_scattered_curve_is_refused_by_name_in_every_run(tmp_path, address, capsys):
    table = stars(3)
    write(tmp_path / "in", table, list(range(POINTS + 3, 2 * POINTS, 3)))
    table.to_parquet(tmp_path / "all.parquet")
    for _ in range(2):
        assert "curve '1' is spread over 14 partitions" in search(tmp_path / "in", address, capsys, status=1)[
            1
        ].replace('"', "'")
    assert_as_one_file(tmp_path, without=[1])


def test_a_killed_worker_loses_nothing(tmp_path, capsys):
    table = stars(6000)
    write(tmp_path / "in", table, list(range(20_010, len(table), 20_000)))
    table.to_parquet(tmp_path / "all.parquet")
    with start_cluster(2) as cluster:
        done_by_then = []

        def kill():
            while not (done := len(written(tmp_path / "out"))):
                time.sleep(0.002)
            os.kill(cluster.workers[0].pid, signal.SIGKILL)
            done_by_then.append(done)

        threading.Thread(target=kill, daemon=True).start()
        report, _ = search(tmp_path / "in", cluster.scheduler_address, capsys)
    assert done_by_then[0] < report["searched"] == 12
    assert_as_one_file(tmp_path)


def test_refusals(catalogue, address, capsys):
    def refusal(*more, source=catalogue, scheduler=address):
        return search(source, scheduler, capsys, *more, status=2)[1]

    out = catalogue.parent / "out"
    assert "no column" in refusal("--value", "flux")
    search(catalogue, address, capsys)  # Nothing was written, so the folder takes other settings.
    before = written(out)
    assert "other settings (--peaks was 2, and is 3)" in refusal("--peaks", "3")
    assert "--max-period was left out, and is 9.0" in refusal("--max-period", "9")
    assert "--plot does not go" in refusal("--plot", "pictures")
    assert "overlaps the catalogue" in refusal("-o", str(catalogue / "peaks"))
    assert "it is a file" in refusal("-o", str(catalogue.parent / "all.parquet"))
    assert "no such file" in refusal(source=catalogue.parent / "absent")
    assert "no Dask scheduler answers" in refusal(scheduler="nonsense://127.0.0.1")
    (out / "_headrace.json").unlink()
    assert "no readable _headrace.json" in refusal()
    assert written(out) == before
    shutil.rmtree(out)
    out.mkdir()
    (out / "notes.txt").touch()
    assert "holds other files" in refusal()


def test_the_example():
    example = Path(__file__).parents[2] / "examples" / "cluster" / "blocks.py"
    said = subprocess.run([sys.executable, example], capture_output=True, text=True, check=True).stdout
    assert "mean miss 0.00" in said and float(said.split()[-1]) < 1e-12

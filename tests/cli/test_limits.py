"""Past a limit, the answer is one line and status 2, in a process with 4 GB of address space and little time."""

import gzip
import io
import os
import re
import subprocess
import sys
import zipfile
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.csv
import pyarrow.parquet as pq
import pytest

from headrace.io import read_table
from headrace.io.packing import FREE_BYTES

pytestmark = pytest.mark.skipif("asan" in os.environ.get("LD_PRELOAD", ""), reason="the sanitizer maps terabytes")

FIT = "fit data --target y -o model.hr"
BYTES = r"[\d,]{13,} bytes of memory, and there is room for [\d,]+; "
SHEET = "xl/worksheets/sheet1.xml"

# Each thread maps memory of its own, so the room would otherwise depend on the machine's cores.
THREADS = dict.fromkeys(("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS"), "2")

# The seconds of CPU time are counted from after the imports. The slowest refusal takes a fraction of them.
SCRIPT = """
import math, resource, sys, time
resource.setrlimit(resource.RLIMIT_AS, (4_096_000_000,) * 2)
import headrace.cli.app, headrace.io
resource.setrlimit(resource.RLIMIT_CPU, (math.ceil(time.process_time()) + 6,) * 2)
sys.exit(headrace.cli.main())
"""

# The first argument is the address space beyond that of the imports.
ROOM_SCRIPT = """
import resource, sys
resource.setrlimit(resource.RLIMIT_AS, (2**40,) * 2)
import headrace.cli.app, headrace.io
mapped = int(open("/proc/self/statm").read().split()[0]) * resource.getpagesize()
resource.setrlimit(resource.RLIMIT_AS, (mapped + int(sys.argv.pop(1)),) * 2)
sys.exit(headrace.cli.main())
"""


@pytest.fixture
def refusal(tmp_path, monkeypatch):
    """Runs the command on a file named data, and returns its line. Nothing may be left behind."""
    monkeypatch.chdir(tmp_path)

    def refusal(line, content=None, stdin=None):
        if content is not None:
            Path("data").write_bytes(content.encode() if isinstance(content, str) else content)
        before = set(Path().iterdir())
        command = [sys.executable, "-c", SCRIPT, *line.split(), "--device", "cpu"]
        done = subprocess.run(
            command, stdin=stdin, capture_output=True, text=True, env=os.environ | THREADS, timeout=120
        )
        assert (done.returncode, done.stdout, done.stderr.count("\n")) == (2, "", 1), done.stderr
        assert set(Path().iterdir()) == before
        return done.stderr

    return refusal


def wide(columns):
    return ",".join(["y", *(f"c{index}" for index in range(1, columns))]) + ("\n" + "1," * (columns - 1) + "1") * 6


def workbook(*pieces):
    """With these pieces of XML as the rows of its sheet."""
    plain, packed = io.BytesIO(), io.BytesIO()
    pytest.importorskip("openpyxl").Workbook().save(plain)
    with zipfile.ZipFile(plain) as source, zipfile.ZipFile(packed, "w", zipfile.ZIP_DEFLATED) as archive:
        for name in set(source.namelist()) - {SHEET}:
            archive.writestr(name, source.read(name))
        with archive.open(SHEET, "w") as sheet:
            sheet.write(b'<worksheet xmlns="http://schemas.openxmlformats.org/spreadsheetml/2006/main"><sheetData>')
            sheet.writelines([*pieces, b"</sheetData></worksheet>"])
    return packed.getvalue()


def jets(points, advancer):
    return (
        f"qbmm: {{num_coords: 3, num_nodes: 27}}\ndomain: {{flow: yes, num_points: {points}}}\n"
        f"advancer: {{method: RK2, final_time: 1, output_dir: out, {advancer}}}\n"
    )


@pytest.mark.parametrize("line", [FIT, "period data -o peaks.csv"])
def test_columns(refusal, line):
    assert "has 100,001 columns, and the limit is 100,000" in refusal(line, wide(100_001))


def test_empty_lines(refusal):
    assert "has no header" in refusal(FIT, "\n" * 100_001 + wide(3))


def test_features(refusal):
    assert "make 30,001 features, and the limit is 30,000" in refusal(FIT, wide(30_002))


def test_categories(refusal):
    rows = "".join(f"{row},{chr(0x4E00 + row % 1001)}\n" for row in range(5000))
    assert "'town' has 1,001 different texts, and the limit is 1,000 categories" in refusal(FIT, "y,town\n" + rows)


@pytest.mark.parametrize("pack", [bytes, lambda text: gzip.compress(text, 1)], ids=["plain", "gzip"])
def test_categories_at_the_start_of_a_large_file(refusal, pack):
    rows = "".join(f"{row},{chr(0x4E00 + row % 1001) * 9}\n" for row in range(600_000))
    message = refusal(FIT, pack(f"y,town\n{rows}a,row,that,is,never,parsed\n".encode()))
    assert "error: data: column 'town' has at least 1,001 different texts, and the limit is 1,000 categories" in message


@pytest.mark.parametrize("charset", ["utf-8", "utf-16", "cp1252"])
def test_the_start_of_a_large_file_decides_nothing_else(tmp_path, monkeypatch, charset):
    monkeypatch.setattr("headrace.io.packing._CHUNK_BYTES", 20_001)
    (tmp_path / "data").write_bytes(("x;é\n" + "1,234;é\n" * 5000 + '1,234.5;"a\nb"\n').encode(charset))
    seen = []

    def preview(start):
        seen.append(len(start))
        raise ValueError("a doubt that later rows settle")

    table = read_table(tmp_path / "data", preview=preview)
    assert (len(table), table.column("é").labels, 1000 < seen[0] < 5000) == (5001, ("a\nb", "é"), True)


@pytest.mark.parametrize(
    ("line", "row", "message"),
    [
        (FIT, "1,2\n", f"reading the file needs more than {BYTES}"),
        ("period data -o peaks.csv", "1.5 2.5\n", f"reading the file needs more than {BYTES}"),
        (FIT, "\0", "holds binary data"),
    ],
    ids=["fit", "period", "zeros"],
)
def test_an_endless_pipe(refusal, line, row, message):
    script = (
        f"import os\nblock = {row.encode()!r} * 100_000\nfor _ in range(400_000_000 // len(block)): os.write(1, block)"
    )
    script += "\nimport time; time.sleep(600)"  # the refusal must not wait for more, or for an end
    with subprocess.Popen([sys.executable, "-c", script], stdout=subprocess.PIPE) as source:
        try:
            assert re.search(message, refusal(line.replace("data", "/dev/stdin"), stdin=source.stdout))
        finally:
            source.kill()


@pytest.mark.parametrize("line", [FIT, "fit data --format libsvm -o model.hr", "period data -o peaks.csv"])
def test_unpacked_size(refusal, line):
    ten_gigabytes = gzip.compress(b"1,1\n" * (1 << 22)) * 600
    assert "gzip data unpacks to more than 67,108,864 bytes and 200 times its size" in refusal(line, ten_gigabytes)


def test_a_large_file_that_packs_as_tables_do_is_read(tmp_path, monkeypatch):
    monkeypatch.setattr("headrace.io.packing.FREE_BYTES", 1000)
    (tmp_path / "data").write_bytes(gzip.compress(b"x,y\n" + b"".join(b"%d,0\n" % row for row in range(10_000))))
    assert read_table(tmp_path / "data").column("x").values.sum() == 49_995_000


def test_unpacked_size_of_a_workbook(refusal):
    content = workbook(*[b" " * (FREE_BYTES // 8)] * 9)
    assert "workbook unpacks to more than 67,108,864 bytes and 200 times its size" in refusal(FIT, content)
    size = content.rindex(b"PK\x01\x02") + 24  # of the last part, in the archive's directory
    declared = content[:size] + (3 << 30).to_bytes(4, "little") + content[size + 4 :]
    assert re.search(r"unpacks to 3,221,[\d,]+ bytes, and the limit is 2,147,483,648", refusal(FIT, declared))


def test_stray_cells_of_a_workbook(refusal):
    row = b'<row r="%d"><c r="%s%d"><v>1</v></c></row>'
    assert "limit of 1,048,576 rows" in refusal(FIT, workbook(row % (2 * 10**9, b"A", 2 * 10**9)))
    far = workbook(*(row % (number, b"XFD", number) for number in range(1, 20_000)))
    assert "spans more than 1,000,000 cells and under 1 in 100 is filled" in refusal(FIT, far)


def test_merged_cells_of_a_workbook(refusal):
    first = b'<row r="1"><c r="A1" t="str"><v>%s</v></c></row>' % (b"x" * 30_000)
    rows = (b'<row r="%d"><c r="B%d"><v>1</v></c></row>' % (number, number) for number in range(2, 5000))
    merged = b'</sheetData><mergeCells><mergeCell ref="A1:A1048576"/></mergeCells><sheetData>'
    assert "workbook unpacks to more than 67,108,864 bytes" in refusal(FIT, workbook(first, *rows, merged))


def test_a_file_beyond_memory(refusal):
    with Path("data").open("wb") as file:
        file.truncate(5 * 10**9)
    assert "data: reading the file needs 15,000,000,000 bytes of memory" in refusal(FIT)


def test_cells_beyond_memory(refusal):
    assert re.search(f"data: 300,005 lines of 1,000 cells need {BYTES}", refusal(FIT, wide(1000) + "\n" * 300_000))


@pytest.mark.parametrize(
    "line",
    [f"{FIT} --centers 5", "predict small.hr data -o out.csv", "period data -o peaks.csv --value y --min-period 1e3"],
    ids=["fit", "predict", "period"],
)
def test_a_long_table_is_refused_at_once_or_has_room(cli, line):
    values = np.random.default_rng(0).random((2, 1_500_000)).round(4)
    table = pa.table({"t": np.arange(1_500_000) / 1000, "a": values[0], "y": values[1]})
    pyarrow.csv.write_csv(table, "data")
    pyarrow.csv.write_csv(table[:100], "small")
    cli.ok("fit small --target y --centers 5 --penalty 1 -o small.hr")

    def run(limit):
        command = [sys.executable, "-c", ROOM_SCRIPT, str(limit), *line.split(), "--device", "cpu"]
        return subprocess.run(command, capture_output=True, text=True, env=os.environ | THREADS, timeout=120)

    limit, refused = 350_000_000, run(350_000_000)
    numbers = re.search(
        r"its 1,500,001 lines need ([\d,]+) bytes of memory, and there is room for ([\d,]+)", refused.stderr
    )
    assert numbers, refused.stderr
    needed, room = (int(number.replace(",", "")) for number in numbers.groups())
    done = run(limit + needed - room + 20_000_000)
    assert done.returncode == 0, done.stderr


def test_parquet_beyond_memory(refusal):
    zeros = pa.table({f"c{index}": pa.nulls(10**6, pa.int8()) for index in range(100)})
    with pq.ParquetWriter("data", zeros.schema) as writer:
        for _ in range(6):
            writer.write_table(zeros)
    assert re.search(f"data: 6,000,000 rows of 100 cells need {BYTES}", refusal(FIT))


def test_one_hot_features_beyond_memory(refusal):
    rows = "".join(f"{row}" + f",{chr(0x4E00 + row % 1000)}" * 25 + "\n" for row in range(60_000))
    message = refusal(FIT, "y," + ",".join(f"c{index}" for index in range(25)) + "\n" + rows)
    assert "60,000 rows of 25,000 features need 6,000,000,000 bytes" in message


def test_a_linear_model_beyond_memory(refusal):
    rows = "".join(f"{row}" + f",{chr(0x4E00 + row % 1000)}" * 16 + "\n" for row in range(20_000))
    message = refusal(FIT, "y," + ",".join(f"c{index}" for index in range(16)) + "\n" + rows)
    assert "linear model of 16,000 features, which scores the fit, needs 5,376,000,000 bytes" in message


def test_a_plot_beyond_memory(cli, save, monkeypatch):
    save("star.csv", {"t": np.arange(11), "mag": np.arange(11) % 3})
    monkeypatch.setattr("headrace.io.room.memory_room", lambda: 100_000)
    status, _, err = cli.run("period star.csv -o peaks.csv --min-period 0.01 --plot plots")
    assert (status, "no plot: 5,000 frequencies need 280,000 bytes of memory" in err) == (1, True)


def test_a_stored_array_beyond_memory(refusal):
    with pytest.importorskip("h5py").File("data", "w") as file:
        file.create_dataset("x", (10**6, 10**3), np.float64, chunks=True)
    assert "data needs 8,000,000,000 bytes of memory" in refusal("operator fit data data -o model.hr")


def test_size_of_a_configuration(refusal):
    assert "more than 30,000 bytes" in refusal("moments run data", "#" * 30_001)
    assert "more than 30,000 bytes" in refusal("moments run data", gzip.compress(b"#" * (1 << 24)) * 600)


def test_depth_of_a_configuration(refusal):
    assert "the limit is 100 brackets" in refusal("moments run data", "a: " + "[" * 29_000)
    assert "the limit is 100 brackets" in refusal("moments run data", "# " + "]" * 14_000 + "\na: " + "[" * 14_000)


def test_aliases_of_a_configuration(refusal):
    keys = ",".join(f"k{index}: *a" for index in range(900))
    sections = "".join(f"s{index}: *b\n" for index in range(900))
    content = f"a: &a [{'1,' * 4000}]\nb: &b {{{keys}}}\n{sections}"
    assert "with its aliases written out the file has more than 10,000 values" in refusal("moments run data", content)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (jets("1e10", "cfl: 0.5"), r"num_points is '1e10'; it must be a whole number from 10 to 1e\+09"),
        (jets("1e7", "cfl: 0.5"), "num_points is 10,000,000, which needs 7,680,000,000 bytes of memory"),
        (jets(100_002, "time_step: 1e-5, num_steps_write: 1"), "100,001 records of 1,600,000 numbers, and the limits"),
        (jets(100_002, "cfl: 0.5, num_steps_write: 1"), "records of 1,600,000 numbers, and the limits"),
        (jets(12, "time_step: 1e-8, num_steps: 1e9, num_steps_write: 2"), "limits are 10,000,000 records"),
    ],
    ids=["grid", "grid in memory", "numbers", "numbers by cfl", "records"],
)
def test_grid_and_output_of_a_configuration(refusal, content, message):
    assert re.search(message, refusal("moments run data", content))


@pytest.mark.parametrize(
    ("line", "message"),
    [
        (
            "period data -o peaks.csv --min-period 1e-9",
            r"asks for 4.5e\+10 frequencies, and the limit is 1,000,000,000",
        ),
        ("eigh study -o study --batch 100 --size 2000", "order 2,000 need 4,992,000,000 bytes of memory"),
        ("moments sweep --nodes 3 -o s.csv --sizes 2000 --trials 501", "1,002,000 rows, and the limit is 1,000,000"),
    ],
    ids=["period", "eigh", "sweep"],
)
def test_options(refusal, line, message):
    assert re.search(message, refusal(line, "t,mag\n" + "".join(f"{t},{t % 3}\n" for t in range(10))))

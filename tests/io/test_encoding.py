"""The encoding of a table as a matrix, and its stored form."""

import json

import numpy as np
import pytest

from headrace.io import Encoding, read_table


@pytest.fixture
def table(tmp_path):
    def table(text):
        (tmp_path / "table.csv").write_text(text)
        return read_table(tmp_path / "table.csv")

    return table


def fitted(table, train=None):
    *features, target = map(table.column, table.names)
    rows = np.arange(len(table))
    return Encoding.fit(table, features, target, rows=rows, train=rows[:train])


def encode(encoding, table):
    return encoding.matrix(table, encoding.read(table), np.arange(len(table)))


def test_held_out_rows_give_categories_but_no_statistics(table):
    source = table("x,c,y\n1,b,10\n3,a,30\n1000,new,1e6\n")
    encoding = fitted(source, train=2)
    assert encode(encoding, source).tolist() == [[-1, 0, 1, 0], [1, 1, 0, 0], [998, 0, 0, 1]]
    assert (encoding.target.mean, encoding.target.scale) == (20, 10)


@pytest.mark.parametrize("pair", ["1700000000001,1700000000003", "1e300,3e300", "1e-300,3e-300"])
def test_numbers_are_standardized_before_they_are_rounded(table, pair):
    source = table("x,y\n{},1\n{},2\n".format(*pair.split(",")))
    assert encode(fitted(source), source).tolist() == [[-1], [1]]


def test_a_constant_column_has_no_effect(table):
    encoding = fitted(table("x,y\n0.1,1\n0.1,2\n0.1,3\n"))
    assert encode(encoding, table("x\n0.1\n500\n")).tolist() == [[0], [0]]


def test_columns_keep_their_kind_and_are_matched_by_name(table):
    encoding = fitted(table("x,c,y\n1,07,0\n3,a,0\n1,b,0\n3,b,0\n"))
    assert encode(encoding, table("other,C,X\n0,07,5\n")).tolist() == [[3, 1, 0, 0]]


def test_an_unseen_category_names_its_cell(table):
    encoding = fitted(table("c,y\nOslo,1\nBern,2\n"))
    with pytest.raises(ValueError, match=r"row 2, column 'c': 'oslo' is a category .* such as 'Oslo', or"):
        encode(encoding, table("c\nBern\noslo\n"))


def test_a_value_beyond_float32_names_its_cell(table):
    encoding = fitted(table("x,y\n1,1\n2,2\n"))
    with pytest.raises(ValueError, match="row 1, column 'x': '1e200' is more than"):
        encode(encoding, table("x\n1e200\n"))


def test_near_twins_are_noted(table):
    source = table("c,y\nOslo,1\noslo,2\n")
    fitted(source)
    assert source.notes == ["column 'c' has 'Oslo' and 'oslo' as two categories"]


@pytest.mark.parametrize(("rows", "distinct", "message"), [(50, 50, "identifiers"), (3000, 1001, "limit is 1,000")])
def test_too_many_categories(table, rows, distinct, message):
    with pytest.raises(ValueError, match=f"column 'id'.*{message}.*--features"):
        fitted(table("id,y\n" + "".join(f"item{row % distinct},1\n" for row in range(rows))))


def test_json_round_trip(table):
    encoding = fitted(table("x,d,c,y\n0.1,2024-01-31,a,yes\n0.7,2024-03-01,b,no\n"))
    assert Encoding.from_json(encoding.to_json()) == encoding


@pytest.mark.parametrize(
    "damage",
    [{"scale": -1}, {"mean": float("nan")}, {"mean": "1"}, {"kind": "blob"}, {"name": 3}, {"categories": ["a"]}],
)
def test_damaged_fields_are_refused(table, damage):
    record = json.loads(fitted(table("x,y\n1,1\n2,2\n")).to_json())
    record["features"][0].update(damage)
    with pytest.raises(ValueError, match="damaged"):
        Encoding.from_json(json.dumps(record))


@pytest.mark.parametrize(
    ("text", "message"),
    [("", "damaged"), ("[]", "damaged"), ('{"version": 1}', "damaged"), ('{"version": 2}', "upgrade")],
)
def test_foreign_json_is_refused(text, message):
    with pytest.raises(ValueError, match=message):
        Encoding.from_json(text)

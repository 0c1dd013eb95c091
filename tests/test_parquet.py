"""Parquet is read and written in pieces, on many threads. Nothing that a user sees may depend on either."""

import csv
import datetime as dt
import io
from decimal import Decimal

import duckdb
import numpy as np
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import dqengine
from dqengine.errors import FileError
from dqengine.io import collector
from dqengine.io.parquet import file, joining, loading
from dqengine.runtime import parallel
from dqengine.table import codes
from support import cells

ROWS = 3000
RULES = {
    "Missing": {"required": "word"},
    "Repeated": {"unique": "rising"},
    "Low": {"range": "price", "min": 1},
    "Exact": {"fail_if": "amount = 0.25 OR small < 0"},
}


@pytest.fixture(autouse=True)
def small_pieces(monkeypatch):
    for module, name, value in [
        (file, "_SECTION_ROWS", 500),
        (file, "_LONG_GROUP", 200),
        (loading, "_BATCH_BYTES", 2048),
        (loading, "_SHORT_BATCH", 100),
        (loading, "_LANE_CELLS", 2000),
        (collector, "_SAMPLE", 64),
        (collector, "_LEAST_REPEATS", 4),
        (parallel, "_FEW_ROWS", 0),
        (codes, "BLOCK_ROWS", 1024),
    ]:
        monkeypatch.setattr(module, name, value)


def sample(seed=0):
    """Its columns take every route: codes of their own, a dictionary, a value a row, and a change of mind halfway."""
    chance, row = np.random.default_rng(seed), np.arange(ROWS)

    def column(values, kind=None):
        absent = (chance.random(ROWS) < 0.1) & (row > 600) | ((row >= 1000) & (row < 1600))
        return pa.array([None if gone else value for gone, value in zip(absent, values, strict=True)], kind)

    few = chance.integers(0, 9, ROWS).tolist()
    return pa.table(
        {
            "row": row,
            "small": column([n - 4 + i // 700 for i, n in enumerate(few)], pa.int16()),
            "rising": column((row // 2 * 2).tolist()),
            "long": column([2**62 + n * (i > 2000) * 10**6 for i, n in enumerate(few)]),
            "day": column([dt.date(2026, 1, 1 + n) for n in few]),
            "moment": column([dt.datetime(2026, 1, 1, n) for n in few]),
            "price": column([n / 4 for n in few]),
            "measure": column(chance.random(ROWS).tolist()),
            "amount": column([Decimal(n - 2) / 4 for n in few], pa.decimal128(12, 2)),
            "word": column(
                [["a", "", 'é "x"', "b,\nc", "longer than twelve"][(n + i // 2500) % 5] for i, n in enumerate(few)]
            ),
            "text": column([f"text {i * (i > 800)}" for i in range(ROWS)]),
            "truth": column([n > 3 for n in few]),
        }
    )


def as_glob(table, path):
    for start in range(0, ROWS, 75):
        pq.write_table(table[start : start + 75], path.with_name(f"in{start:04}.parquet"))


WRITERS = {
    "one row group": pq.write_table,
    "small row groups": lambda table, path: pq.write_table(table, path, row_group_size=70),
    "dictionaries given up": lambda table, path: pq.write_table(
        table, path, row_group_size=900, dictionary_pagesize_limit=200, write_batch_size=50
    ),
    "polars": lambda table, path: pl.from_arrow(table).write_parquet(path, row_group_size=400),
    "duckdb": lambda table, path: duckdb.connect().from_arrow(table).write_parquet(str(path), row_group_size=2048),
    "small files": as_glob,
}


def check(source, out=None, **options):
    return dqengine.validate({"tables": {"t": {"rules": RULES}}}, {"t": source}, out, **options).tables["t"]


@pytest.mark.parametrize("writer", WRITERS)
def test_any_file_gives_its_rows_and_the_flags_of_the_frame(tmp_path, writer):
    WRITERS[writer](table := sample(), tmp_path / "in.parquet")
    expected, written = check(table).flagged().to_pydict(), set()
    assert expected["DQ_Low"] == [int(price is not None and price < 1) for price in table["price"].to_pylist()]
    for threads in (1, 2, 64):
        check(tmp_path / "in*.parquet", tmp_path / f"{threads}", threads=threads, format="parquet")
        written.add((tmp_path / f"{threads}/t.parquet").read_bytes())
    (data,) = written
    assert pq.read_table(pa.BufferReader(data)).to_pydict() == expected


def test_a_qvd_has_the_same_cells_as_from_the_frame(tmp_path):
    pq.write_table(table := sample(1), tmp_path / "in.parquet", row_group_size=400)
    check(table, tmp_path / "frame")
    check(tmp_path / "in.parquet", tmp_path / "file", threads=64)
    assert cells(tmp_path / "file/t.qvd") == cells(tmp_path / "frame/t.qvd")


@pytest.mark.parametrize("limit", [1, 499, 1250])
def test_a_limit_may_end_inside_a_row_group(tmp_path, limit):
    pq.write_table(table := sample(), tmp_path / "in.parquet", row_group_size=400)
    assert (
        check(tmp_path / "in.parquet", limit=limit).flagged().to_pydict() == check(table[:limit]).flagged().to_pydict()
    )


def damage(path, group, column):
    chunk = pq.read_metadata(path).row_group(group).column(column)
    data = bytearray(path.read_bytes())
    data[(chunk.dictionary_page_offset or chunk.data_page_offset) + chunk.total_compressed_size - 1] ^= 1
    path.write_bytes(data)


@pytest.mark.parametrize("threads", [1, 64])
def test_the_first_damaged_file_is_the_one_named(tmp_path, threads):
    for name, column in [("a", 1), ("b", 2)]:
        pq.write_table(sample(), tmp_path / f"{name}.parquet", row_group_size=400, write_page_checksum=True)
        damage(tmp_path / f"{name}.parquet", 5, column)
    with pytest.raises(FileError, match=r"a\.parquet: .*checksum"):
        check(tmp_path / "*.parquet", threads=threads)


def test_joined_row_groups_are_the_file_that_pyarrow_writes_alone():
    table = sample().append_column("nested", pa.array([{"a": [i], "b": None} for i in range(ROWS)]))

    def written(starts):
        with pq.ParquetWriter(out := pa.BufferOutputStream(), table.schema, write_page_checksum=True) as writer:
            for start in starts:
                writer.write_table(table[start : start + 150])
        return out.getvalue()

    joining.join((written([start]) for start in range(0, ROWS, 150)), joined := io.BytesIO())
    assert joined.getvalue() == written(range(0, ROWS, 150)).to_pybytes()


@pytest.mark.parametrize("threads", [1, 64])
def test_csv_output_has_every_row(tmp_path, threads):
    check(table := sample(), tmp_path, format="csv", threads=threads)
    with (tmp_path / "t.csv").open(encoding="utf-8-sig", newline="") as text:
        rows = list(csv.DictReader(text))
    for name in ("row", "small", "word", "text", "amount"):
        assert [row[name] for row in rows] == ["" if v is None else str(v) for v in table[name].to_pylist()]


@pytest.mark.parametrize("change", ["another value", "to null", "from null", "swap"])
def test_diff_finds_one_change_in_any_column_of_shuffled_rows(tmp_path, change):
    left = sample()
    columns, expected = left.to_pydict(), {}
    for i, (name, values) in enumerate(list(columns.items())[1:]):
        at = next(row for row in range(2100 + i, ROWS) if (values[row] is None) == (change == "from null"))
        other = next(row for row in range(ROWS - 9, 0, -1) if values[row] not in (None, values[at]))
        if change == "swap":
            values[at], values[other] = values[other], values[at]
        else:
            values[at] = None if change == "to null" else values[other]
        expected[name] = 2 if change == "swap" else 1
    order = np.random.default_rng(0).permutation(ROWS - 5)
    left = left.append_column("same", left["word"])
    right = pa.table(columns | {"same": left["word"]}, left.schema).take(order)
    pq.write_table(left[5:], tmp_path / "left.parquet", row_group_size=700)
    pl.from_arrow(right).write_parquet(tmp_path / "right.parquet", row_group_size=130)
    found = dqengine.diff(tmp_path / "left.parquet", tmp_path / "right.parquet", "row", threads=64)
    assert {name: column.changed for name, column in found.columns.items()} == expected
    assert (found.only_left, found.only_right, found.compared[-1]) == (5, 5, "same")


def test_diff_finds_damage_in_a_column_that_has_no_change(tmp_path):
    for name in "ab":
        pq.write_table(sample(), tmp_path / f"{name}.parquet", row_group_size=400, write_page_checksum=True)
    assert dqengine.diff(tmp_path / "a.parquet", tmp_path / "b.parquet", "row").equal
    damage(tmp_path / "b.parquet", 6, 9)
    with pytest.raises(FileError, match=r"b\.parquet: .*checksum"):
        dqengine.diff(tmp_path / "a.parquet", tmp_path / "b.parquet", "row")


def test_no_damage_to_a_footer_does_worse_than_an_error(tmp_path):
    """pyarrow ends the process if it is asked about a column whose entry has the wrong size of histogram."""
    pq.write_table(pa.table({"word": ["a", None] * 200}), path := tmp_path / "t.parquet", store_schema=False)
    data, refused = path.read_bytes(), 0
    for at in range(len(data) - 8 - int.from_bytes(data[-8:-4], "little"), len(data) - 8):
        path.write_bytes(data[:at] + bytes([data[at] ^ 2]) + data[at + 1 :])
        try:
            dqengine.profile(path)
        except FileError:
            refused += 1
    assert refused > 10

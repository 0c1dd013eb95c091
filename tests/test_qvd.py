import datetime as dt
import random
from decimal import Decimal

import duckdb
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import pyqvd
import pytest

import dqengine
import qvd_lint
from dqengine import FileError
from support import cells, file_with, flags, validate, write_qvd, write_raw_qvd

TYPED = pa.table({
    "%Key é": [1, 2**40, None],
    "real <&>": [0.1, None, -1e300],
    "text": ["007", "", None],
    "day": [dt.date(2026, 1, 31), None, dt.date(1, 1, 1)],
    "at": [dt.datetime(2026, 1, 31, 9, 30, 1, 250000), dt.datetime(9999, 12, 31, 23, 59, 59), None],
    "time": [dt.time(9, 30), None, dt.time(0)],
    "span": [dt.timedelta(hours=30), dt.timedelta(minutes=-1), None],
    "nothing": pa.nulls(3, pa.string()),
})  # fmt: skip


@pytest.mark.parametrize("rows", [3, 1, 0])
def test_a_frame_comes_back(tmp_path, rows):
    dqengine.write_qvd(TYPED[:rows], tmp_path / "t.qvd")
    cells(tmp_path / "t.qvd")
    assert dqengine.read_qvd(tmp_path / "t.qvd").to_pydict() == TYPED[:rows].to_pydict()
    assert pyqvd.QvdTable.from_qvd(tmp_path / "t.qvd").columns == TYPED.column_names


def test_dates_that_we_make_are_tagged_duals(tmp_path):
    dqengine.write_qvd(TYPED, tmp_path / "t.qvd")
    written, fields = cells(tmp_path / "t.qvd"), qvd_lint.Qvd(tmp_path / "t.qvd").fields
    assert (written["day"][0], written["at"][0][1]) == ((46053, "2026-01-31"), "2026-01-31 09:30:01.250")
    assert [text for _, text in written["span"][:2]] == ["30:00:00", "-00:01:00"]
    tags = {name: [tag.text for tag in field.element.find("Tags")] for name, field in fields.items()}
    assert tags["day"] == ["$numeric", "$integer", "$timestamp", "$date"]
    assert (tags["real <&>"], tags["text"], tags["nothing"]) == (["$numeric"], ["$ascii", "$text"], [])


def test_other_arrow_types(tmp_path):
    table = pa.table({
        "long": [9007199254740993], "huge": pa.array([2**64 - 1], pa.uint64()), "money": [Decimal("1.50")],
        "yes": [True], "single": pa.array([0.1], pa.float32()), "nan": [float("nan")], "inf": [float("inf")],
        "list": [[1, 2]], "zoned": [dt.datetime(2026, 1, 1, 23, tzinfo=dt.UTC)],
        "category": pa.DictionaryArray.from_arrays([1], ["x", "y"]),
    })  # fmt: skip
    dqengine.write_qvd(table, tmp_path / "t.qvd", timezone="Europe/Paris")
    assert [column[0] for column in cells(tmp_path / "t.qvd").values()] == [
        (None, "9007199254740993"), (None, "18446744073709551615"), (1.5, "1.50"), (1, "true"), (0.1, None), None,
        (None, "inf"), (None, "[1, 2]"), (46024, "2026-01-02 00:00:00"), (None, "y"),
    ]  # fmt: skip


def test_a_mixed_column_loses_nothing(tmp_path):
    path = write_qvd(tmp_path / "t.qvd", x=[(1, None), (2.5, "2.50"), "N/A", None], zip=[(5021, "05021")] * 4)
    assert dqengine.read_qvd(path).to_pydict() == {"x": ["1", "2.50", "N/A", None], "zip": ["05021"] * 4}


@pytest.mark.parametrize(
    ("kind", "fmt", "number", "shown"),
    [
        ("DATE", "D MMM YY", 46053, "31 Jan 26"),
        ("DATE", "WWWW, MMMM DD YYYY", 46053, "Saturday, January 31 2026"),
        ("DATE", "M/D/YYYY", 20260131, "20260131"),
        ("TIMESTAMP", "M/D/YYYY h:mm:ss[.fff] TT", 35250.75, "7/4/1996 6:00:00 PM"),
        ("MONEY", "$#,##0.00;($#,##0.00)", -1234567.891, "($1,234,567.89)"),
        ("FIX", "0.0%", 0.256, "25.6%"),
        ("INTEGER", "00000", 21, "00021"),
        ("REAL", "##############", 1.25, "1.25"),
    ],
)
def test_a_bare_number_is_shown_by_its_format(tmp_path, kind, fmt, number, shown):
    field = {"name": "x", "symbols": [(number, None)], "codes": [0], "type": kind, "fmt": fmt}
    assert flags(write_raw_qvd(tmp_path / "t.qvd", [field]), {"forbidden": "x", "values": [shown]}) == [1]


@pytest.mark.parametrize(
    ("field", "expected"),
    [
        ({"symbols": [(1, None)], "codes": [0, 1]}, [(1, None), None]),
        ({"symbols": [(1, None)], "codes": [2, 1], "bias": -2}, [(1, None), None]),
        ({"symbols": [(1, None)], "codes": [2, 2], "bias": -2}, [(1, None)] * 2),
        ({"symbols": [(None, "a"), (None, "a")], "codes": [0, 1]}, [(None, "a")] * 2),
        ({"symbols": [(1, "1"), (1, "01")], "codes": [0, 1]}, [(1, "1")] * 2),
        ({"symbols": [(None, "unused"), (2, None)], "codes": [1, 1]}, [(2, None)] * 2),
        ({"symbols": [(float("nan"), None), (float("inf"), None)], "codes": [0, 1]}, [None, (None, "inf")]),
    ],
    ids=["qvdrs null", "null as -1", "needless bias", "repeated text", "repeated number", "unused", "not finite"],
)
def test_other_writers_fields_are_put_in_qliks_shape(tmp_path, field, expected):
    sound = {"name": "sound", "symbols": [(7, "007"), (None, "é")], "codes": [1, 0]}
    validate(
        write_raw_qvd(tmp_path / "in.qvd", [sound, {"name": "x", **field}]), {"R": {"required": "sound"}}, out=tmp_path
    )
    written = cells(tmp_path / "t.qvd")
    assert (written["x"], written["sound"]) == (expected, [(None, "é"), (7, "007")])


def test_flags_that_never_or_always_fail_and_a_second_check(tmp_path):
    rules = {"Never": {"required": "x"}, "Always": {"range": "x", "min": 9}}
    validate(write_qvd(tmp_path / "in.qvd", x=[1, 2]), rules, out=tmp_path / "a")
    again = validate(tmp_path / "a/t.qvd", {"Always": {"range": "x", "min": 2}}, out=tmp_path / "b")
    assert again.replaced_fields == ["DQ_Always", "DQ_HasAnyIssue"]
    numbers = {name: [n for n, _ in column] for name, column in cells(tmp_path / "b/t.qvd").items()}
    assert numbers == {"x": [1, 2], "DQ_Never": [0, 0], "DQ_Always": [1, 0], "DQ_HasAnyIssue": [1, 0]}


@pytest.mark.parametrize("seed", range(10))
def test_random_symbols_survive_a_glob(tmp_path, seed, small_blocks):
    rng = random.Random(seed)
    pool = [None, "", "é" * 40, *((n / 4, None) for n in range(-9, 9)), *((n * 10**9, f"{n}G") for n in range(1, 9))]
    parts = [{name: rng.choices(pool, k=rows) for name in rng.sample("ab", 2)} for rows in rng.choices(range(60), k=3)]
    paths = [write_qvd(tmp_path / f"in{i}.qvd", **part) for i, part in enumerate(parts)]
    table = validate(tmp_path / "in*.qvd", {"R": {"unique": "a"}}, out=tmp_path)
    written = cells(tmp_path / "t.qvd")
    for name in "ab":
        assert written[name] == [cell for path in paths for cell in qvd_lint.Qvd(path).fields[name].cells()]
    for sample in table.rules["R"].samples:
        number, text = written["a"][sample.row - 1]
        assert sample.values["a"] == (text or f"{number:g}")


def test_a_glob_keeps_the_first_spelling_and_counts_the_others(tmp_path, small_blocks):
    own = [[(n, str(n)) for n in range(50 * i + 10, 50 * i + 60)] for i in range(3)]
    parts = [[(1, "1.0"), (2, None), *own[0]], [], [None, *own[1], (1, "1.00"), (1, "1.00")], [(2, "two"), *own[2]]]
    for i, part in enumerate(parts):
        write_qvd(tmp_path / f"in{i}.qvd", x=part)
    table = validate(tmp_path / "in*.qvd", {"R": {"unique": "x"}}, out=tmp_path)
    first = {1: (1, "1.0"), 2: (2, None)}
    assert cells(tmp_path / "t.qvd")["x"] == [cell and first.get(cell[0], cell) for part in parts for cell in part]
    assert (table.respelled, table.rules["R"].failed) == ({"x": 3}, 5)
    assert table.rules["R"].notes[0].startswith('"1.00" and "1.0" are one key')


@pytest.mark.parametrize(
    ("sound", "unsound", "message"),
    [
        (b"\4abc", b"\3abc", 'symbol 2 of "x" is of no known type'),
        (b"\4abc", b"\4a\xffc", "not UTF-8"),
        (b"\4abc", b"\4\0\4c", "does not have the 2 symbols"),
        (b"\0\4abc", b"-\4abc", "does not have the 2 symbols"),
    ],
)
def test_damage_in_a_glob_is_blamed_on_its_file(tmp_path, sound, unsound, message):
    _, path, _ = (write_qvd(tmp_path / f"in{i}.qvd", x=["é", "abc"]) for i in range(3))
    path.write_bytes(path.read_bytes().replace(sound, unsound))
    with pytest.raises(FileError, match=f"in1.qvd: .*{message}"):
        validate(tmp_path / "in*.qvd", {"R": {"required": "x"}})


def test_samples_are_decoded_from_their_own_chunk(tmp_path, small_blocks):
    table = validate(
        write_qvd(tmp_path / "t.qvd", x=[*range(100), None]), {"R": {"range": "x", "max": 96, "missing": "fail"}}
    )
    assert [sample.values["x"] for sample in table.rules["R"].samples] == ["97", "98", "99", None]


FRAME = {"Größe %": [1, None, 3], "name": ["a", "b", None]}


@pytest.mark.parametrize(
    "make",
    [
        pa.table,
        pa.record_batch,
        pd.DataFrame,
        pl.DataFrame,
        pl.LazyFrame,
        lambda data: pl.DataFrame(data, schema_overrides={"name": pl.Categorical}),
        lambda data: pd.DataFrame(data).set_index("name"),
        lambda data: pa.concat_tables([pa.table(data)[:1], pa.table(data)[1:]]).to_reader(),
        lambda data: duckdb.connect().from_arrow(pa.table(data)),
        lambda data: pyqvd.QvdTable.from_dict({"columns": list(data), "data": list(zip(*data.values(), strict=True))}),
    ],
)
def test_frames(make, tmp_path):
    table = validate(make(FRAME), {"A": {"require": "[Größe %] < 2"}, "B": {"required": "name"}}, out=tmp_path)
    assert table.flagged().select([*FRAME, "DQ_A", "DQ_B"]).to_pydict() == FRAME | {
        "DQ_A": [0, 0, 1],
        "DQ_B": [0, 0, 1],
    }
    assert cells(tmp_path / "t.qvd")["name"] == [(None, "a"), (None, "b"), None]


def test_a_frames_strings_stay_as_they_are():
    frame = pa.table({"x": [" 7", "007", "7"]})
    table = validate(frame, {"U": {"unique": "x"}, "N": {"range": "x", "min": 7}})
    assert (table.rows_with_issues, table.flagged()["x"]) == (0, frame["x"])


def test_a_pandas_column_of_mixed_objects():
    assert flags(pd.DataFrame({"x": [4, "four", None]}), {"type": "x", "is": "number"}) == [0, 1, 0]


def test_parquet_in_and_out(tmp_path):
    pq.write_table(TYPED[:1], tmp_path / "a1.parquet")
    pq.write_table(TYPED[1:].select(TYPED.column_names[::-1]), tmp_path / "a2.parquet")
    ruleset = {"tables": {"t": {"source": tmp_path / "a?.parquet", "rules": {"R": {"required": "day"}}}}}
    dqengine.validate(ruleset, out=tmp_path / "out", format="parquet")
    flagged = pq.read_table(tmp_path / "out/t.parquet")
    assert (flagged.select(TYPED.column_names), flagged["DQ_R"].to_pylist()) == (TYPED, [0, 1, 0])


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (lambda data: b"", "it is empty"),
        (lambda data: data[:100], "truncated"),
        (lambda data: data[:-1], "truncated"),
        (lambda data: data + b"\1", "follow the last record"),
        (lambda data: data[:-1] + b"\xff", "points to symbol"),
        (lambda data: b"a,b\n1,2\n", "name it .csv"),
        (lambda data: b"version https://git-lfs.github.com/spec/v1\n", "Git LFS"),
        (lambda data: data.replace(b"<Fields>", b"<EncryptionInfo><Key/></EncryptionInfo><Fields>"), "is encrypted"),
        (lambda data: data.replace(b"<Fields>", b"<Compression>zip</Compression><Fields>"), "is compressed"),
        (lambda data: data.replace(b"?>", b'?><!DOCTYPE a [<!ENTITY b "c">]>'), "entities"),
        (lambda data: data.replace(b"<NoOfSymbols>2", b"<NoOfSymbols>2000000000"), "do not fit"),
        (lambda data: data.replace(b"<NoOfSymbols>2", b"<NoOfSymbols>3"), "does not have the 3 symbols"),
        (lambda data: data.replace(b"<NoOfRecords>2", b"<NoOfRecords>2000000000"), "disagree"),
        (lambda data: data.replace(b"<BitOffset>0", b"<BitOffset>9"), "do not fit in a record"),
        (lambda data: data.replace(b"<BitWidth>8", b"<BitWidth>-8"), "BitWidth"),
        (lambda data: data.replace(b"\4abc", b"\3abc"), "no known type"),
        (lambda data: data.replace(b"\4abc", b"\4a\xffc"), "not UTF-8"),
        (lambda data: data.replace(b"</Fields>", b""), "not valid XML"),
    ],
)
def test_damage_is_named(tmp_path, damage, message):
    path = file_with(tmp_path, "bad.qvd", damage(write_qvd(tmp_path / "good.qvd", x=["abc", "def"]).read_bytes()))
    with pytest.raises(FileError, match=f"bad.qvd: .*{message}"):
        validate(path, {"R": {"required": "x"}})


@pytest.mark.parametrize("table", [{"x": ["a\0b"]}, {"a\1": [1]}])
def test_what_a_qvd_cannot_hold_is_refused_whole(tmp_path, table):
    with pytest.raises(FileError, match="cannot hold"):
        dqengine.write_qvd(pa.table(table), tmp_path / "t.qvd")
    assert list(tmp_path.iterdir()) == []

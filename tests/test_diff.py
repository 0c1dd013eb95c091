"""`diff` and the `matches` rule, against a row-by-row model and on files that Qlik wrote."""

import csv
import datetime as dt
import json
import random
from collections import Counter, defaultdict
from decimal import Decimal

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import dqengine
from dqengine.runtime import memory
from support import CORPUS, NOW, as_source, cells, cells_by_pyqvd, file_with, needs_corpus, validate, write_qvd

KINDS = ["qvd", "csv", "arrow"]
POOLS = {
    "whole": [0, 1, -7, 42, 2**40, None],
    "real": [0.1, 7.5, -2.25, 1e-9, 3.0, None],
    "word": ["a", "A", "b b", "José", "a text of more than sixteen bytes", "a text of more than sixteen bytez", None],
    "day": [dt.date(2026, 1, 2), dt.date(2026, 2, 1), dt.date(1999, 12, 31), None],
}


def counts(found):
    return found.same, found.changed, found.only_left, found.only_right


def diff(left, right, key="k", **options):
    return dqengine.diff(left, right, key, timezone="UTC", **options)


def one_column(left, right, **options):
    """The result for two tables whose column x has these values."""
    sides = [{"k": list(range(len(values))), "x": values} for values in (left, right)]
    return diff(*map(pa.table, sides), **options)


def model(left, right, key):
    """For each left row its partner or None, and the right rows that are left over."""
    free, partners = defaultdict(list), [None] * len(left)
    for j, row in enumerate(right):
        free[tuple(row[name] for name in key)].append(j)
    for own, waiting in free.items():
        alone = [i for i, row in enumerate(left) if tuple(row[name] for name in key) == own]
        for must_be_same in (True, False) if key else (True,):
            ways = [(sum(left[i][n] != right[j][n] for n in left[i]), i, j) for i in alone for j in waiting]
            for distance, i, j in sorted(ways) if must_be_same or len(ways) <= 100 else ways:
                if i in alone and j in waiting and not (must_be_same and distance):
                    alone.remove(i), waiting.remove(j)
                    partners[i] = j
    return partners, sorted(j for waiting in free.values() for j in waiting)


def random_tables(rng):
    key = rng.choice([["id"], ["id"], ["code"], ["id", "word"], ["real", "day"], []])
    spread, step = rng.choice([8, 1000]), rng.choice([1, 1_000_003])

    def row():
        number = rng.randrange(spread)
        own = {"id": number * step if rng.random() < 0.97 else None, "code": f"c{number}"}
        return own | {name: rng.choice(pool) for name, pool in POOLS.items()}

    left = [row() for _ in range(rng.choice([1, 5, 70]))]
    right = [dict(kept) for kept in left if rng.random() < 0.9] + [row() for _ in range(rng.randint(1, 3))]
    for changed in right:
        changed |= {name: rng.choice(pool) for name, pool in POOLS.items() if rng.random() < 0.1}
    rng.shuffle(right)
    return left, right, key


def stored(kind, rows, stem, rng):
    return as_source(kind, {name: [row[name] for row in rows] for name in rng.sample([*rows[0]], len(rows[0]))}, stem)


@pytest.mark.parametrize("seed", range(36))
def test_random_tables_against_the_model(seed, tmp_path, small_blocks, monkeypatch):
    rng = random.Random(seed)
    left, right, key = random_tables(rng)
    kinds = KINDS[seed % 3], KINDS[seed // 3 % 3]
    sources = [stored(kind, rows, tmp_path / n, rng) for kind, rows, n in zip(kinds, (left, right), "lr", strict=True)]
    if seed % 2:  # as under a tight limit, the keys and the right rows are taken some at a time
        tight = type("Tight", (), {"fits": lambda size: size < 200, "for_lookups": memory.for_lookups})
        monkeypatch.setattr("dqengine.table.comparing.rows.memory", tight)
        monkeypatch.setattr("dqengine.table.comparing.pairing.memory", tight)
    found = diff(*sources, key, ignore=["_row"] * ("csv" in kinds), out=tmp_path / "out", format="parquet")

    partners, extra = model(left, right, key)
    pairs = [(i, j) for i, j in enumerate(partners) if j is not None]
    changes = {i: {name for name in left[i] if left[i][name] != right[j][name]} for i, j in pairs}
    changed = sum(map(bool, changes.values()))
    assert counts(found) == (len(pairs) - changed, changed, len(left) - len(pairs), len(extra))
    assert {n: c.changed for n, c in found.columns.items()} == Counter(n for names in changes.values() for n in names)
    for name, column in found.columns.items():
        sizes = Counter((left[i][name], right[j][name]) for i, j in pairs if name in changes[i])
        assert [change.rows for change in column.commonest] == sorted(sizes.values(), reverse=True)[:5]
    for side, rows in ((found.left, left), (found.right, right)) if key else ():
        sizes = [size for size in Counter(tuple(row[name] for name in key) for row in rows).values() if size > 1]
        assert ((side.repeated.keys, side.repeated.rows) if side.repeated else (0, 0)) == (len(sizes), sum(sizes))

    written = pq.read_table(tmp_path / "out/differences.parquet").to_pylist()
    expected = [(i, j) for i, j in enumerate(partners) if j is None or changes[i]] + [(None, j) for j in extra]
    assert [
        tuple(row[f"DQ_Row_{s}"] and row[f"DQ_Row_{s}"] - 1 for s in ("left", "right")) for row in written
    ] == expected
    for row, (i, j) in zip(written, expected, strict=True):
        assert row["DQ_Difference"] == ("only right" if i is None else "only left" if j is None else "changed")
        assert set(filter(None, (row.get("DQ_Columns") or "").split(", "))) == changes.get(i, set())
        for name in left[0]:
            mine, theirs = None if i is None else left[i][name], None if j is None else right[j][name]
            both = (row[name],) if name in key else (row[f"{name}_left"], row[f"{name}_right"])
            assert both == ((theirs if i is None else mine,) if name in key else (mine, theirs))


@pytest.mark.parametrize("seed", range(100, 108))
def test_the_rule_against_the_model_whole_and_by_file(seed, tmp_path):
    rng = random.Random(seed)
    left, right, key = random_tables(rng)
    left, key = left + right[:1], key or ["code"]
    for name, rows in (("l1", left[: len(left) // 2]), ("l2", left[len(left) // 2 :]), ("r", right)):
        stored("csv" if name == "r" and seed % 2 else "qvd", rows, tmp_path / name, rng)
    when = {"when": "word <> 'a'"} if seed % 4 < 2 else {}
    own = {"source": tmp_path / "l?.qvd", "rules": {"R": {"matches": "r", "key": key, **when}}}
    ruleset = {"tables": {"t": own, "r": {"source": next(tmp_path.glob("r.*"))}}}

    partners, extra = model(left, right, key)
    applies = [not when or row["word"] not in ("a", None) for row in left]
    fails = [a and (j is None or row != right[j]) for a, row, j in zip(applies, left, partners, strict=True)]
    for per_file in (False, True):
        out = tmp_path / f"out{per_file}"
        rule = dqengine.validate(ruleset, out=out, now=NOW, per_file=per_file).tables["t"].rules["R"]
        written = [cells(path) for path in sorted(out.rglob("*.qvd")) if not path.name.startswith("DQ_")]
        assert [bool(cell[0]) for file in written for cell in file["DQ_R"]] == fails
        assert (rule.lacking, rule.skipped) == (len(extra), applies.count(False))
        assert rule.status == ("FAIL" if any(fails) or extra else "PASS")


@pytest.mark.parametrize(
    ("left", "right", "is_equal"),
    [
        (0.1 + 0.2, 0.3, True),
        (1 / 3, 0.33333333333333, True),
        (1 / 3, 0.3333333333333, False),
        (1.00000000000005, float(np.nextafter(1.00000000000005, 2)), True),
        (41065.67368015052, 41065.67368015046, True),  # they round apart
        (0.0, -0.0, True),
        (float("inf"), 1e308, False),
        (7, 7.0, True),
        (Decimal("7.50"), 7.5, True),
        (123456789012345, 123456789012346, False),
        (123456789012345.0, 123456789012346.0, False),
        (123456789012345, 123456789012345.0, True),
        (2**53 + 1, float(2**53), False),
        (Decimal("1.000000000000000001"), Decimal("1.000000000000000002"), False),
        (dt.date(2026, 1, 1), 46023, True),
        (dt.date(2026, 1, 1), dt.datetime(2026, 1, 1), True),
        (dt.date(2026, 1, 1), dt.datetime(2026, 1, 1, 0, 0, 1), False),
        ("", None, False),
        (0, None, False),
        ("007", 7, False),
    ],
)
def test_which_values_are_equal_as_cells_and_as_rows(left, right, is_equal):
    assert one_column([left], [right]).equal is is_equal
    assert one_column([right], [left]).equal is is_equal
    assert one_column([left], [right], key=None).equal is is_equal


def test_a_text_file_equals_the_typed_table_that_it_was_made_from(tmp_path):
    text = "k,Price,Zip,Day,Note,Flag,Id\n1,7.50,01307,2026-01-01, a ,true,123456789012345678\n2,1e3,7,,,false,1\n"
    typed = {
        "k": ["1", "2"],
        "Price": [7.5, 1000],
        "Zip": ["01307", "7"],
        "Day": ["2026-01-01", None],
        "Note": [" a ", ""],
        "Flag": [True, False],
        "Id": [123456789012345678, 1],
    }
    for key in ("k", None, "Zip", "Day", "Id"):
        found = diff(file_with(tmp_path, "t.csv", text), pa.table(typed), key)
        assert (found.equal, found.kinds) == (True, {}), key


@pytest.mark.parametrize("seed", range(200, 210))
def test_parquet_files_which_are_read_a_column_at_a_time(seed, tmp_path):
    rng = random.Random(seed)
    *sides, key = random_tables(rng)
    frames = [stored("arrow", rows, tmp_path, rng) for rows in sides]
    for name, frame in zip("lr", frames, strict=True):
        pq.write_table(frame, tmp_path / f"{name}.parquet")
    whole, singly = diff(*frames, key), diff(tmp_path / "l.parquet", tmp_path / "r.parquet", key)
    singly.left.source = singly.right.source = "Table"
    assert singly == whole


@pytest.mark.parametrize("seed", range(300, 312))
def test_large_text_files_whose_same_rows_are_left_out(seed, tmp_path, monkeypatch, small_blocks):
    rng = random.Random(seed)
    *sides, key = random_tables(rng)
    paths = [stored("csv", rows, tmp_path / name, rng) for name, rows in zip("lr", sides, strict=True)]
    paths[1].write_bytes(paths[1].read_bytes() + b"1,2,3,4,5,6,7,8,9\r\n" * (seed % 3 == 0))

    def run():
        found = diff(*paths, key or "code", ignore="_row", out=tmp_path, format="csv")
        return found, (tmp_path / "differences.csv").read_bytes()

    whole = run()
    monkeypatch.setattr("dqengine.io.counterparts._LARGE_FILE", 0)
    assert run() == whole


def test_the_rows_of_a_repeated_key_pair_with_those_most_like_them():
    left = pa.table({"k": [1, 1], "a": ["x", "y"], "b": [1, 2], "c": [5, 6]})
    found = diff(left, pa.table({"k": [1, 1], "a": ["y", "x"], "b": [2, 1], "c": [60, 50]}))
    assert {name: column.changed for name, column in found.columns.items()} == {"c": 2}


def test_spaces_that_qlik_would_have_trimmed_are_no_difference(tmp_path):
    text = file_with(tmp_path, "t.csv", "k,x,n\n1, a ,  7\n2,b,8 \n")
    assert diff(text, write_qvd(tmp_path / "trimmed.qvd", k=[1, 2], x=["a", "b"], n=[7, 8])).equal
    assert diff(text, write_qvd(tmp_path / "kept.qvd", k=[1, 2], x=[" a ", "b"], n=[7, 8])).equal
    assert diff(text, write_qvd(tmp_path / "other.qvd", k=[1, 2], x=["a ", "b"], n=[7, 8])).changed == 1


def test_keys_meet_as_in_qlik(tmp_path):
    padded = file_with(tmp_path, "t.csv", "k,x\n007,1\n0.3,2\n")
    assert counts(diff(padded, pa.table({"k": [0.1 + 0.2, 7], "x": [2, 1]}))) == (2, 0, 0, 0)
    both = file_with(tmp_path, "both.csv", "k,x\n007,1\n7,2\n")
    found = diff(both, write_qvd(tmp_path / "t.qvd", k=[7, "007"], x=[2, 1]))
    assert (found.equal, found.left.repeated) == (True, None)


def test_a_margin_is_for_numbers_and_not_for_dates():
    assert one_column([10.0, 20.0, 5.0], [10.005, 20.006, None], within=0.005).changed == 2
    assert one_column([101, 102], [100, 100], within="1%").changed == 1
    assert one_column([dt.datetime(2026, 1, 1)], [dt.datetime(2026, 1, 1, 0, 5)], within=0.005).changed == 1


HOURS = [dt.datetime(2026, month, 1, 12, 30) for month in (1, 2, 7)]


@pytest.mark.parametrize(
    ("left", "right", "description"),
    [
        ([1.25, 3.5, 80.01], [125, 350, 8001], "the right is the left times a factor of 100"),
        ([19.99, 35.55, 80.01], [21.99, 39.11, 88.01], "the right is the left times a factor of 1.1"),
        ([1.5, 3.0, 9.0], [3.5, 5.0, 11.0], "the right is 2 more"),
        (HOURS, [t - dt.timedelta(hours=5.5) for t in HOURS], "the right is 5.5 hours earlier"),
        (HOURS, [t + dt.timedelta(hours=1 + (t.month == 7)) for t in HOURS], "the right is 1 or 2 hours later"),
        (HOURS, [t.date() for t in HOURS], "the right has lost the time of day"),
        (["Ab", "é"], ["AB", "É"], "only the letter case differs"),
        (["a", "b c"], ["a ", "b  c"], "only the spaces differ"),
        ([1.234, 2.718, 3.1001], [1.23, 2.72, 3.1], "the right is rounded to 2 decimals"),
        (["007", "010"], [7, 10], "the right has lost leading zeros"),
        (["abcdef", "ghijklm"], ["abcd", "ghij"], "the right is cut to 4 characters"),
        ([None, None, 1], [5, 9, 1], "the left has no value"),
        ([1, 2, 3, 4], [9, 4, 17, 2], None),
        (["a", "b"], ["c", "B"], None),
    ],
)
def test_patterns(left, right, description):
    pattern = one_column(left, right).columns["x"].pattern
    assert (pattern and pattern.description) == description


def test_columns_that_differ_in_presence_or_kind():
    left = pa.table({"k": [1], "Gone": [1], "Old": [2], "Code": ["7"], "day": [dt.date(2026, 1, 1)]})
    right = pa.table({"New": [2], "K": [1], "Added": [1], "Code": [7], "Day": [46023]})
    found = diff(left, right, rename={"Old": "New"})
    assert (found.left.only_columns, found.right.only_columns, found.same) == (["Gone"], ["Added"], 1)
    assert found.kinds == {"Code": {"left": "text", "right": "number"}, "day": {"left": "date", "right": "number"}}
    ignored = [["Gone", "Added"], ["Gone", "Code"], ["Gone", "Added", "Code"]]
    assert [diff(left, right, rename={"Old": "New"}, ignore=names).equal for names in ignored] == [False, False, True]


@pytest.mark.parametrize("kind", ["qvd", "parquet", "csv"])
def test_a_table_with_no_rows(kind, tmp_path):
    full = pa.table({"k": [1, 2], "x": ["a", "b"]})
    for key in ("k", None):
        found = [diff(*both, key, out=tmp_path, format=kind) for both in ((full, full[:0]), (full[:0], full))]
        assert list(map(counts, found)) == [(0, 0, 2, 0), (0, 0, 0, 2)]
        assert diff(full[:0], full[:0], key, out=tmp_path, format=kind).equal


def test_a_malformed_row_is_never_equal(tmp_path):
    found = diff(file_with(tmp_path, "t.csv", "k,x\n1,a\n2,b,more\n3,c\n"), pa.table({"k": [1, 2, 3], "x": [*"abc"]}))
    assert not found.equal
    assert "left: 1 malformed row, first on line 3" in found.notes


def test_settings_for_a_text_file(cli, tmp_path):
    text, qvd = (
        file_with(tmp_path, "t.csv", "k;x\n1;1.234\n2;NA\n"),
        write_qvd(tmp_path / "t.qvd", k=[1, 2], x=[1234, None]),
    )
    assert cli("diff", text, qvd, "--key", "k")[0] == 1
    assert cli("diff", text, qvd, "--key", "k", "--csv", "decimal=,", "--csv", "nulls=NA")[0] == 0


def test_dates_that_could_be_read_two_ways(tmp_path):
    text, typed = file_with(tmp_path, "t.csv", "k,x\n1,01/02/2026\n"), pa.table({"k": [1], "x": [dt.date(2026, 2, 1)]})
    assert "--dates DMY" in diff(text, typed).notes[0]
    assert diff(text, typed, dates="DMY").equal


@pytest.fixture
def files(tmp_path):
    left = write_qvd(tmp_path / "l.qvd", k=[1, 2, 3], Pay=[61001, 61002, 61003], Note=["<b>", "=x+1", "c"])
    return left, file_with(tmp_path, "r.csv", "Note,k,Pay\n<i>,1,72001\n=x+1,2,72002\nd,4,72004\n")


def test_the_command(cli, files, tmp_path):
    assert cli("diff", files[0], files[0], "--key", "k")[0] == 0
    status, printed, _ = cli("diff", *files, "--key", "k", "--json", "--out", tmp_path, "--html", tmp_path / "d.html")
    found = json.loads(printed)
    assert (status, found["version"], found["same"], found["changed"], found["only_left"]) == (1, 1, 0, 2, 1)
    assert found["columns"]["Note"]["examples"] == [{"key": {"k": "1"}, "left": "<b>", "right": "<i>"}]
    assert found["right"]["examples"] == [{"row": 3, "key": {"k": "4"}}]
    page = (tmp_path / "d.html").read_text(encoding="utf-8")
    assert "&lt;i&gt;" in page
    written = cells(tmp_path / "differences.qvd")
    assert written == cells_by_pyqvd(tmp_path / "differences.qvd")
    assert [cell and cell[0] for cell in written["Pay_right"]] == [72001, 72002, None, 72004]
    assert cli("diff", *files, "--key", "k", "--out", tmp_path, "--format", "csv")[0] == 1
    with (tmp_path / "differences.csv").open(encoding="utf-8-sig") as file:
        assert [row["Note_left"] for row in csv.DictReader(file)] == ["<b>", "'=x+1", "c", ""]


@pytest.mark.parametrize(
    ("options", "problem"),
    [
        (["--key", "kk"], 'unknown column "kk"; did you mean "k"?'),
        (["--key", "k", "--ignore", "k"], "cannot be ignored"),
        (["--key", "k", "--rename", "Pay=Wage"], 'in the right table, unknown column "Wage"'),
        (["--key", "k", "--within", "-1"], "is neither an amount"),
        (["--within", "1"], "within needs a key"),
        (["--memory-limit", "much"], "is not a size"),
        (["--timezone", "Mars"], "unknown time zone"),
    ],
)
def test_a_wrong_command(cli, files, options, problem):
    status, _, error = cli("diff", *files, *options)
    assert status == 2
    assert problem in error


def test_no_input_and_no_file_of_the_users_is_replaced(files, tmp_path):
    own = file_with(tmp_path, "differences.csv", "k\n1\n")
    for options in ({"out": tmp_path, "format": "csv"}, {"html": own}, {"html": files[1]}):
        with pytest.raises(dqengine.RulesetError):
            diff(*files, **options)
    assert own.read_text() == "k\n1\n"


def test_damage_in_a_column_that_is_ignored_is_an_error(files):
    files[0].write_bytes(files[0].read_bytes().replace(b"\x04<b>", b"\x09<b>"))
    with pytest.raises(dqengine.FileError):
        diff(*files, ignore="Note")


def test_sensitive_values_stay_hidden(files, tmp_path):
    rules, others = {"R": {"matches": "r", "key": "k"}}, {"r": files[1]}
    table = validate(files[0], rules, others=others, columns={"Pay": {"sensitive": True}})
    shown = [table.to_json()]
    for key in ("k", None, "Pay"):
        found = diff(*files, key, sensitive="pay", html=tmp_path / "d.html")
        shown += [str(found), found.to_json(), (tmp_path / "d.html").read_text(encoding="utf-8")]
    assert "in 2 rows, Pay differs" in table.rules["R"].notes
    assert not [text for text in shown if "6100" in text or "7200" in text or "11,000" in text]


def test_a_malformed_row_cannot_move_a_sensitive_value_into_an_example(tmp_path):
    shifted = file_with(tmp_path, "t.csv", "k,Name,Pay,Town\n1,Ann,61001,Rome\n2,Lee,Jr,61002,Oslo\n3,Bo,61003,Bern\n")
    other = pa.table({"k": [1, 2, 3], "Town": ["Rome", "Oslo", "Bern"], "Pay": [1, 2, 3]})
    rules = {"R": {"matches": "r", "key": "k", "columns": "Town"}}
    table = validate(shifted, rules, others={"r": other}, columns={"Pay": {"sensitive": True}})
    found = diff(shifted, other, sensitive="Pay")
    assert (table.rules["R"].failed, found.columns["Town"].changed) == (1, 1)
    assert "6100" not in table.to_json() + found.to_json()


def test_the_rule_names_what_differs(files):
    table = validate(files[0], {"R": {"matches": "r", "key": "k"}}, others={"r": files[1]})
    assert table.rules["R"].notes == [
        'this table lacks 1 row of r, such as "4"',
        'in 2 rows, Pay differs, such as "61001" here and "72001" there',
        "in 1 row, r has no row for the key",
        'in 1 row, Note differs, such as "<b>" here and "<i>" there',
    ]
    assert table.failed_gates == ["R fails 3 rows, lacks 1 of the other table's, and tolerates none"]


def test_rows_that_only_the_other_table_has_count_against_the_tolerance(tmp_path):
    own, other = pa.table({"k": [1, 2], "x": [1.0, 2.0], "y": [0, 0]}), pa.table({"Id": [1, 2, 3], "x": [1.004, 2, 3]})
    rule = {"matches": "r", "key": "k", "rename": {"k": "Id"}, "within": 0.005}
    for more, status in (({}, "FAIL"), ({"columns": "x"}, "FAIL"), ({"tolerate": 1}, "PASS")):
        table = validate(own, {"R": rule | more}, others={"r": other})
        assert (table.status, table.rules["R"].failed, table.rules["R"].lacking) == (status, 0, 1)
    assert table.rules["R"].notes[-1] == "not compared, as only one of the tables has it: y"

    ruleset = {"tables": {"t": {"rules": {"R": rule}}, "r": {}}}
    partial = dqengine.validate(ruleset, {"t": own, "r": other}, limit=1).tables["t"].rules["R"]
    assert (partial.status, partial.passed, partial.lacking) == ("PASS", 1, 0)
    dqengine.validate(ruleset, {"t": own, "r": other}, tmp_path)
    assert not (tmp_path / "r.qvd").exists()  # it is no part of the model


def test_keys_that_are_spelled_otherwise_meet_by_file(tmp_path, monkeypatch):
    write_qvd(tmp_path / "l1.qvd", k=[41065.67368015052, "7"], x=[1, 2])
    write_qvd(tmp_path / "l2.qvd", k=["2026-01-01", None], x=[3, 4])
    other = file_with(tmp_path, "r.csv", "k,x\n41065.67368015046,1\n7,2\n2026-01-01,3\n,4\n")
    own = {"source": tmp_path / "l?.qvd", "rules": {"R": {"matches": "r", "key": "k"}}}
    monkeypatch.setattr("dqengine.engine.shuffle._WORTH_A_TASK", 1)  # so that the keys fall into many ranges
    rule = dqengine.validate({"tables": {"t": own, "r": {"source": other}}}, per_file=True).tables["t"].rules["R"]
    assert (rule.status, rule.passed) == ("PASS", 4)


def test_the_other_tables_fallback_is_compared_in_its_place(files, tmp_path):
    tables = {"t": {"source": files[0], "rules": {"R": {"matches": "r", "key": "k"}}}}
    (damaged := tmp_path / "damaged.qvd").write_bytes(files[0].read_bytes().replace(b"\x04<b>", b"\x09<b>"))
    result = dqengine.validate({"tables": tables | {"r": {"source": damaged, "fallback": files[1]}}})
    assert (list(result.degraded), result.tables["t"].rules["R"].failed) == (["r"], 3)


def test_a_wrong_rule_is_refused_before_any_row_is_read(files):
    for wrong, problem in (({"key": "kk"}, 'column "kk"'), ({"columns": "Wage"}, "Wage"), ({"matches": "s"}, '"s"')):
        with pytest.raises(dqengine.RulesetError, match=problem):
            validate(files[0], {"R": {"matches": "r", "key": "k"} | wrong}, others={"r": files[1]})


@needs_corpus
@pytest.mark.parametrize("text", sorted([*CORPUS.glob("lego/*.csv"), *CORPUS.glob("northwind/*.txt")]), ids=str)
def test_qliks_twins_differ_only_where_qlik_lost_leading_zeros(text):
    qvd = text.with_suffix(".qvd")
    found, lost = diff(text, qvd, None), []
    if text.stem == "Orders":
        with text.open(encoding="utf-8-sig") as file:
            codes = [row["ShipPostalCode"] for row in csv.DictReader(file)]
        kept = [cell and (cell[1] or f"{cell[0]:.0f}") for cell in cells_by_pyqvd(qvd)["ShipPostalCode"]]
        lost = [code for code, shown in zip(codes, kept, strict=True) if code != (shown or "")]
        by_key = diff(text, qvd, "OrderID")
        assert {n: (c.changed, c.pattern.kind) for n, c in by_key.columns.items()} == {
            "ShipPostalCode": (len(lost), "leading zeros")
        }
    assert (found.equal, found.only_left, found.only_right) == (not lost, len(lost), len(lost))

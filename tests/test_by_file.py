"""A glob checked a file at a time must give what it gives when checked whole, in this process and on Dask workers."""

import csv
import gc
import json
import os
import random
import re
import signal
import types
from collections import Counter

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from distributed import Client, LocalCluster, WorkerPlugin

import dqengine
from dqengine.engine import executors, shuffle
from dqengine.errors import FileError, RulesetError
from dqengine.runtime import parallel
from support import NOW, cells, file_with, write_qvd

TABLE = {
    "columns": {"secret": {"sensitive": True}},
    "derive": {"half": "amount / 2", "quarter": "half / 2", "tag": "upper(site)"},
    "rules": {
        "Twice": {"unique": "id", "size_as": "Copies"},
        "TwiceOpen": {"unique": "code", "when": "amount > 3"},
        "Pair": {"unique": ["site", "id"], "size_as": "Pairs"},
        "Orphan": {"exists": "code", "in": "parent"},
        "OrphanPair": {"exists": ["code", "site"], "in": "parent", "missing": "fail"},
        "NoBoss": {"exists": "boss", "in": "t", "key": "id"},
        "Odd": {"require": "quarter * 4 = amount"},
        "Late": {"not_future": "day"},
        "Small": {"range": "amount", "min": 2, "tolerate": "10%"},
        "Short": {"length": "secret", "min": 2},
        "Number": {"type": "code", "is": "text", "severity": "warn"},
    },
    "gates": {
        **{m: {"measure": m, "of": "amount", "min": 1} for m in ("sum", "min", "max", "missing")},
        "Keys": {"measure": "distinct", "of": "code", "equals": "parent"},
        "Rows": {"measure": "rows", "equals": "parent", "within": "50%"},
        "New": {"newest": "day", "within": "30d"},
    },
    "deduplicate": {"key": "id", "keep": "newest", "by": "day"},
    "segment_by": "tag",
}


def draw(rng, rows, ids):
    """Each file has its own leanings, so that alone it would be read otherwise than the whole."""
    some = [str(n) for n in range(1, 9)]
    codes = rng.choice([some, ["007", "008", "1E1"], [*some, "10", "ab", "AB ", None]])
    amounts = rng.choice([some, some, [*some, "2.5", None], [*some, "N/A"]])
    days = rng.choice([["03/04/2026", "04/05/2026"], ["25/04/2026", "06/05/2026"], ["2026-04-30", None]])
    pools = {"code": codes, "amount": amounts, "day": days, "site": ["x", "y", "X", None], "secret": ["a", "bc"]}
    numbers = {
        name: [rng.choice([None, *[str(rng.randrange(ids))] * 20]) for _ in range(rows)] for name in ("id", "boss")
    }
    return numbers | {name: rng.choices(pool, k=rows) for name, pool in pools.items()}


def save(path, columns):
    if path.suffix == ".csv":
        with path.open("w", newline="") as file:
            csv.writer(file).writerows([columns, *zip(*columns.values(), strict=True)])
    elif path.suffix == ".parquet":
        pq.write_table(pa.table({name: pa.array(values, pa.string()) for name, values in columns.items()}), path)
    else:
        as_qlik = {"2.5": (2.5, "2.5"), "03/04/2026": (46115, "03/04/2026"), "25/04/2026": (46137, "25/04/2026")}
        write_qvd(
            path, **{n: [int(v) if v and v.isdigit() else as_qlik.get(v, v) for v in c] for n, c in columns.items()}
        )


def ruleset(folder, kind, seed, files, most_rows=12, parents=2):
    rng = random.Random(seed)
    for n in range(files):
        columns = draw(rng, rng.randrange(most_rows) if n else 3, files * most_rows // 2)
        save(folder / f"t_{n:02}.{kind}", columns | ({} if n else {"day": ["28/04/2026"] * 3}))
    for n in range(parents):
        save(folder / f"p_{n}.{kind}", draw(rng, 5, 9))
    parent = folder / f"p_{'*' if parents > 1 else 0}.{kind}"
    tables = {"t": {"source": str(folder / f"t_*.{kind}"), **TABLE}, "parent": {"source": str(parent)}}
    return {"timezone": "UTC", "tables": tables}


def facts(result):
    """Notes may name a file where the whole names none, and values that tie may come in either order."""
    table = result.tables["t"].model_dump(exclude={"notes", "respelled"})
    for rule in table["rules"].values():
        rule["commonest"] = [count["rows"] for count in rule["commonest"]]
        rule["notes"] = sorted(re.sub('".*"', "", note) for note in rule["notes"])
    for found in (hazard := table["rules"]["ExpressionHazard"], *hazard["hazards"].values()):
        found["samples"] = [sample["row"] for sample in found["samples"]]  # a file shows only its own hazards' columns
    table["segments"].sort(key=str)
    rules = {f"{name}.{key}": value for name, rule in table.pop("rules").items() for key, value in rule.items()}
    return table | rules | {"run": result.status, "sources": result.sources}


def written(paths):
    """A number's spelling is its first in each file, so only texts without a number are compared."""
    parts = [cells(path) for path in paths]
    assert len({tuple(part) for part in parts}) == 1
    return {
        name: [cell and (cell[0], cell[0] is None and cell[1]) for p in parts for cell in p[name]] for name in parts[0]
    }


def assert_the_same(rules, folder, **options):
    whole = dqengine.validate(rules, out=folder / "whole", now=NOW, split=True)
    apart = dqengine.validate(rules, out=folder / "apart", now=NOW, split=True, **options)
    assert facts(apart) == facts(whole)
    for name in ("t", "t_clean", "t_quarantine"):
        assert written(sorted((folder / "apart" / name).iterdir())) == written([folder / "whole" / f"{name}.qvd"])
    assert not list((folder / "apart").glob("dqengine-temp*"))
    return apart


@pytest.mark.parametrize("seed", range(int(os.environ.get("DQENGINE_SEEDS", 2))))
@pytest.mark.parametrize("kind", ["qvd", "csv", "parquet"])
def test_the_same_as_whole(kind, seed, tmp_path, monkeypatch):
    if seed % 2:
        monkeypatch.setattr(executors, "MOST_ROOM", 4000)  # so that the keys come in several ranges
    (folder := tmp_path / "it's [odd]").mkdir()
    assert_the_same(ruleset(folder, kind, seed, 4, parents=1 + seed % 2), folder, per_file=True, temp=folder)


SPELLINGS = {
    "bare": lambda n: n,
    "digits": lambda n: (n * 1_000_003, str(n * 1_000_003)),
    "large": lambda n: (float(n * 10**11 + 7), str(n * 10**11 + 7)),
    "fractions": lambda n: (n / 8, str(n / 8)),
    "text": lambda n: f"Key é{n}",
    "mixed": lambda n: [n, (n, str(n)), (n, f"{n:05}"), f"k{n}", (n, f"#{n}")][n % 5],
}


@pytest.mark.parametrize("kind", SPELLINGS)
def test_keys_of_each_kind_meet_in_many_ranges_on_any_count_of_threads(kind, tmp_path, monkeypatch):
    monkeypatch.setattr(shuffle, "_WORTH_A_TASK", 20)
    monkeypatch.setattr(parallel, "_FEW_ROWS", 0)
    rng, spell, rows = random.Random(kind), SPELLINGS[kind], []
    for n, size in enumerate([150, 0, 3, 150]):  # few sites, so that the long files send theirs as a dictionary
        rows += (own := [(rng.randrange(200), rng.choice(["x", "y", "Y "])) for _ in range(size)])
        write_qvd(tmp_path / f"t{n}.qvd", id=[spell(number) for number, _ in own], site=[site for _, site in own])
    known = [(number, site) for number in range(150) for site in "xy"]
    write_qvd(tmp_path / "p.qvd", id=[spell(number) for number, _ in known], site=[site for _, site in known])
    rules = {
        "Twice": {"unique": "id"},
        "Pair": {"unique": ["id", "site"]},
        "Orphan": {"exists": "id", "in": "p"},
        "OrphanPair": {"exists": ["id", "site"], "in": "p"},
    }
    tables = {"t": {"source": str(tmp_path / "t*.qvd"), "rules": rules}, "p": {"source": str(tmp_path / "p.qvd")}}

    def run(name, **options):
        table = dqengine.validate({"tables": tables}, out=tmp_path / name, now=NOW, **options).tables["t"]
        files = sorted((tmp_path / name).glob("t/*.qvd"))
        bodies = [path.read_bytes().partition(b"\0")[2] for path in files]
        return {name: rule.model_dump(exclude={"commonest"}) for name, rule in table.rules.items()}, bodies

    found, bodies = run("one", per_file=True, threads=1)
    assert found == run("whole")[0]
    assert (found, bodies) == run("many", per_file=True, threads=64)
    assert "site differs by case or spaces" in found["OrphanPair"]["notes"][0]
    numbers, pairs = Counter(number for number, _ in rows), Counter(rows)
    flags = [[numbers[row[0]] > 1, pairs[row] > 1, row[0] >= 150, row not in known] for row in rows]
    output = dqengine.read_qvd(tmp_path / "many/t/*.qvd")
    assert [list(map(bool, row.values())) for row in output.select([f"DQ_{n}" for n in rules]).to_pylist()] == flags


@pytest.mark.parametrize(
    ("first", "second"),
    [("12", "12.0"), ("12", "012"), ("12", "21"), ("123456789012", "123456789013"), ("1234567890123", "1:34567890123")],
)
def test_a_second_spelling_in_another_file_is_noted(first, second, tmp_path):
    for n, text in enumerate([first, second]):
        write_qvd(tmp_path / f"t{n}.qvd", id=[(float(first), text)])
    rules = {"tables": {"t": {"source": str(tmp_path / "t*.qvd"), "rules": {"R": {"unique": "id"}}}}}
    (note,) = dqengine.validate(rules, per_file=True).tables["t"].rules["R"].notes
    assert f'"{second}" and "{first}" are one key' in note


@pytest.mark.parametrize("key", ["at", ["at", "site"]])
def test_nanoseconds_stay_apart_in_a_range_where_only_one_table_has_any(key, tmp_path, monkeypatch):
    monkeypatch.setattr(shuffle, "_WORTH_A_TASK", 1)
    seconds = [(1_790_000_000 + n) * 10**9 for n in range(40)]
    parts = {"t0": [at + 1 for at in seconds], "t1": seconds, "p": [*seconds, seconds[0] + 1]}
    for name, nanos in parts.items():
        table = pa.table({"at": pa.array(nanos, pa.timestamp("ns")), "site": ["x"] * len(nanos)})
        pq.write_table(table, tmp_path / f"{name}.parquet")
    rules = {"Orphan": {"exists": key, "in": "p"}, "Twice": {"unique": key}}
    tables = {"t": {"source": str(tmp_path / "t*.parquet"), "rules": rules}, "p": {"source": tmp_path / "p.parquet"}}
    for per_file in (False, True):
        found = dqengine.validate({"tables": tables}, per_file=per_file).tables["t"].rules
        assert (found["Orphan"].failed, found["Twice"].failed) == (39, 0)


def test_a_column_that_no_rule_reads_has_one_type_in_all_the_parquet_files(tmp_path):
    for n, values in enumerate([[1, 2], [2.5, 3], [None, None]]):
        write_qvd(tmp_path / f"t{n}.qvd", id=[n, n + 5], other=values)
    rules = {"tables": {"t": {"source": str(tmp_path / "t*.qvd"), "rules": {"R": {"unique": "id"}}}}}
    dqengine.validate(rules, out=tmp_path / "o", format="parquet", per_file=True)
    assert [pq.read_schema(tmp_path / f"o/t/t{n}.parquet").field("other").type for n in range(3)] == [pa.float64()] * 3


@pytest.mark.parametrize("kind", ["qvd", "csv", "parquet"])
def test_files_that_all_have_no_rows(kind, tmp_path):
    for n in range(2):
        save(tmp_path / f"t{n}.{kind}", {"a": [], "b": []})
    rules = {"One": {"unique": "a"}, "Two": {"exists": ["a", "b"], "in": "t"}, "Low": {"range": "b", "min": 1}}
    ruleset = {"tables": {"t": {"source": str(tmp_path / f"t*.{kind}"), "rules": rules}}}
    table = dqengine.validate(ruleset, out=tmp_path / "o", per_file=True).tables["t"]
    assert (table.rows, table.status) == (0, "FAIL")


def of_files(folder, contents, **table):
    for n, content in enumerate(contents):
        file_with(folder, f"t{n}.csv", content)
    return {"timezone": "UTC", "tables": {"t": {"source": str(folder / "t*.csv"), **table}}}


@pytest.mark.parametrize(
    ("contents", "rule", "flags"),
    [
        (["a;b\n1.234;x\n", "a;b\n2,5;x\n"], {"range": "a", "max": 100}, [1, 0]),
        (["a\n03/06/2026\n", "a\n04/25/2026\n"], {"not_future": "a"}, [0, 0]),
        (["a\n7\n", "a\n0.5\n"], {"fail_if": "a / 2 = 3.5"}, [1, 0]),
        (["a\n007\n", "a\n7\n", "a\n7.0\n"], {"unique": "a"}, [0, 1, 1]),
        (["a\n(1)\n", "a\nx\ny\n"], {"type": "a", "is": "text"}, [0, 0, 0]),
    ],
)
def test_one_file_decides_how_another_is_read(contents, rule, flags, tmp_path):
    dqengine.validate(of_files(tmp_path, contents, rules={"R": rule}), out=tmp_path / "o", now=NOW, per_file=True)
    assert dqengine.read_qvd(tmp_path / "o/t/*.qvd")["DQ_R"].to_pylist() == flags


def test_every_file_gets_the_same_fields_and_script_names_each(tmp_path):
    rules = of_files(tmp_path, ["a,b,\n1,2,\n", "a,b,\n3\n4,5,6\n"], rules={"R": {"unique": "a"}})
    (tmp_path / "o/t").mkdir(parents=True)
    write_qvd(tmp_path / "o/t/old.qvd", a=[1])
    result = dqengine.validate(rules, out=tmp_path / "o", per_file=True)
    assert result.outputs[:2] == ["t/t0.qvd", "t/t1.qvd"]
    found = written([tmp_path / "o" / name for name in result.outputs[:2]])
    assert [cell[0] for cell in found["DQ_MalformedRow"]] == [0, 1, 0]
    assert found["Field_3"] == [None, None, (6, False)]
    script = (tmp_path / "o/load.qvs").read_text()
    assert (script.count("Concatenate ([t]) LOAD"), script.count("/t/t"), "old.qvd" in script) == (1, 2, False)
    assert "such as old.qvd" in result.tables["t"].notes[-1]
    assert result.tables["t"].flagged()["DQ_MalformedRow"].to_pylist() == [0, 1, 0]


def test_a_bad_file_replaces_nothing(tmp_path):
    rules = of_files(tmp_path, ["a\n1\n", "a\n2\n"], rules={"R": {"unique": "a"}})
    dqengine.validate(rules, out=tmp_path / "o", per_file=True)
    before = {path: path.read_bytes() for path in (tmp_path / "o/t").iterdir()}
    of_files(tmp_path, ["a\n5\n", "a\nnul\0\n"])
    with pytest.raises(FileError, match="NUL"):
        dqengine.validate(rules, out=tmp_path / "o", per_file=True)
    assert {path: path.read_bytes() for path in (tmp_path / "o/t").iterdir()} == before


@pytest.mark.parametrize(
    ("table", "options", "message"),
    [
        ({"certified": "c.qvd"}, {"per_file": True}, "a certified copy is one file"),
        ({}, {"per_file": True, "limit": 1}, "a partial run is made in one process"),
        ({}, {"scheduler": 8786}, "a scheduler is an address"),
        ({}, {"scheduler": "nonsense://127.0.0.1:1"}, "is not a scheduler's address"),
    ],
)
def test_refusals(table, options, message, tmp_path):
    with pytest.raises(RulesetError, match=message):
        dqengine.validate(of_files(tmp_path, ["a\n1\n"], rules={"R": {"unique": "a"}}, **table), **options)


def test_an_output_must_not_be_an_input(tmp_path):
    (tmp_path / "t").mkdir()
    write_qvd(tmp_path / "t/a.qvd", a=[1])
    rules = {"tables": {"t": {"source": str(tmp_path / "t/*.qvd"), "rules": {"R": {"unique": "a"}}}}}
    with pytest.raises(RulesetError, match="both an output and an input"):
        dqengine.validate(rules, out=tmp_path, per_file=True)


@pytest.fixture(scope="module")
def client():
    gc.collect()  # Dask deadlocks if the client of a refused address is collected while a cluster starts
    settings = {"n_workers": 2, "threads_per_worker": 1, "host": "127.0.0.1", "dashboard_address": "127.0.0.1:0"}
    with LocalCluster(processes=True, **settings) as cluster, Client(cluster) as client:
        yield client


class Assassin(WorkerPlugin):
    """Kills its worker, once, when this many of the folder's files have been written."""

    def __init__(self, folder, pattern, mark):
        self.folder, self.pattern, self.mark = folder, pattern, mark

    def transition(self, key, start, finish, **_):
        if start == "executing" and len(list(self.folder.glob(self.pattern))) >= 20:
            try:
                self.mark.touch(exist_ok=False)
            except FileExistsError:
                return
            os.kill(os.getpid(), getattr(signal, "SIGKILL", signal.SIGTERM))


def test_two_workers_and_fifty_files(client, tmp_path):
    result = assert_the_same(ruleset(tmp_path, "qvd", 5, 50, 60), tmp_path, scheduler=client)
    assert len(list((tmp_path / "apart/t").iterdir())) == 50
    assert result.tables["t"].rules["Twice"].failed > 500
    assert all(client.run(lambda dask_worker: dask_worker.state.executed_count).values())


@pytest.mark.parametrize("pattern", ["dqengine-temp*/*.parcel", "t/.*partial"], ids=["sorting", "writing"])
def test_a_killed_worker_costs_only_a_retry(client, pattern, tmp_path):
    client.wait_for_workers(2)
    before, rules = set(client.run(os.getpid).values()), ruleset(tmp_path, "csv", 6, 50, 60)
    rules["tables"]["t"] |= {"gates": {}, "derive": {"quarter": "amount / 4"}, "segment_by": "site"}
    client.register_plugin(Assassin(tmp_path / "apart", pattern, tmp_path / "killed"), name="assassin")
    try:
        assert_the_same(rules, tmp_path, scheduler=client)
    finally:
        client.unregister_worker_plugin("assassin")
    assert (tmp_path / "killed").exists()
    assert len(before - set(client.run(os.getpid).values())) == 1


def test_the_command_line_and_a_worker_s_error(client, cli, tmp_path):
    rules = of_files(tmp_path, ["a\n1\n", "a\n1\n"], rules={"R": {"unique": "a"}})
    command = ["check", file_with(tmp_path, "r.yaml", json.dumps(rules)), "--scheduler", client.scheduler.address]
    status, out, _ = cli(*command, "--out", tmp_path / "o")
    assert (status, "R: 2 rows, 1 key" in out, "Wrote 2 files in t," in out) == (1, True, True)
    file_with(tmp_path, "t1.csv", "a\n" + "1\n" * 200 + '"open\n')
    status, _, error = cli(*command)
    assert (status, "t1.csv: line 202 opens a quote" in error) == (3, True)


def test_a_cluster_that_has_no_workers_or_has_gone(tmp_path, monkeypatch):
    monkeypatch.setattr(executors, "IDLE_SECONDS", 0.2)
    monkeypatch.setattr(executors, "CONNECT_SECONDS", 0.2)
    rules = of_files(tmp_path, ["a\n1\n"], rules={"R": {"unique": "a"}})
    with LocalCluster(n_workers=0, host="127.0.0.1", dashboard_address="127.0.0.1:0") as cluster:
        address = cluster.scheduler_address
        with Client(cluster) as client, pytest.raises(FileError, match="no workers"):
            dqengine.validate(rules, scheduler=client)
    with pytest.raises(FileError, match="no Dask scheduler answers"):
        dqengine.validate(rules, scheduler=address)


def test_answers_reach_their_rows_when_a_file_is_encoded_otherwise_the_second_time(tmp_path, monkeypatch):
    """Short of memory, a reader stops looking for repeats, so a value's index is not the same in each reading."""
    from dqengine.engine import settling

    def settle_and_then_run_short(*arguments, settle=settling.settle):
        finders = settle(*arguments)
        monkeypatch.setattr("dqengine.table.dictionary.Dictionary._is_futile", lambda self: True)
        return finders

    monkeypatch.setattr(settling, "settle", settle_and_then_run_short)
    monkeypatch.setattr("shutil.disk_usage", lambda _: types.SimpleNamespace(free=0))  # so no columns are kept
    rules = of_files(tmp_path, ["k\nx\nx\ny\nz\n", "k\nv\nz\n"], rules={"R": {"unique": "k"}})
    dqengine.validate(rules, out=tmp_path / "o", per_file=True)
    assert dqengine.read_qvd(tmp_path / "o/t/*.qvd")["DQ_R"].to_pylist() == [1, 1, 0, 1, 0, 1]

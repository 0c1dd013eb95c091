"""The `sql` rule and gate."""

import datetime as dt
import http.server
import random
import sqlite3
import subprocess
import sys
import threading

import duckdb
import pyarrow as pa
import pytest

import dqengine
from dqengine.errors import RulesetError, without_cells
from dqengine.io.source import Source
from dqengine.runtime import memory, parallel
from dqengine.table import sandbox
from dqengine.table.clock import Clock
from support import NOW, file_with, flags, validate, write_qvd

TOTALS = """SELECT o._row FROM t o LEFT JOIN (SELECT id, sum(amount) AS added FROM lines GROUP BY id) l USING (id)
            WHERE o.total <> coalesce(l.added, 0)"""
OVERLAPS = "SELECT a._row FROM t a JOIN t b ON a.id = b.id AND a._row <> b._row AND a.low <= b.high AND b.low <= a.high"


def gate(source, sql, others=None, columns=None, **options):
    return validate(source, {}, others=others, columns=columns, gates={"G": {"sql": sql, **options}}).gates["G"]


@pytest.fixture
def loaded(monkeypatch):
    """The columns that each read of a source asked for."""
    reads, read = [], Source.read
    monkeypatch.setattr(Source, "read", lambda self, names, *rest: reads.append(set(names)) or read(self, names, *rest))
    return reads


def test_the_rows_that_the_query_returns_are_flagged(source):
    orders, lines = source(id=[1, 2, 3, 4], total=[30, 5, 0, None]), source(id=[1, 1, 2], amount=[10, 20, 6])
    assert flags(orders, {"sql": TOTALS}, others={"lines": lines}) == [0, 1, 0, 0]


def test_random_tables_agree_with_sqlite(source, small_blocks):
    draw = random.Random(4)
    columns = {n: [draw.choice([None, *range(12)]) for _ in range(70)] for n in ("id", "low", "high")}
    judge = sqlite3.connect(":memory:")
    judge.execute("CREATE TABLE t(_row, id, low, high)")
    judge.executemany("INSERT INTO t VALUES (?, ?, ?, ?)", zip(range(1, 71), *columns.values(), strict=True))
    table = source(**columns)
    for query in (
        OVERLAPS,
        "SELECT * FROM t WHERE low > (SELECT avg(high) FROM t u WHERE u.id = t.id)",
        "WITH n AS (SELECT *, count(low) OVER (PARTITION BY id) c FROM t) SELECT * FROM n WHERE c > 4 /* ü */; -- end",
        "SELECT _row FROM t WHERE NOT EXISTS (SELECT * FROM t u WHERE u.low = t.id AND high > 8) -- a;",
    ):
        expected = {row[0] for row in judge.execute(query)}
        assert 0 < len(expected) < 70
        assert flags(table, {"sql": query}) == [row in expected for row in range(1, 71)]
    judge.close()


def test_when_and_tolerate():
    table = pa.table({"a": [1, -1, -2, -3], "kind": ["x", "x", "y", "x"]})
    rule = {"sql": "SELECT _row FROM t WHERE a < 0", "when": "kind = 'x'", "tolerate": 2}
    found = validate(table, {"R": rule}).rules["R"]
    assert (found.status, found.failed, found.skipped) == ("PASS", 2, 1)
    assert found.samples[0].values == {"a": "-1", "kind": "x"}
    query = "SELECT a FROM t WHERE a < 0"
    assert gate(table, query).detail == "the query returned 3 rows: a = -1; a = -2; a = -3"
    assert [gate(table, query, tolerate=most).status for most in (2, 3, "50%", "75%")] == ["FAIL", "PASS"] * 2
    assert gate(table, query, when="kind = 'y'", severity="warn").model_dump(include={"status", "value"}) == {
        "status": "WARN",
        "value": 1,
    }


@pytest.mark.parametrize(
    ("query", "ours", "theirs"),
    [
        ("SELECT count(*) FROM t, u", "", ""),
        ("SELECT t.A, x.b FROM t JOIN u x USING (k)", "ak", "bk"),
        ("SELECT a FROM t WHERE EXISTS (SELECT * FROM u WHERE k = t.b)", "ab", "k"),
        ("WITH u AS (SELECT b FROM u) SELECT u.*, a FROM u, t", "a", "b"),
        ("SELECT u.* FROM t, u", "", "abk"),
        ("SELECT 1 FROM t NATURAL JOIN u", "abk", "abk"),
    ],
)
def test_only_the_named_columns_are_read(query, ours, theirs, loaded):
    table = pa.table({"a": [1], "b": [1], "k": [1]})
    assert gate(table, query, {"u": table}).value == 1
    assert loaded == [set(ours), set(theirs)]


def test_whole_rows_compare_without_their_numbers():
    rows = {"u": pa.table({"a": [2, 1]})}
    assert gate(pa.table({"a": [1, 2]}), "SELECT * FROM t EXCEPT SELECT * FROM u", rows).status == "PASS"


@pytest.mark.parametrize(
    ("query", "message"),
    [
        ("SELEC _row FROM t", "syntax error at or near"),
        ("SELECT _row FROM t WHERE amont < 0", 'unknown column "amont"; did you mean "amount"?'),
        ("SELECT _row FROM t WHERE year(day) = 1 AND t.amont < 0", 'unknown column "amont"'),
        ("SELECT _row FROM t JOIN u USING (nothing)", 'unknown column "nothing"'),
        ("SELECT _row FROM t, line", 'unknown table "line"'),
        ("SELECT _row FROM t WHERE lenght(day) > 1", "lenght does not exist"),
        ("SELECT _row FROM t WHERE upper(day, 1) = ''", "upper() has the wrong number of arguments"),
        ("SELECT _row FROM t WHERE round(amount::DECIMAL(9,2), 1, 2) > 0", "round() has the wrong number"),
        ("SELECT _row FROM t WHERE year(day) = 1 AND concat() = ''", "concat() has the wrong number"),
        ("SELECT _row FROM t WHERE if(amount > 0)", "if() has the wrong number"),
        ("SELECT _row, sum(amount) FROM t", "GROUP BY"),
        ("SELECT amount FROM t", "must return the _row"),
        ("SELECT _row FROM u", 'must read "t"'),
        ("WITH x AS (SELECT u._row FROM t, u) SELECT * FROM x", "_row of another table"),
        ("DELETE FROM t", "one SELECT"),
        ("SELECT _row FROM t; SELECT 1", "one SELECT"),
        ("SELECT _row FROM t, read_csv('t.csv')", "cannot use read_csv()"),
        ("SELECT _row FROM t, 't.csv'", 'unknown table "t.csv"'),
    ],
)
def test_a_wrong_query_is_refused_with_its_line_before_any_row_is_read(query, message, tmp_path, loaded):
    file_with(tmp_path, "t.csv", "amount,day\n1,2026-01-01\n")
    text = f"tables:\n  u: {{source: t.csv}}\n  t:\n    source: t.csv\n    rules:\n      R:\n        sql: {query}\n"
    with pytest.raises(RulesetError) as raised:
        dqengine.validate(file_with(tmp_path, "r.yaml", text))
    assert "r.yaml:7: " in raised.value.problems[0] and message in raised.value.problems[0]
    assert loaded == []


@pytest.mark.parametrize("number", ["NULL::INT", "_row + 2", "0", "1.5"])
def test_a_number_that_is_no_row_is_an_error(number):
    with pytest.raises(RulesetError, match="the query returned a"):
        flags(pa.table({"a": [1, 2]}), {"sql": f"SELECT {number} AS _row FROM t"})


@pytest.mark.parametrize("test", ["a < 0", "a + 1 = 0", "a = -1", "a = (SELECT min(a) FROM t)"])
@pytest.mark.parametrize("kind", ["csv", "qvd"])
def test_a_cell_that_is_no_number_fails_its_row(test, kind, tmp_path):
    table = file_with(tmp_path, "t.csv", "a,b\n5,1\nn/a,1\n-1,1\n,1\n10,1\n")
    table = table if kind == "csv" else write_qvd(tmp_path / "t.qvd", a=[5, "n/a", -1, None, 10])
    found = validate(table, {"R": {"sql": f"SELECT _row FROM t WHERE {test}"}})
    assert found.flagged()["DQ_R"].to_pylist() == [0, 1, 1, 0, 0]
    assert 'could not read 1 cell of "a" in "t" as a number, first in row 2 ("n/a")' in found.rules["R"].notes[0]


def test_a_misfit_stops_a_gate_or_another_table_s_rule_from_passing(tmp_path):
    lines = file_with(tmp_path, "l.csv", "id,amount,day\n1,5,2026-01-01\n1,oops,soon\n1,0,2026-01-02\n")
    found = validate(pa.table({"id": [1], "total": [5]}), {"R": {"sql": TOTALS}}, others={"lines": lines})
    assert (found.status, found.rules["R"].status, found.rules["R"].failed) == ("FAIL", "FAIL", 0)
    assert "oops" in found.failed_gates[0] and "oops" not in without_cells(found.failed_gates[0])
    judged = gate(lines, "SELECT 1 FROM t WHERE day = '2020-01-01'")
    assert judged.status == "FAIL" and "as a date" in judged.detail
    assert gate(lines, "SELECT * FROM t WHERE id < 0").status == "PASS"
    assert gate(lines, "SELECT 1 FROM t WHERE amount < 0", when="day <> 'soon'").status == "PASS"
    as_text = {"amount": "text"}
    assert gate(lines, "SELECT 1 FROM t WHERE try_cast(amount AS INT) < 0", columns=as_text).status == "PASS"


def test_codes_and_long_numbers_stay_whole(tmp_path):
    text = "invoice,zip,long\n536365,05021,9007199254740993\nC536379,10115,9007199254740992\n536366,10115,1\n"
    table = file_with(tmp_path, "t.csv", text)
    for test, expected in (("invoice LIKE 'C%'", [0, 1, 0]), ("zip = '05021' AND long % 2 = 1", [1, 0, 0])):
        assert flags(table, {"sql": f"SELECT _row FROM t WHERE {test}"}) == expected


@pytest.mark.parametrize("rows", ["", "1,,\n"])
def test_an_empty_column_fits_any_use(rows, tmp_path):
    query = "SELECT _row FROM t WHERE year(day) = 1 OR a + 1 < 0 OR day + INTERVAL 1 DAY < now()"
    assert sum(flags(file_with(tmp_path, "t.csv", f"id,day,a\n{rows}"), {"sql": query})) == 0


def test_dates_derived_columns_and_the_run_s_now(source):
    today = dt.datetime.fromisoformat(str(NOW)).date()
    table = source(day=[today, today + dt.timedelta(1), None], a=[1, 1, 7])
    query = "SELECT _row FROM t WHERE day > current_date OR day > now() OR twice = 14"
    assert flags(table, {"sql": query}, derive={"twice": "a * 2"}) == [0, 1, 1]


def test_cells_stay_out_of_errors_and_sensitive_ones_out_of_everything():
    table, secret = pa.table({"card": ["x4111"]}), {"card": {"sensitive": True}}
    with pytest.raises(RulesetError) as raised:
        gate(table, "SELECT card::INT FROM t")
    assert "x4111" in raised.value.problems[0] and "x4111" not in without_cells(raised.value.problems[0])
    for query in ("SELECT card::INT FROM t", "SELECT error(card) FROM t", "SELECT strptime(card, '%Y') FROM t"):
        with pytest.raises(RulesetError, match="left out") as raised:
            gate(table, query, columns=secret)
        assert "4111" not in str(raised.value)
    assert gate(table, "SELECT upper(card) FROM t", columns=secret).detail == "the query returned 1 row"


def test_files_one_at_a_time_and_partial_runs_give_the_whole_table_s_answer(tmp_path):
    draw = random.Random(1)
    for part in range(3):
        rows = "".join(f"{draw.randrange(25)},{(n := draw.randrange(9))},{n + 2}\n" for _ in range(11 + part))
        file_with(tmp_path, f"p{part}.csv", "id,low,high\n" + rows)
    table = {"source": tmp_path / "p*.csv", "rules": {"R": {"sql": OVERLAPS}}, "gates": {"G": {"sql": OVERLAPS}}}

    def run(**options):
        return dqengine.validate({"tables": {"t": table}}, **options).tables["t"]

    whole, by_file = run(), run(per_file=True, out=tmp_path / "out", format="csv")
    expected = whole.flagged()
    assert 0 < whole.rules["R"].failed < 36
    assert (by_file.rules, by_file.gates) == (whole.rules, whole.gates)
    assert run(limit=9).flagged() == expected[:9]
    sampled = run(sample=0.5)
    assert all(row in expected.to_pylist() for row in sampled.flagged().to_pylist())
    assert sampled.rules["R"].failed and sampled.gates["G"].status == "SKIPPED"


def test_a_column_that_is_gone_fails_the_table_and_is_no_mistake():
    rules = {"R": {"sql": "SELECT _row FROM t WHERE b < 0"}}
    found = validate(pa.table({"a": [1]}), rules, gates={"F": {"fields": ["a", "b"], "severity": "warn"}})
    assert (found.status, found.rules["R"].status) == ("FAIL", "SKIPPED")


@pytest.mark.parametrize(
    ("query", "loses", "reason"),
    [
        ("SELECT t._row FROM t, u WHERE t.b < u.b", "t", 'the column "b" is gone'),
        ("SELECT t._row FROM t JOIN u USING (b)", "u", 'the column "b" is gone from "u"'),
        ("SELECT _row FROM t WHERE b NOT IN (SELECT b FROM u)", "u", 'the column "b" is gone from "u"'),
        ("SELECT _row FROM t WHERE twice < 0", "t", 'the column "twice" is gone'),
    ],
)
def test_another_table_s_column_never_stands_in_for_one_that_is_gone(query, loses, reason, tmp_path):
    derive = {"twice": "2 * b"} if "twice" in query else {}
    ruleset = {"tables": {"t": {"derive": derive, "rules": {"R": {"sql": query, "tolerate": 1}}}, "u": {}}}
    whole = dict.fromkeys("tu", pa.table({"a": [1], "b": [2]}))
    assert dqengine.validate(ruleset, whole, tmp_path).status == "PASS"
    for _ in range(2):
        found = dqengine.validate(ruleset, whole | {loses: {"a": [1]}}, tmp_path).tables["t"]
        assert (found.status, found.rules["R"].notes) == ("FAIL", [f"not run: {reason}"])


def test_a_fallback_is_bound_anew(tmp_path):
    broken = write_qvd(tmp_path / "u.qvd", a=list(range(50)))
    broken.write_bytes(broken.read_bytes()[:-1] + b"\xff")
    tables = {
        "t": {"rules": {"R": {"sql": "SELECT t._row FROM t JOIN u USING (a)"}}},
        "u": {"source": broken, "fallback": write_qvd(tmp_path / "old.qvd", b=[0], A=[2])},
    }
    result = dqengine.validate({"tables": tables}, {"t": pa.table({"a": [1, 2]})})
    assert list(result.degraded) == ["u"] and result.tables["t"].flagged()["DQ_R"].to_pylist() == [0, 1]


def test_the_sandbox_has_no_files_network_or_extensions(tmp_path):
    requests = []

    class Handler(http.server.BaseHTTPRequestHandler):
        def do_GET(self):
            requests.append(self.path)
            self.send_error(404)

        do_HEAD = do_GET

    file, copy, frame = file_with(tmp_path, "t.csv", "a\n1\n"), tmp_path / "copy.csv", pa.table({"a": [1]})
    with http.server.HTTPServer(("127.0.0.1", 0), Handler) as server, sandbox.within_limits(Clock.at()) as connection:
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        url = f"http://127.0.0.1:{server.server_port}"
        for setting in ("autoinstall_known_extensions", "autoload_known_extensions", "enable_external_access"):
            assert connection.sql(f"SELECT current_setting('{setting}')").fetchall() == [(False,)]
        for statement in (
            f"FROM read_csv('{file}')",
            f"COPY (SELECT 1) TO '{copy}'",
            f"FROM '{url}/t.csv'",
            f"INSTALL '{url}/x.duckdb_extension'",
            "SET threads = 3",
            "FROM frame",
        ):
            with pytest.raises(duckdb.Error):
                connection.execute(statement).fetchall()
        server.shutdown()
    assert (requests, copy.exists(), frame.num_rows) == ([], False, 1)


def test_a_query_keeps_to_the_run_s_memory_and_threads():
    with memory.limited(256 << 20), parallel.limited(1), sandbox.within_limits(Clock.at()) as connection:
        ((threads, most),) = connection.sql(
            "SELECT current_setting('threads'), current_setting('memory_limit')"
        ).fetchall()
    assert threads == 1 and most.endswith(" MiB") and float(most.split()[0]) < 96


def test_a_run_without_sql_does_not_import_duckdb(tmp_path):
    ruleset = {
        "tables": {"t": {"source": str(file_with(tmp_path, "t.csv", "a\n1\n")), "rules": {"R": {"unique": "a"}}}}
    }
    code = f"import sys, dqengine; dqengine.validate({ruleset!r}); sys.exit('duckdb' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code], check=False).returncode == 0

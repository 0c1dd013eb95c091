"""Sources in a real PostgreSQL server, through ADBC and through ODBC, and in SQLite through ODBC."""

import datetime as dt
import json
import os
import sqlite3
import subprocess
import sys
import threading
import time
from decimal import Decimal

import pytest

import dqengine
import servers
from support import NOW, ROOT, cells

CALIBRATION = ROOT / "tests/stored/v1/calibration.json"


@pytest.fixture(scope="module")
def server():
    with servers.postgres() as running:
        running.execute(
            """CREATE TABLE orders AS SELECT n AS id, n % 7 AS kind, (n / 4.0)::numeric(10, 2) AS amount
            FROM generate_series(1, 100) AS n""",
            'CREATE SCHEMA "Sales"',
            'CREATE TABLE "Sales"."a""b; c.d" AS SELECT 1 AS id',
            "CREATE DOMAIN price AS numeric",
            "CREATE SEQUENCE counter",
        )
        yield running


def needs_driver(name):
    try:
        import arrow_odbc

        arrow_odbc.connect(f"Driver={{{name}}};Server=127.0.0.1;Port={servers.free_ports(1)[0]};Database=:memory:")
    except (ImportError, OSError):
        pytest.skip("arrow-odbc or unixODBC is not installed")
    except arrow_odbc.Error as error:
        if "Can't open lib" in str(error) or "IM002" in str(error):
            pytest.skip(f"the ODBC driver {name} is not installed")


@pytest.fixture(params=["url", "odbc"])
def driver(request, server):
    if request.param == "odbc":
        needs_driver("PostgreSQL Unicode")
    return request.param


@pytest.fixture
def db(server, driver):
    return getattr(server, driver)


def ruleset(connection, source, **table):
    table = {"source": {"connection": "DB", **source}, "rules": {"R": {"required": "id"}}} | table
    return {"timezone": "Europe/Berlin", "connections": {"DB": connection}, "tables": {"t": table}}


def check(connection, query, out=None, **table):
    return dqengine.validate(ruleset(connection, {"query": query}, **table), now=NOW, out=out)


EXACT = {
    "9223372036854775807": 2**63 - 1,
    "1.1234567890123456789012345678901234567890": Decimal("1.1234567890123456789012345678901234567890"),
    "-12.5::price": Decimal("-12.5"),
    "12.5::money": Decimal("12.5"),
    "'NaN'::numeric": None,
    "1e80::numeric": "1" + "0" * 80,
    "0.1::float8 + 0.2::float8": 0.1 + 0.2,
    "'2026-01-01 10:00:00.123456+02'::timestamptz": dt.datetime(2026, 1, 1, 8, 0, 0, 123456, dt.UTC),
    "'2026-01-01 10:00'::timestamp": dt.datetime(2026, 1, 1, 10),
    "'infinity'::date": dt.date(9999, 12, 31),
    "'-infinity'::timestamptz": dt.datetime(1, 1, 2, tzinfo=dt.UTC),
    "NULL::date": None,
    "true": True,
    "'a'::char(3)": "a",
    "E'é😀\\nx'": "é😀\nx",
    "repeat('é', 20000)": "é" * 20000,
    "'10.1.2.3/8'::inet": "10.1.2.3/8",
    "ARRAY[1, NULL]": "{1,NULL}",
}


def test_values_arrive_exactly(db, tmp_path):
    query = ", ".join(f"{sql} AS c{i}" for i, sql in enumerate(EXACT))
    query = f"SELECT * FROM generate_series(1, 2) AS id LEFT JOIN (SELECT {query}) AS q ON id = 1 ORDER BY id -- all\n;"
    row, empty = check(db, query, out=tmp_path).tables["t"].flagged().to_pylist()
    assert {empty[f"c{i}"] for i in range(len(EXACT))} == {None}
    assert {sql: row[f"c{i}"] for i, sql in enumerate(EXACT)} == EXACT
    written = repr(cells(tmp_path / "t.qvd"))
    assert all(text in written for text in ("9223372036854775807", "2026-01-01 09:00:00.123456", "78901234567890"))


def test_rules_agree_with_the_database(db, server):
    rules = {"Big": {"range": "amount", "max": 20.25}, "Kind": {"require": "kind <> 3"}, "Key": {"unique": "amount"}}
    result = dqengine.validate(ruleset(db, {"table": "orders"}, rules=rules))
    counted = "SELECT count(*) FILTER (WHERE amount > 20.25), count(*) FILTER (WHERE kind = 3), 0, 0 FROM orders"
    assert [tuple(rule.failed for rule in result.tables["t"].rules.values())] == server.execute(counted)
    assert result.origins["t"]["hint"] == 'TRACE !!qlc "Connect" "DB" "postgres" "" "PostgreSQL";'
    assert dqengine.validate(ruleset(db, {"table": "orders"}), limit=7).tables["t"].rows == 7


def test_many_batches_are_one_table(db, server):
    query = "SELECT n AS id, repeat('x', 200) || n % 90000 AS note, nullif(n % 9, 0) / 8.0 AS share "
    query += "FROM generate_series(1, 100000) AS n"
    rules = {"Twice": {"unique": "note"}, "Low": {"range": "share", "min": 0.5}}
    table = check(db, query, rules=rules).tables["t"]
    counted = f"SELECT 2 * (count(*) - count(DISTINCT note)), count(*) FILTER (WHERE share < 0.5) FROM ({query}) AS q"
    assert [(table.rules["Twice"].failed, table.rules["Low"].failed)] == server.execute(counted)
    assert table.flagged()["id"].to_pylist() == list(range(1, 100001))


def test_flags_stay_with_their_rows_when_the_order_changes(db):
    result = check(db, "SELECT * FROM orders ORDER BY random()", rules={"R": {"range": "id", "max": 50}})
    rows = result.tables["t"].flagged().to_pylist()
    assert [row["DQ_R"] for row in rows] == [row["id"] > 50 for row in rows]


def test_an_empty_result_has_its_columns_and_does_not_pass(db):
    table = check(db, "SELECT * FROM orders WHERE false").tables["t"]
    assert (table.rows, table.status, table.flagged().column_names[:3]) == (0, "FAIL", ["id", "kind", "amount"])


def test_names_are_quoted(db):
    assert dqengine.validate(ruleset(db, {"table": 'Sales."a""b; c.d"'})).tables["t"].rows == 1
    with pytest.raises(dqengine.FileError, match="does not exist"):
        dqengine.validate(ruleset(db, {"table": "orders; DROP TABLE orders"}))


@pytest.mark.parametrize(
    "query",
    [
        "SELECT nextval('counter') AS id",
        "DELETE FROM orders RETURNING id",
        "WITH gone AS (DELETE FROM orders RETURNING id) SELECT * FROM gone",
    ],
)
def test_nothing_can_be_written(db, server, query):
    with pytest.raises(dqengine.DQError):
        check(db, query)
    assert server.execute("SELECT count(*), (SELECT is_called FROM counter) FROM orders") == [(100, False)]


def test_a_dropped_connection_brings_in_the_fallback(db):
    query = "SELECT CASE WHEN n < 30000 THEN n ELSE pg_terminate_backend(pg_backend_pid())::int END AS id "
    query += "FROM generate_series(1, 60000) AS n"
    result = check(db, query, fallback={"connection": "DB", "table": "orders"})
    assert (result.tables["t"].rows, "cannot read all its rows" in result.degraded["t"]) == (100, True)


def test_a_server_that_is_killed_midway_is_an_error(driver):
    import psutil

    def kill():
        while not doomed.execute("SELECT 1 FROM pg_stat_activity WHERE wait_event = 'PgSleep'"):
            time.sleep(0.05)
        for process in [*(main := psutil.Process(doomed.process.pid)).children(), main]:
            try:
                process.kill()
            except psutil.NoSuchProcess:
                continue

    query = "SELECT n AS id, CASE WHEN n = 50000 THEN pg_sleep(100)::text END FROM generate_series(1, 60000) AS n"
    with servers.postgres() as doomed:
        threading.Thread(target=kill, daemon=True).start()
        with pytest.raises(dqengine.FileError, match="cannot read all its rows"):
            check(getattr(doomed, driver), query)


@pytest.mark.parametrize("password", [servers.PASSWORD, "wrong-p@ss/w%rd#1"])
def test_no_output_has_the_password(db, password, tmp_path, cli):
    path, out = tmp_path / "r.yaml", tmp_path / "out"
    path.write_text(json.dumps(ruleset(db.replace(servers.PASSWORD, password), {"table": "orders"})))
    status, *printed = cli("check", path, "--out", out, "--log", out / "run.log", "--junit", out / "junit.xml")
    assert status == (0 if password == servers.PASSWORD else 3)
    assert not status or "password authentication failed" in printed[1]
    everything = "".join(printed) + "".join(file.read_text("latin-1") for file in out.iterdir() if file.is_file())
    assert not any(part in everything for part in (servers.PASSWORD, "wrong-p", "w%rd"))


def test_a_password_needs_no_escapes(server):
    server.execute("CREATE ROLE odd LOGIN PASSWORD 'p@ss/w%rd?#:1'")
    assert check(f"postgresql://odd:p@ss/w%rd?#:1@127.0.0.1:{server.port}/postgres", "SELECT 1 AS id").status == "PASS"


def test_the_servers_message_quotes_no_cell(db):
    with pytest.raises(dqengine.FileError, match="invalid input syntax") as caught:
        check(db, "SELECT ('private' || id)::int AS id FROM orders")
    assert "private" not in str(caught.value)


def test_every_command_takes_a_database(db, cli, tmp_path, monkeypatch):
    source, drafted = f"{db}?table=orders", tmp_path / "r.yaml"
    assert "orders" in cli("profile", source)[1]
    assert "0.75" in cli("eval", "amount * 3", source)[1]
    status, draft, _ = cli("init", source)
    assert (status, servers.PASSWORD in draft) == (0, False)
    drafted.write_text(draft)
    monkeypatch.setenv("DB_PASSWORD", servers.PASSWORD)
    for command in (
        ["check", drafted],
        ["plan", drafted, "--calibration", CALIBRATION],
        ["audit", source],
        ["diff", source, source],
    ):
        status, *printed = cli(*command)
        assert (command[0], status, servers.PASSWORD in "".join(printed)) == (command[0], 0, False)


def test_another_database_through_odbc(tmp_path):
    needs_driver("SQLite3")
    moment = dt.datetime(9999, 12, 31, 10, 0, 0, 250000)
    rows = [(2**62 + 1, 0.123456789012, "é😀" * 3000, moment), (None, None, None, None)]
    with sqlite3.connect(tmp_path / "t.db") as connection:
        connection.execute('CREATE TABLE "my orders" (id INTEGER, share REAL, note TEXT, at TIMESTAMP)')
        connection.executemany('INSERT INTO "my orders" VALUES (?, ?, ?, ?)', [(*rows[0][:3], str(moment)), rows[1]])
    db = f"odbc:Driver=SQLite3;Database={tmp_path / 't.db'}"
    flagged = dqengine.validate(ruleset(db, {"table": "my orders"})).tables["t"].flagged()
    assert [tuple(row.values())[:4] for row in flagged.to_pylist()] == rows
    with pytest.raises(dqengine.RulesetError, match="may only read"):
        check(db, 'DELETE FROM "my orders"')


@pytest.mark.parametrize(
    ("connection", "source", "problem"),
    [
        ("data", {"table": "orders"}, "is a folder"),
        ("postgresql://127.0.0.1/db", {}, "a table or a query"),
        ("postgresql://127.0.0.1/db", {"tabel": "orders"}, "tabel"),
    ],
)
def test_a_wrong_source_is_explained(connection, source, problem):
    with pytest.raises(dqengine.RulesetError, match=problem):
        dqengine.validate(ruleset(connection, source))


def test_a_missing_extra_is_named(monkeypatch):
    monkeypatch.setitem(sys.modules, "adbc_driver_postgresql.dbapi", None)
    with pytest.raises(dqengine.FileError, match=r'pip install "\.\[postgres\]"'):
        check("postgresql://127.0.0.1/db", "SELECT 1 AS id")


@pytest.mark.parametrize("locale", ["C", "C.UTF-8"])
def test_text_through_odbc_does_not_depend_on_the_locale(server, locale):
    needs_driver("PostgreSQL Unicode")
    program = "import sys, dqengine; sys.exit(dqengine.diff(sys.argv[1], {'x': ['\\xe9\\U0001f600']}).exit_status())"
    source = f"{server.odbc}?query=SELECT chr(233) || chr(128512) AS x"
    assert subprocess.run([sys.executable, "-c", program, source], env=os.environ | {"LC_ALL": locale}).returncode == 0

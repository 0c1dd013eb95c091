"""Each feature beside a hand-written peer or, where there is none, beside the same run without the feature.

The peers read Parquet, which is their best case, and read only the columns that they need.
"""

import datetime as dt
import itertools
import json
import shutil

import duckdb
import polars as pl
import pyarrow as pa
import pyarrow.compute as pc
import pytest
import yaml

import dqengine
import ledger
import shapes
from measuring import Run, call, process
from shapes import NOW

GROUP, SMALL = "Features", 10_000
HALF_FAILING = {"Negative": {"range": "Amount", "min": 0}, "Late": {"range": "Line", "max": 2}}


@pytest.fixture
def rows(large):
    return large // 5


@pytest.fixture
def fresh(tmp_path):
    """Gives a new output folder each time, and removes the last."""
    numbers = itertools.count()

    def folder():
        shutil.rmtree(tmp_path / str((number := next(numbers)) - 1), ignore_errors=True)
        return tmp_path / str(number)

    return folder


def ruleset(rows, **table):
    folder = ledger.folder_of(rows)
    tables = {"ledger": {"source": str(folder / "ledger.qvd"), **table}}
    others = {"copy": {"source": str(folder / "copy.qvd")}} if "copy" in json.dumps(table) else {}
    return {"timezone": "UTC", "tables": tables | others}


def checked(given, **options):
    return dqengine.validate(given, **{"now": NOW} | options).tables["ledger"]


def failures(given, **options):
    return call(lambda: [rule.failed for rule in checked(given, **options).rules.values()])


def frames(rows):
    return [pl.scan_parquet(ledger.folder_of(rows) / f"{name}.parquet") for name in ("ledger", "copy")]


def dissenters(table, column, on):
    votes = table.group_by(on, column).len()
    groups = votes.group_by(on).agg(rows=pl.col("len").sum(), most=pl.col("len").max())
    leaders = votes.join(groups, left_on=[on, "len"], right_on=[on, "most"]).group_by(on)
    leaders = leaders.agg(pl.col("rows", "len").first(), leaders=pl.len())
    return leaders.select((pl.col("rows") - pl.col("len") * (pl.col("leaders") == 1)).sum())


def gaps_in_codes(table, _):
    codes = table.select(pl.col("Invoice").str.extract_groups(r"^(?<series>.*?)(?<n>\d+)$").struct.unnest())
    counts = codes.group_by("series", pl.col("n").cast(pl.Int64)).len().sort("series", "n")
    return counts.filter(pl.col("n").diff().over("series") > 1).select(pl.col("len").sum())


def gaps_by_account(table, _):
    counts = table.group_by("Account", "Line").len().sort("Account", "Line")
    return counts.filter((pl.col("Line").diff() > 1) & (pl.col("Account").diff() == 0)).select(pl.col("len").sum())


def outliers(table, _):
    middle, high = (pl.col("Weight").quantile(share, "lower") for share in (0.5, 0.9))
    return table.select((pl.col("Weight") > high * (high / middle) ** 2.5).sum())


def orphans(table, copy):
    table, copy = (side.select(pl.col("Reference").str.to_lowercase()) for side in (table, copy))
    return table.join(copy, "Reference", how="anti").select(pl.len())


def mismatches(table, copy):
    return table.join(copy, "Reference", how="left").select(pl.col("Amount").ne_missing(pl.col("Amount_right")).sum())


RULES = {
    "`depends`, many groups": ({"depends": "Holder", "on": "Account"}, lambda t, _: dissenters(t, "Holder", "Account")),
    "`depends`, many ties": ({"depends": "Line", "on": "Account"}, lambda t, _: dissenters(t, "Line", "Account")),
    "`sequence` of shuffled codes": ({"sequence": "Invoice"}, gaps_in_codes),
    "`sequence` by many groups": ({"sequence": "Line", "by": "Account"}, gaps_by_account),
    "`outlier` on mostly distinct numbers": ({"outlier": "Weight"}, outliers),
    "`exists` with `ignore_case`": ({"exists": "Reference", "in": "copy", "ignore_case": True}, orphans),
    "`matches`, half the rows failing": ({"matches": "copy", "key": "Reference"}, mismatches),
}  # fmt: skip


@pytest.mark.parametrize("name", RULES)
def test_a_rule(race, rows, name):
    (rule, by_hand), tables = RULES[name], frames(rows)
    given = ruleset(rows, rules={"R": rule})
    race(
        GROUP,
        f"{name}, {rows:,} rows",
        lambda: failures(given),
        {"polars": lambda: call(lambda: [by_hand(*tables).collect().item()])},
        target=1,
        # The outlier rule takes its tenths from a histogram, so its limit differs in the fourth digit.
        agree=lambda ours, theirs: abs(ours[0] - theirs[0]) <= (2 + theirs[0] / 20 if by_hand is outliers else 0),
    )


def through_duckdb(rows, queries):
    with duckdb.connect() as connection:
        for name in ("ledger", "copy"):
            table = connection.read_parquet(str(ledger.folder_of(rows) / f"{name}.parquet"), file_row_number=True)
            table.project("* RENAME (file_row_number AS _row)").create_view(name)
        return [connection.sql(f"SELECT count(*) FROM ({query})").fetchall()[0][0] for query in queries]


def test_an_sql_rule(race, rows):
    query = 'SELECT l._row FROM ledger l LEFT JOIN "copy" c USING (Reference) WHERE l.Amount IS DISTINCT FROM c.Amount'
    given, peers = (
        ruleset(rows, rules={"R": {"sql": query}}),
        {"duckdb": lambda: call(lambda: through_duckdb(rows, [query]))},
    )
    race(GROUP, f"An `sql` rule that joins on text, {rows:,} rows", lambda: failures(given), peers)


def test_an_sql_gate(race, rows):
    query = "SELECT Account FROM ledger GROUP BY Account HAVING sum(Amount) > 1500.005"
    given, peers = (
        ruleset(rows, gates={"G": {"sql": query}}),
        {"duckdb": lambda: call(lambda: through_duckdb(rows, [query]))},
    )
    race(
        GROUP,
        f"An `sql` gate that groups, {rows:,} rows",
        lambda: call(lambda: [checked(given).gates["G"].value]),
        peers,
    )


def test_many_small_queries(race):
    queries = [f"SELECT _row FROM ledger WHERE Amount < 0 AND Reference LIKE '%{digit}-x'" for digit in range(10)]
    given = ruleset(SMALL, rules={f"R{n}": {"sql": query} for n, query in enumerate(queries)})
    peers = {"duckdb": lambda: call(lambda: through_duckdb(SMALL, queries))}
    race(GROUP, f"Ten `sql` rules, {SMALL:,} rows", lambda: failures(given), peers)


def test_a_grouped_gate(race, rows):
    given = ruleset(rows, gates={"G": {"measure": "median", "of": "Amount", "by": "Branch", "min": -500}})
    medians = frames(rows)[0].group_by("Branch").agg(pl.col("Amount").median())
    race(
        GROUP,
        f"A median for each of 300 groups, {rows:,} rows",
        lambda: call(lambda: sorted(group.value for group in checked(given).gates["G"].groups)),
        {"polars": lambda: call(lambda: sorted(medians.collect()["Amount"]))},
        target=1,
        agree=lambda ours, theirs: ours == pytest.approx(theirs),
    )


def test_a_rule_of_your_own(race, rows):
    @dqengine.rule("too_heavy")
    def too_heavy(values, most: float):
        return pc.greater(values, most)

    own, built_in = ({"R": rule} for rule in ({"too_heavy": "Weight", "most": 5e4}, {"range": "Weight", "max": 5e4}))
    peers = {"the same built-in rule": lambda: failures(ruleset(rows, rules=built_in))}
    race(GROUP, f"A rule of your own, {rows:,} rows", lambda: failures(ruleset(rows, rules=own)), peers)


def test_the_workbook(race, tmp_path):
    given, path = ruleset(SMALL, rules=HALF_FAILING), tmp_path / "peer.xlsx"

    def by_hand():
        table = frames(SMALL)[0]
        issues = pl.collect_all([table.filter(pl.col("Amount") < 0), table.filter(pl.col("Line") > 2)])
        pl.concat(some.with_columns(Rule=pl.lit(str(n))) for n, some in enumerate(issues)).write_excel(path)
        return list(map(len, issues))

    peers = {"polars": lambda: call(by_hand)}
    race(GROUP, "A workbook of about 10,000 issues", lambda: failures(given, issues=tmp_path / "issues.xlsx"), peers)


@pytest.mark.parametrize(("name", "more"), [("`watch`", {"watch": "Day"}), ("`key`", {"key": "Reference"})])
def test_a_second_night(race, rows, fresh, name, more):
    def second_night(**table):
        given, out = ruleset(rows, rules=HALF_FAILING, **table), fresh()
        checked(given, out=out, now=NOW - dt.timedelta(days=1))
        return failures(given, out=out)

    title = f"{name} on a second night, half of {rows:,} rows failing, to a flagged QVD"
    race(GROUP, title, lambda: second_night(**more), {"without it": second_night})


def test_a_long_history(race, fresh):
    gates = {"G": {"measure": "sum", "of": "Amount", "by": "Branch", "change": "5%"}}
    given = ruleset(SMALL, rules=HALF_FAILING, gates=gates, key="Reference", watch={"ignore": "Day"}, min_score=0)

    def nights(out):
        return (failures(given, out=out, now=NOW + dt.timedelta(days=night)) for night in itertools.count())

    old = nights(fresh().with_name("old"))
    list(itertools.islice(old, 60))
    young = nights(fresh())
    next(young)
    race(GROUP, f"After 60 nights of `watch`, {SMALL:,} rows", old.__next__, {"after one": young.__next__})


def test_the_certified_set(race, rows, fresh):
    given = ruleset(rows, rules=HALF_FAILING, min_score=0)

    def certifying():
        out = fresh()
        run = failures(given, out=out / "checked", certified=out / "certified")
        assert list((out / "certified").rglob("ledger.qvd"))
        return run

    race(GROUP, f"A certified set, {rows:,} rows", certifying, {"`--out` alone": lambda: failures(given, out=fresh())})


def test_duals(race, rows, tmp_path):
    read = dqengine.read_qvd(ledger.folder_of(rows) / "ledger.qvd")

    def written(table):
        (path := tmp_path / "written.qvd").unlink(missing_ok=True)
        seconds = call(lambda: dqengine.write_qvd(table, path)).seconds
        return Run(seconds, None, dqengine.read_qvd(path)["Amount"][-5:].to_pylist())

    peers = {"without them": lambda: written(pa.table(read.columns, names=read.column_names))}
    race(GROUP, f"`write_qvd` with duals, {rows:,} rows", lambda: written(read), peers)


def command(*arguments):
    run = process("dqengine", *arguments, "--json")
    run.output = {name: table["rows"] for name, table in json.loads(run.output)["tables"].items()}
    return run


def saved(path, content):
    path.write_text(yaml.safe_dump(content))
    return path


def test_a_contract(race, tmp_path):
    source = ledger.folder_of(SMALL) / "ledger.qvd"
    properties = [{"name": "Reference", "logicalType": "string", "unique": True}, {"name": "Amount", "required": True}]
    head = {"apiVersion": "v3.1.0", "kind": "DataContract", "id": "ledger", "version": "1.0.0", "status": "active"}
    contract = saved(tmp_path / "ledger.odcs.yaml", head | {"schema": [{"name": "ledger", "properties": properties}]})
    (drafted := tmp_path / "ledger.yaml").write_text(dqengine.init(source, contract=contract).yaml)
    race(
        GROUP,
        f"A data contract, {SMALL:,} rows, whole process",
        lambda: command("check", contract, "--source", f"ledger={source}"),
        {"its ruleset": lambda: command("check", drafted)},
    )


def test_lineage(race, tmp_path, monkeypatch):
    path, events = saved(tmp_path / "r.yaml", ruleset(SMALL, rules=HALF_FAILING, min_score=0)), tmp_path / "events"

    def sending():
        with monkeypatch.context() as patch:
            for setting, value in {"TYPE": "file", "LOG_FILE_PATH": events, "APPEND": "true"}.items():
                patch.setenv(f"OPENLINEAGE__TRANSPORT__{setting}", str(value))
            run = command("check", path)
        assert "COMPLETE" in events.read_text()
        return run

    peers = {"without it": lambda: command("check", path)}
    race(GROUP, f"OpenLineage to a file, {SMALL:,} rows, whole process", sending, peers)


def test_watch_on_the_sales_table(race, large, tmp_path):
    given = shapes.ruleset(shapes.folder_of("sales", large), "qvd")
    plain = saved(tmp_path / "plain.yaml", given)
    given["tables"]["sales"]["watch"] = "OrderDate"
    watched, now = saved(tmp_path / "watched.yaml", given), ["--now", "2026-12-13T06:00"]
    peers = {"without it": lambda: command("check", plain, *now)}
    race(GROUP, f"`watch` on {large:,} sales rows, whole process", lambda: command("check", watched, *now), peers)


def test_accept(race, tmp_path):
    path = saved(tmp_path / "r.yaml", ruleset(SMALL, rules=HALF_FAILING, min_score=0, watch="Day"))
    race(
        GROUP,
        f"`accept`, {SMALL:,} rows, whole process",
        lambda: process("dqengine", "accept", path, "--out", tmp_path / "out"),
        {"`check`": lambda: process("dqengine", "check", path, "--out", tmp_path / "out", "--now", NOW.isoformat())},
        agree=lambda accepted, checked: "ledger" in accepted and "ledger" in checked,
    )


def test_the_profile_page(race, rows, tmp_path):
    path = ledger.folder_of(rows) / "ledger.qvd"
    race(
        GROUP,
        f"`profile --html`, {rows:,} rows, whole process",
        lambda: command("profile", path, "--html", tmp_path / "page.html"),
        {"`profile`": lambda: command("profile", path)},
    )


def test_init_on_ten_times_the_tables(race, tmp_path):
    whole = dqengine.read_qvd(ledger.folder_of(40 * SMALL) / "ledger.qvd")
    paths = [tmp_path / f"{chr(97 + n // 10)}{chr(97 + n % 10)}.qvd" for n in range(40)]
    for n, path in enumerate(paths):
        dqengine.write_qvd(whole.slice(n * SMALL, SMALL), path)

    def drafted(count):
        return call(lambda: len(dqengine.init(paths[:count], now=NOW).ruleset["tables"]))

    race(
        GROUP,
        f"`init` on 40 tables of {SMALL:,} rows",
        lambda: drafted(40),
        {"4 tables": lambda: drafted(4)},
        target=1 / 11.7,
        agree=lambda many, few: (many, few) == (40, 4),
    )

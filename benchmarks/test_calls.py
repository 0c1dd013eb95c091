"""Warm calls from Python."""

import itertools

import apsw
import numpy as np
import polars as pl
import pyarrow as pa
import pyarrow.compute as pc
import pytest

import dqengine
import peer
import shapes
from dqengine.publish.publisher import Publisher
from measuring import Run, call
from test_processes import NAMES

GROUP, MILLION = "From Python", 1_000_000


def counts(folder, kind, sources=None, **options):
    (table,) = dqengine.validate(shapes.ruleset(folder, kind), sources, now=shapes.NOW, **options).tables.values()
    return {f"DQ_{name}": rule.failed for name, rule in table.rules.items()} | {
        "DQ_HasAnyIssue": table.rows_with_issues
    }


def agree(us, them):
    return them.items() <= us.items()


@pytest.mark.parametrize(
    ("frame", "engine", "rows", "target"),
    [
        ("Polars", "polars", None, 1),
        ("Polars", "pandera", None, 2),
        ("Polars", "polars", 10_000, 1),
        ("pandas", "polars", MILLION, 1),
    ],
)
def test_a_frame_to_verdict(race, large, frame, engine, rows, target):
    folder = shapes.folder_of("sales", rows := rows or large)
    frames = {name: pl.read_parquet(folder / f"{name}.parquet") for name in ("sales", "customers", "products")}
    frames = (
        {name: f.to_pandas(use_pyarrow_extension_array=True) for name, f in frames.items()}
        if frame == "pandas"
        else frames
    )
    race(
        GROUP,
        f"A {frame} frame of {rows:,} rows to verdict",
        lambda: call(lambda: counts(folder, "qvd", frames)),
        {engine: lambda: call(getattr(peer.Job("", folder, "", "verdict", frames=frames), engine))},
        target=target,
        agree=agree,
    )


@pytest.mark.parametrize("rows", [10_000, MILLION])
def test_a_qvd_to_verdict(race, rows):
    folder = shapes.folder_of("sales", rows)
    rival = {"polars + qvdrs": lambda: call(peer.Job("qvdrs", folder, "qvd", "verdict").polars)}
    race(
        GROUP,
        f"A QVD of {rows:,} rows to verdict",
        lambda: call(lambda: counts(folder, "qvd")),
        rival,
        target=1,
        agree=agree,
    )


def digest(run):
    """Enough of a table to tell that two are the same, so that it need not be kept."""
    table = run.output
    run.output = [
        pc.sum(table["OrderID"]).as_py(),
        table["CustomerID"].null_count,
        table.slice(len(table) - 5).to_pylist(),
    ]
    return run


def test_read_qvd(race, large):
    path = shapes.folder_of("sales", large) / "sales.qvd"
    rival = {"qvdrs": lambda: digest(call(lambda: peer.read_qvd("qvdrs", path)))}
    race(GROUP, "`read_qvd`", lambda: digest(call(lambda: dqengine.read_qvd(path))), rival, target=8)


def test_write_qvd(race, large):
    folder = shapes.folder_of("sales", large)
    read, path = dqengine.read_qvd(folder / "sales.qvd").combine_chunks(), folder / "peer.qvd"
    table = pa.table(read.columns, names=read.column_names)  # without the duals, which the peer cannot write

    def written(write):
        path.unlink(missing_ok=True)
        return digest(Run(call(write).seconds, None, dqengine.read_qvd(path)))

    rival = {"qvdrs": lambda: written(lambda: peer.write_qvd("qvdrs", table, path))}
    race(GROUP, "`write_qvd`", lambda: written(lambda: dqengine.write_qvd(table, path)), rival, target=6)


def test_profile(race):
    path = shapes.folder_of("sales", MILLION) / "sales.qvd"

    def by_hand():
        frame, every = pl.from_arrow(peer.read_qvd("qvdrs", path)), pl.all()
        figures = every.null_count(), every.min(), every.max(), every.value_counts(sort=True).head(5).implode()
        frame.select(figure.name.suffix(str(i)) for i, figure in enumerate(figures))
        return frame.select(every.drop_nulls().n_unique()).row(0, named=True)

    def distinct():
        return {name: field.distinct for name, field in dqengine.profile(path).tables["sales"].fields.items()}

    race(GROUP, "`profile`, 1,000,000 rows", lambda: call(distinct), {"polars + qvdrs": lambda: call(by_hand)})


def loaded(table):
    connection = apsw.Connection(":memory:")
    connection.execute(f"CREATE TABLE t({', '.join(table.column_names)})")
    with connection:
        rows = zip(*(column.to_numpy().tolist() for column in table.columns), strict=True)
        connection.executemany(f"INSERT INTO t VALUES ({', '.join('?' * table.num_columns)})", rows)
    return connection


def failing(table, expression):
    return (
        dqengine.validate({"tables": {"t": {"rules": {"R": {"fail_if": expression}}}}}, {"t": table})
        .tables["t"]
        .rules["R"]
        .failed
    )


def test_vector_expressions(race, large):
    a, b, noise = np.random.default_rng(1).random((3, large))
    table, expression = (
        pa.table({"a": a, "b": b + 1, "c": a + b + 1 + noise / 90}),
        "abs(c - (a + b)) > 0.01 OR a / b > 0.8",
    )
    connection = loaded(table)
    rival = {
        "SQLite, already loaded": lambda: call(
            lambda: connection.execute(f"SELECT count(*) FROM t WHERE {expression}").get
        )
    }
    race("Expressions", f"`{expression}`", lambda: call(lambda: failing(table, expression)), rival, target=5)


@pytest.mark.parametrize(
    "expression", ["pow(a, b) > 0.5", "instr(upper(t), substr(u, 2, 2))", "printf('%.2f', a) GLOB '*5'"]
)
def test_the_route_through_sqlite(race, expression):
    a, b = np.random.default_rng(1).random((2, MILLION))
    columns = {"a": a, "b": b, "t": pc.cast(a, pa.string()), "u": pc.cast(b, pa.string())}
    table = pa.table(
        {name: column for name, column in columns.items() if f"{name}," in expression or f"{name})" in expression}
    )
    rival = {
        "SQLite, with loading": lambda: call(
            lambda: loaded(table).execute(f"SELECT count(*) FROM t WHERE {expression}").get
        )
    }
    race(
        "Expressions",
        f"`{expression}`, 1,000,000 rows",
        lambda: call(lambda: failing(table, expression)),
        rival,
        target=1,
    )


@pytest.mark.parametrize("kind", ["qvd", "csv", "parquet"])
def test_two_threads(race, large, kind):
    folder = shapes.folder_of("sales", large)
    two, one = (lambda n=n: call(lambda: counts(folder, kind, threads=n)) for n in (2, 1))
    race("Against itself", f"{NAMES[kind]} to verdict on two threads, in process", two, {"one thread": one}, target=1.8)


@pytest.mark.parametrize("kind", ["qvd", "csv"])
def test_ten_times_the_rows(race, large, kind, tmp_path):
    """n log n allows 11.7 times as long."""
    small, big, outs = shapes.folder_of("sales", large // 10), shapes.folder_of("sales", large), itertools.count()

    def attempt(folder):
        out = tmp_path / str(next(outs))
        run = call(lambda: counts(folder, kind, out=out).keys())
        (out / "sales.qvd").unlink()
        return run

    rival = {"a tenth of the rows": lambda: attempt(small)}
    race("Against itself", f"{kind.upper()} to flagged QVD, in process", lambda: attempt(big), rival, target=1 / 11.7)


def test_the_report_and_the_history(race, large, tmp_path, monkeypatch):
    folder, spent = shapes.folder_of("sales", large), []
    for method in ("publish", "give_verdict"):
        original = getattr(Publisher, method)
        monkeypatch.setattr(Publisher, method, lambda *a, f=original: spent.append(call(lambda: f(*a)).seconds))

    runs = []

    def attempt():
        (tmp_path / "sales.qvd").unlink(missing_ok=True)
        spent.clear()
        run = call(lambda: counts(folder, "qvd", out=tmp_path))
        runs.append(run)
        return Run(run.seconds - sum(spent), None, run.output)

    rival = {"the same run, less the time in them": attempt}
    race("Against itself", "With scores, history and report, in process", runs.pop, rival, target=1 / 1.1)

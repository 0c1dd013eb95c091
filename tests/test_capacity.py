"""`bench` and `plan`. How near the times come is a benchmark's to say, so most of these use made-up times."""

import gzip
import json
import math
import select
import shutil
import socket

import pyarrow as pa
import pytest

import dqengine
import workload
from dqengine.capacity import forecaster, miniature
from dqengine.capacity.miniature import Miniatures
from dqengine.capacity.rehearsal import FINISH, START, Figures
from dqengine.engine.planner import make_plan
from dqengine.engine.result import Result, TableResult
from dqengine.errors import FileError, RulesetError
from dqengine.history import runs
from dqengine.io import files
from dqengine.io.qvd import writer
from support import ROOT, file_with

STORED, RULESET, NOW = ROOT / "tests/stored/v1/calibration.json", ROOT / "rulesets/sales.yaml", "2027-01-01"


@pytest.fixture(scope="module")
def sales(tmp_path_factory):
    workload.main(folder := tmp_path_factory.mktemp("sales"), 40_000)
    return lambda kind="qvd": {name: folder / f"{name}.{kind}" for name in ("sales", "customers", "products")}


@pytest.fixture(autouse=True)
def small(monkeypatch):
    monkeypatch.setattr(miniature, "MOST_ROWS", 40_000)
    monkeypatch.setattr(forecaster, "ROUNDS", 1)


@pytest.fixture
def made_up(monkeypatch):
    """Each rehearsal runs in this process, and reports figures that follow from its rows."""

    def rehearse(options, *_):
        tables = dqengine.validate(**options).tables
        rows = {(name, "rows"): table.rows for name, table in tables.items()}
        seconds = {START: 0.3, FINISH: 0.1} | {stage: count * 1e-7 for stage, count in rows.items()}
        peaks = {START: 1e8} | {stage: 1e8 + 20 * count for stage, count in rows.items()}
        return Figures(seconds, peaks, dict.fromkeys(options["ruleset"].tables, 0))

    monkeypatch.setattr(forecaster, "rehearse", rehearse)


def plan(sources, **options):
    return dqengine.plan(RULESET, sources, now=NOW, **{"calibration": STORED, **options})


def test_bench_saves_what_plan_reads(cli, sales, made_up, tmp_path):
    status, out, _ = cli("bench", "--seconds", 0.01, "--calibration", path := tmp_path / "c.json", "--temp", tmp_path)
    assert (status, f"Saved {path}" in out, list(tmp_path.iterdir())) == (0, True, [path])
    assert not [note for note in plan(sales(), calibration=path).notes if "calibration" in note]


def test_stored_calibrations(sales, made_up, monkeypatch):
    first = plan(sales())
    assert any("cannot compare two machines" in note for note in first.notes)
    other = ROOT / "tests/stored/calibration-v2.json"
    monkeypatch.setattr(forecaster, "yardstick", lambda: json.loads(other.read_text())["costs"]["yardstick"] / 2)
    second = plan(sales(), calibration=other)
    assert second.seconds == pytest.approx(2 * first.seconds, rel=0.01)
    assert any("takes 2.00 times as long" in note for note in second.notes)


@pytest.mark.parametrize(("kind", "options"), [("qvd", {"split": True}), ("csv", {})])
def test_rows_and_output_size(sales, kind, options, tmp_path):
    said = plan(sales(kind), **options)
    dqengine.validate(RULESET, sales(kind), tmp_path, NOW, **options)
    assert (said.rows, said.rows_rehearsed) == pytest.approx((40_000, 10_000), rel=0.02)
    assert said.output_bytes == pytest.approx(sum(path.stat().st_size for path in tmp_path.iterdir()), rel=0.1)
    assert said.seconds == pytest.approx(said.start_seconds + sum(t.seconds for t in said.tables.values()), abs=0.01)
    assert 0 < said.tables["sales"].peak_bytes <= said.peak_bytes


@pytest.mark.parametrize("kind", ["qvd", "csv"])
@pytest.mark.parametrize(("scale", "aim"), [(0.25, 1), (3, 3)])
def test_a_miniature_keeps_the_share_of_values_and_of_failures(sales, kind, scale, aim, tmp_path, monkeypatch):
    monkeypatch.setattr(miniature, "MOST_ROWS", 160_000 * scale)
    ruleset = Miniatures(make_plan(RULESET, sales(kind), NOW, None), aim, True, False).write(scale, tmp_path)
    real, small = (dqengine.validate(*job, now=NOW).tables["sales"] for job in ((RULESET, sales(kind)), (ruleset,)))
    assert small.rows == pytest.approx(scale * real.rows, rel=0.02)
    for name in ("IsDuplicate", "OrphanedCustomer", "ShipBeforeOrder", *["TotalMismatch"] * (scale < 1)):
        assert (name, small.rules[name].failed < 0.01 * small.rows) == (name, True)


def test_a_miniature_has_its_share_of_the_distinct_values(tmp_path):
    """The first quarter of the rows has all 10,000."""
    dqengine.write_qvd(pa.table({"a": [n % 10_000 for n in range(40_000)]}), path := tmp_path / "t.qvd")
    job = Miniatures(
        make_plan({"tables": {"t": {"rules": {"R": {"required": "a"}}}}}, {"t": path}, NOW, None), 1, True, False
    )
    assert len(dqengine.read_qvd(job.write(0.25, tmp_path).tables["t"].source)["a"].unique()) == 2500


def test_a_rehearsal_leaves_nothing_and_tells_nobody(cli, tmp_path, monkeypatch):
    """It has a plug-in, a glob, a text file with settings, and everything that a run writes or sends."""
    for name in "ab":
        file_with(tmp_path, f"{name}.csv", f'title\nid;price;note\n{name}1;1,5;"x;y"\n{name}2;2,5;\n'.encode("utf-16"))
    plugin = "import dqengine, pyarrow.compute as pc\ndqengine.rule('odd')(lambda values: pc.is_null(values))\n"
    table = {"source": "*.csv", "csv": {"header": 2, "decimal": ","}, "key": "id", "certified": "copy.qvd"}
    table["rules"] = {"Odd": {"odd": "note"}, "Free": {"range": "price", "min": 1}}
    with socket.create_server(("127.0.0.1", 0)) as server:
        address = f"http://127.0.0.1:{server.getsockname()[1]}"
        monkeypatch.setenv("DQENGINE_ALERT", address)
        monkeypatch.setenv("OPENLINEAGE_URL", address)
        ruleset = {"certified": "set", "alerts": [{"to": address, "on": ["PASS", "FAIL"]}], "tables": {"t": table}}
        command = [file_with(tmp_path, "r.yaml", json.dumps(ruleset).encode()), "--calibration", STORED]
        command += ["--plugin", file_with(tmp_path, "p.py", plugin.encode()), "--issues", tmp_path / "i.xlsx"]
        before = set(tmp_path.iterdir())
        status, out, err = cli("plan", *command, "--temp", tmp_path, "--out", tmp_path / "out")
        assert (status, err, set(tmp_path.iterdir()), select.select([server], [], [], 0)[0]) == (0, "", before, [])
    assert ("certifying" in out, "not counted: sending alerts" in out) == (True, True)


def test_dimensions_count_only_where_they_are_written(sales, made_up):
    tables = {"products": {"rules": {"R": {"unique": "ProductID"}}}, "sales": {}}
    job = {"tables": tables}, {name: sales()[name] for name in tables}
    assert list(dqengine.plan(*job, calibration=STORED).tables) == ["products", "sales"]
    assert list(dqengine.plan(*job, calibration=STORED, verdict_only=True).tables) == ["products"]


def test_a_compressed_file(sales, made_up, tmp_path):
    path = file_with(tmp_path, "sales.csv.gz", gzip.compress(sales("csv")["sales"].read_bytes(), 1))
    said = plan(sales() | {"sales": path})
    assert (said.rows, "at the pace of its first" in str(said)) == (pytest.approx(40_000, rel=0.1), True)


def test_a_workbook_is_timed_itself(made_up, tmp_path):
    with pytest.importorskip("xlsxwriter").Workbook(path := tmp_path / "t.xlsx") as book:
        book.add_worksheet().write_column(0, 0, ["id", 1, 2])
    said = dqengine.plan({"tables": {"t": {"rules": {"R": {"unique": "id"}}}}}, {"t": path}, calibration=STORED)
    assert "t: reading is taken to go on at the pace of its first 2 rows" in str(said)


def test_the_most_rows_that_fit_and_when_growth_ends_that(sales, made_up):
    said = plan(sales(), window="45s", memory="16GB", growth="5%/month", scale=10)
    scale = 10 * said.most_rows / said.rows
    assert [plan(sales(), window="45s", scale=scale * by).fits for by in (0.98, 1.02)] == [True, False]
    assert said.months_left == pytest.approx(math.log(scale / 10, 1.05), abs=0.2)
    assert said.breaks_on.year == 2027 + said.months_left // 12
    assert plan(sales(), window="45s", growth="79.59%/year", scale=10).months_left == pytest.approx(
        said.months_left, abs=0.2
    )


def test_exit_status_and_what_was_extrapolated(cli, sales, made_up):
    command = ["plan", RULESET, "--calibration", STORED, *(f"--source={n}={p}" for n, p in sales().items())]
    status, out, _ = cli(*command, "--window", "1h", "--threads", 64)
    assert (status, "It fits." in out, "64 threads are extrapolated" in out, "cold disk" in out) == (
        0,
        True,
        True,
        True,
    )
    status, out, _ = cli(*command, "--scale", 10_000, "--memory", "1GB", "--window", "1s", "--json")
    said = json.loads(out)
    assert (status, len(said["problems"]), said["peak_bytes"] > 2**30) == (1, 2, True)
    assert said["seconds_range"][0] < said["seconds"] < said["seconds_range"][1]


def test_earlier_runs_correct_the_model(sales, made_up, tmp_path):
    dqengine.validate(RULESET, sales(), tmp_path / "real", NOW)
    assert plan(sales(), out=tmp_path / "real").runs_used == 1
    alone = plan(sales(), scale=1000)
    tables = {"sales": TableResult(status="PASS", rows=alone.rows)}
    seconds = 3 * alone.seconds - 0.4
    slow = Result(status="PASS", tables=tables, seconds=seconds, peak_bytes=int(1.2 * alone.peak_bytes))
    with files.create(tmp_path / runs.NAME) as out:
        writer.write(runs.History.rows_of(slow), "DQ_History", out)
    learned = plan(sales(), scale=1000, out=tmp_path)
    assert (learned.seconds, learned.peak_bytes) == pytest.approx((3 * alone.seconds, slow.peak_bytes), rel=0.02)


@pytest.mark.parametrize("columns", [{"a": []}, {"a": [None]}, {"a": [1, 2]}, {"a": ["x", "y"]}, {"a": [1e300, 0.5]}])
@pytest.mark.parametrize("scale", [1e-9, 1e9])
def test_any_table_and_scale(source, made_up, columns, scale):
    rules = {"U": {"unique": ["a", "b"]}, "E": {"exists": "b", "in": "t"}, "X": {"require": "upper(a) <> b"}}
    table = {"derive": {"b": "a || 1"}, "rules": rules, "deduplicate": {"key": "a", "keep": "last"}, "segment_by": "a"}
    said = dqengine.plan(
        {"tables": {"t": table}}, {"t": source(**columns)}, scale=scale, window="1h", growth="1%", calibration=STORED
    )
    assert "nan" not in str(said) + said.to_json().lower().replace("dominant", "")


@pytest.mark.parametrize(
    ("options", "kind", "message"),
    [
        ({"calibration": "absent.json"}, RulesetError, "run dqengine bench first"),
        ({"calibration": RULESET}, FileError, "is not a calibration"),
        ({"format": "xml"}, RulesetError, "unknown format"),
        ({"split": True, "verdict_only": True}, RulesetError, "split needs an output folder"),
        ({"scale": 0}, RulesetError, "scale must be above 0"),
        ({"scale": math.nan}, RulesetError, "scale must be above 0"),
        ({"window": "soon"}, RulesetError, "window: .* is not a duration"),
        ({"growth": "5%/month"}, RulesetError, "growth needs a window"),
        ({"growth": "fast", "window": "1h"}, RulesetError, "is not a rate"),
    ],
)
def test_refusals(sales, options, kind, message):
    with pytest.raises(kind, match=message):
        plan(sales(), **options)


def test_bench_replaces_only_a_calibration(tmp_path):
    with pytest.raises(RulesetError, match="is not a calibration"):
        dqengine.bench(shutil.copy(RULESET, tmp_path))

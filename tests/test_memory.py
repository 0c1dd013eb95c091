"""The memory limit holds, changes no result, and leaves nothing behind."""

import errno
import json
import os
import signal
import subprocess
import sys
import tempfile
import threading
import time

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import yaml

import dqengine
import workload
from dqengine.errors import FileError, RulesetError
from dqengine.runtime import memory, parallel
from dqengine.runtime.memory import allocator, arenas, budget, machine, scratch
from support import ROOT, file_with

MB = 1 << 20


@pytest.fixture
def tight(monkeypatch):
    """Leaves so little room that every array of any length goes to disk, and every search a share at a time."""

    def tighten():
        monkeypatch.setattr(budget.Budget, "room", 1 << 16)
        monkeypatch.setattr(budget, "_SURELY_FREE", 0)

    return tighten


@pytest.fixture(scope="module")
def sales(tmp_path_factory):
    workload.main(folder := tmp_path_factory.mktemp("sales"), 70_000, seed=3)
    pq.write_table(dqengine.read_qvd(folder / "sales.qvd"), folder / "sales.parquet")
    return folder


@pytest.mark.parametrize("kind", ["qvd", "csv", "parquet"])
def test_the_same_results(sales, kind, tight, tmp_path, monkeypatch):
    more = {
        "derive": {"Tag": "Status || OrderID", "Net": "TotalAmount - ShippingCost"},
        "deduplicate": {"key": "CustomerID", "keep": "newest", "by": "OrderDate"},
        "segment_by": "Status",
    }

    ruleset = yaml.safe_load((ROOT / "rulesets/sales.yaml").read_text())
    ruleset["tables"]["sales"] |= more
    ruleset["tables"]["sales"]["rules"] |= {"Pair": {"unique": ["CustomerID", "ProductID"]}, "Tags": {"unique": "Tag"}}
    sources = {"sales": sales / f"sales.{kind}"} | {name: sales / f"{name}.qvd" for name in ("customers", "products")}
    (temp := tmp_path / "temp").mkdir()

    def run(out, **options):
        result = dqengine.validate(ruleset, sources, tmp_path / out, "2027-01-01T06:00", split=True, **options)
        bodies = [path.read_bytes().partition(b"\0")[2] for path in sorted((tmp_path / out).glob("sales*.qvd"))]
        return result.tables["sales"].model_dump(), bodies

    free, placed, place = run("free"), [], arenas.place
    tight()
    monkeypatch.setattr(arenas, "place", lambda size, folder: placed.append(folder) or place(size, folder))
    assert run("limited", memory_limit="256MB", temp=temp) == free
    assert set(placed) == {temp}
    assert os.name == "nt" or not list(temp.iterdir())  # Windows shows a file until its last array is freed


@pytest.mark.parametrize("kind", ["qvd", "csv"])
def test_rows_pass_through_memory_and_not_through_the_disk(kind, tmp_path, monkeypatch):
    """Even with no room for long arrays, longer input puts little more in temporary files."""
    monkeypatch.setattr(budget.Shares, "of", lambda room: budget.Shares(0, 0, room))
    monkeypatch.setattr(budget, "_LONG", MB)
    spilled, place = [], arenas.place
    monkeypatch.setattr(arenas, "place", lambda size, folder: spilled.append(size) or place(size, folder))

    def sizes(rows):
        source = tmp_path / f"t{rows}.{kind}"
        if kind == "qvd":
            dqengine.write_qvd(pa.table({f"c{n}": np.arange(rows) % 4096 for n in range(40)}), source)
        else:
            source.write_text("c0,c1\n" + ('1,"' + "a line of text\n" * 24 + '"\n') * rows)
        spilled.clear()
        ruleset = {"tables": {"t": {"source": str(source), "rules": {"R": {"range": "c0", "min": 0}}}}}
        assert dqengine.validate(ruleset, out=tmp_path / str(rows), memory_limit="2GB").status == "PASS"
        return np.array([source.stat().st_size, sum(spilled)])

    more_input, more_spilled = sizes(100_000) - sizes(50_000)
    assert more_spilled < more_input / 4


@pytest.mark.parametrize("limit", [None, 2000 * MB])
def test_only_a_run_that_may_spill_replaces_numpys_allocator(sales, limit):
    name = np._core.multiarray.get_handler_name
    with memory.limited(limit):
        dqengine.evaluate("TotalAmount - ShippingCost", sales / "sales.csv")
        assert name() == "default_allocator"
        parallel.each(lambda _: memory.expect(file_bytes=1 << 50), range(2))
        assert {name(), *parallel.each(lambda _: name(), range(4))} == {"dqengine"}
    assert name() == "default_allocator"


def test_a_run_that_grows_unannounced_begins_to_spill():
    kept = []
    with memory.limited(400 * MB) as run:
        parallel.drain(lambda _: kept.append(np.ones(MB)) or time.sleep(0.003), range(30))
        assert run.held < 150 * MB  # of the 240 that it made
    assert sum(map(np.sum, kept)) == 30 * MB


def test_a_run_survives_an_allocator_that_cannot_be_installed(sales, tight, monkeypatch, caplog):
    ruleset = {"tables": {"t": {"source": str(sales / "sales.qvd"), "rules": {"R": {"unique": "OrderID"}}}}}
    expected = dqengine.validate(ruleset).tables["t"].model_dump()
    tight()
    monkeypatch.setattr(allocator, "_handler", allocator._handler.__wrapped__)
    monkeypatch.delattr(np._core.multiarray, "_ARRAY_API")
    assert dqengine.validate(ruleset, memory_limit="1GB").tables["t"].model_dump() == expected
    assert caplog.text.count("arrays stay in memory") == 1


@pytest.fixture(scope="module")
def keys(tmp_path_factory):
    """Text keys that need about 800 MB without a limit."""
    folder, ids = tmp_path_factory.mktemp("keys"), np.random.default_rng(1).permutation(3_000_000)
    ids[:500] = ids[-500:]

    def spell(values):
        return workload.join("a-key-of-some-length-to-be-sure-", workload.text(values * 7919))

    workload.write(folder, "t", [[workload.Field("id", ids, spell)]], csv=False)
    workload.write(folder, "p", [[workload.Field("id", np.arange(10, 3_000_000), spell)]], csv=False)
    rules = {"Twice": {"unique": "id"}, "Orphan": {"exists": "id", "in": "p"}}
    tables = {"t": {"source": "t.qvd", "min_score": 0, "rules": rules}, "p": {"source": "p.qvd"}}
    return file_with(folder, "r.yaml", json.dumps({"tables": tables})), int((ids < 10).sum())


def command(ruleset, temp):
    options = ["--out", temp.parent / "out", "--temp", temp, "--memory-limit", "450MB", "--json"]
    return [sys.executable, "-m", "dqengine", "check", ruleset, *options]


@pytest.mark.parametrize("is_watched", [True, False])
def test_the_limit_holds(keys, is_watched, tmp_path):
    """On a busy machine, the thread that watches the memory may get no turn."""
    (temp := tmp_path / "temp").mkdir()
    arguments = command(keys[0], temp)
    if not is_watched:
        starve = "from dqengine.runtime import memory; memory.Budget._watch = lambda _: None"
        arguments[1:3] = "-c", f"from dqengine import cli; cli.heap.tune(); {starve}; cli.run()"
    result = json.loads(subprocess.run(arguments, capture_output=True, check=True).stdout)
    assert [rule["failed"] for rule in result["tables"]["t"]["rules"].values()] == [1000, keys[1]]
    assert result["peak_bytes"] < 450 * MB
    assert not list(temp.iterdir())


@pytest.mark.skipif(os.name == "nt", reason="Windows has no such signals")
@pytest.mark.parametrize("name", ["SIGTERM", "SIGKILL"])
def test_a_stopped_run_s_folder_is_removed(keys, name, tmp_path):
    (temp := tmp_path / "temp").mkdir()
    given = json.loads(keys[0].read_text())
    given["tables"]["t"]["gates"] = {"G": {"sql": "SELECT id FROM t GROUP BY id HAVING count(*) > 2"}}
    ruleset = file_with(keys[0].parent, "query.yaml", json.dumps(given))  # a query gives the run a folder
    with subprocess.Popen(command(ruleset, temp), stdout=subprocess.DEVNULL, stderr=subprocess.PIPE) as process:
        while not list(temp.glob("*/*.lock")) and process.poll() is None:
            time.sleep(0.01)
        time.sleep(0.3)
        process.send_signal(getattr(signal, name))
        assert b"Traceback" not in process.stderr.read()
    assert process.returncode == {"SIGTERM": 130, "SIGKILL": -9}[name]
    if name == "SIGKILL":
        os.utime(next(temp.glob("*/*.lock")), (0, 0))
        with scratch.folder(temp):
            pass
    assert not list(temp.iterdir())


def test_a_folder_in_use_is_left_alone(tmp_path):
    with scratch.folder(tmp_path) as first:
        os.utime(next(first.iterdir()), (0, 0))
        with scratch.folder(tmp_path):
            assert first.is_dir()


def test_a_full_temporary_disk(sales, tight, tmp_path, monkeypatch):
    def full(*_, **__):
        raise OSError(errno.ENOSPC, "No space left on device")

    tight()
    monkeypatch.setattr(tempfile, "TemporaryFile", full)
    monkeypatch.setattr(arenas, "_arenas", [])
    ruleset = {"tables": {"t": {"source": str(sales / "sales.qvd"), "rules": {"R": {"unique": "OrderID"}}}}}
    with pytest.raises(FileError, match="No space left on device; name another folder with --temp"):
        dqengine.validate(ruleset, out=tmp_path, memory_limit="1GB")
    assert json.loads((tmp_path / "result.json").read_text())["status"] == "ERROR"
    assert dqengine.validate(ruleset).status == "FAIL"  # with no limit asked for, it makes do with the heap


def test_ctrl_c_inside_the_allocator(tight, monkeypatch):
    tight()
    monkeypatch.setattr(arenas, "place", lambda *_: signal.default_int_handler(signal.SIGINT, None))
    with pytest.raises(KeyboardInterrupt), memory.limited(256 * MB), memory.explained():
        memory.expect(rows=MB)
        np.ones(MB)


def test_the_allocator(tight):
    tight()
    before = allocator.held()
    with memory.limited(256 * MB):
        memory.expect(rows=MB)
        long, short, grown = np.zeros(MB, np.int64), np.arange(9), np.arange(5)
        grown.resize(MB, refcheck=False)
        assert allocator.held() - before < 1000
        with pytest.raises(ZeroDivisionError):  # an array is freed while the exception is in flight
            _ = [np.ones(MB), 1 // 0]
    long += 2
    arenas.evict()
    assert (long.sum(), short.sum(), grown.sum()) == (2 * MB, 36, 10)
    del long, short, grown
    assert allocator.held() <= before


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"memory_limit": "100MB"}, "must be at least 256MB"),
        ({"memory_limit": "lots"}, 'memory limit: "lots" is not a size'),
        ({"temp": "no/such/folder"}, "is not a folder"),
    ],
)
def test_refusals(options, message):
    with pytest.raises(RulesetError, match=message):
        dqengine.validate({"tables": {"t": {"rules": {"R": {"unique": "a"}}}}}, {"t": {"a": [1]}}, **options)


@pytest.mark.parametrize(
    ("line", "tree", "limit", "usage", "unlimited"),
    [
        ("0::/pod/job", "", "memory.max", "memory.current", "max"),
        ("4:memory:/pod/job", "memory", "memory.limit_in_bytes", "memory.usage_in_bytes", 2**63),
    ],
)
def test_a_container_s_limit_is_what_is_available(line, tree, limit, usage, unlimited, tmp_path):
    (tmp_path / "proc/self").mkdir(parents=True)
    file_with(tmp_path, "proc/self/cgroup", f"9:pids:/\n{line}\n")
    for group, most in {"pod": 300 * MB, "pod/job": unlimited}.items():
        (folder := tmp_path / "sys/fs/cgroup" / tree / group).mkdir(parents=True)
        for name, content in {limit: most, usage: 100 * MB, "memory.stat": f"inactive_file {30 * MB}"}.items():
            file_with(folder, name, f"{content}\n")
    assert machine.available(tmp_path) == 230 * MB


@pytest.mark.parametrize("threads", [1, 3])
def test_work_inside_work_keeps_to_the_threads(threads):
    working, most = set(), []

    def step(_):
        working.add(threading.get_ident())
        most.append(len(working))
        time.sleep(0.002)
        working.remove(threading.get_ident())

    with parallel.limited(threads):
        parallel.each(lambda _: parallel.each(step, range(8)), range(8))
    assert threads <= max(most) <= threads + (threads > 1)  # a lent core may come back a moment early

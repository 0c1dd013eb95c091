"""The certified set, and what a run leaves when it is killed or refused at each step."""

import errno
import itertools
import json
import os
import shutil
import sys
import threading
from pathlib import Path

import pytest

import dqengine
import reload
from dqengine import FileError, RulesetError
from dqengine.io import access, files
from support import cells, file_with, write_qvd

RULESET = """
certified: certified
tables:
  a: {source: a.qvd, certified: copies/a.qvd, rules: {R: {exists: night, in: c}, Sound: {range: night, min: 0}}}
  b: {source: b.qvd, certified: copies/b.qvd, rules: {R: {required: night}}}
  c: {source: c.qvd}
"""


def run(folder, night, out="out", **options):
    """Every table holds the night's number. A negative one fails."""
    for name in "abc":
        write_qvd(folder / f"{name}.qvd", night=[night], **{name: [1]})
    return dqengine.validate(file_with(folder, "r.yaml", RULESET), out=out and folder / out, threads=1, **options)


def night_of(script):
    loaded = reload.model(script)
    (night,) = {row["night"] for rows in loaded.values() for row in rows}
    assert loaded.keys() == {"a", "b", "c"}
    return night


def contents(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file() and path.name != ".dqengine.lock"}


@pytest.mark.parametrize(("out", "kind"), [("out", "qvd"), (None, "qvd"), (None, "csv"), ("out", "parquet")])
def test_the_set_is_that_of_the_last_run_that_passed(tmp_path, out, kind):
    folder = tmp_path / "certified"
    passed = run(tmp_path, 1, out, format=kind, split=True)
    assert passed.certified[-1] == str(folder / "load.qvs")
    before = contents(folder)
    assert run(tmp_path, -2, out, format=kind).status == "FAIL"
    assert {path.name for path, _ in contents(folder).items() ^ before.items()} == {"latest.qvs"}
    assert reload.variables(folder / "latest.qvs")["vQualityLatestStatus"] == "'FAIL'"
    for script in ("load.qvs", "load_clean.qvs", "verdict.qvs"):
        assert reload.variables(folder / script)["vQualityRunID"] == f"'{passed.run_id}'"
    assert night_of(folder / "load.qvs") == night_of(folder / "load_clean.qvs") == 1

    run(tmp_path, 3, out, format=kind)
    being_read = shutil.copy(folder / "load.qvs", folder / "being_read.txt")
    run(tmp_path, 4, out, format=kind)
    assert (night_of(being_read), night_of(folder / "load.qvs"), len(list(folder.glob("set-*")))) == (3, 4, 2)
    assert not (folder / "load_clean.qvs").exists()


@pytest.mark.parametrize("out", [True, False])
def test_a_glob_is_certified_a_file_at_a_time(tmp_path, cli, out):
    for n in (1, 2):
        write_qvd(tmp_path / f"in{n}.qvd", x=[n])
    ruleset = file_with(tmp_path, "r.yaml", "tables: {t: {source: 'in*.qvd', rules: {R: {unique: x}}}}")
    more = ["--out", tmp_path / "out"] * out
    assert cli("check", ruleset, "--per-file", "--threads", 1, "--split", "--certified", tmp_path / "c", *more)[0] == 0
    assert [row["x"] for row in reload.model(tmp_path / "c/load_clean.qvs")["t"]] == [1, 2]


def test_trials_and_partial_runs_certify_nothing(tmp_path):
    run(tmp_path, 1)
    before = contents(tmp_path / "certified") | contents(tmp_path / "copies")
    trial = run(tmp_path, 2, sources={"b": {"night": [5]}})
    assert (trial.status, trial.trial, trial.certified, "trial" in trial.notes[-1]) == ("PASS", ["b"], [], True)
    assert run(tmp_path, 2, "sample", limit=1).certified == []
    assert contents(tmp_path / "certified") | contents(tmp_path / "copies") == before
    assert len(run(tmp_path, 3, sources={"b": tmp_path / "b.qvd"}).certified) == 3


def test_warnings_certify_unless_they_fail_the_run_or_come_from_a_fallback(tmp_path):
    ruleset = {"tables": {"t": {"rules": {"R": {"range": "x", "max": 0, "severity": "warn"}}}}}
    options = {"sources": {"t": {"x": [1]}}, "certified": tmp_path / "c"}
    assert not dqengine.validate(ruleset, fail_on="warn", **options).certified
    assert dqengine.validate(ruleset, **options).certified
    ruleset["tables"]["t"] |= {"source": tmp_path / "absent.qvd", "fallback": write_qvd(tmp_path / "f.qvd", x=[0])}
    assert not dqengine.validate(ruleset, certified=tmp_path / "c").certified


def test_the_set_and_the_outputs_do_not_share_a_folder(tmp_path):
    run(tmp_path, 1)
    for options in ({"out": "certified"}, {"out": "certified", "certified": tmp_path / "elsewhere"}):
        with pytest.raises(RulesetError):
            run(tmp_path, 2, **options)
    assert night_of(tmp_path / "certified/load.qvs") == 1


def test_a_night_on_which_the_ruleset_cannot_be_read_is_noted(tmp_path):
    run(tmp_path, 1)
    with pytest.raises(RulesetError):
        dqengine.validate(file_with(tmp_path, "r.yaml", "tables: ["), out=tmp_path / "out")
    assert reload.variables(tmp_path / "certified/latest.qvs")["vQualityLatestStatus"] == "'ERROR'"
    assert night_of(tmp_path / "certified/load.qvs") == 1


def intercept(patch, before):
    """Calls `before` with the name and arguments of each step that changes the disk."""
    lock = threading.RLock()

    def wrapped(name, original):
        def step(*arguments, **options):
            with lock:
                before(name, *arguments)
                return original(*arguments, **options)

        return step

    class Stream:
        def __init__(self, file):
            self.file, self.write = file, wrapped("write", file.write)
            self.writelines = lambda chunks: self.write(b"".join(chunks))
            self.seek, self.fileno = file.seek, file.fileno

        def __enter__(self):
            return self

        def __exit__(self, *_):
            self.file.close()

    create = access.create
    patch.setattr(access, "create", wrapped("create", lambda *arguments: Stream(create(*arguments))))
    for name in ("replace", "fsync", "link", "unlink", "mkdir", "rmdir"):
        patch.setattr(os, name, wrapped(name, getattr(os, name)))
    if hasattr(os, "pwrite"):
        patch.setattr(os, "pwrite", wrapped("write", os.pwrite))


def check_what_is_left(folder, night, first_history):
    """The night before was 1."""
    certified = night_of(folder / "certified/load.qvs")
    assert {certified, night_of(folder / "certified/load_clean.qvs")} <= {1, max(night, 1)}
    history = cells(folder / "out/DQ_History.qvd")
    assert {name: column[:5] for name, column in history.items()} == first_history
    statuses = {
        json.loads((folder / "out/result.json").read_text())["status"],
        reload.variables(folder / "out/verdict.qvs")["vQualityStatus"].strip("'"),
    }
    if "PASS" in statuses:
        assert night_of(folder / "out/load.qvs") == certified > 0
    return statuses, certified


@pytest.mark.parametrize("night", [2, -2])
def test_a_kill_at_every_step(tmp_path, monkeypatch, night):
    """A kill leaves the disk as it is, so a copy that is taken before a step is what a kill there would leave."""
    live, kills = tmp_path / "live", []
    live.mkdir()
    run(live, 1, split=True)
    history = cells(live / "out/DQ_History.qvd")

    def snapshot(*_):
        if (found := contents(live)) not in kills[-1:]:
            kills.append(found)

    with monkeypatch.context() as patch:
        intercept(patch, snapshot)
        run(live, night, split=True)
    outcomes, recovered = set(), set()
    for left in kills:
        shutil.rmtree(live)
        for path, content in left.items():
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_bytes(content)
        statuses, certified = check_what_is_left(live, night, history)
        outcomes |= {(status, certified) for status in statuses}
        state = (*sorted(statuses), certified, *(cells(live / f"copies/{name}.qvd")["night"][0] for name in "ab"))
        if state not in recovered:  # the next run clears up, even if it fails
            recovered.add(state)
            assert run(live, -3).status == "FAIL"
            assert cells(live / "copies/a.qvd")["night"] == cells(live / "copies/b.qvd")["night"]
            assert not [path for name in ("out", "certified") for path in (live / name).rglob("*partial")]
    assert len(kills) > 30
    assert outcomes >= {("PASS", 1), ("ERROR", 1), ("PASS", 2) if night > 0 else ("FAIL", 1)}


def test_a_refusal_of_every_step(tmp_path, monkeypatch):
    live, refused = tmp_path / "live", set()
    live.mkdir()
    run(live, 1, split=True)
    history = cells(live / "out/DQ_History.qvd")
    shutil.copytree(live, tmp_path / "first")
    for position in itertools.count():
        shutil.rmtree(live)
        shutil.copytree(tmp_path / "first", live)
        steps, passed = itertools.count(), True

        def refuse(name, *_, steps=steps, position=position):
            if name in ("write", "fsync", "replace") and next(steps) == position:
                refused.add(name)
                raise OSError(errno.ENOSPC, "No space left on device")

        with monkeypatch.context() as patch:
            intercept(patch, refuse)
            try:
                run(live, 2, split=True, junit=live / "junit.xml")
            except FileError:
                passed = False
        statuses, certified = check_what_is_left(live, 2, history)
        assert statuses == {"PASS" if passed else "ERROR"}
        assert any("<error" not in path.read_text() for path in live.glob("junit.xml")) == passed
        copies = {cells(live / f"copies/{name}.qvd")["night"][0][0] for name in "ab"}
        assert copies == {certified, night_of(live / "out/load.qvs")}
        assert certified == 2 or not passed
        assert not list(live.rglob("*partial"))
        if next(steps) <= position:
            break
    assert refused == {"write", "fsync", "replace"}


@pytest.mark.skipif(sys.platform == "win32", reason="Windows cannot sync a folder")
@pytest.mark.parametrize("out", ["out", None])
def test_what_cannot_be_made_again_is_synced_before_it_is_named(tmp_path, monkeypatch, out):
    synced, when_named = set(), {}

    def watch(name, *arguments):
        if name == "fsync":
            synced.add(os.fstat(arguments[0]).st_ino)
        elif name == "replace":
            when_named[Path(arguments[1])] = set(synced)

    intercept(monkeypatch, watch)
    run(tmp_path, 1, out)
    script, (subfolder,) = tmp_path / "certified/load.qvs", tmp_path.glob("certified/set-*")
    assert {path.stat().st_ino for path in (script, subfolder, *subfolder.iterdir())} <= when_named[script]
    for path in (tmp_path / "out/DQ_History.qvd", tmp_path / "copies/a.qvd") if out else ():
        assert path.stat().st_ino in when_named[path]
    synced.clear()
    dqengine.validate({"tables": {"t": {"rules": {}}}}, {"t": {"x": [1]}}, tmp_path / "plain")
    assert (tmp_path / "plain/t.qvd").stat().st_ino not in synced


@pytest.mark.parametrize(
    ("held", "times", "status"),
    [("a.qvd", 2, "PASS"), ("verdict.qvs", 2, "PASS"), ("report.html", 999, "PASS"), ("verdict.qvs", 999, "ERROR")],
)
def test_a_file_that_another_program_holds(tmp_path, monkeypatch, held, times, status):
    run(tmp_path, 1)
    attempts = itertools.count()

    def hold(name, *arguments):
        if name == "replace" and Path(arguments[1]) == tmp_path / "out" / held and next(attempts) < times:
            raise PermissionError(errno.EACCES, "The file is being used by another process")

    intercept(monkeypatch, hold)
    monkeypatch.setattr(files, "PATIENCE", 0.05 if times > 2 else 15)
    try:
        result = run(tmp_path, 2)
    except FileError as error:
        result = error.result
    assert (result.status, reload.variables(tmp_path / "out/verdict.qvs")["vQualityStatus"]) == (status, f"'{status}'")
    assert (tmp_path / "out/report.html").exists() == ("report.html" in result.outputs) == (held != "report.html")

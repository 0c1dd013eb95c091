"""The unattended job: layers, fallbacks, history, alerts and what Qlik reads."""

import http.server
import itertools
import json
import logging
import re
import shutil
import socket
import subprocess
import sys
import threading
import xml.etree.ElementTree as ET

import pyarrow as pa
import pytest

import dqengine
from dqengine import FileError, RulesetError
from nights import night
from support import ROOT, cells, file_with, validate, write_qvd

RULES = {"R": {"required": "x"}}


@pytest.fixture
def webhook():
    received = []

    class Handler(http.server.BaseHTTPRequestHandler):
        def do_POST(self):
            received.append(json.loads(self.rfile.read(int(self.headers["Content-Length"]))) | dict(self.headers))
            self.send_response(200)
            self.end_headers()

        def log_message(self, *_):
            pass

    with http.server.HTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        yield f"json://127.0.0.1:{server.server_port}/s3cret-path", received
        server.shutdown()


def variables(folder):
    return dict(re.findall(r"LET (\w+) = (.*);", (folder / "verdict.qvs").read_bytes().decode("ascii")))


def test_five_nights(tmp_path, webhook, caplog):
    caplog.set_level(logging.DEBUG)
    url, received = webhook
    out, certified = tmp_path / "checked", tmp_path / "certified/feed.qvd"

    clean = night(tmp_path, 1, url, split=True)
    assert (clean.status, [layer.status for layer in clean.layers.values()], received) == ("PASS", ["PASS"] * 3, [])
    assert (clean.tables["feed"].superseded, clean.tables["feed"].gates["Volume"].status) == (1, "SKIPPED")
    good = certified.read_bytes()
    assert good == (out / "feed.qvd").read_bytes()

    bad = night(tmp_path, 2, url, rows=100, dirt=0.3)
    assert (bad.status, bad.skipped, bad.tables["feed"].gates["Volume"].status) == ("FAIL", ["orders", "facts"], "FAIL")
    assert (variables(out)["vQuality_Staging"], variables(out)["vQuality_Model"]) == ("'FAIL'", "'SKIPPED'")
    assert "[orders]" not in (out / "load.qvs").read_text()
    assert (certified.read_bytes(), received[0]["X-Execution-Token"]) == (good, "t0ken-of-ours")

    missing = night(tmp_path, 3, url, delivered=False)
    assert (missing.status, list(missing.degraded), variables(out)["vQualityDegraded"]) == ("WARN", ["feed"], "1")
    assert (missing.tables["feed"].score, certified.read_bytes()) == (clean.tables["feed"].score, good)

    certified.unlink()
    lost = night(tmp_path, 4, url, delivered=False)
    assert (lost.status, lost.errors[0].code, lost.exit_status(), variables(out)["vQualityErrorCode"]) == (
        "ERROR",
        8,
        3,
        "8",
    )

    recovered = night(tmp_path, 5, url, rows=210)
    assert (recovered.status, recovered.tables["feed"].gates["Volume"].detail) == ("PASS", "it is 211, and was 201")
    assert (dqengine.read_qvd(certified).num_rows, variables(out)["vQualityScore_Model"]) == (211, "210 / 210")

    assert [alert["title"].split(":")[0] for alert in received] == [
        "dqengine FAIL",
        "dqengine WARN, degraded",
        "dqengine ERROR",
    ]
    history = dqengine.read_qvd(out / "DQ_History.qvd").to_pylist()
    feed = [row for row in history if (row["DQ.Table"], row["DQ.History.Rule"]) == ("feed", "HasAnyIssue")]
    assert [row["DQ.History.TableStatus"] for row in feed] == ["PASS", "FAIL", "WARN", "ERROR", "PASS"]
    for a, b in itertools.combinations([cells(path) for path in out.glob("DQ_*.qvd")], 2):
        assert a.keys() & b.keys() == {"DQ.Table"}
    written = b"".join(path.read_bytes() for path in out.iterdir() if "feed" not in path.name and "DQ_" in path.name)
    written += b"".join((out / name).read_bytes() for name in ("result.json", "report.html", "verdict.qvs"))
    for secret in ("s3cret", "t0ken", "private"):
        assert secret not in written.decode("latin-1") + caplog.text + bad.to_json() + received[0]["message"]


def test_a_failed_alert_changes_no_verdict(tmp_path):
    with socket.socket() as unheard:
        unheard.bind(("127.0.0.1", 0))
        alerts = [
            {"to": f"json://127.0.0.1:{unheard.getsockname()[1]}/s3cret", "on": "pass"},
            {"to": "s3cret", "on": "pass"},
        ]
        result = dqengine.validate({"alerts": alerts, "tables": {"t": {"rules": RULES}}}, {"t": {"x": [1]}}, tmp_path)
    assert (result.status, [alert.sent for alert in result.alerts]) == ("PASS", [False, False])
    assert "s3cret" not in (stored := (tmp_path / "result.json").read_text())
    assert stored == result.to_json()


def test_an_error_that_stops_the_run_still_alerts(tmp_path, webhook):
    ruleset = {"alerts": {"to": webhook[0]}, "tables": {"t": {"source": "${DB_PASSWORD}.qvd", "rules": RULES}}}
    with pytest.raises(FileError, match=r"^\*\*\*\.qvd") as raised:
        dqengine.validate(ruleset, variables={"DB_PASSWORD": "hunter22"})
    assert raised.value.result.alerts[0].sent
    assert "Error 8: ***.qvd" in webhook[1][0]["message"]


def test_on_error_continue(tmp_path):
    tables = {
        "absent": {"source": tmp_path / "absent.qvd"},
        "child": {"source": write_qvd(tmp_path / "ok.qvd", x=[1]), "rules": {"R": {"exists": "x", "in": "absent"}}},
        "drifted": {"source": tmp_path / "ok.qvd", "rules": {"R": {"required": "y"}}},
        "wrong": {"source": file_with(tmp_path, "wrong.qvd", "x\n1"), "rules": RULES},
        "fine": {"source": tmp_path / "ok.qvd", "rules": RULES},
    }
    result = dqengine.validate(
        {"on_error": "continue", "tables": tables}, out=tmp_path / "out", junit=tmp_path / "j.xml"
    )
    assert {error.table: error.code for error in result.errors} == {
        "absent": 8,
        "child": 10,
        "drifted": 11,
        "wrong": 12,
    }
    assert (result.status, result.tables["fine"].status, result.outputs[0]) == ("ERROR", "PASS", "fine.qvd")
    assert ET.parse(tmp_path / "j.xml").getroot().attrib == {
        "name": "dqengine",
        "tests": "6",
        "failures": "0",
        "errors": "4",
    }


def test_damage_found_in_the_rows_brings_in_the_fallback(tmp_path):
    good = write_qvd(tmp_path / "good.qvd", x=[1, 2], y=[3, 4])
    table = validate(
        file_with(tmp_path, "bad.qvd", good.read_bytes()[:-1] + b"\xff"), RULES, fallback=good, out=tmp_path / "o"
    )
    assert (table.status, "damaged" in table.degraded, len(cells(tmp_path / "o/t.qvd")["y"])) == ("WARN", True, 2)


def test_a_certified_copy_never_replaces_a_source(tmp_path):
    path = write_qvd(tmp_path / "in.qvd", x=[1])
    with pytest.raises(RulesetError, match="both an output and an input"):
        validate(path, RULES, certified=path, out=tmp_path / "out")


def test_concurrent_runs_each_reach_the_history(tmp_path):
    write_qvd(tmp_path / "t.qvd", x=[1])
    file_with(tmp_path, "r.yaml", "tables: {t: {source: t.qvd, rules: {R: {required: x}}}}")
    command = [sys.executable, "-m", "dqengine", "check", "r.yaml", "--out", "out"]
    runs = [subprocess.Popen(command, cwd=tmp_path, stdout=subprocess.DEVNULL) for _ in range(4)]
    assert [run.wait() for run in runs] == [0] * 4
    assert len(set(cells(tmp_path / "out/DQ_History.qvd")["DQ.History.RunID"])) == 4


def test_a_damaged_history_is_reported_and_kept(tmp_path):
    path = file_with(tmp_path, "DQ_History.qvd", "precious")
    with pytest.raises(FileError, match="DQ_History"):
        validate({"x": [1]}, RULES, out=tmp_path)
    assert path.read_text() == "precious"


def test_what_version_1_stored_still_opens(tmp_path):
    shutil.copytree(ROOT / "tests/stored/v1", tmp_path, dirs_exist_ok=True)
    stored = (tmp_path / "result.json").read_text()
    assert json.loads(stored).items() <= json.loads(dqengine.Result.model_validate_json(stored).to_json()).items()
    before = cells(tmp_path / "DQ_History.qvd")
    result = dqengine.validate(tmp_path / "ruleset.yaml", {"t": {"x": [1, 2]}}, tmp_path)
    assert result.tables["t"].gates["Volume"].detail == "it is 2, and was 2"
    after = cells(tmp_path / "DQ_History.qvd")
    assert {name: after[name][: len(column)] for name, column in before.items()} == before


def test_no_name_or_message_acts_as_script(tmp_path):
    name = "é];'x"
    table = pa.table({"a]b": [1], "DQ_Old": [0]})
    dqengine.validate(
        {"tables": {name: {"rules": {}}, "u": {"rules": {}}}}, {name: table, "u": {"$(v)": [1]}}, tmp_path
    )
    load = (tmp_path / "load.qvs").read_bytes().decode("utf-8")
    assert load.startswith("\ufeff//")
    assert "    [a]]b],\r\n    [DQ_Old] AS [é]];'x.DQ_Old]" in load
    assert "RENAME FIELD [DQ_HasAnyIssue] TO [u.DQ_HasAnyIssue];" in load
    assert set(re.findall(r"\$\(\w*", load)) == {"$(vQualityFolder"}
    with pytest.raises(FileError):
        validate("$(x)';\n.qvd", RULES, out=tmp_path)
    for value in variables(tmp_path).values():
        assert re.fullmatch(r"(( & )?('[^'$;/]*'|Chr\(\d+\)))+|\d+( / \d+)?|Null\(\)", value)


@pytest.mark.parametrize("name", ["run.log", "run.jsonl"])
def test_the_log(cli, tmp_path, name):
    for n in (1, 2):
        file_with(tmp_path, f"p{n}.csv", "x\n" + "1\n" * n)
    ruleset = file_with(tmp_path, "r.yaml", "tables: {t: {source: '${P}*.csv', rules: {R: {required: x}}}}")
    assert cli("check", ruleset, "--var", "P=p", "--log", tmp_path / name)[0] == 0
    lines = (tmp_path / name).read_text().splitlines()
    messages = [json.loads(line)["message"] if name.endswith("l") else line.partition(" ")[2] for line in lines]
    events = ["run start", "table start", *["file start", "file end"] * 2, "table end", "run end"]
    assert [" ".join(message.split()[:3]) for message in messages] == [f"[QC] {event}" for event in events]
    assert re.search(r'p2\.csv" rows=2 seconds=[\d.]+ peak_mb=\d+', messages[5])
    assert cli("check", ruleset, "--var", "P=p", "--log", tmp_path / "p1.csv")[0] == 2
    assert "${P} is not set" in cli("check", ruleset)[2]


def test_includes(tmp_path):
    file_with(tmp_path, "a.yaml", "rules:\n  A: {required: x}\n  B: {requird: x}")
    file_with(tmp_path, "loop.yaml", "include: loop.yaml")
    for body, message in {
        "include: a.yaml": r"a\.yaml:3: .*required",
        "include: a.yaml, rules: {A: {unique: x}}": "also in an included file",
        "include: loop.yaml": "includes itself",
        "include: [{files: x}]": "include takes a path",
    }.items():
        with pytest.raises(RulesetError, match=message):
            dqengine.validate(file_with(tmp_path, "r.yaml", f"tables: {{t: {{{body}}}}}"), {"t": {"x": [1]}})


def test_an_unset_alert_address_is_named(cli, monkeypatch):
    monkeypatch.delenv("ALERT", raising=False)
    assert "${ALERT} is not set" in cli("check", ROOT / "rulesets/nightly/nightly.yaml")[2]

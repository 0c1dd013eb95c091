"""Kills runs at random moments, and looks at what they left."""

import json
import subprocess
import sys
import time
from collections import Counter

import numpy as np
import pyarrow as pa

import dqengine

RULESET = "tables: {a: {rules: {R: {unique: x}}}, b: {rules: {R: {required: x}}}}"
# It runs again and again once it has started up, so that nearly every kill lands in the work.
LOOP = """
import itertools, sys, dqengine
for n in itertools.count(int(sys.argv[1])):
    source = f"in{n % 2}.qvd"
    dqengine.validate("r.yaml", {"a": source, "b": source}, "out")
    print(flush=True)
"""


def kill_runs(rng, count, folder):
    sizes = (30_000, 40_000)
    for n, rows in enumerate(sizes):
        dqengine.write_qvd(pa.table({"x": np.arange(rows)}), folder / f"in{n}.qvd")
    (folder / "r.yaml").write_text(RULESET)
    out, outcomes = folder / "out", Counter()
    for n in range(count):
        with subprocess.Popen([sys.executable, "-c", LOOP, str(n)], cwd=folder, stdout=subprocess.PIPE) as process:
            assert process.stdout.readline(), "the run after a kill must succeed"
            time.sleep(rng.uniform(0, 0.1))
            process.kill()
        result = json.loads((out / "result.json").read_text())
        rows = {name: dqengine.read_qvd(out / f"{name}.qvd").num_rows for name in "ab"}
        summary = dqengine.read_qvd(out / "DQ_Summary.qvd")["DQ.Rows"].to_pylist()
        assert {*rows.values(), *summary} <= set(sizes)
        if result["status"] != "ERROR":
            assert rows == {name: table["rows"] for name, table in result["tables"].items()}
            assert summary == list(rows.values())
        outcomes[result["status"]] += 1
    dqengine.validate(folder / "r.yaml", dict.fromkeys("ab", folder / "in0.qvd"), out)
    assert not list(out.glob("*partial"))
    return outcomes

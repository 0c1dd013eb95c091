"""A run loads only what it uses, and its short cuts change no result."""

import json
import subprocess
import sys

from support import file_with

RULESET = """
timezone: UTC
tables:
  t:
    source: t.csv
    min_score: 0
    rules:
      Small: {range: a, min: 2}
      Twice: {unique: b}
      Wrong: {fail_if: a > 2}
"""
# Runs the command line, and then prints the modules that it has imported.
COMMAND = """
import json, os, sys
from dqengine import cli
os._exit = lambda status: print(json.dumps([status, *sys.modules]))
cli.run()
"""
NEVER_USED = {
    "numba", "duckdb", "pandas", "pydantic", "numpy.ma", "cloudpickle", "difflib", "dqengine.checks.watch",
    "dqengine.checks.custom", "dqengine.profiling", "dqengine.capacity", "dqengine.report.junit",
}  # fmt: skip
ONLY_FOR_OUTPUTS = {"filelock", "dqengine.io.qvd.reader", "dqengine.history", "dqengine.qlik", "dqengine.report.page"}


def check(folder, *options, ruleset=RULESET):
    """The rows that fail each rule, and the modules that were imported."""
    file_with(folder, "t.csv", "a,b\n1,x\n2,x\n3,y\n")
    command = [
        sys.executable,
        "-c",
        COMMAND,
        "check",
        file_with(folder, "r.yaml", ruleset),
        "--json",
        *options,
    ]
    done = subprocess.run(command, capture_output=True, text=True, timeout=600)
    result, _, last_line = done.stdout.rstrip().rpartition("\n")
    status, *modules = json.loads(last_line)
    assert status == 0, done.stderr
    rules = json.loads(result)["tables"]["t"]["rules"]
    return {name: [sample["row"] for sample in rule["samples"]] for name, rule in rules.items()}, set(modules)


def test_a_plain_check_imports_nothing_that_it_does_not_use(tmp_path):
    unused = NEVER_USED | ONLY_FOR_OUTPUTS
    assert check(tmp_path, "--out", tmp_path / "out")[1] & unused == ONLY_FOR_OUTPUTS
    assert check(tmp_path)[1] & unused == set()


def test_a_plugin_can_use_masked_arrays_and_any_annotation(tmp_path):
    plugin = """
import datetime as dt
from typing import Annotated
import dqengine, numpy as np, pyarrow as pa, pydantic

class Span(pydantic.BaseModel):
    days: dt.timedelta

class Two(pydantic.BaseModel):
    first: Span
    second: Span

@dqengine.rule("among")
def among(values, listed: set[Annotated[int, pydantic.Field(gt=0)]], span: Span, a: Two = None, b: Two = None):
    assert (listed, span.days.days) == ({1, 3}, 2)
    masked = np.ma.MaskedArray(values.to_numpy(), np.isin(values.to_numpy(), list(listed)))
    assert isinstance(masked, np.ma.MaskedArray)
    return pa.array(masked).is_null()
"""
    ruleset = RULESET + "      Own: {among: a, listed: [1, 3], span: {days: P2D}}\n"
    assert check(tmp_path, "--plugin", file_with(tmp_path, "own.py", plugin), ruleset=ruleset)[0]["Own"] == [1, 3]

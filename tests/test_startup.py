"""A run loads only what it uses, and its short cuts change no result."""

import json
import marshal
import platform
import struct
import subprocess
import sys

import pytest

from dqkernels import loading, placing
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
NEEDS_NO_LLVM = sys.platform in ("linux", "win32") and platform.machine() in ("x86_64", "AMD64")


def check(folder, *options, ruleset=RULESET, before=""):
    """The rows that fail each rule, and the modules that were imported."""
    file_with(folder, "t.csv", "a,b\n1,x\n2,x\n3,y\n")
    command = [
        sys.executable,
        "-c",
        before + COMMAND,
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


@pytest.fixture(autouse=True, scope="module")
def object_files():
    """This also compiles them if need be, which imports more than a run does."""
    return marshal.loads(loading._machine_code())


def test_a_plain_check_imports_nothing_that_it_does_not_use(tmp_path):
    unused = NEVER_USED | ({"llvmlite.binding"} if NEEDS_NO_LLVM else set())
    assert check(tmp_path)[1] & (unused | ONLY_FOR_OUTPUTS) == set()
    with_outputs = check(tmp_path, "--out", tmp_path / "out")[1]
    assert with_outputs & (unused | ONLY_FOR_OUTPUTS) == ONLY_FOR_OUTPUTS


def test_llvm_loads_the_kernels_where_memory_cannot_be_made_executable(tmp_path):
    refusal = "from dqkernels import placing; placing._make_executable = lambda *_: False"
    failing, modules = check(tmp_path, before=refusal)
    assert failing == check(tmp_path)[0] and failing["Small"] == [1]
    assert "llvmlite.binding" in modules and "numba" not in modules


@pytest.mark.skipif(not NEEDS_NO_LLVM, reason="LLVM loads the kernels here")
def test_an_object_file_that_needs_more_than_addresses_is_refused(object_files):
    code = max(object_files, key=len)
    assert placing.place(code)
    table, count = struct.unpack_from("<Q12xH", code, 40)
    sections = [struct.unpack_from("<4xI16xQ", code, table + 64 * index) for index in range(count)]
    first_relocation = next(offset for kind, offset in sections if kind == 4)
    # Another processor, a relative address, and a symbol that the file does not define.
    for place, byte in ((18, 183), (first_relocation + 8, 2), (first_relocation + 15, 1)):
        with pytest.raises(placing.Unsupported):
            placing.place(code[:place] + bytes([byte]) + code[place + 1 :])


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
